/* Finds keys that are used in two places, so that one theft would compromise both. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <stdio.h>

/* Prints a note on each, up to a limit, among this end's keys and those of its peers. */
MUST_CHECK bool key_reuse_print(const struct config *config, FILE *out, struct error *error);
