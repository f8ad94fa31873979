/* Routes into the tunnel by a table of our own, which comes before the host's. So no route that a
 * local network brings can compete, however specific it is.
 *
 * A full tunnel has a table to itself, which only the holder of the leak filter may touch. Split
 * tunnels share another, so that the longest prefix among them wins. Routes into a tunnel vanish
 * with its device. Of what a killed daemon leaves, only the fallback changes any packet's way. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/limits.h"

/* Both kinds are in the order in which to add them, so that no step cuts anything off. */
enum route_kind {
    ROUTE_THROW, /* on to the host's tables, unless a tunnel has the very same prefix */
    ROUTE_TUNNEL,
    ROUTE_FALLBACK_THROW,
    ROUTE_FALLBACK_UNREACHABLE,
};

enum rule_kind {
    RULE_END,         /* where the next three skip to */
    RULE_MARK,        /* the daemon's own sockets */
    RULE_DHCP,        /* a DHCP client */
    RULE_LINK_SOURCE, /* an address of another link */
    RULE_OWN_SOURCE,  /* the tunnel's address or a subnet uses the table in any case */
    RULE_TABLE,       /* so do all others */
    RULE_FALLBACK,    /* the same sources, when the table has lost its routes */
};

/* These two have no padding. */
struct planned_route {
    enum route_kind kind;
    struct prefix network;
};

struct planned_rule {
    enum rule_kind kind;
    struct prefix source; /* of length 0 for any of its IP version */
};

/* What concerns the tunnel itself always fits. A host with thousands of addresses may not. */
enum { PLANNED_ROUTES_MAX = 6 * ROUTES_MAX, PLANNED_RULES_MAX = 3 * ROUTES_MAX };

struct routing_plan {
    unsigned tunnel_index;
    bool full_tunnel;
    struct planned_route routes[PLANNED_ROUTES_MAX];
    size_t route_count;
    struct planned_rule rules[PLANNED_RULES_MAX];
    size_t rule_count;
};

/* Makes the host match the plan, which it sorts. Can be repeated, to follow a new plan or to put
 * back what was deleted; then it changes only what differs. */
MUST_CHECK bool policy_routing_apply(struct routing_plan *plan, struct error *error);

void policy_routing_remove_full(void);
void policy_routing_remove_split(unsigned tunnel_index);
/* Removes what belongs to split tunnels whose devices have gone. */
void policy_routing_sweep(void);
