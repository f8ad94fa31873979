/* Holds each client to what it may reach, and reports what is refused. */
#pragma once

#include "guest.h"

/* Whether a packet from the guest may pass. Counts a drop if not. */
MUST_CHECK bool access_admit(const struct guest *guest, struct bytes packet, usec_t now);

/* Notes a packet on its way to a client, so that the answers will pass. */
void access_track(struct member *to, struct bytes packet, usec_t now);
