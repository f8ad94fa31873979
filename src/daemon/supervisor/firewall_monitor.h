/* Warns once for each kind of a server's traffic that the host's firewall drops. */
#pragma once

#include "dtlsvpn/doctor/firewall_survey.h"
#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for the first two. */
struct firewall_monitor {
    struct ev_loop *loop;
    struct firewall_survey survey; /* its config is only for the child */
    struct child child;
    unsigned found; /* by the last check */
};

/* Starts a check. False if it cannot start now, as while another is under way. */
MUST_CHECK bool firewall_monitor_begin(struct firewall_monitor *monitor,
                                       const struct config *config);
void firewall_monitor_cancel(struct firewall_monitor *monitor);
