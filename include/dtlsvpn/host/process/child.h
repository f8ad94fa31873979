/* The one way to run a child process and to learn of its end.
 *
 * Whatever may hang or take long runs in a child: a program, a library that is loaded for moments,
 * a file that the operator has named, a name service. Only for a process with one thread. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/time.h"

#include <ev.h>
#include <sys/types.h>

enum { CHILD_FIRST_FD = 3, CHILD_FDS_MAX = 2 };

struct child_job {
    const char *name; /* for ps(1) */
    /* Runs in the child, by default in a new session with all signals blocked. Returns its exit
     * status. */
    int (*run)(void *context, void *result);
    /* Runs in the parent's loop after the child has ended, and may release or restart it. Or NULL.
     */
    void (*done)(void *context);
    void *context;
    size_t result_size; /* of memory that both processes share, zeroed at first */
    usec_t timeout;     /* after which it is killed along with its process group; 0 for never */
    /* Of all descriptors above the standard ones it keeps these, from CHILD_FIRST_FD on. */
    int fds[CHILD_FDS_MAX];
    size_t fd_count;
    bool keeps_all_fds; /* instead, for a user's own program */
    bool outlives_parent;
    /* Keeps it in the parent's process group with the parent's signal mask, so that a terminal's
     * signals reach both. */
    bool shares_signals;
    /* Instead of `run`, executes this very program afresh, so that the child holds none of the
     * parent's memory. The list is its argv, and ends with NULL. */
    const char *const *self_arguments;
};

/* Starts as zeros, and must not move while it runs. */
struct child {
    pid_t pid; /* 0 unless it runs */

    /* How it has ended. These last until it is released or started anew. */
    int status;     /* as from wait(2) */
    bool timed_out; /* and was killed for it */
    void *result;

    struct child_job job;
    struct ev_loop *loop;
    usec_t deadline;
    ev_io pidfd;
    ev_timer timer;
};

/* Never blocks, not even for an exec. Without a `loop`, learn of its end from child_wait(). */
MUST_CHECK bool child_start(struct child *child, struct ev_loop *loop, const struct child_job *job,
                            struct error *error);

/* Blocks for up to `max_wait`, which may be NEVER; only the watchers of nested_loop.h run
 * meanwhile. Returns whether the child has ended, and does not call `done`. A running daemon
 * prefers `done`. */
bool child_wait(struct child *child, usec_t max_wait);

/* Kills it, if it runs. Its end is reported as usual. */
void child_kill(const struct child *child);

/* Frees its result. One that still runs is killed, and waited for up to a second. */
void child_release(struct child *child);
