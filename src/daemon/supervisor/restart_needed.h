/* The changed settings that wait for a restart. */
#pragma once

#include "dtlsvpn/config/config.h"

struct waiting {
    char text[256]; /* their names, with commas; empty for none */
};

struct waiting waiting_list(const struct config *first, const struct config *now);
