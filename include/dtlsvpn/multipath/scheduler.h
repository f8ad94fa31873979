/* Decides which packet goes next, on which path, and when: doc/links.md.
 *
 *     flow queues --> a subflow, and copies on others --> acknowledged, or
 *          ^---------------- lost or overdue -----------------'
 *
 * It exists only while packets flow. The caller says which paths it may use. */
#pragma once

#include "dtlsvpn/base/rate_limit.h"
#include "dtlsvpn/multipath/fq_codel.h"
#include "dtlsvpn/multipath/path_selection.h"

struct scheduler {
    struct buffer_account memory;
    struct fq_codel queue;
    struct subflow *subflows;
    struct path_set allowed;
    struct path_selection selection; /* their subflows */
    size_t copies;                   /* that wait in those */
    bool acknowledged; /* else there is no window, and nothing is numbered or kept once sent */
    bool toward_server;
    uint32_t next_id;
    bool backlogged; /* packets have had to wait since the queue was last empty */
    usec_t ready_at; /* when the next may go */
    usec_t moved_at; /* when a path was last abandoned, or first allowed after none */
    usec_t used_at;
    struct rate_limit rate; /* the client's; the caller sets its rate */
    usec_t limited_at;      /* when that last held a packet back */
};

/* A packet to send now. Then scheduler_sent() takes it back. */
struct transmission {
    struct kept_packet *packet;
    struct subflow *subflow;
    bool is_repeat; /* and not just a copy */
};

/* It may use no path yet. NULL without memory. */
MUST_CHECK struct scheduler *scheduler_new(struct buffer_pool *pool, struct drops *drops,
                                           bool acknowledged, bool toward_server, uint32_t next_id);
/* Counts what it still holds as dropped. Accepts NULL. */
void scheduler_free(struct scheduler *scheduler);

/* From now on it may use just these paths. If the others have `failed`, what they have in flight is
 * sent again at once. The paths must stay until the next call. */
void scheduler_set_paths(struct scheduler *scheduler, const struct path_set *paths, bool failed,
                         usec_t now);

/* Has what is in flight on this path sent again. Call scheduler_set_paths() next, without it. */
void scheduler_abandon(struct scheduler *scheduler, const struct path *path, usec_t now);

/* False if nothing may be sent now. `ready_at` then says when to ask again. */
MUST_CHECK bool scheduler_next(struct scheduler *scheduler, struct transmission *transmission,
                               usec_t now);
/* The packet has its space, sequence number and sizes; a wire size of 0 if it could not be sent. */
void scheduler_sent(struct scheduler *scheduler, const struct transmission *transmission,
                    usec_t now);

/* `from` is the path that it came by, if known. Returns the subflow that has made progress, or
 * NULL. */
const struct subflow *scheduler_ack(struct scheduler *scheduler, const struct ack *ack,
                                    const struct path *from, usec_t now);

/* Queues what is lost. Call it before scheduler_next() after any ack or timeout. */
void scheduler_advance(struct scheduler *scheduler, usec_t now);
/* After scheduler_next() has failed: when to advance again. */
usec_t scheduler_deadline(const struct scheduler *scheduler);

/* Whether it holds nothing but spare packets. */
bool scheduler_is_empty(const struct scheduler *scheduler);
