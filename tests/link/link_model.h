/* One direction of a link, with no I/O and no clock. The simulation and lab-link both use it.
 *
 *     MTU, outage, loss -> policer -> drop-tail buffer -> rate or trace -> delay, jitter
 *
 * It holds no packets: it is offered a size, and says when that packet arrives. So a change of
 * settings does not touch what was offered before. What varies with time (fading, bursts of loss,
 * jitter, steps) follows from the seed alone, so two runs with different traffic see one link. */
#pragma once

#include "rate_trace.h"

#include "dtlsvpn/base/time.h"

/* The settings, for a program's --help. */
extern const char link_settings_help[];

struct link_outage {
    double length_ms, every_ms, after_ms;
    usec_t set_at;
};

struct link_settings {
    double rate_mbit_s;
    struct fading fading;
    double queue_ms, buffer_bytes;
    double police_mbit_s, police_burst_bytes;
    double delay_ms, jitter_ms, step_ms, step_every_ms;
    double reorder_percent, reorder_delay_ms;
    double loss_percent;
    double burst_percent, burst_length_ms, burst_loss_percent;
    struct link_outage outage, stall;
    double mtu, seed;
};

struct link_counters {
    uint64_t packets, bytes; /* as offered, the dropped included */
    uint64_t dropped;        /* the sum of the next five */
    uint64_t too_big, in_outage, lost, policed, overflowed;
    uint64_t reordered;
    double queue_peak_ms; /* the longest that a packet waited for its turn */
};

struct link_model {
    struct link_settings settings;
    struct link_counters counters;

    unsigned direction;
    usec_t started_at;
    uint64_t packet_random, burst_random;
    bool in_burst;
    usec_t burst_changes_at;
    double tokens;
    usec_t tokens_at;

    struct rate_trace trace;
    usec_t trace_started_at;
    uint64_t trace_offset; /* of the first byte that is neither used nor missed */
    double busy_until;     /* in microseconds; a fast link needs their fractions */
    usec_t last_arrival;

    /* The buffer: a ring of when each packet will have left it. */
    struct link_departure *departures;
    size_t first, count, capacity;
    size_t queued_bytes;
};

/* A link is two models: [0] is up, toward the server, and [1] is down. It starts as a perfect one.
 * Memory that runs out aborts the program. */
void link_models_init(struct link_model models[2], usec_t now);
void link_models_free(struct link_model models[2]);
/* Applies `NAME=VALUE` settings, separated by spaces, up to the first that is wrong. */
MUST_CHECK bool link_models_set(struct link_model models[2], const char *settings, usec_t now,
                                struct error *error);

/* When an IP packet of `size` bytes arrives, or NEVER if it is dropped. `now` must not go back.
 * Arrivals are in order, and may be at one instant, except for the packets that `reorder` picks. */
usec_t link_model_offer(struct link_model *model, size_t size, usec_t now);

/* The bytes in the buffer, and how long it will take to empty. */
size_t link_model_queued_bytes(struct link_model *model, usec_t now);
usec_t link_model_queue_delay(const struct link_model *model, usec_t now);
/* The bytes that the present settings let through in that time, loss aside. May be INFINITY. */
double link_model_capacity(const struct link_model *model, usec_t from, usec_t until);

/* Each thing that is random has a sequence of its own, in each direction. */
enum link_random { RANDOM_PACKETS, RANDOM_BURSTS, RANDOM_FADING, RANDOM_JITTER, RANDOM_STEPS };
uint64_t link_model_seed(const struct link_model *model, enum link_random use);
