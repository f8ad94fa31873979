/* What each library provides, in openssl/ and gnutls/. The rest of a layer is the same for both. */
#pragma once

#include "engine.h"
#include "key_proof.h"

/* Each library's own state begins with one of these. */
struct aead {
    const struct primitives *primitives;
};

struct hmac {
    const struct primitives *primitives;
};

struct block_cipher;

/* A digest is named as in a suite. What makes an object gives NULL on failure. */
struct primitives {
    bool (*random)(struct span out);
    bool (*equal)(const void *a, const void *b, size_t size); /* in constant time */
    bool (*sha256)(const struct bytes *parts, size_t count, uint8_t *digest);
    /* RFC 5246, 5. */
    bool (*prf)(const char *digest, struct bytes secret, struct bytes seed, struct span out);
    /* RFC 5869, with SHA-256. */
    bool (*hkdf)(struct bytes salt, struct bytes key, struct bytes info, struct span out);

    /* As in hmac.h */
    struct hmac *(*hmac_new)(const char *digest, struct bytes key);
    bool (*hmac_of)(struct hmac *hmac, const struct bytes *parts, size_t count, struct span mac);
    void (*hmac_free)(struct hmac *hmac);

    /* As in aead.h */
    struct aead *(*aead_new)(const struct suite *suite, const uint8_t *key);
    bool (*aead_encrypt)(struct aead *aead, const uint8_t *nonce, struct bytes additional,
                         struct bytes text, uint8_t *out);
    bool (*aead_decrypt)(struct aead *aead, const uint8_t *nonce, struct bytes additional,
                         struct span text);
    void (*aead_free)(struct aead *aead);

    /* CBC over whole blocks, in place */
    struct block_cipher *(*cbc_new)(const struct suite *suite, const uint8_t *key);
    bool (*cbc_run)(struct block_cipher *cipher, bool encrypting, const uint8_t *iv,
                    struct span blocks);
    void (*cbc_free)(struct block_cipher *cipher);
};

struct library_ops {
    const struct primitives *primitives;

    /* Whether this host's copy of the library has the suite, and allows it. */
    bool (*has_suite)(const struct suite *suite);
    const char *(*alert_name)(int alert);
    /* A key on `curve`, or for NULL one for RSA. NULL for OpenSSL, which has identity.h. */
    bool (*make_identity)(struct identity *identity, const struct group *curve, unsigned rsa_bits,
                          struct error *error);

    /* The first makes the context's `state`; the last is called after its failure too. The two
     * between run under the context's write lock. */
    bool (*context_set_up)(struct dtls_context *context, struct error *error);
    bool (*set_identity)(struct dtls_context *context, const struct identity *identity,
                         struct error *error);
    /* Whenever the CAs or CRLs change. NULL for a library that reads the context's own. */
    bool (*copy_authority)(struct dtls_context *context, const struct authority *authority,
                           struct error *error);
    void (*context_free)(struct dtls_context *context);

    /* The first makes the engine's `state`, under the context's read lock. */
    bool (*engine_start)(struct engine *engine);
    void (*engine_stop)(struct engine *engine);
    /* Takes a server past the cookie exchange, given a ClientHello whose cookie is valid. */
    bool (*skip_cookie)(struct engine *engine, const struct record *hello);
    /* Runs the handshake on one record, or on none. */
    enum engine_result (*step)(struct engine *engine, struct bytes record);
    /* Right after ENGINE_FAILED for `record`, on the same thread. */
    struct handshake_failure (*explain)(struct engine *engine, struct bytes record, bool has_keys);
    struct agreement (*agreement)(const struct engine *engine);
    /* False until the handshake has got that far. */
    bool (*key_source)(const struct engine *engine, struct key_source *source);

    /* Writes this end's certificate and its chain, as the list in a Certificate message. */
    bool (*write_chain)(const struct dtls_context *context, struct writer *writer);
    /* Writes a signature of `content`, after its size in two bytes. */
    bool (*sign)(const struct dtls_context *context, struct bytes content, struct writer *writer);
    /* Judges a client as the handshake would, and leaves who it is in the engine. */
    bool (*check_proof)(struct engine *engine, const struct key_proof *proof,
                        struct refusal *refusal);
};

/* Both need a library that is loaded. */
const struct library_ops *library_ops(enum library library);

static inline const struct primitives *library_primitives(enum library library)
{
    return library_ops(library)->primitives;
}
