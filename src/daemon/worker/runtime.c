/* Sends the worker's messages to the supervisor, and ends the worker on a fatal error. */
#include "runtime.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <stdlib.h>

void runtime_fail(struct runtime *runtime, const char *reason)
{
    if (runtime->exit_status == EXIT_SUCCESS)
        log_at(LOG_ERR, "%s", reason);
    runtime->exit_status = EXIT_FAILURE;
    ev_break(runtime->loop, EVBREAK_ALL);
}

void runtime_send(struct runtime *runtime, enum to_supervisor type, struct bytes body)
{
    assert(body.size <= CHANNEL_BODY_MAX);
    if (!channel_send(WORKER_CHANNEL_FD, type, body.data, body.size, -1))
        runtime_fail(runtime, "the privileged process does not respond");
}
