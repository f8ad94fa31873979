/* A ring of records over a ring of bytes. */
#include "dtlsvpn/tunnel/resend.h"

#include <stdlib.h>
#include <string.h>

/* TCP's longest timer. Until then, a held packet is the quickest way to wake it. */
#define HOLD_TIME (2 * MINUTE)
/* A record that later ones have overtaken was plainly lost, unless a switch follows at once. */
#define OVERTAKEN_TIME (2 * SECOND)
#define IDLE_TIME      (5 * SECOND)

struct entry {
    uint64_t mark;
    usec_t expires_at;
    uint32_t offset;
    uint32_t size;
};

struct resend_store {
    struct entry entries[RESEND_RECORDS_MAX];
    uint8_t bytes[RESEND_BYTES_MAX];
};

static struct entry *entry_at(const struct resend_log *log, uint64_t number)
{
    return &log->store->entries[number % RESEND_RECORDS_MAX];
}

/* Where a new record goes, and the first record that survives it. */
static uint32_t find_room(const struct resend_log *log, size_t size, uint64_t *survivor)
{
    *survivor = log->first;
    if (log->first == log->end)
        return 0;
    const struct entry *last = entry_at(log, log->end - 1);
    uint32_t tail = last->offset + last->size;
    uint32_t offset = tail + size > RESEND_BYTES_MAX ? 0 : tail;

    /* Everything from the tail to the end of the new record goes, around the ring if need be. */
    size_t claimed = (offset == tail ? 0 : RESEND_BYTES_MAX - tail) + size;
    if (log->end - log->first == RESEND_RECORDS_MAX)
        ++*survivor;
    while (*survivor < log->end &&
           (entry_at(log, *survivor)->offset + RESEND_BYTES_MAX - tail) % RESEND_BYTES_MAX <
               claimed)
        ++*survivor;
    return offset;
}

bool resend_log_is_blocked(const struct resend_log *log, size_t size)
{
    uint64_t survivor;
    if (!resend_log_has_waiting(log))
        return false;
    find_room(log, size, &survivor);
    return survivor > log->waiting;
}

bool resend_log_add(struct resend_log *log, uint64_t mark, struct bytes record, usec_t now)
{
    if (!log->store)
        log->store = calloc(1, sizeof *log->store);
    if (!log->store)
        return false;
    bool waits = resend_log_has_waiting(log);
    uint64_t survivor;
    uint32_t offset = find_room(log, record.size, &survivor);
    memcpy(log->store->bytes + offset, record.data, record.size);
    *entry_at(log, log->end++) =
        (struct entry){mark, now + HOLD_TIME, offset, (uint32_t)record.size};
    log->first = survivor;
    log->waiting = waits ? MAX(log->waiting, survivor) : log->end;
    log->used_at = now;
    return true;
}

void resend_log_confirm(struct resend_log *log, uint64_t end, uint64_t latest, usec_t now)
{
    /* What is waiting has not had its chance yet, and may be overtaken by reports and pieces. */
    for (uint64_t i = log->first; i < log->end && entry_at(log, i)->mark < end; i++) {
        struct entry *entry = entry_at(log, i);
        uint64_t age = end - 1 - entry->mark;
        if (age < 64 && latest >> age & 1)
            entry->expires_at = 0;
        else if (i < log->waiting)
            entry->expires_at = earlier(entry->expires_at, now + OVERTAKEN_TIME);
    }
    while (log->first < log->end && entry_at(log, log->first)->expires_at <= now)
        log->first++;
    log->waiting = MAX(log->waiting, log->first);
}

struct bytes resend_log_next(struct resend_log *log, usec_t now)
{
    while (resend_log_has_waiting(log)) {
        const struct entry *entry = entry_at(log, log->waiting++);
        if (entry->expires_at > now)
            return (struct bytes){log->store->bytes + entry->offset, entry->size};
    }
    return (struct bytes){0};
}

usec_t resend_log_advance(struct resend_log *log, usec_t now)
{
    if (!log->store)
        return NEVER;
    usec_t useless_at = log->used_at + IDLE_TIME;
    if (log->first < log->end)
        useless_at = later(useless_at, entry_at(log, log->end - 1)->expires_at);
    if (now < useless_at)
        return useless_at;
    resend_log_clear(log);
    return NEVER;
}

void resend_log_clear(struct resend_log *log)
{
    free(log->store);
    *log = (struct resend_log){0};
}
