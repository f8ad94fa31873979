/* Reads and makes the bytes that steer. host/io/steering.c has the kernel read them alike. */
#include "dtlsvpn/tunnel/steering.h"

/* With the most connections that the limits allow, three in four slots are taken. */
enum { DRAWS_MAX = 64 };

uint8_t steering_thread_of_address(const struct ip_address *ip, size_t workers)
{
    return (uint8_t)(workers > 1 ? 1 + ip->bytes[ip_size(ip) - 1] % workers : 0);
}

static size_t slot_index(const uint8_t *cid)
{
    return ((size_t)cid[1] << 16 | (size_t)cid[2] << 8 | cid[3]) % CID_SLOT_COUNT;
}

uint8_t steering_thread_of_cid(const cid_slot *slots, const uint8_t *cid)
{
    return cid[1] & CID_HAS_SLOT ? slots[slot_index(cid)] & (CID_SLOT_TAKEN - 1) : cid[1];
}

bool steering_draw_cid(uint8_t node, cid_slot *slots, const struct random_source *random,
                       struct cid *cid, cid_slot **taken)
{
    cid->size = SERVER_CID_SIZE;
    for (size_t draws = 0; draws < DRAWS_MAX; draws++) {
        random_fill(random, cid->bytes, cid->size);
        cid->bytes[0] = node;
        cid->bytes[1] |= CID_HAS_SLOT;
        if (!slots)
            return true;
        cid_slot *slot = &slots[slot_index(cid->bytes)];
        if (atomic_compare_exchange_strong(slot, &(uint8_t){0}, CID_SLOT_TAKEN)) {
            *taken = slot;
            return true;
        }
    }
    return false;
}
