/* Matches links against name patterns, and decides which are metered. */
#include "link_policy.h"

#include "dtlsvpn/host/dbus/network_manager.h"
#include "mobile_device.h"

#include <fnmatch.h>

/* What NetworkManager adds to the metric of a link that fails its connectivity check. */
enum { CONNECTIVITY_PENALTY = 20000 };

static size_t first_match(const struct link_patterns *patterns, const char *name)
{
    size_t at = 0;
    while (at < patterns->count && fnmatch(patterns->items[at], name, 0) != 0)
        at++;
    return at;
}

static bool matches(const struct link_patterns *patterns, const char *name)
{
    return first_match(patterns, name) < patterns->count;
}

static bool has_mobile_name(const char *name)
{
    static const char *const patterns[] = {"ww*", "rmnet*", "ccmni*", "qmimux*", "mbimmux*"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

bool link_is_excluded(const struct uplink_policy *policy, const char *name, unsigned index)
{
    return index == policy->tunnel_index || matches(&policy->exclude, name);
}

static enum nm_metered flag_of(const struct network_manager_view *view, unsigned index)
{
    for (size_t i = 0; view && i < view->flag_count; i++)
        if (view->flags[i].index == index)
            return view->flags[i].metered;
    return NM_METERED_UNKNOWN;
}

/* What a user has said comes before any guess. */
enum metered link_is_metered(const struct uplink_policy *policy, const char *name, unsigned index)
{
    if (matches(&policy->unmetered, name))
        return NOT_METERED;
    if (matches(&policy->metered, name))
        return METERED_BY_PROFILE;
    enum nm_metered flag = flag_of(policy->network_manager, index);
    if (flag == NM_METERED_YES || flag == NM_METERED_NO)
        return flag == NM_METERED_YES ? METERED_BY_NETWORK_MANAGER : NOT_METERED;
    if (link_is_mobile_device(name, index))
        return METERED_BY_DEVICE;
    if (has_mobile_name(name))
        return METERED_BY_NAME;
    return flag == NM_METERED_GUESS_YES ? METERED_BY_NETWORK_MANAGER_GUESS : NOT_METERED;
}

bool link_has_quota(const struct uplink_policy *policy, const char *name)
{
    return matches(&policy->quotas, name);
}

/* Whoever writes `en*` thinks of cables, and not of the phone that gets such a name. But `wwan*`
 * and `usb*` can only mean modems and phones, and so can a pattern that `metered` covers. */
static bool asks_for_metered(const struct uplink_policy *policy, const char *pattern)
{
    return !strpbrk(pattern, "*?[") || has_mobile_name(pattern) ||
           fnmatch("usb*", pattern, 0) == 0 || fnmatch("bnep*", pattern, 0) == 0 ||
           matches(&policy->metered, pattern);
}

size_t link_preference(const struct uplink_policy *policy, const struct uplink *uplink)
{
    const struct link_patterns *prefer = &policy->prefer;
    size_t first = first_match(prefer, uplink->name);
    if (first == prefer->count || !uplink->metered || uplink->has_quota)
        return first;
    for (size_t at = first; at < prefer->count; at++)
        if (fnmatch(prefer->items[at], uplink->name, 0) == 0 &&
            asks_for_metered(policy, prefer->items[at]))
            return at;
    return prefer->count + 1 + first;
}

/* Behind the leak filter all links fail the check, but not at once: for minutes, the penalty would
 * favour whichever NetworkManager has not yet checked again. */
uint32_t link_metric(const struct uplink_policy *policy, uint32_t metric)
{
    const struct network_manager_view *view = policy->network_manager;
    bool penalised = view && view->check_is_blocked && metric / CONNECTIVITY_PENALTY == 1;
    return penalised ? metric - CONNECTIVITY_PENALTY : metric;
}
