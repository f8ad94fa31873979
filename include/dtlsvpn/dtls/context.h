/* One layer's credentials and policy, from which its handshakes are made. */
#pragma once

#include "dtlsvpn/dtls/identity.h"
#include "dtlsvpn/dtls/suite.h"

/* How the peer is judged. A tunnel knows only the first way. The others are for probing servers
 * that need not be ours: they also allow the common groups and signatures, and no extended master
 * secret. */
enum trust {
    TRUST_PIN,
    TRUST_FINGERPRINT, /* the expected value is the pin, or the SHA-256 of the certificate */
    TRUST_AUTHORITY,   /* a chain from one of `authorities` to a certificate for `host` */
    TRUST_ANYONE,
};

struct dtls_options {
    bool server;
    const struct identity *identity; /* need not outlive the context; a client may have none */
    enum trust trust;
    const char *authorities; /* a PEM file, or NULL for the system's */
    const char *host; /* the server's address, or its name, which is sent; outlives the context */
    /* Best first. A server's order counts, unless the client puts ChaCha20 first. */
    enum suite_id suites[SUITE_COUNT];
    size_t suite_count;
    /* If set, is given each handshake's line for a key log, on the thread that does the work. */
    void (*keylog)(void *context, const char *line);
    void *keylog_context;
};

/* Both suites of a single layer. If either end prefers ChaCha20, it is the one. */
struct dtls_options dtls_default_options(const struct identity *identity, bool server,
                                         bool prefer_chacha20);

/* A client without a certificate, which offers every suite. */
struct dtls_options dtls_probing_options(enum trust trust, const char *host);

struct dtls_context;

MUST_CHECK struct dtls_context *dtls_context_new(const struct dtls_options *options,
                                                 struct error *error);
/* Only after its handshakes are gone. Accepts NULL. */
void dtls_context_free(struct dtls_context *context);
