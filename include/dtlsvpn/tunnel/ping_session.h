/* A connection that only measures: heartbeats to any DTLS server, and then a search for the MTU.
 *
 * It never asks for settings and sends no packet, so our server leaves a tunnel with the same key
 * alone. See io.h for how to run it; of the caller's callbacks it uses only `submit`. */
#pragma once

#include "dtlsvpn/tunnel/layered_handshake.h"

enum ping_session_event_kind {
    PING_CONNECTED,
    PING_SENT,
    PING_ANSWERED,
    PING_LOST,
};

struct ping_session_event {
    enum ping_session_event_kind kind;
    usec_t time; /* that the handshake took, or the round trip */
    /* Of PING_CONNECTED */
    const struct stack *stack; /* valid during the call */
    /* Of the others */
    uint64_t sequence; /* from 1 */
    uint16_t size;     /* of the request's IP packet */
    bool searching;    /* it belongs to the MTU search, where loss is to be expected */
};

struct ping_session_options {
    struct layers layers;
    struct credentials server;
    const struct rotation *learned; /* outlives the session; NULL for nothing */
    struct flow flow;
    uint16_t link_mtu;
    uint64_t count; /* of heartbeats; 0 for no end */
    usec_t interval;
    usec_t timeout; /* for each answer, also within the handshake */
    uint16_t size;  /* of each request's IP packet, at most PATH_MTU_MAX; 0 for the least */
    bool search;    /* for the MTU, after the heartbeats, if any was answered */
    void (*notify)(void *context,
                   const struct ping_session_event *event); /* gets the context of `tunnel_io` */
};

enum ping_session_state {
    PING_UNDER_WAY,
    PING_FINISHED,
    /* Failures of the handshake */
    PING_NO_ANSWER,
    PING_PORT_CLOSED,
    PING_NOT_DTLS,
    PING_HANDSHAKE_STALLED,
    PING_HANDSHAKE_FAILED,
    /* Later ones */
    PING_NO_HEARTBEAT,
    PING_SIZE_TOO_SMALL,
    PING_CLOSED,
    PING_SEARCH_FAILED, /* not even the least size arrives */
};

struct ping_session_outcome {
    enum ping_session_state state;
    struct handshake_failure failure; /* of PING_HANDSHAKE_FAILED */
    struct layer_text layer;          /* of that, and of PING_HANDSHAKE_STALLED */
    uint16_t least_size;              /* of a request's IP packet, once connected */
    uint16_t mtu;                     /* 0 unless the search has finished */
};

struct ping_session;

/* `io` and the layers' contexts outlive it. Starts the handshake. NULL without memory. */
MUST_CHECK struct ping_session *ping_session_new(const struct tunnel_io *io,
                                                 const struct ping_session_options *options,
                                                 usec_t now);
/* Tells the server. Accepts NULL. */
void ping_session_free(struct ping_session *session);

void ping_session_receive(struct ping_session *session, struct span datagram, usec_t now);
void ping_session_finish_job(struct job *job, usec_t now);
usec_t ping_session_advance(struct ping_session *session, usec_t now);

/* What ICMP says. A closed port ends only a handshake, and a size is only the next to try. */
void ping_session_hint_refused(struct ping_session *session);
void ping_session_hint_mtu(struct ping_session *session, uint16_t mtu, usec_t now);
/* The TCP connection under it has ended. */
void ping_session_stream_closed(struct ping_session *session);

const struct ping_session_outcome *ping_session_outcome(const struct ping_session *session);
