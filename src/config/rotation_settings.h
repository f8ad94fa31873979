/* Makes a config's `rotation` from its settings and its keys. */
#pragma once

#include "dtlsvpn/config/config.h"

/* After the identities have been loaded. */
MUST_CHECK bool rotation_settings_complete(struct config *config, struct error *error);
