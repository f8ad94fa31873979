/* The number spaces of one generation of keys: doc/protocol.md.
 *
 * Each path has its own pair of Connection IDs, record numbers and replay window. A space that has
 * been dropped never comes back, so neither can a record that its window has seen. */
#pragma once

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/random.h"
#include "dtlsvpn/dtls/session.h"
#include "dtlsvpn/path/ack.h"

struct number_space {
    struct number_spaces *pool;
    uint8_t index;
    uint8_t own_cid[PATH_CID_MAX];
    uint8_t peer_cid[PATH_CID_MAX]; /* space 0 has the session's, and its numbers and window */
    uint64_t next_sequence;         /* 0 until it first sends */
    struct replay_window *window;   /* these two are NULL until they are needed */
    struct ack_tracker *acks;
    struct number_space *next;
    UT_hash_handle hh;
};

/* Starts zeroed. */
struct number_spaces {
    struct stack *stack;
    struct session *session;
    struct number_space first; /* of the handshake, and the head of a list in order */
    uint8_t highest;
    uint8_t highest_heard;
    uint8_t slices_used[256 / 8];
    struct number_space **table; /* a server's, which finds any space by its CID */
};

/* For the outermost session of `stack`, whose own CID has at most PATH_CID_MAX bytes. */
void number_spaces_init(struct number_spaces *pool, struct stack *stack, struct session *session);
void number_spaces_clear(struct number_spaces *pool);

/* On a server: enters the first space into `table`. Fails without memory, or if its CID is taken.
 */
MUST_CHECK bool number_spaces_register(struct number_spaces *pool, struct number_space **table);
/* On a server: makes the spaces that the client may use next, up to so many beyond the highest that
 * it has heard of. */
void number_spaces_extend(struct number_spaces *pool, unsigned ahead);

/* On a client: an unused space, which the server may not know yet. NULL if there is none left. */
struct number_space *number_spaces_issue(struct number_spaces *pool);

/* On a client: whether the server may have dropped this space. */
static inline bool number_spaces_is_far_behind(const struct number_spaces *pool, uint8_t index)
{
    return index > 0 && index + NUMBER_SPACES_BEHIND < pool->highest;
}

/* On a server: drops the spaces that are far behind the newest, unless they are needed. */
typedef bool number_space_test(const void *context, const struct number_space *space);
void number_spaces_trim(struct number_spaces *pool, number_space_test *is_needed,
                        const void *context);

/* Whether so many have been used that new keys are due. */
static inline bool number_spaces_run_low(const struct number_spaces *pool)
{
    return pool->highest > UINT8_MAX / 2;
}

/* NULL if there is none. */
struct number_space *number_spaces_get(struct number_spaces *pool, uint8_t index);
struct number_space *number_spaces_find(struct number_spaces *pool, struct bytes own_cid);

/* The peer has used or named this space. A server then makes further ones. */
void number_spaces_advance(struct number_spaces *pool, uint8_t index);

/* The header for the next record. */
struct record_number number_space_take(struct number_space *space,
                                       const struct random_source *random);
/* One past the last number that was taken. */
uint64_t number_space_sent_end(const struct number_space *space);

/* NULL without memory. */
struct replay_window *number_space_window(struct number_space *space);

/* What acks call a space: the end of the CID on its records. The first is for those that we send,
 * and the second for those that we receive. */
uint32_t number_space_sending_name(const struct number_space *space);
uint32_t number_space_receiving_name(const struct number_space *space);
