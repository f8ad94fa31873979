/* What a profile will do to its host, for a person who is to trust it. */
#pragma once

#include "dtlsvpn/config/sheet.h"

/* `sheet` holds its settings. Without `privileged`, those of received.h are shown as left out. */
void effects_print(const struct config *profile, const struct sheet *sheet, bool privileged,
                   FILE *out);
