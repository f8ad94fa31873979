/* Gives a client's worker the means to look up its server's name. */
#pragma once

#include "supervisor.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct lookups;

/* Its sockets get `mark`, unless that is 0. Returns NULL without memory. */
MUST_CHECK struct lookups *lookups_start(struct supervisor *supervisor, uint32_t mark);
/* Takes a REQUEST_LOOKUP. With `in_force`, the settings of a tunnel that the host's own look-ups
 * may depend on, it goes round them. False if the request is not one that the profile allows. */
MUST_CHECK bool lookups_grant(struct lookups *lookups, struct bytes request,
                              const struct settings *in_force);
/* Accepts NULL. */
void lookups_stop(struct lookups *lookups);

/* Each link's way to the internet at large. None after a failure. */
void lookups_find_default_routes(const struct supervisor *supervisor, struct uplink_list *list);
