/* Which of a client's paths are bonded, and what it tells the server of them: doc/bonding.md. */
#pragma once

#include "dtlsvpn/multipath/failover.h"
#include "dtlsvpn/multipath/path_set.h"

/* A bond as it stands on the wire. */
struct bond_list {
    uint16_t serial; /* counts the changes, so that the newest wins */
    enum multipath_mode mode;
    size_t count;
    uint16_t ids[PATHS_MAX];
};

/* Fills `set` with one working path for each link that may be bonded, and marks the candidates. */
void bond_select(struct failover *failover, struct path_set *set, usec_t now);

/* Makes `list` name the paths of `set`. Returns true, and counts a change, unless it did before. */
MUST_CHECK bool bond_list_update(struct bond_list *list, const struct path_set *set);
