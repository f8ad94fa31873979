/* One generation of a connection's keys: a session for each layer, the outermost first.
 *
 * A `depth` says how many layers wrap something: 1 for what belongs to the outermost, and the
 * stack's own depth for packets. */
#pragma once

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/dtls/session.h"
#include "dtlsvpn/tunnel/io.h"
#include "dtlsvpn/tunnel/number_space.h"
#include "dtlsvpn/tunnel/steering.h"

/* How an end makes its stacks. */
struct layers {
    size_t count;
    const struct dtls_context *contexts[LAYERS_MAX];
};

/* The contexts up to the first NULL. */
static inline struct layers layers_of(struct dtls_context *const contexts[LAYERS_MAX])
{
    struct layers layers = {0};
    for (; layers.count < LAYERS_MAX && contexts[layers.count]; layers.count++)
        layers.contexts[layers.count] = contexts[layers.count];
    return layers;
}

struct stack {
    struct session *sessions[LAYERS_MAX];
    size_t depth;
    struct number_spaces spaces; /* of the outermost layer */
    uint32_t generation;         /* counts the connection's stacks, from 1 */
    usec_t expires_at;
    struct flow flow; /* of its handshake */
    cid_slot *slot;   /* that steers its first CID, on a server with several threads */

    /* A server finds it by its flow if it has no CID. */
    struct stack **index;
    UT_hash_handle hh;
    void *owner;
};

/* What was found in a record, and under how many layers. */
struct decrypted {
    size_t depth;
    struct plaintext plaintext;
};

/* NULL without memory. It has no layers yet. */
MUST_CHECK struct stack *stack_new(void);
/* Also takes it out of its index. Accepts NULL. */
void stack_free(struct stack *stack);

/* Takes over the session, as the next layer inward. */
void stack_add_layer(struct stack *stack, struct session *session);

/* Those of the outermost layer, but with the innermost's tunnel version and instance. */
struct features stack_features(const struct stack *stack);
enum key_usage stack_key_usage(const struct stack *stack);

/* The server's number in its cluster. 0 if it has none, or there was no key exchange to say so. */
static inline uint8_t stack_node(const struct stack *stack)
{
    return stack->sessions[0]->cid_secret.prefix.node;
}

size_t stack_headroom(const struct stack *stack, size_t depth);
size_t stack_overhead(const struct stack *stack, size_t depth);

/* Makes a record of `content`, which lies at `record + headroom` or outside the record. The byte
 * after it is overwritten. Returns the record's size, or 0. */
MUST_CHECK size_t stack_encrypt_from(struct stack *stack, size_t depth, uint8_t type,
                                     struct record_number number, uint8_t *record,
                                     struct span content);
/* The same in place, in the handshake's number space. At depth 0 it does nothing. */
MUST_CHECK size_t stack_encrypt(struct stack *stack, size_t depth, uint8_t type, uint8_t *record,
                                size_t content_size);

/* Encrypts a copy of `content` into the outbox; at depth 0, only copies it. */
void stack_send(struct stack *stack, size_t depth, uint8_t type, struct bytes content,
                const struct tunnel_io *io, const struct flow *flow);

/* Decrypts as many layers as there are around the content. The record has the space's CID. */
MUST_CHECK bool stack_decrypt_in(struct number_space *space, const struct record *record,
                                 struct decrypted *decrypted, enum drop *reason);
/* The same for a record with any of the stack's CIDs. */
MUST_CHECK bool stack_decrypt(struct stack *stack, const struct record *record,
                              struct decrypted *decrypted, enum drop *reason);

/* Carries the datagrams of a layer's handshake, wrapped in the `depth` layers around that one. */
struct flight_sender {
    struct stack *stack;
    size_t depth;
    const struct tunnel_io *io;
    const struct flow *flow;
};

/* Valid as long as `sender`. */
struct flight_sink flight_sender_sink(struct flight_sender *sender);

/* Sends the last flight of the layer at `depth`, if it is still kept. */
void stack_send_last_flight(struct stack *stack, size_t depth, const struct tunnel_io *io,
                            const struct flow *flow);
