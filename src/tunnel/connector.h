/* A client's handshakes: raced over its paths, best first, and repeated with back-off. */
#pragma once

#include "dtlsvpn/tunnel/layered_handshake.h"

enum connector_mode {
    CONNECTOR_IDLE,
    CONNECTOR_REKEY,   /* over the active path, which works */
    CONNECTOR_RECOVER, /* over the paths on which heartbeats get no answer */
    CONNECTOR_CONNECT, /* over any path */
};

/* One for each of `failover.candidates`, at the same index. */
struct attempt {
    struct layered_handshake *pending;
    struct path_spec spec; /* the path that the other fields are about */
    unsigned failures;
    usec_t failed_at;
    uint8_t jitter;
    bool answered;    /* in the last attempt */
    bool rejected;    /* the server answered, but the handshake failed */
    bool port_closed; /* says ICMP */
    enum outcome outcome;
};

/* Set `plan` and zero the rest. */
struct connector {
    struct layered_handshake_plan plan;
    struct attempt attempts[PATHS_MAX];
    usec_t started_at;   /* the latest attempt */
    usec_t needed_since; /* 0 under CONNECTOR_IDLE */
    usec_t held_until;   /* by connector_hold() */
    char hurry_link[LINK_NAME_SIZE];
    usec_t hurry_until;
    bool leaves_node;  /* that of the plan is stopping */
    char problem[320]; /* the latest failure, for people; empty if none */
};

struct connector_result {
    struct stack *stack; /* NULL while no handshake has succeeded */
    struct candidate *candidate;
    usec_t deadline;
};

/* Starts, repeats and ends attempts. While `busy`, someone is waiting, so the pauses stay short. */
struct connector_result connector_advance(struct connector *connector, struct failover *failover,
                                          enum connector_mode mode, bool busy, usec_t now);

/* The link that is tried without back-off, or NULL. */
static inline const char *connector_hurry_link(const struct connector *connector, usec_t now)
{
    return now < connector->hurry_until ? connector->hurry_link : NULL;
}

/* Whether a server is answering some attempt. */
bool connector_is_answered(const struct connector *connector);

/* Whether a server has refused the last attempt on some path. */
bool connector_is_rejected(const struct connector *connector);

/* Ends all attempts and forgets their failures. */
void connector_reset(struct connector *connector);

/* A connection has ended, after so many in a row that never came up. The next attempt follows as if
 * the last had begun at `since`. */
void connector_hold(struct connector *connector, usec_t since, unsigned early_disconnects,
                    const char *reason);
