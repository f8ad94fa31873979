/* What the user's settings, NetworkManager and the kind of device say about one link. */
#pragma once

#include "dtlsvpn/base/metered.h"
#include "dtlsvpn/host/netlink/uplinks.h"

bool link_is_excluded(const struct uplink_policy *policy, const char *name, unsigned index);

enum metered link_is_metered(const struct uplink_policy *policy, const char *name, unsigned index);

bool link_has_quota(const struct uplink_policy *policy, const char *name);

/* Lower is better: the position of the first `prefer` pattern that matches, or their count if none
 * does. A metered link that a pattern has only caught by the way comes after those. */
size_t link_preference(const struct uplink_policy *policy, const struct uplink *uplink);

/* A route's metric, without a penalty that says nothing about its link. */
uint32_t link_metric(const struct uplink_policy *policy, uint32_t metric);
