/* What this host's settings keep a tunnel without root from doing. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <jansson.h>

/* Returns an array of sentences, each with its remedy, and logs those that `known` lacks. `known`
 * may be NULL. */
json_t *rootless_limits_find(const struct config *config, const json_t *known);

/* Fails on a kernel where no tunnel can work without root. */
MUST_CHECK bool rootless_limits_check_kernel(struct error *error);
