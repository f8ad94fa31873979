/* A real client and server, and an input that is a script of what happens to them.
 *
 * Beside the sanitizers, the world objects to an end that would spin or that amplifies. */
#pragma once

#include "fuzz.h"

#include "../sim/world.h"

/* A target's own state begins with this, and is the world's `test_data`. */
struct script {
    struct world *world;
    struct reader *input;
    enum direction direction; /* these three are of the current step */
    size_t link;              /* LINK_COUNT for an address that is no link's */
    uint8_t detail;           /* five bits */
    unsigned delivered;
    void (*check)(struct script *script); /* after each step; may be NULL */
};

/* A step is a byte that chooses one of these, a byte of choices, and whatever it reads itself. */
typedef void script_step(struct script *script);

/* Makes the world, as the input's first byte says. */
void script_set_up(struct script *script);
void script_play(struct script *script, script_step *const *steps, size_t count);

script_step script_skip_numbers, script_send_packets, script_disturb_link, script_pause;

/* Checks a packet that an end delivers, and returns the direction in which it has come. */
enum direction script_deliver(const struct end *end, struct span packet);

/* The sender's own keys, so that its real records stay acceptable. NULL if it has none. */
struct stack *script_keys(const struct script *script);

/* Leaves out the inner layer unless `whole`. To be freed. */
struct span script_encrypt(const struct script *script, struct number_space *space, bool whole,
                           uint8_t type, struct bytes content);

/* Hands a datagram to the step's receiver at once. */
void script_inject(const struct script *script, struct bytes datagram);
/* The same for a record, which is cut into fragments that travel in `space`. */
void script_inject_fragments(const struct script *script, struct number_space *space,
                             struct bytes record);
