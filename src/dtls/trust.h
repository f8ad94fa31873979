/* Judges the peer during a handshake. */
#pragma once

#include "engine.h"

enum { SECURITY_LEVEL = 2 }; /* 112 bits */

/* Loads what the options say to trust, and installs the callbacks that use it. */
MUST_CHECK bool trust_prepare_context(struct dtls_context *context, struct error *error);

/* What one handshake needs beyond its context. */
MUST_CHECK bool trust_prepare_engine(struct engine *engine, const struct dtls_context *context);

/* Lets a client take CRLs from the CAs in its server's verified chain, which may be NULL. For the
 * thread that owns the handshakes. */
void trust_learn_cas(const struct dtls_context *context, const STACK_OF(X509) * chain);

/* Judges certificates that have not come through libssl, the peer's own first. X509_V_OK if it may
 * be the peer, who is then named in the engine. */
MUST_CHECK int trust_judge_chain(const struct dtls_context *context, struct engine *engine,
                                 STACK_OF(X509) * chain);
