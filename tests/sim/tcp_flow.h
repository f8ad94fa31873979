/* A bulk transfer as Linux's TCP would make it, in real packets with timestamps and SACK.
 *
 * It has CUBIC with HyStart or BBRv1, PRR, RACK, tail loss probes, timeouts, undo and delayed acks.
 * It lacks the opening handshake, ECN, offloads, the tuning of buffers, and BBR's model of
 * policers. CUBIC is not paced, as under any queueing discipline but fq. */
#pragma once

#include "traffic.h"

enum tcp_algorithm { TCP_CUBIC, TCP_BBR };

struct tcp_options {
    enum tcp_algorithm algorithm;
    size_t receive_window; /* in bytes; 0 for 6 MB */
};

struct tcp_report {
    uint64_t bytes; /* that the receiving program has got, in order */
    uint64_t retransmissions, recoveries, timeouts, undos;
    double cwnd; /* in segments */
    usec_t smoothed_rtt;
};

struct tcp_flow;

/* It starts now, and always has more to send. */
struct tcp_flow *tcp_flow_start(struct world *world, struct traffic_route route,
                                struct tcp_options options);
/* Both ends fall silent. */
void tcp_flow_stop(struct tcp_flow *flow);
struct tcp_report tcp_flow_report(const struct tcp_flow *flow);
