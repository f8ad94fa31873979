/* What every part of the worker may use: the event loop, the channel to the supervisor, and a way
 * to end the process. */
#pragma once

#include "daemon/ipc.h"

#include <ev.h>

struct runtime {
    struct ev_loop *loop;
    bool verbose;
    int exit_status;
};

/* Ends the event loop once the current callbacks have returned. Only the first reason is logged. */
void runtime_fail(struct runtime *runtime, const char *reason);

/* Waits for room in the channel, and calls runtime_fail() if the supervisor is stuck or gone. */
void runtime_send(struct runtime *runtime, enum to_supervisor type, struct bytes body);
