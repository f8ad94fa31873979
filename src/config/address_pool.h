/* The addresses that a tunnel network has for hosts. */
#pragma once

#include "dtlsvpn/config/config.h"

/* The address after `ip`. */
struct ip_address pool_next(const struct ip_address *ip);

/* Whether `ip` is in `network`, and is neither its first address nor its IPv4 broadcast address. */
bool pool_holds(const struct prefix *network, const struct ip_address *ip);

/* The lowest address in the network of `server` that neither it nor a client has, and that no
 * client has had in the last 30 days. If there is none, the one that has rested longest. */
MUST_CHECK bool pool_find_free(const struct config *config, const struct prefix *server,
                               struct ip_address *ip, struct error *error);

/* The first item of `list` that overlaps `prefix`, or NULL. */
const struct prefix *pool_overlap(const struct prefix_list *list, const struct prefix *prefix);
