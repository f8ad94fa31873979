/* A few buffers, of which the oldest gives way. */
#include "dtlsvpn/packet/reassembly.h"

#include <string.h>

static struct whole *find_or_start(struct reassembly *reassembly, const struct piece *piece,
                                   usec_t now)
{
    struct whole *place = NULL;
    for (struct whole *each = reassembly->wholes; each < reassembly->wholes + REASSEMBLIES_MAX;
         each++) {
        if (each->missing > 0 && each->id == piece->id && now - each->started_at < REASSEMBLY_TIME)
            return each;
        if (!place ||
            (place->missing > 0 && (each->missing == 0 || each->started_at < place->started_at)))
            place = each;
    }
    if (place->memory.size < piece->total) {
        uint8_t *grown = budget_take(reassembly->budget, piece->total);
        if (!grown)
            return NULL;
        memset(grown, 0, piece->total);
        budget_give_back(reassembly->budget, place->memory.data, place->memory.size);
        place->memory = (struct span){grown, piece->total};
    }
    reassembly->abandoned += place->missing > 0;
    *place = (struct whole){place->memory, piece->id, piece->total, piece->total, now};
    return place;
}

bool reassembly_add(struct reassembly *reassembly, const struct piece *piece, struct span *complete,
                    usec_t now)
{
    *complete = (struct span){0};
    if (piece->data.size == 0 || piece->total > PATH_MTU_MAX ||
        piece->offset + piece->data.size > piece->total)
        return false;
    reassembly->used_at = now;
    struct whole *whole = find_or_start(reassembly, piece, now);
    if (!whole || whole->total != piece->total || piece->data.size > whole->missing)
        return false;

    /* Overlapping pieces can only spoil the whole, which is authenticated afterwards. */
    memcpy(whole->memory.data + piece->offset, piece->data.data, piece->data.size);
    whole->missing = (uint16_t)(whole->missing - piece->data.size);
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
