/* Making folders. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/types.h>

/* Like `mkdir -p -m MODE`: a folder that exists is left as it is. */
MUST_CHECK bool folder_make(const char *path, mode_t mode, struct error *error);
