/* Notices when GSO batches vanish on a path that carries single datagrams. Some drivers and
 * hypervisors take an offloaded send without complaint, and then lose it. */
#pragma once

#include "dtlsvpn/path/acks.h"
#include "dtlsvpn/path/path.h"

enum { GSO_BLACKHOLE_MARKS = 1024 };

/* Starts zeroed. GSO batches that would fit one packet and those that would not can fare
 * differently, so each kind needs a watch of its own. */
struct gso_blackhole {
    uint64_t end;                             /* one past the last mark that went in a GSO batch */
    uint64_t words[GSO_BLACKHOLE_MARKS / 64]; /* a ring of bits: which of those before it did */
    unsigned strikes; /* GSO batches in a row that were given time to arrive */
    uint64_t struck_mark;
    usec_t struck_at;
    uint16_t struck_mtu;
};

/* The record with this mark has joined a GSO batch. Returns true if GSO batches are to be given
 * up. */
bool gso_blackhole_sent(struct gso_blackhole *watch, uint64_t mark, const struct path *path,
                        const struct acks *acks, usec_t now);

void gso_blackhole_report(struct gso_blackhole *watch, const struct report *report);
