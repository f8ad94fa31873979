/* Compares two offers of paths, link by link. */
#include "metered_log.h"

#include "dtlsvpn/base/log.h"

#include <string.h>

static const struct path_spec *find_link(const struct path_spec *paths, size_t count,
                                         const char *link)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(paths[i].link, link) == 0)
            return &paths[i];
    return NULL;
}

void metered_log_changes(const struct path_offers *old, const struct path_spec *fresh, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct path_spec *path = &fresh[i];
        const struct path_spec *before = find_link(old->items, old->count, path->link);
        if (find_link(fresh, i, path->link) ||
            path->metered == (before ? before->metered : NOT_METERED))
            continue;
        if (path->metered)
            log_line("%s is metered: %s", path->link, metered_reason(path->metered));
        else
            log_line("%s is no longer metered", path->link);
    }
}
