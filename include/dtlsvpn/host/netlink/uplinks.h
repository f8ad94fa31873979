/* Which of the host's links lead to the server, and in which order to prefer them. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/metered.h"

#include <net/if.h>

/* Shell patterns for interface names. */
struct link_patterns {
    char *const *items;
    size_t count;
};

enum { NAT64_LINKS_MAX = 8, NAT64_PREFIXES_MAX = 3 /* of one link */ };

/* The prefixes through which links reach the IPv4 addresses that they have no route to. */
struct nat64_table {
    struct nat64_route {
        unsigned index; /* of the link */
        struct prefix prefix;
    } items[NAT64_LINKS_MAX * NAT64_PREFIXES_MAX];
    size_t count;
};

struct uplink_policy {
    struct link_patterns prefer; /* these come first, in this order */
    struct link_patterns exclude;
    struct link_patterns metered;    /* beside phones and modems */
    struct link_patterns unmetered;  /* overrules both */
    struct link_patterns quotas;     /* the links that have one */
    bool metered_last;               /* whatever `prefer` says, unless the link has a quota */
    unsigned tunnel_index;           /* our own interface, which is never an uplink */
    uint32_t mark;                   /* that the sockets will have */
    bool rootless;                   /* the host's routes and rules are not ours to change */
    const struct nat64_table *nat64; /* or NULL */
    const struct network_manager_view *network_manager; /* likewise */
};

/* One link's route to one address of the server. */
struct uplink {
    char name[IFNAMSIZ];
    unsigned index;
    struct ip_address local;   /* the source address */
    struct ip_address gateway; /* version 0 if there is none */
    struct endpoint remote;    /* through a NAT64, the IPv6 address that stands for the IPv4 one */
    unsigned rank; /* from 0, the best; shared by all uplinks of one link, and by equal links */
    uint32_t carrier_changes; /* the kernel's count, which reveals even the briefest loss */
    uint16_t mtu;
    enum metered metered;
    bool carrier;
    bool needs_source; /* a socket that is not bound to `local` may get no route */
    bool is_neighbour; /* `remote` is on the link's own network, not merely without a gateway */
    /* The host's marks or next-hop groups may send a socket's packets another way, or nowhere,
     * unless it has a return route before it connects. */
    bool steered;
    bool rootless; /* so it gets no return route */
    bool has_quota;
};

struct uplink_list {
    struct uplink items[PATHS_MAX]; /* by rank, then in the order of the server's addresses */
    size_t count;
};

/* Looks at the host's links, addresses and routes as they are now, at a cost that does not grow
 * with the routing table. A link without carrier is listed, unless the host is set to ignore its
 * routes (ignore_routes_with_linkdown). For a daemon, another one's tunnel is listed only by a
 * route that its server has pushed, and never by a default route. */
MUST_CHECK bool uplinks_find(const struct uplink_policy *policy, const struct endpoint *remotes,
                             size_t remote_count, struct uplink_list *list, struct error *error);

/* Each link's route to the internet at large, as a socket that bypasses a full tunnel sees it. The
 * list is empty after a failure. */
void uplinks_find_default(const struct uplink_policy *policy, struct uplink_list *list);

/* The IPv6 default route of each link that needs a NAT64: it has no route to any of the IPv4
 * addresses among `remotes`. There is none if no such address lies beyond this host's links. */
MUST_CHECK bool uplinks_find_ipv6_only(const struct uplink_policy *policy,
                                       const struct ip_address *remotes, size_t remote_count,
                                       struct uplink_list *list, struct error *error);

/* Tells when it is worth looking again. */
struct uplink_monitor;

MUST_CHECK struct uplink_monitor *uplink_monitor_new(struct error *error);
/* Accepts NULL. */
void uplink_monitor_free(struct uplink_monitor *monitor);
/* Readable when a link, an address or a route has changed. */
int uplink_monitor_fd(const struct uplink_monitor *monitor);
/* Discards the announcements that are waiting. */
void uplink_monitor_drain(struct uplink_monitor *monitor);
