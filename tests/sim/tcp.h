/* The inside of tcp_flow.h. All segments are full, so everything is counted in segments. */
#pragma once

#include "tcp_flow.h"

enum { SACK_BLOCKS_MAX = 3, INITIAL_WINDOW = 10, BBR_BANDWIDTH_ROUNDS = 10 };

/* The segments from `start` up to, but without, `end`. */
struct tcp_range {
    uint64_t start, end;
};

struct tcp_ack {
    uint64_t next;
    usec_t echo; /* of a timestamp */
    size_t block_count;
    struct tcp_range blocks[SACK_BLOCKS_MAX];
};

/* tcp_flow.c */
void tcp_send_segment(struct tcp_flow *flow, uint64_t number);
void tcp_send_ack(struct tcp_flow *flow, const struct tcp_ack *ack);

/* tcp_receiver.c */

struct tcp_receiver {
    struct tcp_flow *flow;
    uint64_t window;
    uint64_t next, acked, highest;
    /* By number modulo the window: empty if the segment is not held, else its run of held segments.
     * Only the first and the last of a run are kept up to date. */
    struct tcp_range *runs;
    struct tcp_range recent[SACK_BLOCKS_MAX];
    size_t recent_count;
    usec_t echo, deadline;
    unsigned quick_acks;
};

void tcp_receiver_init(struct tcp_receiver *receiver, struct tcp_flow *flow, uint64_t window);
void tcp_receiver_take(struct tcp_receiver *receiver, uint64_t number, usec_t timestamp,
                       usec_t now);
void tcp_receiver_expire(struct tcp_receiver *receiver);

/* tcp_sender.c */

/* What one ack tells the congestion control. */
struct tcp_sample {
    uint64_t delivered, lost; /* newly */
    uint64_t prior_in_flight;
    usec_t rtt;  /* 0 for none */
    double rate; /* in segments a microsecond; 0 for none */
    bool starts_round;
};

struct tcp_sender;

struct tcp_congestion_control {
    void (*on_ack)(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now);
    /* Before a recovery or a timeout lowers the window. */
    void (*on_congestion)(struct tcp_sender *sender, bool timeout);
};

extern const struct tcp_congestion_control tcp_cubic, tcp_bbr;

struct cubic {
    double last_max, origin, k_seconds, reno_cwnd;
    usec_t epoch_at;
    /* Proportional rate reduction */
    uint64_t prr_delivered, prr_sent_before;
    /* HyStart */
    usec_t round_at, train_at, round_rtt;
    unsigned samples;
};

struct bbr {
    enum { BBR_STARTUP, BBR_DRAIN, BBR_PROBE_BW, BBR_PROBE_RTT } mode;
    uint64_t round;
    double rates[BBR_BANDWIDTH_ROUNDS], extra_acked[BBR_BANDWIDTH_ROUNDS]; /* each round's most */
    double full_rate;
    unsigned flat_rounds, phase;
    usec_t phase_at, min_rtt, min_rtt_at, probe_rtt_until;
    usec_t ack_epoch_at;
    double ack_epoch_delivered;
    double saved_cwnd;
    bool recovering;
    uint64_t conserve_until; /* a count of delivered segments */
};

struct tcp_sender {
    struct tcp_flow *flow;
    const struct tcp_congestion_control *control;
    union {
        struct cubic cubic;
        struct bbr bbr;
    };
    double cwnd, ssthresh, prior_cwnd, prior_ssthresh;
    double pacing_rate, paced_until; /* in segments a microsecond, 0 for none; in microseconds */
    uint64_t cwnd_limited_until;     /* the window may grow until this segment is acknowledged */

    /* The scoreboard. A segment that is not delivered is in one of the two lists. */
    uint64_t window, unacked, next, highest_delivered;
    struct tcp_segment *segments; /* by number modulo the window */
    struct tcp_segment *flight;   /* in the order of sending */
    struct tcp_segment *lost;
    uint64_t in_flight, sacked;

    enum { TCP_OPEN, TCP_RECOVERY, TCP_LOSS } state;
    uint64_t recovery_end;
    bool may_undo;
    usec_t first_retransmitted_at;
    uint64_t undo_retransmissions; /* those that no D-SACK has shown to be needless */

    struct {
        uint64_t transmission; /* the latest that was delivered */
        usec_t rtt;
        bool reordering_seen;
        unsigned steps, persistence;
        uint64_t stepped_until;
    } rack;

    usec_t min_rtt;
    double smoothed_rtt, deviation, round_deviation, variance;
    unsigned backoffs;
    usec_t timeout_at, probe_at, reorder_at;

    /* For rate samples */
    uint64_t transmissions, delivered, round_end;
    usec_t delivered_at, interval_sent_at;

    struct tcp_report counts;
};

void tcp_sender_init(struct tcp_sender *sender, struct tcp_flow *flow, uint64_t window,
                     const struct tcp_congestion_control *control);
void tcp_sender_take(struct tcp_sender *sender, const struct tcp_ack *ack, usec_t now);
/* Runs the timers, sends what it may, and returns when to call it again. */
usec_t tcp_sender_advance(struct tcp_sender *sender, usec_t now);
