/* A client's certificates, and its signature, outside libssl's handshake. */
#pragma once

#include "engine.h"

enum { KEY_PROOF_SIGNATURE_MAX = 2048 };

/* Writes this end's certificate and its chain, as the list in TLS 1.2's Certificate message. */
MUST_CHECK bool key_proof_write_chain(const struct dtls_context *context, struct writer *writer);

/* Writes a signature of `content`, after its size in two bytes. */
MUST_CHECK bool key_proof_sign(const struct dtls_context *context, struct bytes content,
                               struct writer *writer);

struct key_proof {
    struct bytes chain; /* the items of the list */
    struct bytes content;
    struct bytes signature;
};

/* Judges the client as libssl's handshake would, and leaves who it is in the engine. */
MUST_CHECK bool key_proof_check(const struct dtls_context *context, struct engine *engine,
                                const struct key_proof *proof, struct refusal *refusal);
