/* Runs handshake jobs on a thread of their own, so that they never hold up the data. */
#pragma once

#include "dtlsvpn/tunnel/io.h"

#include <ev.h>

typedef void job_callback(void *context, struct job *job);

/* `done` is called from `loop` with each finished job. Sets errno on failure. */
MUST_CHECK struct handshake_thread *handshake_thread_start(struct ev_loop *loop, job_callback *done,
                                                           void *context);

void handshake_thread_submit(struct handshake_thread *thread, struct job *job);

/* Ends the thread. Every job goes to `done` first, whether it has run or not. Accepts NULL. */
void handshake_thread_stop(struct handshake_thread *thread);
