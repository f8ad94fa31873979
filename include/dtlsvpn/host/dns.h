/* Has the host use the tunnel's name servers, through systemd-resolved or else resolvconf. It never
 * edits /etc/resolv.conf itself, and the servers are withdrawn however the daemon ends. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

/* Starts as zeros. */
struct dns {
    bool resolved;                    /* has been told */
    struct resolvconf_record *record; /* or NULL */
};

/* Replaces the servers, DNS_SERVERS_MAX at most, of the tunnel with that name. With none, withdraws
 * them. Waits for the host's programs. */
MUST_CHECK bool dns_set(struct dns *dns, const char *interface, const struct prefix *servers,
                        size_t count, struct error *error);

/* For when the tunnel's device is gone or going, at which systemd-resolved forgets by itself. */
void dns_stop(struct dns *dns);

/* Withdraws what daemons have left that were killed with all their processes. */
void dns_sweep(void);
