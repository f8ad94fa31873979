/* Runs the host's programs, without a shell. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/types.h>

#define PROGRAM_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Starts one in a session of its own, with default signals and no descriptors but `input`, or with
 * -1 /dev/null, and `output` for both its output and its errors. Returns 0 or an errno. */
MUST_CHECK int program_spawn(const char *path, char *const *arguments, char *const *environment,
                             int input, int output, pid_t *pid);

/* Waits for a child's end. False if it had to be killed, along with any group that it leads. */
bool program_await(pid_t pid, unsigned seconds, int *status);

/* Whether PATH, or a system folder, has it. */
bool program_exists(const char *name);

/* Finds one by its name and waits for it. `arguments` ends with NULL, and `input` is short. Fails,
 * with the program's first line, unless it exits with 0 within some seconds. */
MUST_CHECK bool program_run(const char *const *arguments, const char *input, struct error *error);
