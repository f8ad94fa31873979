/* Protects the records of one direction, with or without a Connection ID. */
#pragma once

#include "dtlsvpn/dtls/aead.h"
#include "dtlsvpn/dtls/cbc.h"
#include "dtlsvpn/dtls/record.h"

/* What both ends take from a handshake to derive their keys. */
struct key_source {
    const struct suite *suite;
    uint8_t master_secret[48];
    uint8_t client_random[32];
    uint8_t server_random[32];
};

enum sender { SENT_BY_CLIENT, SENT_BY_SERVER };

struct record_key {
    const struct suite *suite;
    struct aead *aead; /* one of these two */
    struct cbc *cbc;
    uint8_t nonce[SUITE_NONCE_SIZE]; /* the derived part */
    uint64_t blocks;                 /* protected so far */
    struct cid cid;
    uint16_t epoch; /* EPOCH_HANDSHAKE, unless it is changed after record_key_init() */
};

struct plaintext {
    uint8_t type;
    struct span content;
};

/* Keying material for another use, as in RFC 5705 with no context. */
MUST_CHECK bool key_source_export(const struct key_source *source, const char *label,
                                  struct span out);

MUST_CHECK bool record_key_init(struct record_key *key, const struct key_source *source,
                                enum sender sender, const struct cid *cid);
/* Accepts a zeroed key. */
void record_key_wipe(struct record_key *key);

/* How far into a record its content begins. */
static inline size_t record_key_headroom(const struct record_key *key)
{
    return RECORD_HEADER_SIZE + key->cid.size + key->suite->explicit_nonce_size;
}

/* How much larger a record is than its content; with CBC, up to a block less. */
static inline size_t record_key_overhead(const struct record_key *key)
{
    return (size_t)RECORD_HEADER_SIZE + key->cid.size + (key->cid.size > 0 ? 1U : 0U) +
           suite_expansion(key->suite);
}

/* The header's fields that differ between number spaces. The CID has the size of the key's. */
struct record_number {
    struct bytes cid;
    uint64_t sequence; /* never used twice under one key, whatever the CID */
};

/* Makes a record of `content`, which lies at `record + headroom` or outside the record. The byte
 * after it is overwritten. Returns the record's size, or 0 if the cipher fails. */
MUST_CHECK size_t record_key_encrypt_from(struct record_key *key, uint8_t type,
                                          struct record_number number, uint8_t *record,
                                          struct span content);

/* The same in place, under the key's own CID. */
MUST_CHECK static inline size_t record_key_encrypt(struct record_key *key, uint8_t type,
                                                   uint64_t sequence, uint8_t *record,
                                                   size_t content_size)
{
    return record_key_encrypt_from(key, type,
                                   (struct record_number){cid_bytes(&key->cid), sequence}, record,
                                   (struct span){record + record_key_headroom(key), content_size});
}

/* Fails unless the record is authentic, with its CID, and in this key's format. Destroys its body
 * either way. */
MUST_CHECK bool record_key_decrypt(struct record_key *key, const struct record *record,
                                   struct plaintext *plaintext);
