/* A server's door: the cookie exchange, and the handshakes that have got past it. */
#pragma once

#include "places.h"

#include "dtlsvpn/base/schedule.h"
#include "dtlsvpn/dtls/cookie.h"

struct gate {
    struct opening_plan plan;
    struct cookie_secret cookies;
    struct caller *callers; /* a hash table by flow */
    struct places places;
    struct schedule schedule;
};

/* The caller has set `plan` and zeroed the rest. */
MUST_CHECK bool gate_init(struct gate *gate);
void gate_clear(struct gate *gate);

/* Whether a handshake is under way on `flow`. */
bool gate_knows(const struct gate *gate, const struct flow *flow);

/* A record that belongs to no connection. Returns false if the rest of its datagram is to be
 * ignored: one datagram never earns more than one cookie or refusal. */
MUST_CHECK bool gate_receive(struct gate *gate, const struct flow *flow,
                             const struct record *record, usec_t now);

/* Returns the stack if the job has completed one. Its `flow` is set. */
MUST_CHECK struct stack *gate_finish_job(struct gate *gate, struct job *job, usec_t now);

usec_t gate_advance(struct gate *gate, usec_t now);
