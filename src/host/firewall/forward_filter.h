/* Keeps a host that forwards only for our sake from forwarding anything but our tunnels' packets.
 *
 * Each daemon has the filter in a table of its own, which nobody can flush. A shared copy lasts as
 * long as the sysctls stay changed, and so through a crash. */
#pragma once

#include "dtlsvpn/host/firewall/forwarding.h"
#include "dtlsvpn/host/firewall/owned_table.h"

enum { FORWARD_FILTER_LINKS_MAX = 256 };

struct forward_filter {
    uint16_t version;
    const struct forwarding_plan *plan;
    bool host_forwards; /* by its own choice, on all links; then the rest is not used */
    bool links_forward; /* on a link by default */
    unsigned other_links[FORWARD_FILTER_LINKS_MAX]; /* the indexes of those that differ from that */
    size_t other_link_count;
    bool sees_bridged; /* br_netfilter shows it frames that are not routed at all */
};

/* Makes the daemon's table and the shared one match. */
MUST_CHECK bool forward_filter_set(struct owned_table *table, const struct forward_filter *filter,
                                   struct error *error);

/* Has the filters, which other daemons may keep up, no longer let this tunnel's packets pass. */
MUST_CHECK bool forward_filter_exclude(unsigned tunnel_index, struct error *error);

/* There need be none. */
void forward_filter_remove_shared(uint16_t version);
