/* The two messages that follow the Finished ones, between our own ends, in the outermost layer.
 *
 * The client's offer says who it is, under the handshake's encryption. The server's answer settles
 * what is mixed into the traffic keys. doc/protocol.md has their format, and why they are safe. */
#pragma once

#include "engine.h"
#include "key_schedule.h"

#include "dtlsvpn/dtls/exchange_parts.h"
#include "dtlsvpn/dtls/path_cid.h"

/* Starts zeroed. */
struct key_exchange {
    struct key_schedule schedule;
    struct exchange_parts received;
    uint8_t flags; /* of the offer */

    EVP_PKEY *kem_key; /* a client's, or NULL */

    /* A server's, from the offer until the answer */
    struct bytes client_finished;
    struct bytes kem_public_key; /* empty unless both ends use the KEM */
    uint8_t ciphertext[KEM_CIPHERTEXT_SIZE];
    uint8_t kem_secret[KEM_SECRET_SIZE];

    /* The result */
    struct key_source traffic;
    enum post_quantum protection;
    struct cid_prefix prefix; /* a server sets it before it answers */
};

/* A client's steps. `stored` is its stored secret, or zeros. */
MUST_CHECK bool key_exchange_offer(struct key_exchange *exchange,
                                   const struct dtls_context *context,
                                   const struct features *features, const struct pin *stored,
                                   struct flight *flight, struct refusal *refusal);
MUST_CHECK bool key_exchange_take_answer(struct key_exchange *exchange,
                                         const struct dtls_context *context,
                                         const struct pin *stored, struct refusal *refusal);

/* A server's. The first is costly, and leaves who the client is in the engine, and what else it
 * says in `features`. The second is quick, and takes what the server stores for that client. */
MUST_CHECK bool key_exchange_take_offer(struct key_exchange *exchange,
                                        const struct dtls_context *context, struct engine *engine,
                                        struct features *features, struct refusal *refusal);
MUST_CHECK bool key_exchange_answer(struct key_exchange *exchange,
                                    const struct dtls_context *context, const struct pin *stored,
                                    struct flight *flight, struct refusal *refusal);

void key_exchange_clear(struct key_exchange *exchange);
