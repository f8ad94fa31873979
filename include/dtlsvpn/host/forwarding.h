/* Has the host forward packets for as long as a daemon needs it to. */
#pragma once

#include "dtlsvpn/base/error.h"

struct forwarding;

/* Turns forwarding on for the IP versions that are wanted and lack it. A link that takes its route
 * from router advertisements keeps doing so. What it changes is noted in the run-state directory,
 * so that after a crash, or with several daemons, the last to stop still puts it back.
 *
 * For a version that is not wanted, it puts back what a killed daemon has left. To change what is
 * wanted without a gap, start the new before stopping the old. */
MUST_CHECK struct forwarding *forwarding_start(bool ipv4, bool ipv6, struct error *error);

/* For IP version 4 or 6, whoever has turned it on. */
bool forwarding_is_on(uint16_t version);

/* Accepts NULL. */
void forwarding_stop(struct forwarding *forwarding);
