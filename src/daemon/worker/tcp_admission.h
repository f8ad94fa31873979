/* Shares a server's room for TCP connections, and its time, among those who call. It does no I/O
 * and reads no clock.
 *
 * A connection is a stranger's until a client has proved to be behind it. Strangers' connections
 * are bounded by source, and a client's by its name, so any number of clients can share an
 * address. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/source_tally.h"
#include "dtlsvpn/base/time.h"

/* Lives inside its owner, which sets the first four. */
struct tcp_slot {
    void *owner;
    usec_t heard_at; /* on a client's */
    bool promising;  /* it has sent something, and nothing that has made TLS or the framing fail */
    bool wants_turn; /* a stranger's socket has an event */

    unsigned turns;
    usec_t accepted_at;
    struct source source;      /* a stranger's */
    struct tcp_holder *holder; /* NULL for a stranger's */
    struct tcp_slot *next;
    struct tcp_slot *prev;
};

/* Starts as zeros but for the first, and holds no memory once all have left. */
struct tcp_admission {
    size_t capacity; /* for strangers and clients together */
    size_t count;
    size_t stranger_count;
    struct tcp_slot *strangers; /* the oldest first */
    struct source_tally sources;
    struct tcp_holder *holders; /* a hash table by name */
    usec_t next_turn_at;        /* strangers have had their share of the time until then */
};

/* How many connections a process may hold that can have so many descriptors. */
size_t tcp_admission_capacity(uint64_t descriptors);

/* Whether a connection from `ip` may stay. `*evicted` is the stranger that must leave for it, or
 * NULL if there is room. */
MUST_CHECK bool tcp_admission_find(const struct tcp_admission *admission,
                                   const struct ip_address *ip, struct tcp_slot **evicted,
                                   usec_t now);
/* As a stranger. Fails without memory. */
MUST_CHECK bool tcp_admission_take(struct tcp_admission *admission, struct tcp_slot *slot,
                                   const struct ip_address *ip, usec_t now);
void tcp_admission_leave(struct tcp_admission *admission, struct tcp_slot *slot);

/* Makes a stranger's slot that client's. Returns the slot that must now leave, or NULL: another of
 * the client's if it has too many, or this one without memory. */
MUST_CHECK struct tcp_slot *tcp_admission_promote(struct tcp_admission *admission,
                                                  struct tcp_slot *slot, const char *client,
                                                  usec_t now);

/* Gives the next turn, which is not due before `next_turn_at`, to a stranger that wants one. NULL
 * if there is none. */
struct tcp_slot *tcp_admission_take_turn(struct tcp_admission *admission);
/* A turn has lasted from `began` until `now`. */
void tcp_admission_charge(struct tcp_admission *admission, usec_t began, usec_t now);
