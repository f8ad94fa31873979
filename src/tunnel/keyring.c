/* Orders, promotes and retires stacks. */
#include "dtlsvpn/tunnel/keyring.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>

static void discard(struct keyring *keyring, size_t index)
{
    assert(index < keyring->count);
    stack_free(keyring->stacks[index]);
    for (keyring->count--; index < keyring->count; index++)
        keyring->stacks[index] = keyring->stacks[index + 1];
}

void keyring_add(struct keyring *keyring, struct stack *stack, usec_t now)
{
    assert(stack->depth > 0);
    if (keyring->count == KEY_GENERATIONS_MAX)
        discard(keyring, keyring->stacks[0] == keyring->sending ? 1 : 0);
    stack->expires_at = now + UNUSED_KEYS_LIFETIME;
    stack->generation = ++keyring->generations;
    keyring->stacks[keyring->count++] = stack;
}

void keyring_send_with(struct keyring *keyring, struct stack *stack)
{
    stack->expires_at = NEVER;
    keyring->sending = stack;
}

bool keyring_heard(struct keyring *keyring, struct stack *stack, usec_t now)
{
    bool newer = false;
    for (size_t i = 0; keyring->stacks[i] != stack; i++) {
        assert(i + 1 < keyring->count);
        struct stack *older = keyring->stacks[i];
        newer |= older == keyring->sending;
        older->expires_at = earlier(older->expires_at, now + OLD_KEYS_LIFETIME);
    }
    if (newer)
        keyring_send_with(keyring, stack);
    return newer;
}

struct number_space *keyring_find(const struct keyring *keyring, struct bytes cid)
{
    struct number_space *space = NULL;
    for (size_t i = keyring->count; !space && i-- > 0;)
        space = number_spaces_find(&keyring->stacks[i]->spaces, cid);
    return space;
}

const char *keyring_distrust_reason(const struct keyring *keyring, const struct layers *layers)
{
    assert(keyring->count > 0);
    const struct stack *newest = keyring->stacks[keyring->count - 1];
    const char *reason = NULL;
    for (size_t layer = 0; !reason && layer < newest->depth; layer++)
        reason = dtls_context_distrust_reason(layers->contexts[layer], newest->sessions[layer]);
    return reason;
}

usec_t keyring_advance(struct keyring *keyring, usec_t now)
{
    usec_t deadline = NEVER;
    for (size_t i = keyring->count; i-- > 0;) {
        if (now >= keyring->stacks[i]->expires_at)
            discard(keyring, i);
        else
            deadline = earlier(deadline, keyring->stacks[i]->expires_at);
    }
    return deadline;
}

void keyring_clear(struct keyring *keyring)
{
    while (keyring->count > 0)
        discard(keyring, keyring->count - 1);
    keyring->sending = NULL;
}
