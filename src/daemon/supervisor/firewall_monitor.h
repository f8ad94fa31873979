/* Warns, once, of each of a server's kinds of traffic that the host's firewall drops. */
#pragma once

#include "supervisor.h"

#include "dtlsvpn/host/child.h"

/* Starts as zeros but for the first two. */
struct survey {
    struct supervisor *supervisor;
    uint16_t port; /* a reload does not move it */
    bool forwards_ipv4;
    bool forwards_ipv6;
    struct child child;
    unsigned found; /* by the last one: a bit for each kind */
};

/* The flags say what the host is meant to forward. False while another is under way. */
MUST_CHECK bool survey_begin(struct survey *survey, bool forwards_ipv4, bool forwards_ipv6);
void survey_cancel(struct survey *survey);
