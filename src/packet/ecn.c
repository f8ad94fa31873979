/* Reads and changes the ECN field of an inner packet. */
#include "dtlsvpn/packet/ecn.h"

#include "dtlsvpn/packet/checksum.h"
#include "layout.h"

/* Of the field within the header's first 16 bits. */
static unsigned shift_of(const uint8_t *packet)
{
    return is_ipv4(packet) ? 0 : 4;
}

uint8_t ecn_of(const uint8_t *packet)
{
    return load_u16(packet) >> shift_of(packet) & ECN_CE;
}

/* The checksum is adjusted (RFC 1624), since a fresh one would hide damage. */
static void set_field(uint8_t *packet, unsigned field)
{
    uint16_t old = load_u16(packet);
    unsigned shift = shift_of(packet);
    uint16_t fresh = (uint16_t)((old & ~((unsigned)ECN_CE << shift)) | field << shift);
    store_u16(packet, fresh);
    if (is_ipv4(packet)) {
        uint32_t sum = (uint16_t)~load_u16(packet + IPV4_CHECKSUM_AT);
        store_u16(packet + IPV4_CHECKSUM_AT, checksum_finish(sum + (uint16_t)~old + fresh));
    }
}

/* RFC 6040, figure 4 */
bool ecn_carry_in(uint8_t *packet, uint8_t outer)
{
    if (outer != ECN_CE && outer != ECN_ECT_1)
        return true;
    uint8_t inner = ecn_of(packet);
    if (inner == ECN_NOT_ECT)
        return outer != ECN_CE;
    if (inner != ECN_CE && inner != outer)
        set_field(packet, outer);
    return true;
}
