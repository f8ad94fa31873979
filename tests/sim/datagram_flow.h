/* Numbered datagrams at a steady rate: pings, UDP streams and calls. */
#pragma once

#include "traffic.h"

struct datagram_flow;

struct datagram_report {
    uint32_t sent;
    uint32_t lost; /* or still on the way */
    uint32_t doubled;
    uint32_t reordered; /* came after one with a higher number */
    uint32_t late;      /* took over 150 ms, too long for a call */
    usec_t longest_gap;
    /* Of those that came: a ping's round trip, or else the one-way delay. */
    usec_t least, median, percentile_95, most;
};

/* Each starts now. The requests go in the route's direction. */
struct datagram_flow *ping_flow_start(struct world *world, struct traffic_route route,
                                      usec_t interval);
/* The rate and the size are those of the IP packets. */
struct datagram_flow *udp_flow_start(struct world *world, struct traffic_route route, double mbit_s,
                                     size_t size);
/* One direction of a call at 64 kbit/s: 160 bytes in RTP every 20 ms. */
struct datagram_flow *call_flow_start(struct world *world, struct traffic_route route);

/* What is on the way still counts when it comes. */
void datagram_flow_stop(struct datagram_flow *flow);
struct datagram_report datagram_flow_report(const struct datagram_flow *flow);
/* Of the IP packets that have come. */
uint64_t datagram_flow_bytes(const struct datagram_flow *flow);
/* The delay of the one that came last, or 0. */
usec_t datagram_flow_last_delay(const struct datagram_flow *flow);
