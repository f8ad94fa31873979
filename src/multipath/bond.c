/* Chooses the members of a bond. A member that stalls stays one for a while: the scheduler avoids
 * it by itself, and keeps what it has learnt about it. */
#include "dtlsvpn/multipath/bond.h"

#include "dtlsvpn/base/timers.h"

static bool is_alive(const struct candidate *candidate, usec_t now)
{
    const struct path *path = &candidate->path;
    return path->confirmed_at > 0 &&
           (path->misses < PATH_MISSES_MAX ||
            (candidate->bonded && now - path->missing_since < BOND_SILENCE_MAX));
}

/* Two paths over one link would only share its rate, and fail together. */
static bool is_link_taken(const struct failover *failover, const struct candidate *candidate)
{
    for (const struct candidate *each = failover->candidates;
         each < failover->candidates + PATHS_MAX; each++)
        if (each != candidate && strcmp(each->spec.link, candidate->spec.link) == 0 &&
            (each == failover->active || (each->bonded && each->order < candidate->order)))
            return true;
    return false;
}

static bool belongs(const struct failover *failover, const struct candidate *candidate, usec_t now)
{
    return candidate->spec.carrier &&
           (candidate == failover->active ||
            (path_spec_may_bond(&candidate->spec) && is_alive(candidate, now) &&
             !is_link_taken(failover, candidate)));
}

void bond_select(struct failover *failover, struct path_set *set, usec_t now)
{
    struct candidate *in_order[PATHS_MAX] = {NULL};
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present)
            in_order[failover->candidates[i].order] = &failover->candidates[i];
    set->count = 0;
    for (size_t i = 0; i < PATHS_MAX && in_order[i]; i++) {
        in_order[i]->bonded = failover->bonding && belongs(failover, in_order[i], now);
        if (in_order[i]->bonded)
            set->paths[set->count++] = &in_order[i]->path;
    }
}

bool bond_list_update(struct bond_list *list, const struct path_set *set)
{
    bool changed = list->count != set->count || list->mode != set->mode;
    for (size_t i = 0; i < set->count; i++) {
        changed |= list->ids[i] != set->paths[i]->id;
        list->ids[i] = set->paths[i]->id;
    }
    list->mode = set->mode;
    list->count = set->count;
    if (changed)
        list->serial++;
    return changed;
}
