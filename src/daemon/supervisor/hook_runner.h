/* Runs the operator's programs beside the event loop, bounded in number and in time. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <ev.h>

struct hook_runner;

MUST_CHECK struct hook_runner *hook_runner_new(struct ev_loop *loop);

/* Whether so many wait, in all or of this owner's, that it should add no more. */
bool hook_runner_is_full(const struct hook_runner *runner, const char *owner);

/* Copies its arguments. Hooks with the same `owner` run one after another, in order. `variables`
 * is the whole environment, each NAME=VALUE ending in a zero byte. Failures are logged. */
void hook_runner_add(struct hook_runner *runner, const char *owner, const char *program,
                     struct bytes variables);

/* Waits for those that are left, for as long as one of them may take. Accepts NULL. */
void hook_runner_finish(struct hook_runner *runner);
