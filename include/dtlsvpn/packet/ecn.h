/* Explicit congestion notification across a tunnel (RFC 6040). Packets have passed
 * ip_read_ends(). */
#pragma once

#include "dtlsvpn/base/bytes.h"

/* RFC 3168, section 5 */
enum { ECN_NOT_ECT, ECN_ECT_1, ECN_ECT_0, ECN_CE };

/* What goes into the outer header. */
uint8_t ecn_of(const uint8_t *packet);

/* Carries the outer header's field inward. False if the packet must be dropped instead, because its
 * sender understands no other sign of congestion. */
MUST_CHECK bool ecn_carry_in(uint8_t *packet, uint8_t outer);
