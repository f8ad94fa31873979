/* Takes out of pushed settings what a client must not apply. They come from the server, or from a
 * worker that an attacker has taken over. */
#pragma once

#include "daemon/ipc.h"

#include "dtlsvpn/host/netlink/local_networks.h"

struct settings_check {
    unsigned accepted; /* the profile's ACCEPT_ bits */
    bool full_tunnel;
    const struct ip_address *reserved; /* the server's own addresses, and the gateways to it */
    size_t reserved_count;
    const struct local_networks *lan;
};

/* Logs one line for each kind that it has changed. May leave no address. */
void settings_check_apply(struct settings *settings, const struct settings_check *check);
