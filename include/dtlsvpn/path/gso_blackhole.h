/* Notices when trains vanish on a path that carries single datagrams. Some drivers and hypervisors
 * take an offloaded send without complaint, and then lose it. */
#pragma once

#include "dtlsvpn/path/delivery.h"
#include "dtlsvpn/path/path.h"

enum { TRAIN_WATCH_MARKS = 1024 };

/* Starts zeroed. Trains that would fit one packet and those that would not can fare differently, so
 * each kind needs a watch of its own. */
struct train_watch {
    uint64_t end;                           /* one past the last mark that went in a train */
    uint64_t words[TRAIN_WATCH_MARKS / 64]; /* a ring of bits: which of those before it did */
    unsigned strikes;                       /* trains in a row that were given time to arrive */
    uint64_t struck_mark;
    usec_t struck_at;
    uint16_t struck_mtu;
};

/* The record with this mark has joined a train. Returns true if trains are to be given up. */
bool train_watch_sent(struct train_watch *watch, uint64_t mark, const struct path *path,
                      const struct delivery *delivery, usec_t now);

void train_watch_report(struct train_watch *watch, const struct report *report);
