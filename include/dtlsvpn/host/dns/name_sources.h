/* Where the host learns the addresses of names: its hosts file and its name servers. Each call
 * reads the files afresh, and sends nothing. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"

enum { NAME_SERVERS_MAX = 16, SEARCH_NAMES_MAX = 8 };

struct name_servers {
    struct ip_address items[NAME_SERVERS_MAX];
    size_t count;
};

/* The full names that a host's name may stand for, in the order to try them. */
struct search_names {
    char items[SEARCH_NAMES_MAX][HOST_NAME_LENGTH_MAX + 1];
    size_t count;
};

/* Returns how many addresses /etc/hosts has for `host`. */
size_t name_sources_read_hosts(const char *host, struct ip_address addresses[SERVER_ADDRESSES_MAX]);

/* Applies the search domains of /etc/resolv.conf. */
void name_sources_search(const char *host, struct search_names *names);

/* Adds those of a file in the format of resolv.conf(5), if it can be read. */
void name_sources_read_servers(const char *path, struct name_servers *servers);

/* Adds those to which dnsmasq's configuration has it send any name. */
void name_sources_read_dnsmasq(struct name_servers *servers);

/* Those of /etc/resolv.conf. */
void name_sources_host_servers(struct name_servers *servers);

/* Those that the host's links have brought, for when a local stub would ask through the tunnel.
 * Leaves out stubs and the `pushed` servers, unless there is no other. */
void name_sources_uplink_servers(const struct prefix *pushed, size_t pushed_count,
                                 struct name_servers *servers);
