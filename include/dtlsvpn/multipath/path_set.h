/* The paths that carry a connection's data, and how they share it. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/multipath/multipath_mode.h"
#include "dtlsvpn/path/path.h"

struct path_set {
    enum multipath_mode mode;
    size_t count;
    struct path
        *paths[PATHS_MAX]; /* the most preferred first; under failover, the second is express */
};

static inline bool path_set_has(const struct path_set *set, const struct path *path)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->paths[i] == path)
            return true;
    return false;
}
