/* All that dtlsvpn-ping prints about one target: lines as things happen, and a summary. */
#pragma once

#include "target.h"

#include "dtlsvpn/host/io/tcp_stream.h"
#include "dtlsvpn/tunnel/ping_session.h"

#include <jansson.h>

/* Set `options`, `target` and `notice`, and zero the rest. */
struct statistics {
    const struct options *options;
    const struct target *target;
    const char *notice;                  /* to log once the handshake is done; or NULL */
    struct ping_session_outcome outcome; /* still under way if a signal has ended it */
    bool has_return_route;
    /* Over TCP. A stream that did not open makes the outcome PING_NO_ANSWER. */
    struct {
        enum tcp_stream_state reached; /* the last state before TCP_STREAM_CLOSED */
        bool closed;
        char problem[TCP_PROBLEM_SIZE];
    } stream;

    usec_t handshake;
    struct {
        const char *suite;
        const char *group; /* NULL if it has none, or one that we do not know */
    } layers[LAYERS_MAX];
    size_t layer_count; /* 0 until connected */
    uint8_t protocol;   /* the version of the tunnel extension; 0 for none */
    usec_t connected_at;
    uint64_t sent; /* these leave out the MTU search */
    uint64_t received;
    usec_t rtt_min;
    usec_t rtt_max;
    double sum_ms;
    double sum_of_squares;

    bool port_closed; /* what ICMP has said, which is printed once */
    uint16_t hinted_mtu;
};

void statistics_heading(const struct statistics *stats);
void statistics_event(struct statistics *stats, const struct ping_session_event *event, usec_t now);
void statistics_port_closed(struct statistics *stats);
void statistics_too_big(struct statistics *stats, uint16_t mtu);

/* The summary, as text if there is any to print. */
void statistics_summary(const struct statistics *stats, usec_t now);
/* `failure` is the name from diagnose(), or NULL. */
json_t *statistics_json(const struct statistics *stats, const char *failure);
/* The mean round trip. There must have been an answer. */
double statistics_mean_ms(const struct statistics *stats);

/* In diagnose.c. Describes the failure, and returns its name for scripts; NULL if there is none.
 * Where no handshake came about, the usual remedy is a guess, which `remedy` replaces unless it is
 * NULL. */
const char *diagnose(const struct statistics *stats, const char *remedy, struct error *error);
