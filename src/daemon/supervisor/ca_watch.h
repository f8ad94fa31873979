/* Keeps the worker's CA certificates and CRLs current, and warns before anything expires. */
#pragma once

#include "worker_process.h"

struct ca_watch;

/* Only for a server, after the worker has been sent a change. `revoked` says that it revokes the
 * server's own certificate, which has been logged. */
typedef void ca_watch_callback(void *context, bool revoked);

/* The worker must have been sent the layers of `config`. `sealed` says that it is from a sealed
 * file. Returns NULL without memory. */
MUST_CHECK struct ca_watch *ca_watch_start(struct worker_process *worker,
                                           const struct config *config, bool sealed,
                                           ca_watch_callback *on_change, void *context);
/* After a reload. Sends the worker what has changed. */
void ca_watch_set_config(struct ca_watch *watch, const struct config *config, bool sealed);
/* Accepts NULL. */
void ca_watch_stop(struct ca_watch *watch);
