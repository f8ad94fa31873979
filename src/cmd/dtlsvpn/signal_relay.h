/* Makes this process stand for the program that it runs, to a shell and to whoever signals it. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <ev.h>
#include <signal.h>
#include <sys/types.h>

struct signal_relay {
    const pid_t *program; /* 0 unless it runs */
    int interruption;     /* a signal that has come when it did not, or 0 */
    sigset_t old_mask;    /* for the program to restore */
    bool is_asked_to_stop;
    ev_io watcher;
};

MUST_CHECK bool signal_relay_start(struct signal_relay *relay, struct ev_loop *loop,
                                   const pid_t *program, struct error *error);
/* Leaves the signals blocked. */
void signal_relay_stop(struct signal_relay *relay, struct ev_loop *loop);

/* The exit status that a shell would give for this one of wait(2). After SIGINT it ends this
 * process in the same way instead, or a script would go on after Ctrl-C. */
int signal_relay_exit_status(int wait_status);
