/* Decrypts records with the daemon's record layer, or guesses from their size without the key. */
#include "generation.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>

enum { USUAL_TAG_SIZE = 16, RECORD_NUMBER_OFFSET = 3, RECORD_NUMBER_SIZE = 8 };

/* The outermost handshake protects one flight each way. An inner one is four flights. */
enum { OUTERMOST_TURNS = 2, INNER_TURNS = 4 };

bool generation_is_exchange_record(const struct generation *generation,
                                   const struct captured_record *captured)
{
    return generation_has_exchange(generation) && captured->record.header.epoch == EPOCH_HANDSHAKE;
}

bool generation_may_be_exchange_record(const struct generation *generation,
                                       const struct captured_record *captured)
{
    const struct record_header *header = &captured->record.header;
    return header->type == CONTENT_CID && header->epoch == EPOCH_HANDSHAKE &&
           (generation_has_exchange(generation) || !generation->features_known);
}

void generation_find_traffic_secret(struct generation *generation, struct keylog *keylog)
{
    generation->has_traffic_secret =
        generation->has_traffic_secret ||
        (keylog && generation->source.suite && keylog_find(keylog, &generation->source));
}

bool generation_has_keys(const struct generation *generation)
{
    return generation->decrypted[SECRET_TRAFFIC] ||
           (generation_has_exchange(generation) && generation->has_traffic_secret);
}

static bool make_traffic_key(struct generation *generation, enum sender sender,
                             struct keylog *keylog)
{
    struct record_stream *stream = &generation->streams[sender];
    struct record_key *key = &stream->keys[SECRET_TRAFFIC];
    generation_find_traffic_secret(generation, keylog);
    if (!generation->has_traffic_secret ||
        !record_key_init(key, &generation->source, sender, &stream->cid))
        return false;
    if (generation_has_exchange(generation))
        key->epoch = EPOCH_TRAFFIC;
    return true;
}

static bool make_handshake_key(struct generation *generation, enum sender sender,
                               struct keylog *keylog)
{
    struct record_stream *stream = &generation->streams[sender];
    struct key_source source = generation->source;
    bool made = keylog && source.suite && keylog_find_handshake(keylog, &source) &&
                record_key_init(&stream->keys[SECRET_HANDSHAKE], &source, sender, &stream->cid);
    OPENSSL_cleanse(&source, sizeof source);
    return made;
}

static bool has_key(struct generation *generation, enum sender sender, enum secret_kind kind,
                    struct keylog *keylog)
{
    const struct record_key *key = &generation->streams[sender].keys[kind];
    return key->aead || key->cbc ||
           (kind == SECRET_TRAFFIC ? make_traffic_key(generation, sender, keylog)
                                   : make_handshake_key(generation, sender, keylog));
}

enum decrypt_result generation_decrypt(struct generation *generation, enum sender sender,
                                       struct keylog *keylog,
                                       const struct captured_record *captured,
                                       struct plaintext *plaintext)
{
    enum secret_kind kind =
        generation_is_exchange_record(generation, captured) ? SECRET_HANDSHAKE : SECRET_TRAFFIC;
    if (!captured_is_whole(captured) || !has_key(generation, sender, kind, keylog))
        return RECORD_NOT_DECRYPTED;
    if (record_key_decrypt(&generation->streams[sender].keys[kind], &captured->record, plaintext)) {
        generation->decrypted[kind] = true;
        return RECORD_DECRYPTED;
    }
    return generation->decrypted[kind] ? RECORD_FORGED : RECORD_WRONG_KEY;
}

/* Our GCM and CCM records can be recognised: their explicit nonce is the record's number. */
static bool nonce_repeats_number(const struct captured_record *captured)
{
    const struct record *record = &captured->record;
    size_t shown = MIN(captured->body_captured, (size_t)RECORD_NUMBER_SIZE);
    return memcmp(record->body.data, record->whole.data + RECORD_NUMBER_OFFSET, shown) == 0;
}

static size_t body_size_under(const struct suite *suite, size_t text_size)
{
    return suite->mode == MODE_CBC ? cbc_encrypted_size(text_size) + suite->tag_size
                                   : text_size + suite_expansion(suite);
}

bool generation_may_hold(const struct generation *generation,
                         const struct captured_record *captured, size_t content_size)
{
    size_t size = captured->record.body.size;
    size_t text_size = content_size + (captured->record.header.type == CONTENT_CID); /* its type */
    if (generation->source.suite)
        return size == body_size_under(generation->source.suite, text_size);
    if (nonce_repeats_number(captured))
        return size == RECORD_NUMBER_SIZE + text_size + USUAL_TAG_SIZE;
    return size == text_size + USUAL_TAG_SIZE ||
           size == cbc_encrypted_size(text_size) + SHA256_DIGEST_LENGTH ||
           size == cbc_encrypted_size(text_size) + SHA384_DIGEST_LENGTH;
}

/* A retransmitted flight adds turns, so then this becomes false too early. */
bool generation_in_inner_handshakes(const struct generation *generation)
{
    unsigned layers = generation->features.layer_count;
    return layers > 1 && generation->turns <= OUTERMOST_TURNS + INNER_TURNS * (layers - 1);
}

void generation_count_turn(struct generation *generation, enum sender sender)
{
    enum sender next = generation->turns % 2 == 0 ? SENT_BY_CLIENT : SENT_BY_SERVER;
    generation->turns += generation_in_inner_handshakes(generation) && sender == next;
}

static bool fits_pool(const struct cid *cid)
{
    return cid->size >= PATH_CID_MIN && cid->size <= PATH_CID_MAX;
}

bool generation_has_pool(const struct generation *generation)
{
    return generation_has_keys(generation) &&
           generation->features.tunnel_version >= TUNNEL_VERSION_PATHS &&
           fits_pool(&generation->streams[SENT_BY_CLIENT].cid) &&
           fits_pool(&generation->streams[SENT_BY_SERVER].cid);
}

struct traced_space *stream_space(const struct record_stream *stream, struct bytes cid)
{
    struct traced_space *space = stream->spaces;
    while (space && (space->cid_size != cid.size ||
                     (cid.size > 0 && memcmp(space->cid, cid.data, cid.size) != 0)))
        space = space->next;
    return space;
}

struct cid_text cid_text(struct bytes cid)
{
    struct cid_text out = {""};
    for (size_t i = 0; i < cid.size; i++)
        snprintf(out.text + 2 * i, 3, "%02x", cid.data[i]);
    return out;
}
