/* The relay's side beyond the tunnels: the daemons that give it sockets, and the name servers. */
#pragma once

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/io/control_socket.h"

enum { OUTSIDE_DAEMONS_MAX = 16 };

/* A query to port 53 there goes to the name server of that index, or else to the first. */
static inline struct ip_address outside_name_server(size_t index)
{
    return (struct ip_address){{127, 0, 0, (uint8_t)(index + 1)}, 4};
}

struct outside {
    /* Connections that stay the caller's. The first gives the sockets, and the next takes over. */
    int daemons[OUTSIDE_DAEMONS_MAX];
    size_t daemon_count;
    /* For a login page: the sockets are tied to one link, every query goes to the `servers` that
     * are given here, and this host's own services are out of reach. */
    bool one_link;
    struct name_servers servers;

    /* Otherwise the servers follow the host's. */
    usec_t servers_expire_at;
    unsigned link_index; /* of those that are link-local */
    struct prefix pushed[OUTSIDE_DAEMONS_MAX * DNS_SERVERS_MAX];
    size_t pushed_count;
};

/* Returns a non-blocking socket that is not yet connected, or -1. */
int outside_open(const struct outside *outside, enum control_item item,
                 const struct ip_address *destination);

/* Has a CONTROL_PING socket's next packets leave outside the tunnels. Fails if they cannot. */
MUST_CHECK bool outside_aim_ping(const struct outside *outside, int fd,
                                 const struct ip_address *destination);

/* Returns one for CONTROL_TCP or CONTROL_UDP that is connected or connecting, or -1 with errno set.
 * `destination` is as the program sees it. */
int outside_connect(struct outside *outside, enum control_item item, struct endpoint destination);

/* For a daemon that has ended. Returns whether it was the one that gave the sockets. */
bool outside_remove_daemon(struct outside *outside, int daemon);
