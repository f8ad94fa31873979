/* One layer's credentials and policy, from which its handshakes are made. */
#pragma once

#include "dtlsvpn/dtls/layer.h"
#include "dtlsvpn/dtls/post_quantum.h"
#include "dtlsvpn/dtls/revocation.h"

/* How the peer is judged. */
enum trust {
    TRUST_LAYER, /* as the layer says: by a pin, a certified name or a pre-shared key */
    /* For pinging servers that need not be ours, with no layer. These offer the common suites,
     * groups and signatures, and do without the extended master secret. */
    TRUST_FINGERPRINT, /* the expected value is the pin, or the SHA-256 of the certificate */
    TRUST_AUTHORITY,   /* a chain from one of `authorities` to a certificate for `host` */
    TRUST_ANYONE,
};

/* In a key log: the secret of the traffic, and that of a handshake which has a key exchange. */
#define KEYLOG_TRAFFIC_LABEL   "CLIENT_RANDOM"
#define KEYLOG_HANDSHAKE_LABEL "DTLSVPN_HANDSHAKE_SECRET"

struct dtls_options {
    bool server;
    enum trust trust;

    const struct layer *layer; /* need not outlive the context */
    bool prefer_chacha20;      /* where the layer leaves a choice; if either end does, it is used */

    /* These count in the outermost layer. */
    enum post_quantum_policy post_quantum;
    bool
        refuses_old_server; /* one without the key exchange, which takes our certificate in clear */

    const char *authorities; /* PEM text, or NULL for the system's */
    const char *host; /* the server's address, or its name, which is sent; outlives the context */

    /* If set, is given each line for a key log, on any thread. */
    void (*keylog)(void *context, const char *line);
    void *keylog_context;
};

struct dtls_context;
struct session;

MUST_CHECK struct dtls_context *dtls_context_new(const struct dtls_options *options,
                                                 struct error *error);
/* Only after its handshakes are gone. Accepts NULL. */
void dtls_context_free(struct dtls_context *context);

enum library dtls_context_library(const struct dtls_context *context);

/* What a layer's peer proves itself by. */
enum proof { PROOF_PIN, PROOF_CERTIFICATE, PROOF_PSK };

enum proof dtls_context_proof(const struct dtls_context *context);

/* These are for the thread that owns the handshakes, while others may be working on them. */

/* Replaces a server's key for later handshakes. After a failure it has none. */
MUST_CHECK bool dtls_context_set_identity(struct dtls_context *context,
                                          const struct identity *identity, struct error *error);

/* Replaces the authorities and CRLs of a layer that has some. On failure the old ones stay. */
MUST_CHECK bool dtls_context_set_authorities(struct dtls_context *context, const char *pem,
                                             struct error *error);

/* Takes a CRL that a server has sent, or what was stored, for a layer with authorities. After
 * CRL_ADDED, `anchor` is the key of the layer's CA that has signed it or stands above its signer.
 * One that cannot be parsed counts as foreign. */
MUST_CHECK enum crl_result dtls_context_receive_crl(struct dtls_context *context, struct bytes der,
                                                    struct pin *anchor);

/* All that has been received under that CA, as far as it fits in CRL_SIZE_MAX; to be freed. */
struct span dtls_context_crls_to_store(const struct dtls_context *context,
                                       const struct pin *anchor);

/* This end's own, and the CAs that it sends along; or NULL. */
X509 *dtls_context_certificate(const struct dtls_context *context);
const STACK_OF(X509) * dtls_context_chain(const struct dtls_context *context);

/* NULL for a layer without authorities. Valid until they or their CRLs change. */
const struct revocations *dtls_context_revocations(const struct dtls_context *context);

/* Why the peer of a session from this context is no longer trusted, or NULL. */
const char *dtls_context_distrust_reason(const struct dtls_context *context,
                                         const struct session *session);
