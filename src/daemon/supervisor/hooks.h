/* The operator's programs for a peer that comes up, moves or goes down: doc/service.md. */
#pragma once

#include "daemon/hook_event.h"

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/tunnel/settings.h"

#include <ev.h>

struct hooks;

/* `interface` is the tunnel's name, and must outlast it. */
MUST_CHECK struct hooks *hooks_start(struct ev_loop *loop, const struct config *config,
                                     const char *interface, struct error *error);
/* After a reload. */
void hooks_set_config(struct hooks *hooks, const struct config *config);
void hooks_take_event(struct hooks *hooks, const struct hook_event *event);
/* Takes the settings that a client has applied, for the hooks' variables. */
void hooks_take_settings(struct hooks *hooks, const struct settings *settings);
/* Every peer that is still up goes down. Waits for the hooks. Accepts NULL. */
void hooks_stop(struct hooks *hooks, const char *reason);
