/* A layer on libssl and libcrypto. Most functions here are described in ../library_ops.h. */
#pragma once

#include "dtls/library_ops.h"

#include <openssl/ssl.h>

extern const struct library_ops openssl_ops;
extern const struct primitives openssl_primitives;

struct openssl_context {
    SSL_CTX *ssl;
    BIO_METHOD *transport;
    struct remote_key remote_key; /* if the private key is in a TPM */
    const char *server_name;      /* to send, or NULL */
};

struct openssl_engine {
    SSL *ssl;
    bool encrypt_then_mac;
    bool extended_master_secret;
    uint8_t extension_body[1 + CID_MAX];
};

static inline struct openssl_context *openssl_context(const struct dtls_context *context)
{
    return context->state;
}

static inline struct openssl_engine *openssl_engine(const struct engine *engine)
{
    return engine->state;
}

/* aead.c */
struct aead *openssl_aead_new(const struct suite *suite, const uint8_t *key);
void openssl_aead_free(struct aead *base);
const uint8_t *openssl_aead_key(const struct aead *base);
bool openssl_aead_encrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                          struct bytes text, uint8_t *out);
bool openssl_aead_decrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                          struct span text);

/* engine.c. The first installs the callbacks through which libssl reaches an engine. */
MUST_CHECK bool openssl_prepare_engines(struct dtls_context *context);
bool openssl_engine_start(struct engine *engine);
void openssl_engine_stop(struct engine *engine);
bool openssl_skip_cookie(struct engine *engine, const struct record *hello);
enum engine_result openssl_step(struct engine *engine, struct bytes record);
struct agreement openssl_agreement(const struct engine *engine);
bool openssl_key_source(const struct engine *engine, struct key_source *source);

/* trust.c. The first loads what the options say to trust, and installs the callbacks for it. */
MUST_CHECK bool openssl_prepare_trust(struct dtls_context *context, struct error *error);
MUST_CHECK bool openssl_set_psk_hint(struct engine *engine);
/* Judges certificates that have not come through libssl, the peer's own first. X509_V_OK if it may
 * be the peer, who is then named in the engine. */
MUST_CHECK int openssl_judge_chain(struct engine *engine, STACK_OF(X509) * chain);

/* failure.c. The first is for after a failed check: it keeps the date, if one is the cause. */
void openssl_note_dates(struct engine *engine, X509_STORE_CTX *check);
/* For a certificate that has failed the check with that X509_V_ERR. */
struct handshake_failure openssl_explain_verdict(const struct engine *engine, long verdict);
struct handshake_failure openssl_explain(struct engine *engine, struct bytes record, bool has_keys);

/* key_proof.c */
bool openssl_write_chain(const struct dtls_context *context, struct writer *writer);
bool openssl_sign(const struct dtls_context *context, struct bytes content, struct writer *writer);
bool openssl_check_proof(struct engine *engine, const struct key_proof *proof,
                         struct refusal *refusal);
