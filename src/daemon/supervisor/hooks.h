/* The operator's programs for a peer that comes up, moves or goes down: doc/service.md. */
#pragma once

#include "supervisor.h"

/* Refuses a file from elsewhere that has a hook, or another privileged setting, without leave. */
MUST_CHECK bool hooks_check_allowed(const struct invocation *invocation,
                                    const struct config *config, struct error *error);

MUST_CHECK struct hooks *hooks_start(struct supervisor *supervisor, struct error *error);
/* Takes a REQUEST_HOOK_EVENT. False if it is malformed. */
MUST_CHECK bool hooks_take_event(struct hooks *hooks, struct bytes request);
/* Takes those that a client has put into force. */
void hooks_take_settings(struct hooks *hooks, const struct settings *settings);
/* Every peer that is still up goes down. Waits for the hooks. Accepts NULL. */
void hooks_stop(struct hooks *hooks, const char *reason);
