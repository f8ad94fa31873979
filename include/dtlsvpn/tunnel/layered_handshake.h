/* Builds a stack: runs each layer's handshake in turn, inside the layers before it. */
#pragma once

#include "dtlsvpn/dtls/handshake.h"
#include "dtlsvpn/tunnel/layer_stack.h"
#include "dtlsvpn/tunnel/rotation.h"

/* What all of one end's layered handshakes share. */
struct layered_handshake_plan {
    const struct tunnel_io *io;
    struct layers layers;
    const struct rotation *rotation; /* what a server announces or a client has learned; or NULL */
    uint8_t node;                    /* a server's own, or that of a client's latest connection */
    /* A server's. The first says who holds this key at the outermost layer, and on which thread it
     * belongs; or NULL for a stranger. */
    const struct credentials *(*identify)(void *context, const struct pin *pin, uint8_t *thread);
    void *context;
    cid_slot *slots; /* NULL with one thread */
    /* A client's */
    struct credentials server;
    uint64_t instance;
    uint64_t clear_instance; /* as a server of version 1 knows it; 0 for a new one in each hello */
    struct packet_ids first_ids;
    uint16_t node_choice; /* for the next handshake: tunnel/steering.h */
};

enum layered_handshake_state {
    LAYERED_HANDSHAKE_UNDER_WAY,
    LAYERED_HANDSHAKE_DONE,
    LAYERED_HANDSHAKE_FAILED,
    LAYERED_HANDSHAKE_TIMED_OUT,
};

struct layered_handshake {
    const struct layered_handshake_plan *plan;
    struct flow flow;
    enum layered_handshake_state state;
    struct handshake_failure failure;
    size_t layer;        /* under way, or at fault; from 0 */
    usec_t answered_at;  /* the peer's last step forward; 0 if none */
    struct stack *stack; /* the layers so far */
    struct cid cid;
    struct credentials peer;
    struct pin salt;      /* a client's, for the pre-shared key of the layer under way */
    struct pin next_salt; /* likewise */
    struct job *job;
    usec_t max_wait;
    usec_t flight_at;
    usec_t retransmit_at;
    unsigned retransmits;
    void *owner;
};

/* A client's layered handshake starts by itself; a server's with the ClientHello, once its cookie
 * has been checked. It times out after `max_wait` without a step forward. NULL without memory. */
MUST_CHECK struct layered_handshake *
layered_handshake_new(const struct layered_handshake_plan *plan, const struct flow *flow,
                      usec_t max_wait, usec_t now);
/* A job that is still running is freed when it comes back. Accepts NULL. */
void layered_handshake_free(struct layered_handshake *pending);

void layered_handshake_receive(struct layered_handshake *pending, const struct record *record);

/* Takes a job back. Returns its layered handshake, or NULL if that is gone. */
struct layered_handshake *layered_handshake_finish_job(struct job *job, usec_t now);

bool layered_handshake_is_working(const struct layered_handshake *pending);

/* Retransmits the flight or gives up, if it is time. Returns when to call again. */
usec_t layered_handshake_advance(struct layered_handshake *pending, usec_t now);

/* After LAYERED_HANDSHAKE_DONE. */
MUST_CHECK struct stack *layered_handshake_take_stack(struct layered_handshake *pending);

struct layer_text {
    char text[32];
};

/* "layer 2: " to put before a failure's message, or nothing where that would not help. */
struct layer_text layered_handshake_layer_text(const struct layered_handshake *pending);
