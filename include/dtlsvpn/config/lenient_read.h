/* Reads what a profile says about its kill switch, whatever else is wrong with the file. */
#pragma once

#include "dtlsvpn/base/exceptions.h"
#include "dtlsvpn/base/kill_switch.h"

#include <stddef.h>

struct lenient_settings {
    enum kill_switch kill_switch; /* as it comes out for this profile; off for a server */
    struct exceptions exceptions;
};

/* For a file that is not sealed, with KEY=VALUE overrides. A value that makes no sense is taken
 * the way that blocks more. A file that cannot be read says nothing. */
struct lenient_settings lenient_read(const char *path, const char *const *overrides,
                                     size_t override_count);
