/* Measures a standby's capacity in one direction, from how far it spreads a train of datagrams. */
#pragma once

#include "dtlsvpn/path/path.h"

enum {
    CAPACITY_PROBE_TRAIN = 16,
    CAPACITY_PROBE_PADDING = 400, /* fits any path, whatever its MTU */
};

/* A probe, or its answer. */
struct capacity_probe {
    uint16_t serial;
    uint16_t wanted;  /* of padding in the answer */
    uint32_t arrival; /* in an answer: of the probe, on the server's clock */
    size_t padding;
};

/* Starts zeroed. */
struct capacity_train {
    usec_t sent_at;
    uint16_t first_serial;
    unsigned answers;
    uint32_t first_arrival;
    double previous; /* the last train's result; 0 if there was none lately */
};

/* Begins a train. Returns its first probe; the others have the serials that follow. */
struct capacity_probe capacity_train_start(struct capacity_train *train,
                                           enum path_direction direction, usec_t now);

/* Takes in an answer, and ignores one to another train. `size` is that of a padded datagram. The
 * last sets the path's capacity. */
void capacity_train_answered(struct capacity_train *train, enum path_direction direction,
                             struct path *path, const struct capacity_probe *answer, size_t size,
                             usec_t now);
