/* Notices when a server's clients folder changes. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <ev.h>

struct clients_watch;

/* Returns NULL without memory. */
struct clients_watch *clients_watch_new(struct ev_loop *loop, void (*on_change)(void *context),
                                        void *context);
/* Watches for changes since `config` was read. Call it again before the loop goes on, whenever the
 * config has been replaced. */
void clients_watch_follow(struct clients_watch *watch, const struct config *config);
/* Accepts NULL. */
void clients_watch_free(struct clients_watch *watch);
