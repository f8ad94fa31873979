/* A layer on GnuTLS. Most functions here are described in ../library_ops.h. */
#pragma once

#include "functions.h"
#include "record_order.h"

#include "dtls/library_ops.h"

#include <stdatomic.h>

enum { GNU_CHAIN_MAX = 16 };

extern const struct library_ops gnu_ops;
extern const struct primitives gnu_primitives;

/* Shared by a context and its engines, which may outlast its replacement. */
struct gnu_identity {
    atomic_uint users;
    gnutls_privkey_t key;
    gnutls_pcert_st chain[GNU_CHAIN_MAX];
    unsigned count;
};

struct gnu_authority {
    gnutls_x509_crt_t *cas;
    size_t ca_count;
    gnutls_x509_crl_t *crls;
    size_t crl_count;
};

struct gnu_context {
    gnutls_priority_t priority;
    struct gnu_identity *identity; /* NULL with a pre-shared key */
    struct gnu_authority authority;
    char server_name[HOST_NAME_LENGTH_MAX + 1];
};

struct gnu_engine {
    gnutls_session_t session;
    struct gnu_identity *identity;
    gnutls_certificate_credentials_t certificates; /* one of these three */
    gnutls_psk_client_credentials_t client_psk;
    gnutls_psk_server_credentials_t server_psk;
    struct record_order order;
    bool has_hello; /* the peer's */
    int result;     /* of the last step */
    bool has_refused;
    struct refusal refusal;
};

static inline struct gnu_context *gnu_context(const struct dtls_context *context)
{
    return context->state;
}

static inline struct gnu_engine *gnu_engine(const struct engine *engine)
{
    return engine->state;
}

static inline gnutls_datum_t gnu_datum(struct bytes bytes)
{
    return (gnutls_datum_t){(uint8_t *)bytes.data, (unsigned)bytes.size};
}

static inline struct bytes gnu_bytes(gnutls_datum_t datum)
{
    return (struct bytes){datum.data, datum.size};
}

/* ciphers.c */
struct aead *gnu_aead_new(const struct suite *suite, const uint8_t *key);
void gnu_aead_free(struct aead *base);
bool gnu_aead_encrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                      struct bytes text, uint8_t *out);
bool gnu_aead_decrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                      struct span text);
struct block_cipher *gnu_cbc_new(const struct suite *suite, const uint8_t *key);
void gnu_cbc_free(struct block_cipher *cipher);
bool gnu_cbc_run(struct block_cipher *cipher, bool encrypting, const uint8_t *iv,
                 struct span blocks);

/* priority.c. The first gives NULL if GnuTLS, or the host's policy for it, lacks either. */
gnutls_priority_t gnu_priority_new(const struct suite *suite, const struct group *group,
                                   bool has_authorities);
bool gnu_has_suite(const struct suite *suite);
/* GNUTLS_GROUP_INVALID for one that it lacks. A curve has the same number. */
gnutls_group_t gnu_group(const struct group *group);

/* identity.c */
struct gnu_identity *gnu_identity_new(const struct identity *source, struct error *error);
/* These two accept NULL. */
struct gnu_identity *gnu_identity_hold(struct gnu_identity *identity);
void gnu_identity_release(struct gnu_identity *identity);
bool gnu_make_identity(struct identity *identity, const struct group *curve, unsigned rsa_bits,
                       struct error *error);

/* engine.c */
bool gnu_engine_start(struct engine *engine);
void gnu_engine_stop(struct engine *engine);
bool gnu_skip_cookie(struct engine *engine, const struct record *hello);
enum engine_result gnu_step(struct engine *engine, struct bytes record);
struct handshake_failure gnu_explain(struct engine *engine, struct bytes record, bool has_keys);
struct agreement gnu_agreement(const struct engine *engine);
bool gnu_key_source(const struct engine *engine, struct key_source *source);

/* extensions.c */
MUST_CHECK bool gnu_add_extensions(const struct engine *engine);

/* credentials.c */
MUST_CHECK bool gnu_add_credentials(struct engine *engine);
void gnu_free_credentials(struct gnu_engine *own);

/* trust.c. Judges the peer by its certificates in DER, its own first, and names it in the engine.
 * Gives its key, for the caller to free, or NULL. */
gnutls_pubkey_t gnu_judge(struct engine *engine, const gnutls_datum_t *certificates, size_t count,
                          struct refusal *refusal);

/* authority.c */
struct gnu_chain {
    gnutls_x509_crt_t items[2 * GNU_CHAIN_MAX];
    size_t count;
};

bool gnu_copy_authority(struct dtls_context *context, const struct authority *authority,
                        struct error *error);
void gnu_authority_free(struct gnu_authority *authority);
/* Under the context's lock. Finds the way from the first of `sent` to one of the layer's CAs. The
 * certificates in `chain` are borrowed from those two. */
MUST_CHECK bool gnu_verify_chain(struct engine *engine, const struct gnu_chain *sent,
                                 struct gnu_chain *chain, struct refusal *refusal);

/* revocation.c. Each takes a chain that has been verified, and ends in one of the CAs. */
bool gnu_is_revoked(const struct gnu_authority *authority, const struct gnu_chain *chain);
enum gnu_crl_state { GNU_CRL_MISSING, GNU_CRL_EXPIRED, GNU_CRL_CURRENT };
/* Of the issuer of the chain's first certificate. */
enum gnu_crl_state gnu_crl_state(const struct gnu_authority *authority,
                                 const struct gnu_chain *chain);

/* key_proof.c */
bool gnu_write_chain(const struct dtls_context *context, struct writer *writer);
bool gnu_sign(const struct dtls_context *context, struct bytes content, struct writer *writer);
bool gnu_check_proof(struct engine *engine, const struct key_proof *proof, struct refusal *refusal);
