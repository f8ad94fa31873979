/* Key expansion, nonces and additional data for protected records. */
#include "dtlsvpn/dtls/record_key.h"

#include "library_ops.h"

#include "dtlsvpn/dtls/fastest_gcm.h"

#include <assert.h>

enum { ADDITIONAL_DATA_MAX = 23 + CID_MAX, RECORD_NUMBER_SIZE = 8, LABEL_MAX = 32 };

/* RFC 5246, 5. The seed is the label and the two randoms. */
static bool prf(const struct key_source *source, const char *label, const uint8_t *first_random,
                const uint8_t *second_random, struct span out)
{
    uint8_t seed[LABEL_MAX + 2 * sizeof source->client_random];
    struct writer writer = writer_of(seed, sizeof seed);
    write_bytes(&writer, label, strlen(label));
    write_bytes(&writer, first_random, sizeof source->client_random);
    write_bytes(&writer, second_random, sizeof source->client_random);
    assert(!writer.failed);

    const struct suite *suite = source->suite;
    struct error unused; /* only the reader of a capture gets here without a context */
    return library_load(suite->library, &unused) &&
           library_primitives(suite->library)
               ->prf(suite->digest,
                     (struct bytes){source->master_secret, sizeof source->master_secret},
                     writer_bytes(&writer), out);
}

bool key_source_export(const struct key_source *source, const char *label, struct span out)
{
    return prf(source, label, source->client_random, source->server_random, out);
}

bool record_key_init(struct record_key *key, const struct key_source *source, enum sender sender,
                     const struct cid *cid)
{
    const struct suite *suite = source->suite;
    *key = (struct record_key){.suite = suite, .cid = *cid, .epoch = EPOCH_HANDSHAKE};

    /* RFC 5246, 6.3: two MAC keys, two cipher keys and two nonces, each time the client's first. */
    uint8_t block[2 * (SUITE_MAC_MAX + SUITE_KEY_MAX + SUITE_NONCE_SIZE)];
    bool cbc = suite->mode == MODE_CBC;
    size_t mac_size = cbc ? suite->tag_size : 0;
    size_t nonce_size = cbc ? 0 : SUITE_NONCE_SIZE - suite->explicit_nonce_size;
    size_t side = sender == SENT_BY_SERVER ? 1 : 0;
    assert(2 * (mac_size + suite->key_size + nonce_size) <= sizeof block);
    const uint8_t *keys = block + 2 * mac_size;
    if (prf(source, "key expansion", source->server_random, source->client_random,
            (struct span){block, 2 * (mac_size + suite->key_size + nonce_size)})) {
        if (cbc)
            key->cbc = cbc_new(suite, keys + side * suite->key_size, block + side * mac_size);
        else
            key->aead = aead_new(suite, keys + side * suite->key_size);
        memcpy(key->nonce, keys + 2 * suite->key_size + side * nonce_size, nonce_size);
    }
    explicit_bzero(block, sizeof block);
    return key->aead || key->cbc;
}

void record_key_wipe(struct record_key *key)
{
    aead_free(key->aead);
    cbc_free(key->cbc);
    explicit_bzero(key, sizeof *key);
}

static void write_record_number(struct writer *writer, const struct record_header *header)
{
    write_number(writer, (uint64_t)header->epoch << 48 | header->sequence, RECORD_NUMBER_SIZE);
}

/* RFC 9146, 5.2 and 5.3 with a CID; RFC 5246, 6.2.3.3 and RFC 7366 without. The size is that of the
 * plaintext, but for CBC that of the IV and the ciphertext. */
static struct bytes additional_data(uint8_t memory[ADDITIONAL_DATA_MAX],
                                    const struct record_header *header, size_t text_size)
{
    struct writer writer = writer_of(memory, ADDITIONAL_DATA_MAX);
    if (header->type == CONTENT_CID) {
        write_number(&writer, UINT64_MAX, RECORD_NUMBER_SIZE);
        write_number(&writer, CONTENT_CID, 1);
        write_number(&writer, header->cid.size, 1);
        record_write_header(&writer, header, text_size);
    } else {
        write_record_number(&writer, header);
        write_number(&writer, header->type, 1);
        write_number(&writer, header->version, 2);
        write_number(&writer, text_size, 2);
    }
    return writer_bytes(&writer);
}

/* RFC 7905 XORs the record's number into the end of the nonce. RFC 5288 appends the record's
 * explicit nonce to a shorter one, which is the same operation, as the end is then zero. */
static void make_nonce(const struct record_key *key, const uint8_t *varying,
                       uint8_t nonce[SUITE_NONCE_SIZE])
{
    memcpy(nonce, key->nonce, SUITE_NONCE_SIZE);
    for (size_t i = 0; i < RECORD_NUMBER_SIZE; i++)
        nonce[SUITE_NONCE_SIZE - RECORD_NUMBER_SIZE + i] ^= varying[i];
}

static void count_blocks(struct record_key *key, struct span text)
{
    bool was_idle = key->blocks < FASTEST_GCM_AFTER_BLOCKS;
    key->blocks += howmany(text.size, SUITE_BLOCK_SIZE) + 1;
    if (was_idle && key->blocks >= FASTEST_GCM_AFTER_BLOCKS && key->aead)
        key->aead = fastest_gcm_move(key->aead, key->suite);
}

/* Where the epoch and the sequence number lie in a header. */
enum { RECORD_NUMBER_OFFSET = 3 };

size_t record_key_encrypt_from(struct record_key *key, uint8_t type, struct record_number number,
                               uint8_t *record, struct span content)
{
    const struct suite *suite = key->suite;
    struct record_header header = {type, RECORD_VERSION, key->epoch, number.sequence, number.cid};
    size_t headroom = record_key_headroom(key);
    struct span text = content;
    if (header.cid.size > 0) {
        text.data[text.size++] = type;
        header.type = CONTENT_CID;
    }

    size_t encrypted_size =
        key->cbc ? cbc_encrypted_size(text.size) : suite->explicit_nonce_size + text.size;
    struct writer writer = writer_of(record, headroom);
    record_write_header(&writer, &header, encrypted_size + suite->tag_size);
    size_t size = writer.size + encrypted_size + suite->tag_size;
    uint8_t additional[ADDITIONAL_DATA_MAX];
    count_blocks(key, text);
    if (key->cbc) {
        text.data = memmove(record + headroom, text.data, text.size);
        return cbc_encrypt(key->cbc, additional_data(additional, &header, encrypted_size), text)
                   ? size
                   : 0;
    }

    if (suite->explicit_nonce_size > 0)
        write_record_number(&writer, &header);
    uint8_t nonce[SUITE_NONCE_SIZE];
    make_nonce(key, record + RECORD_NUMBER_OFFSET, nonce);
    return aead_encrypt(key->aead, nonce, additional_data(additional, &header, text.size),
                        span_bytes(text), record + headroom)
               ? size
               : 0;
}

/* RFC 9146, 4: the content, its real type, and any number of zeros. */
static bool unwrap(struct span text, struct plaintext *plaintext)
{
    while (text.size > 0 && text.data[text.size - 1] == 0)
        text.size--;
    if (text.size == 0)
        return false;
    *plaintext = (struct plaintext){text.data[text.size - 1], {text.data, text.size - 1}};
    return true;
}

static bool decrypt_body(struct record_key *key, const struct record *record, struct span *text)
{
    size_t explicit_size = key->suite->explicit_nonce_size;
    struct span body = {record->body.data, record->body.size - key->suite->tag_size};
    uint8_t additional[ADDITIONAL_DATA_MAX];
    if (key->cbc)
        return cbc_decrypt(key->cbc, additional_data(additional, &record->header, body.size), body,
                           text);

    *text = (struct span){body.data + explicit_size, body.size - explicit_size};
    uint8_t nonce[SUITE_NONCE_SIZE];
    make_nonce(key, explicit_size > 0 ? body.data : record->whole.data + RECORD_NUMBER_OFFSET,
               nonce);
    return aead_decrypt(key->aead, nonce, additional_data(additional, &record->header, text->size),
                        *text);
}

bool record_key_decrypt(struct record_key *key, const struct record *record,
                        struct plaintext *plaintext)
{
    const struct record_header *header = &record->header;
    struct span text;
    if (header->epoch != key->epoch || header->cid.size != key->cid.size ||
        record->body.size < key->suite->explicit_nonce_size + key->suite->tag_size ||
        !decrypt_body(key, record, &text) || text.size > RECORD_CONTENT_MAX)
        return false;
    count_blocks(key, text);
    if (header->type == CONTENT_CID)
        return unwrap(text, plaintext);
    *plaintext = (struct plaintext){header->type, text};
    return true;
}
