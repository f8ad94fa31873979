/* The body of TO_SUPERVISOR_LAST_SEEN: for each client that has been heard from, the three numbers
 * of a struct last_seen, in eight bytes each. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/host/io/last_seen.h"

enum { LAST_SEEN_RECORD_SIZE = 3 * 8 };

static inline void last_seen_record_write(struct writer *writer, const struct last_seen *seen)
{
    write_number(writer, seen->id, 8);
    write_number(writer, (uint64_t)MIN(MAX(seen->time, 0), LAST_SEEN_TIME_MAX), 8);
    write_number(writer, (uint64_t)MIN(MAX(seen->certificate_expires, 0), LAST_SEEN_TIME_MAX), 8);
}

MUST_CHECK static inline bool last_seen_record_read(struct reader *reader, struct last_seen *seen)
{
    uint64_t id = read_number(reader, 8);
    uint64_t time = read_number(reader, 8);
    uint64_t certificate_expires = read_number(reader, 8);
    *seen = (struct last_seen){id, (int64_t)time, (int64_t)certificate_expires};
    return !reader->failed && MAX(time, certificate_expires) <= (uint64_t)LAST_SEEN_TIME_MAX;
}

/* The least time between two reports, and between two writes of the file. It grows with the number
 * of clients, so that the work in each second does not. */
static inline double last_seen_pause_seconds(size_t client_count)
{
    return 1 + (double)client_count / 1000;
}
