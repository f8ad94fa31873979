/* A connection that only measures: heartbeats to any DTLS server, and then a search for the MTU.
 *
 * It never asks for settings and sends no packet, so our server leaves a tunnel with the same key
 * alone. See host.h for how to run it; of the host's callbacks it uses only `submit`. */
#pragma once

#include "dtlsvpn/tunnel/opening.h"

enum probe_event_kind {
    PROBE_CONNECTED,
    PROBE_SENT,
    PROBE_ANSWERED,
    PROBE_LOST,
};

struct probe_event {
    enum probe_event_kind kind;
    usec_t time; /* that the handshake took, or the round trip */
    /* Of PROBE_CONNECTED */
    const struct stack *stack; /* valid during the call */
    /* Of the others */
    uint64_t sequence; /* from 1 */
    uint16_t size;     /* of the request's IP packet */
    bool searching;    /* it belongs to the MTU search, where loss is to be expected */
};

struct probe_options {
    struct layers layers;
    struct credentials server;
    struct flow flow;
    uint16_t link_mtu;
    uint64_t count; /* of heartbeats; 0 for no end */
    usec_t interval;
    usec_t timeout; /* for each answer, also within the handshake */
    uint16_t size;  /* of each request's IP packet, at most PATH_MTU_MAX; 0 for the least */
    bool search;    /* for the MTU, after the heartbeats, if any was answered */
    void (*tell)(void *context, const struct probe_event *event); /* gets the host's context */
};

enum probe_state {
    PROBE_UNDER_WAY,
    PROBE_FINISHED,
    /* Failures of the handshake */
    PROBE_NO_ANSWER,
    PROBE_PORT_CLOSED,
    PROBE_NOT_DTLS,
    PROBE_HANDSHAKE_STALLED,
    PROBE_HANDSHAKE_FAILED,
    /* Later ones */
    PROBE_NO_HEARTBEAT,
    PROBE_SIZE_TOO_SMALL,
    PROBE_CLOSED,
    PROBE_SEARCH_FAILED, /* not even the least size arrives */
};

struct probe_outcome {
    enum probe_state state;
    struct handshake_failure failure; /* of PROBE_HANDSHAKE_FAILED */
    struct layer_text layer;          /* of that, and of PROBE_HANDSHAKE_STALLED */
    uint16_t least_size;              /* of a request's IP packet, once connected */
    uint16_t mtu;                     /* 0 unless the search has finished */
};

struct probe;

/* `host` and the layers' contexts outlive it. Starts the handshake. NULL without memory. */
MUST_CHECK struct probe *probe_new(const struct tunnel_host *host,
                                   const struct probe_options *options, usec_t now);
/* Tells the server. Accepts NULL. */
void probe_free(struct probe *probe);

void probe_receive(struct probe *probe, struct span datagram, usec_t now);
void probe_finish_job(struct job *job, usec_t now);
usec_t probe_advance(struct probe *probe, usec_t now);

/* What ICMP says. A closed port ends only a handshake, and a size is only the next to try. */
void probe_hint_refused(struct probe *probe);
void probe_hint_mtu(struct probe *probe, uint16_t mtu, usec_t now);

const struct probe_outcome *probe_outcome(const struct probe *probe);
