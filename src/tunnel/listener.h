/* Where a server's handshakes begin: the cookie exchange, and the half-open handshakes past it. */
#pragma once

#include "admission.h"

#include "dtlsvpn/base/timer_heap.h"
#include "dtlsvpn/dtls/cookie.h"

/* Who has proved to hold a key. */
struct caller_identity {
    const char *name;    /* NULL for a stranger */
    const char *refusal; /* why that key is not let in, or NULL */
};

struct listener {
    struct layered_handshake_plan plan;
    /* For the report of a failure. It gets the plan's context. */
    struct caller_identity (*recognise)(void *context, const struct pin *pin);
    struct cookie_secret cookies;
    struct half_open *half_opens; /* a hash table by flow */
    struct admission admission;
    struct timer_heap timers;
    bool closed; /* to new handshakes */
};

/* The caller has set the first two and zeroed the rest. */
MUST_CHECK bool listener_init(struct listener *listener);
void listener_clear(struct listener *listener);

/* Whether a handshake is under way on `flow`. */
bool listener_knows(const struct listener *listener, const struct flow *flow);

/* A record that belongs to no connection. Returns false if the rest of its datagram is to be
 * ignored: one datagram never causes more than one cookie or refusal. */
MUST_CHECK bool listener_receive(struct listener *listener, const struct flow *flow,
                                 const struct record *record, usec_t now);

/* Returns the stack if the job has completed one. Its `flow` is set. */
MUST_CHECK struct stack *listener_finish_job(struct listener *listener, struct job *job,
                                             usec_t now);

usec_t listener_advance(struct listener *listener, usec_t now);
