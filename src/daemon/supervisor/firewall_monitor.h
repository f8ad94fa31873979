/* Warns once for each kind of a server's traffic that the host's firewall drops. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for the first four. */
struct firewall_monitor {
    struct ev_loop *loop;
    const char *interface; /* the tunnel's */
    uint16_t port;         /* UDP's; a reload does not change it */
    struct endpoint tcp;   /* nor this, which is as in `tcp-listen` */
    struct child child;
    unsigned found; /* by the last check: a bit for each kind */

    /* Only for the child. */
    const struct config *config;
    bool forwards_ipv4;
    bool forwards_ipv6;
};

/* Starts a check. The flags say what the host is meant to forward. False if it cannot start now, as
 * while another is under way. */
MUST_CHECK bool firewall_monitor_begin(struct firewall_monitor *monitor,
                                       const struct config *config, bool forwards_ipv4,
                                       bool forwards_ipv6);
void firewall_monitor_cancel(struct firewall_monitor *monitor);
