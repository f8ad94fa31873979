/* Where to send: a server's addresses, and the link to each. */
#pragma once

#include "options.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct target {
    const struct config_host *server;
    const struct config_tcp *tcp; /* for its proxy; NULL over UDP */
    struct uplink uplink;         /* to the server, or to the proxy */
    bool not_preferred;           /* the routing table prefers another link */
};

struct targets {
    struct target items[SERVER_ADDRESSES_MAX];
    size_t count;
};

static inline bool target_has_proxy(const struct target *target)
{
    return target->tcp && target->tcp->proxy.port != 0;
}

/* Adds each address of `server`, or of its proxy, that a link leads to, best first. `tcp` is NULL
 * for UDP. Blocks while it looks the name up. If it adds none, `error` says why. */
void targets_add(struct targets *targets, const struct config_host *server,
                 const struct config_tcp *tcp, const struct options *options, struct error *error);

struct target_text {
    char text[HOST_NAME_LENGTH_MAX + sizeof "[]:65535 (TCP, proxy )" + sizeof(struct address_text)];
};

/* The server's address and port. Only the proxy knows the address of a name that it is given. */
struct target_text target_server_text(const struct target *target);
/* The same for a message, with the transport unless it is UDP. */
struct target_text target_text(const struct target *target);
