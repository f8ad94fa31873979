/* Turns --layers and --suites into settings. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* Adds suites and groups by their names, so that no file depends on what a preset means. Either
 * option may be NULL. */
MUST_CHECK bool preset_expand(struct ini *ini, const char *layers, const char *suites,
                              struct error *error);
