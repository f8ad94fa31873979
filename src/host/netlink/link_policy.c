/* Matches links against name patterns, and recognises mobile-broadband devices. */
#include "link_policy.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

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

/* sysfs shows the namespace of whoever mounted it, where the name may be another device's. */
static bool has_mobile_type(const char *name, unsigned index)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/uevent", name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    char line[LINE_MAX];
    char index_line[sizeof "IFINDEX=4294967295\n"];
    snprintf(index_line, sizeof index_line, "IFINDEX=%u\n", index);
    bool mobile = false;
    bool same_device = false;
    while (fgets(line, sizeof line, file)) {
        mobile |= strcmp(line, "DEVTYPE=wwan\n") == 0;
        same_device |= strcmp(line, index_line) == 0;
    }
    fclose(file);
    return mobile && same_device;
}

bool link_is_excluded(const struct uplink_policy *policy, const char *name, unsigned index)
{
    return index == policy->tunnel_index || matches(&policy->exclude, name);
}

bool link_is_metered(const struct uplink_policy *policy, const char *name, unsigned index)
{
    return !matches(&policy->unmetered, name) &&
           (matches(&policy->metered, name) || has_mobile_name(name) ||
            has_mobile_type(name, index));
}

bool link_has_quota(const struct uplink_policy *policy, const char *name)
{
    return matches(&policy->quotas, name);
}

size_t link_preference(const struct uplink_policy *policy, const char *name)
{
    return first_match(&policy->prefer, name);
}
