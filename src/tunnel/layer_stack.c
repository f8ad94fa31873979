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
    if (stack->slot)
        *stack->slot = 0;
    number_spaces_clear(&stack->spaces);
    for (size_t i = 0; i < stack->depth; i++)
        session_free(stack->sessions[i]);
    free(stack);
}

void stack_add_layer(struct stack *stack, struct session *session)
{
    assert(stack->depth < LAYERS_MAX);
    if (stack->depth == 0)
        number_spaces_init(&stack->spaces, stack, session);
    stack->sessions[stack->depth++] = session;
}

static bool allows_path_cids(const struct session *session)
{
    size_t own = session->receiving.cid.size;
    size_t peer = session->sending.cid.size;
    return session->features.tunnel_version >= TUNNEL_VERSION_PATHS &&
           MIN(own, peer) >= PATH_CID_MIN && MAX(own, peer) <= PATH_CID_MAX;
}

struct features stack_features(const struct stack *stack)
{
    assert(stack->depth > 0);
    struct features features = stack->sessions[0]->features;
    const struct features *innermost = &stack->sessions[stack->depth - 1]->features;
    /* The tunnel's own messages and heartbeat payloads presuppose all three standard extensions. */
    features.tunnel_version =
        features.peer_answers && features.routability ? innermost->tunnel_version : 0;
    if (!allows_path_cids(stack->sessions[0]))
        features.tunnel_version = MIN(features.tunnel_version, (uint8_t)(TUNNEL_VERSION_PATHS - 1));
    features.instance = innermost->instance;
    features.first_ids = innermost->first_ids;
    return features;
}

enum key_usage stack_key_usage(const struct stack *stack)
{
    enum key_usage worst = number_spaces_run_low(&stack->spaces) ? KEY_USAGE_HALF : KEY_USAGE_LOW;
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

size_t stack_encrypt_from(struct stack *stack, size_t depth, uint8_t type,
                          struct record_number number, uint8_t *record, struct span content)
{
    assert(depth > 0 && depth <= stack->depth);
    for (size_t i = depth - 1; i > 0; i--, type = CONTENT_DATA) {
        struct session *session = stack->sessions[i];
        uint8_t *inner = record + stack_headroom(stack, i);
        struct record_number inner_number = {.sequence = session->next_sequence++};
        content =
            (struct span){inner, session_encrypt_from(session, type, inner_number, inner, content)};
        if (content.size == 0)
            return 0;
    }
    return session_encrypt_from(stack->sessions[0], type, number, record, content);
}

size_t stack_encrypt(struct stack *stack, size_t depth, uint8_t type, uint8_t *record,
                     size_t content_size)
{
    if (depth == 0)
        return content_size;
    return stack_encrypt_from(stack, depth, type, number_space_take(&stack->spaces.first, NULL),
                              record,
                              (struct span){record + stack_headroom(stack, depth), content_size});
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

bool stack_decrypt_in(struct number_space *space, const struct record *record,
                      struct decrypted *decrypted, enum drop *reason)
{
    struct stack *stack = space->pool->stack;
    struct replay_window *window = number_space_window(space);
    *reason = DROP_UNEXPECTED;
    if (!window ||
        !session_decrypt_in(stack->sessions[0], window, record, &decrypted->plaintext, reason))
        return false;
    for (decrypted->depth = 1;
         decrypted->depth < stack->depth && holds_inner_layer(&decrypted->plaintext);
         decrypted->depth++) {
        /* A repeated flight has records in clear before its Finished. */
        struct record inner;
        *reason = DROP_UNEXPECTED;
        do {
            if (!record_read(&decrypted->plaintext.content, 0, &inner))
                return false;
        } while (inner.header.epoch == 0);
        if (!session_decrypt(stack->sessions[decrypted->depth], &inner, &decrypted->plaintext,
                             reason)) {
            /* An inner layer has one window for all paths, so a slow path's record can be too old
             * there. It must not be acknowledged then. A replay of it would be too old as well. */
            if (*reason == DROP_REPLAYED)
                replay_window_forget(window, record->header.sequence);
            return false;
        }
    }
    return true;
}

bool stack_decrypt(struct stack *stack, const struct record *record, struct decrypted *decrypted,
                   enum drop *reason)
{
    struct number_space *space = number_spaces_find(&stack->spaces, record->header.cid);
    *reason = DROP_UNAUTHENTICATED;
    return space && stack_decrypt_in(space, record, decrypted, reason);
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
