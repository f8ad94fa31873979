/* The generations of a connection's keys. They overlap, so that a rekey drops no packet.
 *
 * The client sends under new keys as soon as it has them, and the server once it has seen them in
 * use. Either end lets the older ones go some seconds after the peer has used the newer. */
#pragma once

#include "dtlsvpn/tunnel/layer_stack.h"

/* Starts zeroed. */
struct keyring {
    struct stack *stacks[KEY_GENERATIONS_MAX]; /* oldest first */
    size_t count;
    struct stack *sending;
    uint32_t generations;
};

/* Takes over the stack. Unless it is used for sending before long, it expires. */
void keyring_add(struct keyring *keyring, struct stack *stack, usec_t now);

void keyring_send_with(struct keyring *keyring, struct stack *stack);

/* The peer has used these keys. Returns true if that makes them the ones to send with. */
bool keyring_heard(struct keyring *keyring, struct stack *stack, usec_t now);

/* The newest number space that receives under this CID, which may be empty; or NULL. */
struct number_space *keyring_find(const struct keyring *keyring, struct bytes cid);

/* Why the certificates behind the newest keys are no longer trusted, or NULL. */
const char *keyring_distrust_reason(const struct keyring *keyring, const struct layers *layers);

/* Lets expired keys go. Returns when to call again. */
usec_t keyring_advance(struct keyring *keyring, usec_t now);

void keyring_clear(struct keyring *keyring);
