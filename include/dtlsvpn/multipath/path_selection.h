/* Which of several paths takes a packet, and which get copies of it: doc/bonding.md.
 *
 * Bulk traffic fills the paths in order of preference, but for those that would delay it by more
 * than they add. Whatever is urgent takes the path on which it arrives first. */
#pragma once

#include "dtlsvpn/multipath/path_set.h"
#include "dtlsvpn/path/subflow.h"

enum packet_class {
    CLASS_BULK,
    CLASS_TCP_ACK,
    CLASS_REPEAT,    /* its flow is waiting for it at the receiver */
    CLASS_REAL_TIME, /* marked so, and faster than a sparse flow */
    CLASS_SPARSE,
};

/* Set the first three and `demand_since`, and zero the rest. */
struct path_selection {
    enum multipath_mode mode;
    size_t count;
    struct subflow *subflows[PATHS_MAX]; /* the most preferred first */
    struct subflow *quickest;
    usec_t surveyed_at;
    struct subflow *latest; /* that has taken a bulk packet */
    usec_t switched_at;     /* when that last changed */
    double demand;          /* of bulk traffic, in bytes per second */
    usec_t demand_since;
    size_t bulk_bytes; /* since then */
    usec_t call_until; /* the caller's: a call is under way until then */
};

/* What is to be sent next. */
struct send_request {
    enum packet_class kind;
    enum urgency urgency;
    size_t size;
    size_t queued; /* the bytes that wait, with these */
    bool backlogged;
};

/* The subflow to send on now. With NULL, it lowers `ready_at` to when one may be ready. */
struct subflow *path_selection_choose(struct path_selection *selection,
                                      const struct send_request *request, usec_t *ready_at,
                                      usec_t now);

/* Fills `copiers` with the subflows that are to send it too, and returns their number. */
size_t path_selection_copiers(struct path_selection *selection, const struct send_request *request,
                              const struct subflow *chosen, struct subflow *copiers[PATHS_MAX],
                              usec_t now);

/* The subflow that is to send the oldest packet of `stuck` again now, while so many bytes are
 * `queued`. With NULL, it lowers `ready_at` to when there may be one. */
struct subflow *path_selection_helper(struct path_selection *selection, const struct subflow *stuck,
                                      size_t queued, usec_t *ready_at, usec_t now);
