/* libssl's side of one handshake: it is fed single records, and what it writes is collected. */
#pragma once

#include "dtlsvpn/dtls/handshake.h"

#include <openssl/ssl.h>

struct dtls_context {
    SSL_CTX *ssl;
    CRYPTO_RWLOCK *identity_lock; /* held to replace the key in `ssl`, and by jobs to copy it */
    BIO_METHOD *transport;
    struct remote_key remote_key; /* if the private key is in a TPM */
    struct dtls_options options;
    const struct suite *suite; /* the layer's, or NULL where there is a choice */
    const struct group *group;
    struct authority *authority;   /* the layer's, or NULL */
    CRYPTO_RWLOCK *authority_lock; /* exists with it; held to replace it, and by jobs */
    const char *server_name;       /* to send, or NULL */
    bool uses_kem;
};

struct engine {
    SSL *ssl;
    struct extensions extensions;
    bool pinned; /* whether the peer must be `expected` */
    struct pin expected;
    struct pin next; /* will do as well, unless it is zeros */
    bool used_next_psk;
    struct pin peer; /* zero until its certificate has come */
    struct pin peer_subject;
    char peer_label[PEER_LABEL_SIZE];
    char dates_problem[128]; /* which certificate of the peer's is not valid now, and why */
    STACK_OF(X509) * chain;  /* once authorities have vouched for the peer */
    bool encrypt_then_mac;
    bool extended_master_secret;
    struct bytes input;
    struct span output; /* records in libssl's format; the caller empties it */
    uint8_t extension_body[1 + CID_MAX];
};

/* Why this end gives a handshake up, and what it tells the peer. */
struct refusal {
    enum alert alert;
    struct handshake_failure failure;
};

/* Returns false. */
static inline bool refuse(struct refusal *refusal, enum alert alert,
                          struct handshake_failure failure)
{
    *refusal = (struct refusal){alert, failure};
    return false;
}

enum engine_result { ENGINE_WAITING, ENGINE_DONE, ENGINE_FAILED };

/* Installs the callbacks through which libssl reaches an engine. */
MUST_CHECK bool engine_prepare_context(struct dtls_context *context);

/* The caller has set `extensions`, `pinned`, `expected` and `next`, and zeroed the rest. */
MUST_CHECK bool engine_start(struct engine *engine, const struct dtls_context *context);
void engine_stop(struct engine *engine);

/* Takes a server past the cookie exchange, given a ClientHello whose cookie has been checked. */
MUST_CHECK bool engine_skip_cookie(struct engine *engine, struct bytes record);

/* Runs libssl on one record, or on none. */
MUST_CHECK enum engine_result engine_step(struct engine *engine, struct bytes record);

/* False until the key exchange has got that far. */
MUST_CHECK bool engine_key_source(const struct engine *engine, struct key_source *source);

/* The group of a finished handshake, or NULL if it had none that we know. */
const struct group *engine_group(const struct engine *engine, const struct suite *suite);
