/* The retransmit buffer: a ring of entries over a ring of bytes. tunnel/connection_retransmit.c
 * sends from it. */
#include "dtlsvpn/multipath/retransmit_buffer.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <string.h>

struct entry {
    uint64_t record_id;
    usec_t expires_at;
    uint32_t offset;
    uint32_t size;
};

enum { BYTES_PER_ENTRY = RETRANSMIT_BYTES_MAX / RETRANSMIT_RECORDS_MAX, FIRST_CAPACITY = 2048 };

/* A buffer grows only to this fraction of what its budget has left. So when many are busy the later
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

static struct entry *entry_at(const struct retransmit_buffer *buffer, uint64_t number)
{
    return entry_in(buffer->store, number);
}

static void free_store(struct retransmit_buffer *buffer)
{
    if (buffer->store)
        budget_free(buffer->budget, buffer->store, store_size(buffer->store->capacity));
}

static bool resize(struct retransmit_buffer *buffer, uint32_t capacity)
{
    assert(capacity >= FIRST_CAPACITY && powerof2(capacity));
    struct retransmit_store *store = budget_alloc(buffer->budget, store_size(capacity));
    if (!store)
        return false;
    store->capacity = capacity;
    memset(store->entries, 0, entry_count(capacity) * sizeof *store->entries);
    uint32_t offset = 0;
    for (uint64_t i = buffer->first; buffer->store && i < buffer->end; i++) {
        struct entry entry = *entry_at(buffer, i);
        assert(entry.size <= capacity - offset);
        memcpy(store_bytes(store) + offset, store_bytes(buffer->store) + entry.offset, entry.size);
        entry.offset = offset;
        *entry_in(store, i) = entry;
        offset += entry.size;
    }
    free_store(buffer);
    buffer->store = store;
    return true;
}

static bool grow(struct retransmit_buffer *buffer)
{
    uint32_t capacity = buffer->store ? 2 * buffer->store->capacity : FIRST_CAPACITY;
    return capacity <= RETRANSMIT_BYTES_MAX &&
           (!buffer->budget || store_size(capacity) <= buffer->budget->left / BUDGET_SHARES) &&
           resize(buffer, capacity);
}

/* Without this, one burst would hold its memory for as long as a trickle follows it. */
static void shrink_to_fit(struct retransmit_buffer *buffer)
{
    size_t held = 0;
    for (uint64_t i = buffer->first; i < buffer->end; i++)
        held += entry_at(buffer, i)->size;
    uint32_t capacity = FIRST_CAPACITY;
    while (capacity < held || entry_count(capacity) < buffer->end - buffer->first)
        capacity *= 2;
    if (capacity < buffer->store->capacity)
        resize(buffer, capacity);
}

/* Where a new record goes, and the first record that survives it. */
static uint32_t find_room(const struct retransmit_buffer *buffer, size_t size, uint64_t *survivor)
{
    *survivor = buffer->first;
    if (buffer->first == buffer->end)
        return 0;
    uint32_t capacity = buffer->store->capacity;
    const struct entry *last = entry_at(buffer, buffer->end - 1);
    uint32_t tail = last->offset + last->size;
    uint32_t offset = tail + size > capacity ? 0 : tail;

    /* Everything from the tail to the end of the new record goes, around the ring if need be. */
    size_t claimed = (offset == tail ? 0 : capacity - tail) + size;
    if (buffer->end - buffer->first == entry_count(capacity))
        ++*survivor;
    while (*survivor < buffer->end &&
           ((entry_at(buffer, *survivor)->offset - tail) & (capacity - 1)) < claimed)
        ++*survivor;
    return offset;
}

/* The same, but it grows rather than push anything out. Fails if the record cannot fit at all. */
static bool make_room(struct retransmit_buffer *buffer, size_t size, uint32_t *offset,
                      uint64_t *survivor)
{
    while (!buffer->store || size > buffer->store->capacity)
        if (!grow(buffer))
            return false;
    do
        *offset = find_room(buffer, size, survivor);
    while (*survivor > buffer->first && grow(buffer));
    return true;
}

bool retransmit_buffer_is_blocked(struct retransmit_buffer *buffer, size_t size)
{
    uint32_t offset;
    uint64_t survivor;
    return retransmit_buffer_has_waiting(buffer) &&
           (!make_room(buffer, size, &offset, &survivor) || survivor > buffer->waiting);
}

bool retransmit_buffer_add(struct retransmit_buffer *buffer, uint64_t record_id,
                           struct bytes record, usec_t now)
{
    uint32_t offset;
    uint64_t survivor;
    if (!make_room(buffer, record.size, &offset, &survivor)) {
        buffer->waiting = buffer->end;
        return false;
    }
    bool waits = retransmit_buffer_has_waiting(buffer);
    memcpy(store_bytes(buffer->store) + offset, record.data, record.size);
    *entry_at(buffer, buffer->end++) =
        (struct entry){record_id, now + RETRANSMIT_HOLD_TIME, offset, (uint32_t)record.size};
    buffer->first = survivor;
    buffer->waiting = waits ? MAX(buffer->waiting, survivor) : buffer->end;
    buffer->used_at = now;
    return true;
}

void retransmit_buffer_confirm(struct retransmit_buffer *buffer, uint64_t end, uint64_t latest,
                               usec_t now)
{
    /* A waiting record has not been sent yet, so it is not lost when acks or fragments overtake
     * it. */
    for (uint64_t i = buffer->first; i < buffer->end && entry_at(buffer, i)->record_id < end; i++) {
        struct entry *entry = entry_at(buffer, i);
        uint64_t age = end - 1 - entry->record_id;
        if (age < 64 && latest >> age & 1)
            entry->expires_at = 0;
        else if (i < buffer->waiting)
            entry->expires_at = earlier(entry->expires_at, now + RETRANSMIT_HOLD_OVERTAKEN);
    }
    while (buffer->first < buffer->end && entry_at(buffer, buffer->first)->expires_at <= now)
        buffer->first++;
    buffer->waiting = MAX(buffer->waiting, buffer->first);
}

void retransmit_buffer_forget(struct retransmit_buffer *buffer, usec_t before)
{
    while (buffer->first < buffer->waiting &&
           entry_at(buffer, buffer->first)->expires_at < before + RETRANSMIT_HOLD_TIME)
        buffer->first++;
}

struct bytes retransmit_buffer_next(struct retransmit_buffer *buffer, usec_t now)
{
    assert(buffer->first <= buffer->waiting && buffer->waiting <= buffer->end);
    while (retransmit_buffer_has_waiting(buffer)) {
        const struct entry *entry = entry_at(buffer, buffer->waiting++);
        if (entry->expires_at > now)
            return (struct bytes){store_bytes(buffer->store) + entry->offset, entry->size};
    }
    return (struct bytes){0};
}

usec_t retransmit_buffer_advance(struct retransmit_buffer *buffer, usec_t now)
{
    if (!buffer->store)
        return NEVER;
    usec_t useless_at = buffer->used_at + RETRANSMIT_IDLE_TIME;
    if (buffer->first < buffer->end)
        useless_at = later(useless_at, entry_at(buffer, buffer->end - 1)->expires_at);
    if (now >= useless_at) {
        retransmit_buffer_clear(buffer);
        return NEVER;
    }
    if (now >= buffer->fitted_at + RETRANSMIT_IDLE_TIME) {
        shrink_to_fit(buffer);
        buffer->fitted_at = now;
    }
    return useless_at;
}

void retransmit_buffer_clear(struct retransmit_buffer *buffer)
{
    free_store(buffer);
    *buffer = (struct retransmit_buffer){.budget = buffer->budget};
}
