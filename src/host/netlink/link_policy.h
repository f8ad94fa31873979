/* What the user's settings, and the kind of device, say about one link. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

bool link_is_excluded(const struct uplink_policy *policy, const char *name, unsigned index);

bool link_is_metered(const struct uplink_policy *policy, const char *name, unsigned index);

bool link_has_quota(const struct uplink_policy *policy, const char *name);

/* The position of the first `prefer` pattern that matches, or their count if none does. */
size_t link_preference(const struct uplink_policy *policy, const char *name);
