/* The last two minutes of a daemon's status, as samples for graphs. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/time.h"

#include <jansson.h>

#define HISTORY_PERIOD SECOND

enum {
    HISTORY_SAMPLES = 120,
    HISTORY_GONE_SAMPLES = 30,    /* for so long a link is kept after it has left the status */
    HISTORY_PEERS_WITH_LINKS = 16 /* with more connected, only their tunnels are recorded */
};

/* In bit/s, bit/s, seconds, and from 0 to 1. */
enum measure { MEASURE_OUT, MEASURE_IN, MEASURE_RTT, MEASURE_LOSS, MEASURES };

/* Of one link, or of a peer's tunnel. */
struct series {
    char name[72];
    char state[16];
    size_t gone_for;                          /* samples since it was last in the status */
    float samples[MEASURES][HISTORY_SAMPLES]; /* the newest first; NAN where unknown */
};

struct peer_history {
    struct series tunnel; /* inner bytes, and the least round trip and worst loss of active paths */
    /* Outer bytes of all paths over the link, and the rest from the best of them. A server knows no
     * links, and has the client's addresses instead. In the order in which they appeared. */
    struct series *links[CLIENT_ADDRESSES_MAX];
    size_t link_count;
    json_t *previous; /* the peer in the previous status, or NULL */
    UT_hash_handle hh;
};

/* Starts as zeros. */
struct history {
    struct peer_history *peers; /* those that are not down, in the order in which they appeared */
    usec_t sampled_at;
};

/* Adds a sample for each period since the last call, and at least one. `status` is NULL if the
 * daemon did not answer. Fails only for lack of memory. */
MUST_CHECK bool history_add(struct history *history, const json_t *status, usec_t now);

void history_free(struct history *history);
