/* Numbers, encrypts and decrypts the records of an established session. */
#include "dtlsvpn/dtls/session.h"

#include "dtlsvpn/dtls/validity.h"

#include <stdlib.h>

struct handshake_keys {
    struct record_key sending;
    struct record_key receiving;
};

static bool init_keys(struct session *session, const struct key_source *source,
                      const struct cid *peer_cid, const struct cid *own_cid)
{
    const struct features *features = &session->features;
    enum sender peer = session->self == SENT_BY_CLIENT ? SENT_BY_SERVER : SENT_BY_CLIENT;
    return record_key_init(&session->sending, source, session->self, peer_cid) &&
           record_key_init(&session->receiving, source, peer, own_cid) &&
           (!features->cid || features->tunnel_version < TUNNEL_VERSION_PATHS ||
            path_cid_secret_init(&session->cid_secret, source));
}

static void forget_handshake(struct session *session)
{
    flight_clear(&session->last_flight);
    if (!session->handshake_keys)
        return;
    record_key_wipe(&session->handshake_keys->sending);
    record_key_wipe(&session->handshake_keys->receiving);
    free(session->handshake_keys);
    session->handshake_keys = NULL;
}

struct session *session_new(const struct key_source *source, enum sender self,
                            const struct extensions *extensions)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->features = extensions->features;
    session->features.routability &= session->features.cid;
    session->self = self;
    if (init_keys(session, source, &extensions->peer_cid,
                  session->features.cid ? &extensions->own_cid : &(struct cid){0}))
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
    forget_handshake(session);
    if (session->chain)
        sk_X509_pop_free(session->chain, X509_free);
    explicit_bzero(&session->cid_secret, sizeof session->cid_secret);
    free(session);
}

bool session_take_traffic_keys(struct session *session, const struct key_source *traffic)
{
    struct handshake_keys *old = session->handshake_keys = malloc(sizeof *old);
    if (!old)
        return false;
    *old = (struct handshake_keys){session->sending, session->receiving};
    session->sending = session->receiving = (struct record_key){0};
    if (!init_keys(session, traffic, &old->sending.cid, &old->receiving.cid))
        return false;
    session->sending.epoch = session->receiving.epoch = EPOCH_TRAFFIC;
    if (session->self == SENT_BY_CLIENT)
        forget_handshake(session);
    return true;
}

struct record_key *session_handshake_key(struct session *session)
{
    return session->handshake_keys ? &session->handshake_keys->sending : &session->sending;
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

/* All that still counts under the handshake's keys is a repeated Finished. */
static bool decrypt_repeated_flight(struct session *session, struct replay_window *window,
                                    const struct record *record, struct plaintext *plaintext)
{
    return session->handshake_keys &&
           record_key_decrypt(&session->handshake_keys->receiving, record, plaintext) &&
           plaintext->type == CONTENT_HANDSHAKE &&
           replay_window_accept(window, record->header.sequence);
}

bool session_decrypt_in(struct session *session, struct replay_window *window,
                        const struct record *record, struct plaintext *plaintext, enum drop *reason)
{
    if (record->header.epoch == EPOCH_HANDSHAKE && session->receiving.epoch == EPOCH_TRAFFIC) {
        *reason = DROP_UNEXPECTED;
        return decrypt_repeated_flight(session, window, record, plaintext);
    }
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
        forget_handshake(session);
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
    return session->chain ? validity_unix_time(X509_get0_notAfter(sk_X509_value(session->chain, 0)))
                          : 0;
}
