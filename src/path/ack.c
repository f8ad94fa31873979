/* Builds acks from a number space's replay window. */
#include "dtlsvpn/path/ack.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <string.h>

struct ack_cursor ack_cursor_of(const struct ack *ack)
{
    struct ack_cursor cursor = {.ack = ack};
    while (cursor.run < ack->run_count)
        cursor.distance += ack->runs[cursor.run++];
    return cursor;
}

bool ack_cursor_covers(struct ack_cursor *cursor, uint64_t sequence)
{
    const struct ack *ack = cursor->ack;
    if (sequence > ack->largest)
        return false;
    while (ack->largest - sequence < cursor->distance)
        cursor->distance -= ack->runs[--cursor->run];
    return cursor->run < ack->run_count && cursor->run % 2 == 0;
}

bool ack_covers(const struct ack *ack, uint64_t sequence)
{
    struct ack_cursor cursor = ack_cursor_of(ack);
    return ack_cursor_covers(&cursor, sequence);
}

void ack_tracker_add(struct ack_tracker *tracker, uint64_t sequence, bool in_order, usec_t now)
{
    if (tracker->waiting++ == 0) {
        tracker->first = sequence;
        tracker->first_at = now;
    }
    if (sequence >= tracker->end) {
        tracker->end = sequence + 1;
        tracker->largest_at = now;
    }
    tracker->reordered |= !in_order;
    /* However late it is, the next ack reaches down to it. */
    tracker->acked_ends[0] = MIN(tracker->acked_ends[0], sequence);
}

usec_t ack_tracker_due(const struct ack_tracker *tracker, usec_t rtt)
{
    if (tracker->waiting == 0)
        return NEVER;
    if (tracker->waiting >= ACK_PACKETS_MAX)
        return tracker->largest_at;
    usec_t latest = tracker->first_at + ACK_DELAY;
    if (tracker->waiting < ACK_PACKETS && !tracker->reordered)
        return latest;
    return earlier(latest, tracker->acked_at + later(rtt / ACKS_PER_RTT, ACK_INTERVAL_MIN));
}

/* An ack may be lost, so each repeats what the last few have said. */
static void write_runs(const struct ack_tracker *tracker, const struct replay_window *window,
                       struct ack *ack)
{
    uint64_t needed = tracker->acked_ends[0];
    uint64_t end = tracker->end;
    for (ack->run_count = 0; ack->run_count < ACK_RUNS_MAX; ack->run_count++) {
        bool arrived = ack->run_count % 2 == 0;
        size_t length = arrived || end > needed ? replay_window_run(window, end, arrived) : 0;
        if (length == 0)
            break;
        ack->runs[ack->run_count] = (uint16_t)length;
        end -= length;
    }
}

void ack_tracker_write(struct ack_tracker *tracker, const struct replay_window *window,
                       struct ack *ack, usec_t now)
{
    assert(tracker->end > 0);
    ack->largest = tracker->end - 1;
    ack->largest_arrival = (uint32_t)tracker->largest_at;
    ack->held = (uint32_t)earlier(now - tracker->largest_at, UINT32_MAX);
    ack->first_distance = (uint16_t)MIN(ack->largest - tracker->first, (uint64_t)UINT16_MAX);
    ack->first_arrival = (uint32_t)tracker->first_at;
    write_runs(tracker, window, ack);

    memmove(tracker->acked_ends, tracker->acked_ends + 1,
            sizeof tracker->acked_ends - sizeof *tracker->acked_ends);
    tracker->acked_ends[ACK_REPEATS - 1] = tracker->end;
    tracker->waiting = 0;
    tracker->reordered = false;
    tracker->acked_at = now;
}
