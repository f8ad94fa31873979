/* Warns, once, of each of a server's kinds of traffic that the host's firewall drops. */
#pragma once

#include "supervisor.h"

/* Starts as zeros but for the first two. */
struct survey {
    struct supervisor *supervisor;
    uint16_t port;  /* a reload does not move it */
    pid_t child;    /* 0 if none is under way */
    ev_io end;      /* of a pipe that the child holds open */
    unsigned found; /* by the last one: a bit for each kind */
};

/* The flags say what the host is meant to forward. False while another is under way. */
MUST_CHECK bool survey_begin(struct survey *survey, bool forwards_ipv4, bool forwards_ipv6);
void survey_cancel(struct survey *survey);
