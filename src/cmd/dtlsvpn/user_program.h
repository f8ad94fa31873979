/* The COMMAND of `dtlsvpn run`, `bypass` and `portal`. It has the calling user's rights, files,
 * terminal and signals, and gets SIGTERM if this process is killed. */
#pragma once

#include "calling_user.h"
#include "signal_relay.h"

#include "dtlsvpn/host/process/child.h"

struct user_program {
    const struct calling_user *user;
    /* Runs in the program's process, calls the last two functions below, and returns only if it
     * fails. */
    void (*run)(void *context, struct error *error);
    void *context;

    struct child child;
    struct signal_relay signals; /* for the caller to start first, on the child's `pid` */
    pid_t parent;
};

MUST_CHECK bool user_program_start(struct user_program *program, struct ev_loop *loop,
                                   struct error *error);

MUST_CHECK bool user_program_become_user(const struct user_program *program, struct error *error);
/* execvp(), with a shell's exit status in the error. */
void user_program_exec(const char *const *arguments, struct error *error);
