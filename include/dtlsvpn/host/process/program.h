/* Runs the host's programs, without a shell. It can block, so a daemon does it in a child. */
#pragma once

#include "dtlsvpn/base/error.h"

#define PROGRAM_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Turns a child into a program, with default signals and no descriptors but `input`, or with -1
 * /dev/null, and `output` for both its output and its errors. Returns only an errno. */
MUST_CHECK int program_exec(const char *path, char *const *arguments, char *const *environment,
                            int input, int output);

/* Whether PATH, or a system folder, has it. */
bool program_exists(const char *name);

/* Finds one by its name and waits for it. `arguments` ends with NULL, and `input` is short. Fails,
 * with the program's first line, unless it exits with 0 within some seconds. */
MUST_CHECK bool program_run(const char *const *arguments, const char *input, struct error *error);
