/* Checks that the host's firewall passes each kind of a server's traffic. */
#pragma once

#include "dtlsvpn/config/config.h"

/* A bit for each kind: the UDP port, forwarded packets and the TCP port, in each IP version. */
enum { FIREWALL_KINDS_ALL = 63 };

struct firewall_survey {
    const struct config *config;
    const char *interface; /* the tunnel's */
    uint16_t port;         /* UDP's; a reload does not change it */
    struct endpoint tcp;   /* nor this, which is as in `tcp-listen` */
};

/* Reports a finding for each kind that is dropped, unless it is among `kinds` already, and sets
 * those to what is dropped now. Blocks for some seconds if a drop may be passing. Fails if it
 * cannot read the firewall. */
MUST_CHECK bool firewall_survey_run(const struct firewall_survey *survey, unsigned *kinds,
                                    struct error *error);
