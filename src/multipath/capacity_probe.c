/* Turns the arrival times of a train into a rate. */
#include "dtlsvpn/multipath/capacity_probe.h"

#include "dtlsvpn/base/timers.h"

struct capacity_probe capacity_train_start(struct capacity_train *train,
                                           enum path_direction direction, usec_t now)
{
    /* The two directions take alternate ranges of serials. */
    unsigned count = train->first_serial / (PATH_DIRECTIONS * CAPACITY_PROBE_TRAIN) + 1U;
    *train = (struct capacity_train){
        .sent_at = now,
        .first_serial = (uint16_t)((count * PATH_DIRECTIONS + direction) * CAPACITY_PROBE_TRAIN),
        .previous = now - train->sent_at < 3 * CAPACITY_PROBE_INTERVAL ? train->previous : 0};
    return direction == PATH_OUTBOUND
               ? (struct capacity_probe){train->first_serial, .padding = CAPACITY_PROBE_PADDING}
               : (struct capacity_probe){train->first_serial, .wanted = CAPACITY_PROBE_PADDING};
}

void capacity_train_answered(struct capacity_train *train, enum path_direction direction,
                             struct path *path, const struct capacity_probe *answer, size_t size,
                             usec_t now)
{
    uint16_t position = (uint16_t)(answer->serial - train->first_serial);
    if (train->sent_at == 0 || position >= CAPACITY_PROBE_TRAIN)
        return;
    uint32_t arrival = direction == PATH_OUTBOUND ? answer->arrival : (uint32_t)now;
    if (train->answers++ == 0)
        train->first_arrival = arrival;
    if (position < CAPACITY_PROBE_TRAIN - 1 || train->answers < CAPACITY_PROBE_TRAIN / 2)
        return;
    /* Datagrams that a host takes in together show only that the link is fast. */
    usec_t span = later(arrival - train->first_arrival, CAPACITY_PROBE_SPAN_MIN);
    double rate = (double)((train->answers - 1) * size * SECOND) / (double)span;
    /* A radio can pass one train by luck. */
    quality_set_capacity(&path->quality[direction],
                         train->previous > 0 ? MIN(rate, train->previous) : rate, now);
    train->previous = rate;
}
