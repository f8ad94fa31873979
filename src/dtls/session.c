/* Numbers, encrypts and decrypts the records of an established session. */
#include "dtlsvpn/dtls/session.h"

#include <stdlib.h>

struct session *session_new(const struct key_source *source, enum sender self,
                            const struct extensions *extensions)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->features = extensions->features;
    session->features.routability &= session->features.cid;
    session->self = self;
    bool has_pool =
        session->features.cid && session->features.tunnel_version >= TUNNEL_VERSION_PATHS;

    const struct cid none = {0};
    enum sender peer = self == SENT_BY_CLIENT ? SENT_BY_SERVER : SENT_BY_CLIENT;
    if (record_key_init(&session->sending, source, self, &extensions->peer_cid) &&
        record_key_init(&session->receiving, source, peer,
                        session->features.cid ? &extensions->own_cid : &none) &&
        (!has_pool || path_cid_secret_init(&session->cid_secret, source)))
        return session;
    session_free(session);
    return NULL;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    record_key_wipe(&session->sending);
    record_key_wipe(&session->receiving);
    flight_clear(&session->last_flight);
    sk_X509_pop_free(session->chain, X509_free);
    explicit_bzero(&session->cid_secret, sizeof session->cid_secret);
    free(session);
}

enum key_usage session_key_usage(const struct session *session)
{
    const struct suite *suite = session->sending.suite;
    uint64_t blocks = MAX(session->sending.blocks, session->receiving.blocks);
    if (blocks >= suite->block_limit || session->forgeries >= suite->failure_limit ||
        session->records_sent >= SESSION_RECORDS_MAX)
        return KEY_USAGE_EXHAUSTED;
    if (blocks >= suite->block_limit / 2 || session->forgeries >= suite->failure_limit / 2 ||
        session->records_sent >= SESSION_RECORDS_MAX / 2)
        return KEY_USAGE_HALF;
    return KEY_USAGE_LOW;
}

size_t session_encrypt_from(struct session *session, uint8_t type, struct record_number number,
                            uint8_t *record, struct span content)
{
    if (session_key_usage(session) == KEY_USAGE_EXHAUSTED)
        return 0;
    session->records_sent++;
    return record_key_encrypt_from(&session->sending, type, number, record, content);
}

size_t session_encrypt(struct session *session, uint8_t type, uint8_t *record, size_t content_size)
{
    const struct record_key *key = &session->sending;
    struct record_number number = {cid_bytes(&key->cid), session->next_sequence++};
    return session_encrypt_from(session, type, number, record,
                                (struct span){record + record_key_headroom(key), content_size});
}

static bool is_agreed(const struct features *features, uint8_t type)
{
    return type == CONTENT_DATA || type == CONTENT_ALERT || type == CONTENT_HANDSHAKE ||
           (type == CONTENT_HEARTBEAT && features->heartbeat) ||
           (type == CONTENT_ROUTABILITY && features->routability);
}

bool session_decrypt_in(struct session *session, struct replay_window *window,
                        const struct record *record, struct plaintext *plaintext, enum drop *reason)
{
    *reason = DROP_UNAUTHENTICATED;
    uint64_t blocks = session->receiving.blocks;
    if (session_key_usage(session) == KEY_USAGE_EXHAUSTED ||
        !record_key_decrypt(&session->receiving, record, plaintext)) {
        session->forgeries++;
        return false;
    }

    *reason = DROP_REPLAYED;
    if (!replay_window_accept(window, record->header.sequence)) {
        session->receiving.blocks = blocks; /* or replays could use up the key's limit */
        return false;
    }

    if (session->last_flight.records.size > 0 && plaintext->type != CONTENT_HANDSHAKE)
        flight_clear(&session->last_flight);
    *reason = DROP_UNEXPECTED;
    return is_agreed(&session->features, plaintext->type);
}

bool session_decrypt(struct session *session, const struct record *record,
                     struct plaintext *plaintext, enum drop *reason)
{
    *reason = DROP_UNAUTHENTICATED;
    return cid_is(&session->receiving.cid, record->header.cid) &&
           session_decrypt_in(session, &session->replay, record, plaintext, reason);
}

int64_t session_certificate_expiry(const struct session *session)
{
    ASN1_TIME *epoch = session->chain ? ASN1_TIME_set(NULL, 0) : NULL;
    int days = 0, seconds = 0;
    if (epoch)
        ASN1_TIME_diff(&days, &seconds, epoch,
                       X509_get0_notAfter(sk_X509_value(session->chain, 0)));
    ASN1_TIME_free(epoch);
    return (int64_t)days * 24 * 60 * 60 + seconds;
}
