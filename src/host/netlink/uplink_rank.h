/* Orders the routes to the server. Looks at nothing but what it is given. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

/* Where a route comes from, the most authoritative first. */
enum route_origin {
    ORIGIN_RULE, /* the kernel's own choice, which a rule has taken from another table */
    ORIGIN_MAIN_TABLE,
    ORIGIN_OTHER_TABLE, /* one that takes a socket on this link, a source or a mark */
};

/* How good a route to the server is, the most significant field first. */
struct rank_key {
    bool last_resort;
    size_t preference;
    bool shadowed; /* another link has a better route to the same address; set by uplinks_rank() */
    enum route_origin origin;
    uint16_t prefix_length;
    uint32_t metric;
    bool metered;
};

struct candidate {
    struct uplink uplink; /* all but the rank */
    size_t remote_index;
    struct rank_key rank_key;
    /* For uplinks_rank(): */
    struct rank_key link_rank_key;
    size_t turn; /* how many of the server's earlier addresses the same link reaches */
};

/* Ranks the candidates, which it reorders, and lists the best. */
void uplinks_rank(struct candidate *candidates, size_t count, struct uplink_list *list);
