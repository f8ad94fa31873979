/* A client's handshakes: raced over its paths, best first, and repeated with back-off. */
#pragma once

#include "dtlsvpn/tunnel/opening.h"

enum dial_mode {
    DIAL_NONE,
    DIAL_RENEW,   /* over the active path, which works */
    DIAL_RECOVER, /* over the paths on which heartbeats get no answer */
    DIAL_CONNECT, /* over any path */
};

/* Belongs to the chooser's candidate in the same place. */
struct attempt {
    struct opening *opening;
    struct offer offer; /* what the rest refers to */
    unsigned failures;
    usec_t failed_at;
    uint8_t jitter;
    bool answered;    /* in the last attempt */
    bool rejected;    /* the server answered, but the handshake failed */
    bool port_closed; /* says ICMP */
};

/* Set `plan` and zero the rest. */
struct dialer {
    struct opening_plan plan;
    struct attempt attempts[PATHS_MAX];
    usec_t started_at;   /* the latest attempt */
    usec_t needed_since; /* 0 under DIAL_NONE */
    char problem[320];   /* the latest failure, for people; empty if none */
};

struct dial_result {
    struct stack *stack; /* NULL while no handshake has succeeded */
    struct candidate *candidate;
    usec_t deadline;
};

/* Starts, repeats and ends attempts. While `busy`, someone is waiting, so the pauses stay short. */
struct dial_result dialer_advance(struct dialer *dialer, struct chooser *chooser,
                                  enum dial_mode mode, bool busy, usec_t now);

/* Whether a server is answering some attempt. */
bool dialer_has_hope(const struct dialer *dialer);

/* Ends all attempts and forgets their failures. */
void dialer_reset(struct dialer *dialer);

/* A connection has ended, after so many in a row that never came up. The next attempt follows as if
 * the last had begun at `since`. */
void dialer_hold(struct dialer *dialer, usec_t since, unsigned false_starts, const char *reason);
