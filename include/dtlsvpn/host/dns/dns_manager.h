/* Gives the tunnel's name servers to the host's DNS manager: systemd-resolved, or else resolvconf.
 * It never edits /etc/resolv.conf itself.
 *
 * All of this waits for the host's programs, so a daemon does it in a child. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

enum dns_manager { DNS_MANAGER_NONE, DNS_MANAGER_RESOLVED, DNS_MANAGER_RESOLVCONF };

/* Starts as zeros. */
struct dns {
    enum dns_manager manager;         /* the one that has been told */
    struct resolvconf_record *record; /* or NULL */
};

/* Replaces the servers, DNS_SERVERS_MAX at most, of the tunnel with that index. With none,
 * withdraws them. It succeeds on a host that has no manager. */
MUST_CHECK bool dns_set(struct dns *dns, unsigned index, const struct prefix *servers, size_t count,
                        struct error *error);

/* For when the tunnel's device is gone or going, at which systemd-resolved forgets by itself. */
void dns_stop(struct dns *dns);

/* Withdraws what daemons have left that were killed with all their processes. */
void dns_sweep(void);
