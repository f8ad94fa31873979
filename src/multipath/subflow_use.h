/* What the scheduler and the files behind multipath/path_selection.h share. */
#pragma once

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/path_selection.h"

enum { OUTER_HEADERS = 80 }; /* about so many bytes go with each packet */

static inline bool is_rate_known(const struct subflow *subflow, usec_t now)
{
    usec_t measured_at = subflow->path->quality[PATH_OUTBOUND].measured_at;
    return subflow->congestion.mode != CONGESTION_STARTUP ||
           (measured_at > 0 && now - measured_at < CAPACITY_LIFETIME);
}

static inline bool is_full(const struct subflow *subflow, usec_t now)
{
    return now - subflow->use.full_at < FULL_GAP_MAX;
}

/* Whether the next path is needed. */
static inline bool overflows(const struct subflow *subflow, usec_t now)
{
    return is_full(subflow, now) && now - subflow->use.full_since >= SPILL_AFTER;
}

/* If all are silent, one must still be asked. */
static inline bool is_fit_for_bulk(const struct path_selection *selection,
                                   const struct subflow *subflow)
{
    return subflow->use.delay == NEVER ? subflow == selection->quickest
                                       : subflow->use.lagging_since == 0;
}

/* Estimates each subflow's `use` anew, unless that was done at `now`. */
void path_selection_survey(struct path_selection *selection, usec_t now);

/* Whether its window and its pacer allow a bulk packet now. Beside a call, it takes no more than it
 * has lately carried without a long queue. If not, it may lower `ready_at`. */
bool path_takes_bulk(const struct path_selection *selection, struct subflow *subflow,
                     enum urgency urgency, usec_t *ready_at, usec_t now);
