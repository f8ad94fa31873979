/* All that dtlsvpn-ping prints about one target: lines as things happen, and a summary. */
#pragma once

#include "target.h"

#include "dtlsvpn/tunnel/probe.h"

/* Set `options` and `target`, and zero the rest. */
struct tally {
    const struct options *options;
    const struct target *target;
    struct probe_outcome outcome; /* still under way if a signal has ended it */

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

void tally_heading(const struct tally *tally);
void tally_event(struct tally *tally, const struct probe_event *event, usec_t now);
void tally_port_closed(struct tally *tally);
void tally_too_big(struct tally *tally, uint16_t mtu);

/* The statistics, as text or as JSON. `failure` is the name from diagnose(), or NULL. */
void tally_summary(const struct tally *tally, const char *failure, usec_t now);

/* Words what went wrong, and returns its name for scripts; NULL if nothing did. diagnose.c */
const char *diagnose(const struct tally *tally, struct error *error);
