/* A client's sockets, one for each way to the server. */
#pragma once

#include "supervisor.h"

#include "dtlsvpn/host/netlink/uplinks.h"

/* What the supervisor's present config says about links. */
struct uplink_policy links_policy(const struct supervisor *supervisor, uint32_t mark);

enum { LINKS_VITAL_MAX = SERVER_ADDRESSES_MAX + PATHS_MAX };

/* Its sockets get `mark`, unless that is 0. `changed` is called whenever the kernel announces a
 * change to a link, an address, a route or a rule. */
MUST_CHECK struct links *links_start(struct supervisor *supervisor, uint32_t mark,
                                     void (*changed)(void *context), void *context,
                                     struct error *error);
/* Lists the server's addresses and the gateways to them, and returns their count. */
size_t links_list_vital(const struct links *links, struct ip_address list[LINKS_VITAL_MAX]);
/* Takes a REQUEST_SERVERS. False if it is not one that the profile allows. */
MUST_CHECK bool links_set_servers(struct links *links, struct bytes request);
/* Looks at the host again soon; with `fresh`, replaces every socket. */
void links_review(struct links *links, bool fresh);
void links_stop(struct links *links);
