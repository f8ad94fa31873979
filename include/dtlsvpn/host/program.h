/* Runs one of the host's programs, without a shell, and waits for it. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Whether PATH, or a system folder, has it. */
bool program_exists(const char *name);

/* `arguments` ends with NULL, and `input` is short. Fails, with the program's first line, unless it
 * exits with 0 within some seconds. */
MUST_CHECK bool program_run(const char *const *arguments, const char *input, struct error *error);
