/* Takes out of pushed settings what a client must not apply. They come from the server, or from a
 * carrier that an attacker has taken over. */
#pragma once

#include "../orders.h"

#include "dtlsvpn/host/nearby.h"

struct vetting {
    unsigned accepted; /* the profile's ACCEPT_ bits */
    bool full_tunnel;
    const struct ip_address *vital; /* the server's own addresses, and the gateways to it */
    size_t vital_count;
    const struct nearby *lan;
};

/* Logs one line for each kind that it has changed. May leave no address. */
void settings_vet(struct settings *settings, const struct vetting *vetting);
