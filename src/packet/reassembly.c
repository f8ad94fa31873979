/* Reassembly in a few buffers. When all are in use, the oldest is evicted. */
#include "dtlsvpn/packet/reassembly.h"

#include "dtlsvpn/base/timers.h"

#include <string.h>

static struct reassembly_buffer *find_or_start(struct reassembly *reassembly,
                                               const struct fragment *fragment, usec_t now)
{
    struct reassembly_buffer *buffer = NULL;
    for (struct reassembly_buffer *each = reassembly->buffers;
         each < reassembly->buffers + REASSEMBLIES_MAX; each++) {
        if (each->missing > 0 && each->id == fragment->id &&
            now - each->started_at < REASSEMBLY_TIME)
            return each;
        if (!buffer ||
            (buffer->missing > 0 && (each->missing == 0 || each->started_at < buffer->started_at)))
            buffer = each;
    }
    if (buffer->memory.size < fragment->total) {
        uint8_t *grown = budget_alloc(reassembly->budget, fragment->total);
        if (!grown)
            return NULL;
        memset(grown, 0, fragment->total);
        budget_free(reassembly->budget, buffer->memory.data, buffer->memory.size);
        buffer->memory = (struct span){grown, fragment->total};
    }
    reassembly->abandoned += buffer->missing > 0;
    *buffer = (struct reassembly_buffer){buffer->memory, fragment->id, fragment->total,
                                         fragment->total, now};
    return buffer;
}

bool reassembly_add(struct reassembly *reassembly, const struct fragment *fragment,
                    struct span *complete, usec_t now)
{
    *complete = (struct span){0};
    if (fragment->data.size == 0 || fragment->total > PATH_MTU_MAX ||
        fragment->offset + fragment->data.size > fragment->total)
        return false;
    reassembly->used_at = now;
    struct reassembly_buffer *buffer = find_or_start(reassembly, fragment, now);
    if (!buffer || buffer->total != fragment->total || fragment->data.size > buffer->missing)
        return false;

    /* Overlapping fragments can only corrupt the record, which is authenticated afterwards. */
    memcpy(buffer->memory.data + fragment->offset, fragment->data.data, fragment->data.size);
    buffer->missing = (uint16_t)(buffer->missing - fragment->data.size);
    if (buffer->missing == 0)
        *complete = (struct span){buffer->memory.data, buffer->total};
    return true;
}

usec_t reassembly_advance(struct reassembly *reassembly, usec_t now)
{
    if (reassembly->used_at > 0 && now >= reassembly->used_at + REASSEMBLY_TIME)
        reassembly_clear(reassembly);
    return reassembly->used_at > 0 ? reassembly->used_at + REASSEMBLY_TIME : NEVER;
}

void reassembly_clear(struct reassembly *reassembly)
{
    uint64_t abandoned = reassembly->abandoned;
    for (size_t i = 0; i < REASSEMBLIES_MAX; i++) {
        abandoned += reassembly->buffers[i].missing > 0;
        struct span memory = reassembly->buffers[i].memory;
        budget_free(reassembly->budget, memory.data, memory.size);
    }
    *reassembly = (struct reassembly){.budget = reassembly->budget, .abandoned = abandoned};
}
