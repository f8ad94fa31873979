/* Warns, once, of each of a server's kinds of traffic that the host's firewall drops. */
#pragma once

#include "supervisor.h"

#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for the first two. */
struct firewall_monitor {
    struct supervisor *supervisor;
    uint16_t port; /* a reload does not move it */
    bool forwards_ipv4;
    bool forwards_ipv6;
    struct child child;
    unsigned found; /* by the last one: a bit for each kind */
};

/* The flags say what the host is meant to forward. False while another is under way. */
MUST_CHECK bool firewall_monitor_begin(struct firewall_monitor *firewall_monitor,
                                       bool forwards_ipv4, bool forwards_ipv6);
void firewall_monitor_cancel(struct firewall_monitor *firewall_monitor);
