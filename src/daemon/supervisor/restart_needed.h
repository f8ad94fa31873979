/* The changed settings that wait for a restart. */
#pragma once

#include "dtlsvpn/config/config.h"

struct restart_needed {
    char text[256]; /* their names, with commas; empty for none */
};

struct restart_needed restart_needed_for(const struct config *first, const struct config *now);

/* Whether the role or the layers differ so much that the running worker could not use the new
 * config at all. The clients' files are read for the layers that it names. */
bool restart_needed_for_layers(const struct config *old, const struct config *fresh);
