/* Encrypts and decrypts a record through the nested layers. */
#include "dtlsvpn/tunnel/layer_stack.h"

#include "dtlsvpn/tunnel/message.h"

#include <assert.h>
#include <stdlib.h>

struct stack *stack_new(void)
{
    struct stack *stack = calloc(1, sizeof *stack);
    if (stack)
        stack->expires_at = NEVER;
    return stack;
}

void stack_free(struct stack *stack)
{
    if (!stack)
        return;
    if (stack->index)
        HASH_DEL(*stack->index, stack);
    for (size_t i = 0; i < stack->depth; i++)
        session_free(stack->sessions[i]);
    free(stack);
}

struct features stack_features(const struct stack *stack)
{
    assert(stack->depth > 0);
    struct features features = stack->sessions[0]->features;
    const struct features *innermost = &stack->sessions[stack->depth - 1]->features;
    /* The tunnel's own messages and heartbeat payloads presuppose all three standard extensions. */
    features.tunnel_version =
        features.peer_answers && features.routability ? innermost->tunnel_version : 0;
    features.instance = innermost->instance;
    return features;
}

enum key_usage stack_key_usage(const struct stack *stack)
{
    enum key_usage worst = KEY_USAGE_LOW;
    for (size_t i = 0; i < stack->depth; i++)
        worst = MAX(worst, session_key_usage(stack->sessions[i]));
    return worst;
}

size_t stack_headroom(const struct stack *stack, size_t depth)
{
    size_t size = 0;
    for (size_t i = 0; i < depth; i++)
        size += record_key_headroom(&stack->sessions[i]->sending);
    return size;
}

size_t stack_overhead(const struct stack *stack, size_t depth)
{
    size_t size = 0;
    for (size_t i = 0; i < depth; i++)
        size += record_key_overhead(&stack->sessions[i]->sending);
    return size;
}

size_t stack_encrypt(struct stack *stack, size_t depth, uint8_t type, uint8_t *record,
                     size_t content_size)
{
    size_t size = content_size;
    for (size_t i = depth; i-- > 0 && size > 0; type = CONTENT_DATA)
        size = session_encrypt(stack->sessions[i], type, record + stack_headroom(stack, i), size);
    return size;
}

void stack_send(struct stack *stack, size_t depth, uint8_t type, struct bytes content,
                const struct tunnel_io *io, const struct flow *flow)
{
    assert(depth <= stack->depth);
    uint8_t *record = outbox_reserve(io->outbox, content.size + stack_overhead(stack, depth));
    memcpy(record + stack_headroom(stack, depth), content.data, content.size);
    size_t size = stack_encrypt(stack, depth, type, record, content.size);
    if (size > 0)
        outbox_commit(io->outbox, flow, size, (struct send_options){0});
}

static bool holds_inner_layer(const struct plaintext *plaintext)
{
    return plaintext->type == CONTENT_DATA && plaintext->content.size > 0 &&
           plaintext->content.data[0] >> 4 == DATA_INNER_LAYER;
}

bool stack_decrypt(struct stack *stack, const struct record *record, struct decrypted *decrypted,
                   enum drop *reason)
{
    struct record inner;
    for (decrypted->depth = 1;; decrypted->depth++, record = &inner) {
        if (!session_decrypt(stack->sessions[decrypted->depth - 1], record, &decrypted->plaintext,
                             reason))
            return false;
        if (decrypted->depth == stack->depth || !holds_inner_layer(&decrypted->plaintext))
            return true;

        /* A repeated flight has records in clear before its Finished. */
        *reason = DROP_UNEXPECTED;
        do {
            if (!record_read(&decrypted->plaintext.content, 0, &inner))
                return false;
        } while (inner.header.epoch == 0);
    }
}

static void flight_sender_send(void *sender, struct bytes datagram)
{
    const struct flight_sender *via = sender;
    stack_send(via->stack, via->depth, CONTENT_DATA, datagram, via->io, via->flow);
}

struct flight_sink flight_sender_sink(struct flight_sender *sender)
{
    return (struct flight_sink){flight_sender_send, sender,
                                stack_overhead(sender->stack, sender->depth)};
}

void stack_send_last_flight(struct stack *stack, size_t depth, const struct tunnel_io *io,
                            const struct flow *flow)
{
    assert(depth > 0 && depth <= stack->depth);
    struct session *session = stack->sessions[depth - 1];
    struct flight_sender sender = {stack, depth - 1, io, flow};
    struct flight_sink sink = flight_sender_sink(&sender);
    flight_send(&session->last_flight, session, &sink);
}
