/* What a profile will do to its host, for a person who is to trust it. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* `ini` holds its settings. Without `privileged`, the privileged ones are shown as left out. */
void profile_summary_print(const struct config *profile, const struct ini *ini, bool privileged,
                           FILE *out);
