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
    usec_t least;
    usec_t most;
    double sum_ms;
    double sum_of_squares;

    bool port_closed; /* what ICMP has said, which is told once */
    uint16_t hinted_mtu;
};

void statistics_heading(const struct statistics *statistics);
void statistics_event(struct statistics *statistics, const struct ping_session_event *event,
                      usec_t now);
void statistics_port_closed(struct statistics *statistics);
void statistics_too_big(struct statistics *statistics, uint16_t mtu);

/* The statistics, as text or as JSON. `failure` is the name from diagnose(), or NULL. */
void statistics_summary(const struct statistics *statistics, const char *failure, usec_t now);

/* Words what went wrong, and returns its name for scripts; NULL if nothing did. diagnose.c */
const char *diagnose(const struct statistics *statistics, struct error *error);
