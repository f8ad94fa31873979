/* Limits each client to what it may reach, and reports what is refused. */
#pragma once

#include "peer.h"

/* Whether a packet from the peer may pass. Counts a drop if not. */
MUST_CHECK bool access_admit(const struct peer *peer, struct bytes packet, usec_t now);

/* Tracks a packet on its way to a client, so that the answers will pass. */
void access_track(struct account *to, struct bytes packet, usec_t now);

/* Whether a packet from the client is within its `rate`, to which our own clients keep by
 * themselves. Counts it if not. */
MUST_CHECK bool access_police(const struct peer *peer, size_t size, usec_t now);
