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
    /* Runs in the child, in a session of its own and with all signals blocked. Returns its exit
     * status. */
    int (*run)(void *context, void *result);
    /* Runs in the parent's loop after the child's end. It may release the child, or start it anew.
     */
    void (*done)(void *context);
    void *context;
    size_t result_size; /* of memory that both processes share, zeroed at first */
    usec_t timeout;     /* after which it is killed along with its process group; 0 for never */
    /* Of all descriptors above the standard ones it keeps these, from CHILD_FIRST_FD on. */
    int fds[CHILD_FDS_MAX];
    size_t fd_count;
    bool outlives_parent;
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

/* Waits for nothing, not even for an exec. Without a `loop`, follow it with child_wait(). */
MUST_CHECK bool child_start(struct child *child, struct ev_loop *loop, const struct child_job *job,
                            struct error *error);

/* Waits for up to `max_wait`, which may be NEVER, and meanwhile serves only the watchers of
 * urgent.h. Returns whether the child has ended, and does not call `done`. */
bool child_wait(struct child *child, usec_t max_wait);

/* Kills it, if it runs. Its end is reported as usual. */
void child_kill(const struct child *child);

/* Frees its result. One that still runs is killed, and waited for up to a second. */
void child_release(struct child *child);

/* Waits until a child that was started otherwise has ended, and kills it after `timeout`. Returns
 * its status. */
int child_reap(pid_t pid, usec_t timeout);
