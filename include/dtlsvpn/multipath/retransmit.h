/* The latest sealed records that are not known to have arrived, to send again on another path.
 *
 * They go out as they were, so the peer's replay window discards any that had arrived after all. */
#pragma once

#include "dtlsvpn/base/budget.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/time.h"

/* Starts zeroed, but for the budget. It holds memory only while data flows, and grows and shrinks
 * with the data that is under way, as far as the budget allows. */
struct resend_log {
    struct budget *budget;
    struct resend_store *store;
    uint64_t first; /* records are counted as they are added */
    uint64_t end;
    uint64_t waiting; /* the first that is due to be sent; `end` if none is */
    usec_t used_at;
    usec_t fitted_at;
};

/* Whether adding a record would push out one that is waiting to be sent, even after growing. */
bool resend_log_is_blocked(struct resend_log *log, size_t size);

/* Pushes out the oldest records if need be. If any are waiting, this one waits behind them. Fails
 * without memory for it, and then none is waiting. */
bool resend_log_add(struct resend_log *log, uint64_t mark, struct bytes record, usec_t now);

/* Takes in a report; see `struct report`. */
void resend_log_confirm(struct resend_log *log, uint64_t end, uint64_t latest, usec_t now);

/* Drops the records that were added before `before`. Only for a log that takes in no reports. */
void resend_log_forget(struct resend_log *log, usec_t before);

/* Makes all that are left wait to be sent. */
static inline void resend_log_rewind(struct resend_log *log)
{
    log->waiting = log->first;
}

static inline bool resend_log_has_waiting(const struct resend_log *log)
{
    return log->waiting < log->end;
}

/* The next waiting record, valid until the log changes; empty if there is none. */
struct bytes resend_log_next(struct resend_log *log, usec_t now);

/* Gives back the memory that is of no use. Returns when to call again. */
usec_t resend_log_advance(struct resend_log *log, usec_t now);

void resend_log_clear(struct resend_log *log);
