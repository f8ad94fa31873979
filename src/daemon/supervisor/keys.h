/* The layers' keys and authorities, on their way to the worker. */
#pragma once

#include "supervisor.h"

/* Before ORDER_START. */
MUST_CHECK struct keys *keys_start(struct supervisor *supervisor, struct error *error);
/* The supervisor has a new config. */
void keys_reload(struct keys *keys);
/* Accepts NULL. */
void keys_stop(struct keys *keys);

/* Whether the running layers can serve the clients of a config that was read again. */
bool keys_can_follow(const struct config *old, const struct config *fresh);
/* Whether it changes nothing about them that takes a restart. */
bool keys_are_same(const struct config *old, const struct config *fresh);
