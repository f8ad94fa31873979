/* One forward, and what its listeners, dials and relays share. */
#pragma once

#include "dtlsvpn/forward/forwarder.h"

#include <ev.h>

enum side { SIDE_HOST, SIDE_TUNNEL };

struct udp_flow;

struct forwarder {
    struct forwarder_options options;
    struct udp_inbox *inbox;
    struct udp_flow *udp_flows; /* of all forwards, the longest idle first */
    size_t udp_flow_count;
    size_t udp_flows_max;
};

struct forward {
    struct forwarder *forwarder;
    struct ev_loop *loop;
    struct forward_spec spec;
    const char *name;
    struct address_list host_targets; /* the addresses of a remote forward's target */
    ev_tstamp log_period_end;
    unsigned log_count; /* in that period */
};

static inline enum side forward_target_side(const struct forward *forward)
{
    return forward->spec.kind == FORWARD_REMOTE ? SIDE_HOST : SIDE_TUNNEL;
}

/* Returns a non-blocking socket, or -1 with errno set. */
int forward_open_socket(const struct forward *forward, enum side side,
                        enum forward_protocol protocol, const struct ip_address *ip);

/* Whether a listener of this forward serves that caller. Logs it if not. */
bool forward_admits(struct forward *forward, const struct ip_address *caller);

/* Logs "NAME: message", but only a few lines in some seconds. */
PRINTF_LIKE(2) void forward_log(struct forward *forward, const char *format, ...);
