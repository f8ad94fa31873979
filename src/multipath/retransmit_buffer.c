/* A ring of records over a ring of bytes. */
#include "dtlsvpn/multipath/retransmit_buffer.h"

#include "dtlsvpn/base/timers.h"

#include <string.h>

struct entry {
    uint64_t mark;
    usec_t expires_at;
    uint32_t offset;
    uint32_t size;
};

enum { BYTES_PER_ENTRY = RETRANSMIT_BYTES_MAX / RETRANSMIT_RECORDS_MAX, FIRST_CAPACITY = 2048 };

/* A log grows only to this fraction of what its budget has left. So when many are busy the later
 * ones are smaller, and reassembly, which cannot do without memory, still finds some. */
enum { BUDGET_SHARES = 128 };

/* The bytes follow the entries. */
struct retransmit_store {
    uint32_t capacity; /* in bytes; a power of two */
    struct entry entries[];
};

static uint32_t entry_count(uint32_t capacity)
{
    return capacity / BYTES_PER_ENTRY;
}

static size_t store_size(uint32_t capacity)
{
    return sizeof(struct retransmit_store) + entry_count(capacity) * sizeof(struct entry) +
           capacity;
}

static uint8_t *store_bytes(struct retransmit_store *store)
{
    return (uint8_t *)(store->entries + entry_count(store->capacity));
}

static struct entry *entry_in(struct retransmit_store *store, uint64_t number)
{
    return &store->entries[number & (entry_count(store->capacity) - 1)];
}

static struct entry *entry_at(const struct retransmit_buffer *log, uint64_t number)
{
    return entry_in(log->store, number);
}

static void free_store(struct retransmit_buffer *log)
{
    if (log->store)
        budget_give_back(log->budget, log->store, store_size(log->store->capacity));
}

static bool resize(struct retransmit_buffer *log, uint32_t capacity)
{
    struct retransmit_store *store = budget_take(log->budget, store_size(capacity));
    if (!store)
        return false;
    store->capacity = capacity;
    memset(store->entries, 0, entry_count(capacity) * sizeof *store->entries);
    uint32_t offset = 0;
    for (uint64_t i = log->first; log->store && i < log->end; i++) {
        struct entry entry = *entry_at(log, i);
        memcpy(store_bytes(store) + offset, store_bytes(log->store) + entry.offset, entry.size);
        entry.offset = offset;
        *entry_in(store, i) = entry;
        offset += entry.size;
    }
    free_store(log);
    log->store = store;
    return true;
}

static bool grow(struct retransmit_buffer *log)
{
    uint32_t capacity = log->store ? 2 * log->store->capacity : FIRST_CAPACITY;
    return capacity <= RETRANSMIT_BYTES_MAX &&
           (!log->budget || store_size(capacity) <= log->budget->left / BUDGET_SHARES) &&
           resize(log, capacity);
}

/* Or one burst would cost its memory for as long as a trickle follows it. */
static void shrink_to_fit(struct retransmit_buffer *log)
{
    size_t held = 0;
    for (uint64_t i = log->first; i < log->end; i++)
        held += entry_at(log, i)->size;
    uint32_t capacity = FIRST_CAPACITY;
    while (capacity < held || entry_count(capacity) < log->end - log->first)
        capacity *= 2;
    if (capacity < log->store->capacity)
        resize(log, capacity);
}

/* Where a new record goes, and the first record that survives it. */
static uint32_t find_room(const struct retransmit_buffer *log, size_t size, uint64_t *survivor)
{
    *survivor = log->first;
    if (log->first == log->end)
        return 0;
    uint32_t capacity = log->store->capacity;
    const struct entry *last = entry_at(log, log->end - 1);
    uint32_t tail = last->offset + last->size;
    uint32_t offset = tail + size > capacity ? 0 : tail;

    /* Everything from the tail to the end of the new record goes, around the ring if need be. */
    size_t claimed = (offset == tail ? 0 : capacity - tail) + size;
    if (log->end - log->first == entry_count(capacity))
        ++*survivor;
    while (*survivor < log->end &&
           ((entry_at(log, *survivor)->offset - tail) & (capacity - 1)) < claimed)
        ++*survivor;
    return offset;
}

/* The same, but it grows rather than push anything out. Fails if the record cannot fit at all. */
static bool make_room(struct retransmit_buffer *log, size_t size, uint32_t *offset,
                      uint64_t *survivor)
{
    while (!log->store || size > log->store->capacity)
        if (!grow(log))
            return false;
    do
        *offset = find_room(log, size, survivor);
    while (*survivor > log->first && grow(log));
    return true;
}

bool retransmit_buffer_is_blocked(struct retransmit_buffer *log, size_t size)
{
    uint32_t offset;
    uint64_t survivor;
    return retransmit_buffer_has_waiting(log) &&
           (!make_room(log, size, &offset, &survivor) || survivor > log->waiting);
}

bool retransmit_buffer_add(struct retransmit_buffer *log, uint64_t mark, struct bytes record,
                           usec_t now)
{
    uint32_t offset;
    uint64_t survivor;
    if (!make_room(log, record.size, &offset, &survivor)) {
        log->waiting = log->end;
        return false;
    }
    bool waits = retransmit_buffer_has_waiting(log);
    memcpy(store_bytes(log->store) + offset, record.data, record.size);
    *entry_at(log, log->end++) =
        (struct entry){mark, now + RETRANSMIT_HOLD_TIME, offset, (uint32_t)record.size};
    log->first = survivor;
    log->waiting = waits ? MAX(log->waiting, survivor) : log->end;
    log->used_at = now;
    return true;
}

void retransmit_buffer_confirm(struct retransmit_buffer *log, uint64_t end, uint64_t latest,
                               usec_t now)
{
    /* What is waiting has not had its chance yet, and may be overtaken by reports and fragments. */
    for (uint64_t i = log->first; i < log->end && entry_at(log, i)->mark < end; i++) {
        struct entry *entry = entry_at(log, i);
        uint64_t age = end - 1 - entry->mark;
        if (age < 64 && latest >> age & 1)
            entry->expires_at = 0;
        else if (i < log->waiting)
            entry->expires_at = earlier(entry->expires_at, now + RETRANSMIT_HOLD_OVERTAKEN);
    }
    while (log->first < log->end && entry_at(log, log->first)->expires_at <= now)
        log->first++;
    log->waiting = MAX(log->waiting, log->first);
}

void retransmit_buffer_forget(struct retransmit_buffer *log, usec_t before)
{
    while (log->first < log->waiting &&
           entry_at(log, log->first)->expires_at < before + RETRANSMIT_HOLD_TIME)
        log->first++;
}

struct bytes retransmit_buffer_next(struct retransmit_buffer *log, usec_t now)
{
    while (retransmit_buffer_has_waiting(log)) {
        const struct entry *entry = entry_at(log, log->waiting++);
        if (entry->expires_at > now)
            return (struct bytes){store_bytes(log->store) + entry->offset, entry->size};
    }
    return (struct bytes){0};
}

usec_t retransmit_buffer_advance(struct retransmit_buffer *log, usec_t now)
{
    if (!log->store)
        return NEVER;
    usec_t useless_at = log->used_at + RETRANSMIT_IDLE_TIME;
    if (log->first < log->end)
        useless_at = later(useless_at, entry_at(log, log->end - 1)->expires_at);
    if (now >= useless_at) {
        retransmit_buffer_clear(log);
        return NEVER;
    }
    if (now >= log->fitted_at + RETRANSMIT_IDLE_TIME) {
        shrink_to_fit(log);
        log->fitted_at = now;
    }
    return useless_at;
}

void retransmit_buffer_clear(struct retransmit_buffer *log)
{
    free_store(log);
    *log = (struct retransmit_buffer){.budget = log->budget};
}
