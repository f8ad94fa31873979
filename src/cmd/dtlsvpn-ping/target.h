/* Where to send: a server's addresses, and the link to each. */
#pragma once

#include "options.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct target {
    const char *host;
    struct uplink uplink;
    bool not_preferred; /* the routing table prefers another link */
};

struct targets {
    struct target items[SERVER_ADDRESSES_MAX];
    size_t count;
};

/* Adds each address of `server` that a link leads to, best first. Blocks while it looks the name
 * up. Fails, with EXIT_USAGE as ping does, if there is none. */
MUST_CHECK bool targets_add(struct targets *targets, const struct config_endpoint *server,
                            const struct options *options, struct error *error);
