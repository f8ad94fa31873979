/* A stack in the making: each layer's handshake in turn, inside the layers before it. */
#pragma once

#include "dtlsvpn/dtls/handshake.h"
#include "dtlsvpn/tunnel/stack.h"

/* What all of one end's openings share. */
struct opening_plan {
    const struct tunnel_host *host;
    struct layers layers;
    /* A server's: who holds this key at the outermost layer, or NULL for a stranger. */
    const struct credentials *(*identify)(void *context, const struct pin *pin);
    void *context;
    /* A client's */
    struct credentials server;
    uint64_t instance;
};

enum opening_state {
    OPENING_UNDER_WAY,
    OPENING_DONE,
    OPENING_FAILED,
    OPENING_TIMED_OUT,
};

struct opening {
    const struct opening_plan *plan;
    struct flow flow;
    enum opening_state state;
    struct handshake_failure failure;
    size_t layer;        /* under way, or at fault; from 0 */
    usec_t answered_at;  /* the peer's last step forward; 0 if none */
    struct stack *stack; /* the layers so far */
    struct cid cid;
    struct credentials peer;
    struct job *job;
    usec_t patience;
    usec_t flight_at;
    usec_t resend_at;
    unsigned resends;
    void *owner;
};

/* A client's opening starts by itself; a server's with the ClientHello, once its cookie has been
 * checked. It times out after `patience` without a step forward. NULL without memory. */
MUST_CHECK struct opening *opening_new(const struct opening_plan *plan, const struct flow *flow,
                                       usec_t patience, usec_t now);
/* A job that is out is freed when it comes back. Accepts NULL. */
void opening_free(struct opening *opening);

void opening_receive(struct opening *opening, const struct record *record);

/* Takes a job back. Returns its opening, or NULL if that is gone. */
struct opening *opening_finish_job(struct job *job, usec_t now);

bool opening_is_working(const struct opening *opening);

/* Repeats the flight or gives up, if it is time. Returns when to call again. */
usec_t opening_advance(struct opening *opening, usec_t now);

/* After OPENING_DONE. */
MUST_CHECK struct stack *opening_take_stack(struct opening *opening);

struct layer_text {
    char text[32];
};

/* "layer 2: " to put before a failure's message, or nothing where that would not help. */
struct layer_text opening_layer_text(const struct opening *opening);
