/* The kill switch at the times when no daemon holds it: at boot, and after a start that failed. */
#pragma once

#include "invocation.h"

/* For `--early-kill-switch`: sets the kill switch of a profile that says `on`. */
MUST_CHECK bool kill_switch_set_early(const struct invocation *invocation, struct error *error);

/* The daemon ends with a failure, perhaps without having understood its profile. Sets the kill
 * switch that the profile wants, if it is not there yet. */
void kill_switch_set_after_failure(const struct invocation *invocation);

/* The daemon has loaded its file. If that is sealed, records its kill switch for the next boot. */
void kill_switch_remember(const struct invocation *invocation, const struct config *config);

/* Lifts an `auto` kill switch that was set for this file, which turns out to want none. */
void kill_switch_lift_unwanted(const struct invocation *invocation, const struct config *config);
