/* Reassembles records that were too big for the path and came in fragments. Bounded in memory and
 * time. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/memory_budget.h"
#include "dtlsvpn/base/time.h"

struct fragment {
    uint32_t id; /* of the record */
    uint16_t total;
    uint16_t offset;
    struct bytes data;
};

/* Starts zeroed, but for the budget. */
struct reassembly {
    struct budget *budget;
    struct reassembly_buffer {
        struct span memory;
        uint32_t id;
        uint16_t total;
        uint16_t missing; /* 0 for a free buffer */
        usec_t started_at;
    } buffers[REASSEMBLIES_MAX];
    usec_t used_at;     /* 0 while it holds no memory */
    uint64_t abandoned; /* records that lacked a fragment for too long; the caller may reset it */
};

/* Fails for a fragment that cannot be right, and without memory. Otherwise `complete` is empty, or
 * the whole record, which is valid until the next call. The caller has already dropped
 * duplicates. */
MUST_CHECK bool reassembly_add(struct reassembly *reassembly, const struct fragment *fragment,
                               struct span *complete, usec_t now);

/* Gives back the memory once it is idle. Returns when to call again. */
usec_t reassembly_advance(struct reassembly *reassembly, usec_t now);

void reassembly_clear(struct reassembly *reassembly);
