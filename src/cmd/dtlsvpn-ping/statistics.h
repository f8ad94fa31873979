/* All that dtlsvpn-ping prints about one target: lines as things happen, and a summary. */
#pragma once

#include "target.h"

#include "dtlsvpn/tunnel/ping_session.h"

/* Set `options` and `target`, and zero the rest. */
struct statistics {
    const struct options *options;
    const struct target *target;
    struct ping_session_outcome outcome; /* still under way if a signal has ended it */

    usec_t handshake;
    struct {
        const char *suite;
        const char *group; /* NULL if it has none, or one that we do not know */
    } layers[LAYERS_MAX];
    size_t layer_count; /* 0 until connected */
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

/* The statistics, as text or as JSON. `failure` is the name from diagnose(), or NULL. */
void statistics_summary(const struct statistics *stats, const char *failure, usec_t now);

/* In diagnose.c. Describes the failure, and returns its name for scripts; NULL if there is none. */
const char *diagnose(const struct statistics *stats, struct error *error);
