/* Reads the daemon's file anew, in a child: it may be sealed, it or a file that it names may be a
 * FIFO or lie on a share that hangs, and its `control-group` may be a question to a directory. */
#pragma once

#include "supervisor.h"

/* `done` gets the supervisor. */
MUST_CHECK bool loader_start(struct child *child, struct supervisor *supervisor,
                             void (*done)(void *supervisor), struct error *error);

/* Releases a child that has ended. Returns what it has read, with the number of any
 * `control-group`, or NULL. A server's CRLs and clients are read only now. */
MUST_CHECK struct config *loader_finish(struct child *child, const struct invocation *invocation,
                                        gid_t *control_group, struct error *error);
