/* Keeps a tunnel's routing tables and rules as a plan has them.
 *
 * All that a daemon adds is tagged with the index of its device, so several can share the tables.
 * Routes into a tunnel vanish with that device. Of what a killed daemon leaves, only the fallback
 * changes any packet's way. */
#pragma once

#include "dtlsvpn/host/netlink/routing_rule.h"

enum {
    TABLE_OWN_BASE = 1400000000,  /* plus a tunnel's index: a default route into it */
    TABLE_LINK_BASE = 1420000000, /* plus an uplink's index: a default route through it */
    TABLE_FULL = 1443300000,      /* just below those of the return routes */
    TABLE_SPLIT = 1443400000,     /* and these above them */
    TABLE_FALLBACK,
};

/* In the order in which to add them, so that no step cuts anything off. */
enum route_type {
    ROUTE_THROW, /* on to the next rule, unless a tunnel has the very same prefix */
    ROUTE_UNICAST,
    ROUTE_UNREACHABLE,
};

/* It has no padding. */
struct planned_route {
    enum route_type type;
    uint32_t table;
    unsigned index; /* of the link, for ROUTE_UNICAST */
    struct prefix network;
    struct prefix gateway; /* all zeros for none */
};

/* What concerns the tunnel itself always fits. A host with thousands of addresses may not. */
enum { PLANNED_ROUTES_MAX = 8 * ROUTES_MAX, PLANNED_RULES_MAX = 4 * ROUTES_MAX };

struct routing_plan {
    unsigned tunnel_index;
    struct planned_route routes[PLANNED_ROUTES_MAX];
    size_t route_count;
    struct routing_rule rules[PLANNED_RULES_MAX];
    size_t rule_count;
};

/* Makes the host match the plan, whose rules it tags and sorts. Can be repeated, to follow a new
 * plan or to put back what was deleted; then it changes only what differs. */
MUST_CHECK bool policy_routing_apply(struct routing_plan *plan, struct error *error);

void policy_routing_remove(unsigned tunnel_index);
/* Removes what belongs to tunnels whose devices have gone. */
void policy_routing_sweep(void);
