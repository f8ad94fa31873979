/* Notices when GSO batches vanish on a path that carries single datagrams. Some drivers and
 * hypervisors take an offloaded send without complaint, and then lose it. */
#pragma once

#include "dtlsvpn/path/acks.h"
#include "dtlsvpn/path/path.h"

enum { GSO_BLACKHOLE_RECORDS = 1024 };

/* Starts zeroed. Batches within the path's MTU and batches beyond it can fare differently, so each
 * kind needs a detector of its own. */
struct gso_blackhole {
    uint64_t end; /* one past the last record id that went in a batch */
    uint64_t words[GSO_BLACKHOLE_RECORDS / 64]; /* a ring of bits: which earlier records did too */
    unsigned samples; /* batches in a row that had time to arrive, but were not acked */
    uint64_t sample_id;
    usec_t sampled_at;
    uint16_t sample_mtu;
};

/* The record with this id has joined a batch. Returns true if GSO should be turned off. */
bool gso_blackhole_sent(struct gso_blackhole *detector, uint64_t record_id, const struct path *path,
                        const struct acks *acks, usec_t now);

void gso_blackhole_ack(struct gso_blackhole *detector, const struct ack *ack);
