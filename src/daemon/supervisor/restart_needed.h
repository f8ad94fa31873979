/* The changed settings that wait for a restart. */
#pragma once

#include "dtlsvpn/config/config.h"

struct restart_needed {
    char text[256]; /* their names, with commas; empty for none */
};

struct restart_needed restart_needed_for(const struct config *first, const struct config *now);
