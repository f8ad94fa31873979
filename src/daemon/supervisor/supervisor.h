/* The privileged process. It owns the files, netlink and the control socket, and opens what the
 * worker needs. */
#pragma once

#include "invocation.h"

/* Takes over `config`. Returns the exit status. */
int supervisor_run(const struct invocation *invocation, struct config *config);
