/* Runs handshake jobs on threads of their own, so that they never hold up the data. */
#pragma once

#include "dtlsvpn/tunnel/io.h"

#include <ev.h>

typedef void job_callback(void *context, struct job *job);

/* `done` is called from `loop` with each finished job. Sets errno on failure. */
MUST_CHECK struct handshake_threads *handshake_threads_start(struct ev_loop *loop, size_t count,
                                                             job_callback *done, void *context);

void handshake_threads_submit(struct handshake_threads *threads, struct job *job);

/* Ends them. Every job goes to `done` first, whether it has run or not. Accepts NULL. */
void handshake_threads_stop(struct handshake_threads *threads);
