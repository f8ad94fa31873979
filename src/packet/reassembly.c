/* A few buffers, of which the oldest gives way. */
#include "dtlsvpn/packet/reassembly.h"

#include "dtlsvpn/base/timers.h"

#include <string.h>

static struct whole *find_or_start(struct reassembly *reassembly, const struct fragment *fragment,
                                   usec_t now)
{
    struct whole *place = NULL;
    for (struct whole *each = reassembly->wholes; each < reassembly->wholes + REASSEMBLIES_MAX;
         each++) {
        if (each->missing > 0 && each->id == fragment->id &&
            now - each->started_at < REASSEMBLY_TIME)
            return each;
        if (!place ||
            (place->missing > 0 && (each->missing == 0 || each->started_at < place->started_at)))
            place = each;
    }
    if (place->memory.size < fragment->total) {
        uint8_t *grown = budget_take(reassembly->budget, fragment->total);
        if (!grown)
            return NULL;
        memset(grown, 0, fragment->total);
        budget_give_back(reassembly->budget, place->memory.data, place->memory.size);
        place->memory = (struct span){grown, fragment->total};
    }
    reassembly->abandoned += place->missing > 0;
    *place = (struct whole){place->memory, fragment->id, fragment->total, fragment->total, now};
    return place;
}

bool reassembly_add(struct reassembly *reassembly, const struct fragment *fragment,
                    struct span *complete, usec_t now)
{
    *complete = (struct span){0};
    if (fragment->data.size == 0 || fragment->total > PATH_MTU_MAX ||
        fragment->offset + fragment->data.size > fragment->total)
        return false;
    reassembly->used_at = now;
    struct whole *whole = find_or_start(reassembly, fragment, now);
    if (!whole || whole->total != fragment->total || fragment->data.size > whole->missing)
        return false;

    /* Overlapping fragments can only spoil the whole, which is authenticated afterwards. */
    memcpy(whole->memory.data + fragment->offset, fragment->data.data, fragment->data.size);
    whole->missing = (uint16_t)(whole->missing - fragment->data.size);
    if (whole->missing == 0)
        *complete = (struct span){whole->memory.data, whole->total};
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
        abandoned += reassembly->wholes[i].missing > 0;
        struct span memory = reassembly->wholes[i].memory;
        budget_give_back(reassembly->budget, memory.data, memory.size);
    }
    *reassembly = (struct reassembly){.budget = reassembly->budget, .abandoned = abandoned};
}
