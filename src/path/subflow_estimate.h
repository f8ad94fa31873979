/* How subflow.c keeps a subflow's estimates up to date. */
#pragma once

#include "dtlsvpn/path/subflow.h"

/* Starts from what its path has last shown. */
void estimate_init(struct subflow *subflow);
/* Before the packet is in flight. */
void estimate_sent(struct subflow *subflow, const struct kept_packet *packet, usec_t now);
void estimate_sample(struct subflow *subflow, usec_t queue, usec_t rtt, usec_t now);
/* `packet` is the latest of an ack. */
void estimate_acked(struct subflow *subflow, const struct kept_packet *packet, usec_t now);
void estimate_end_round(struct subflow *subflow, const struct round *round);
