/* What judging a peer takes in either library. */
#pragma once

#include "engine.h"

enum { SECURITY_LEVEL = 2 }; /* OpenSSL's name for 112 bits */

/* The layer around it has already said who the client is. */
#define PSK_IDENTITY "dtlsvpn"

/* A server's hint tells a client that knows two keys which one is in force (RFC 4279, 5.2). */
struct psk_hint {
    char text[17];
};

MUST_CHECK bool trust_psk_hint(const struct engine *engine, const struct pin *psk,
                               struct psk_hint *hint);
/* Has a client expect the key that the hint, which may be NULL, stands for. */
void trust_follow_psk_hint(struct engine *engine, const char *hint);

/* These name the peer for people. `name` is NULL unless the subject is just that common name. */
void trust_label_by_key(struct engine *engine);
void trust_label_by_subject(struct engine *engine, const char *name, const char *subject);

/* Whether the peer that the engine has found is the one that it wants. */
MUST_CHECK bool trust_is_expected(struct engine *engine);

/* Lets a client take CRLs from the CAs in its server's verified chain, which may be NULL. For the
 * thread that owns the handshakes. */
void trust_learn_cas(const struct dtls_context *context, const STACK_OF(X509) * chain);
