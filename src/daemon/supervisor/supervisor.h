/* The privileged process. It owns the files, netlink and the control socket, and opens what the
 * carrier needs. */
#pragma once

#include "../orders.h"
#include "crl_store.h"

#include "dtlsvpn/host/child.h"
#include "dtlsvpn/host/control.h"
#include "dtlsvpn/host/manager.h"
#include "dtlsvpn/seal/sealed_config.h"

#include <errno.h>
#include <ev.h>
#include <sys/types.h>

struct invocation {
    const char *file;
    const char **overrides;
    size_t override_count;
    const char *control; /* NULL for the default */
    const char *keylog;
    struct unlocker *unlocker; /* in case the file is sealed */
    bool allow_hooks;
    bool verbose;
};

/* Takes over `config`. Returns the exit status. */
int supervisor_run(const struct invocation *invocation, struct config *config);

/* The rest is for the supervisor's own files. */

struct supervisor {
    const struct invocation *invocation;
    struct config *config;
    const struct config *first_config; /* for the settings that no reload changes */
    struct ev_loop *loop;
    struct tun tun; /* its descriptor is the carrier's alone */
    pid_t carrier;
    ev_io channel;
    bool stopping;
    bool taken_down; /* by `dtlsvpn down`, which lifts a kill switch too */
    bool restarting; /* by SIGUSR1, which leaves one for the next daemon */
    ev_timer stop_timer;
    int exit_status;
    struct manager manager;
    bool ready;
    ev_timer roll_call;
    ev_timer reload_due;
    ev_timer reload_slow;
    bool reload_wanted; /* since the loader was started */
    struct child loader;
    struct desk *desk;
    struct hooks *hooks;
    struct keys *keys;
    struct crl_store crls;   /* a client's */
    struct roaming *roaming; /* a client's */
    struct serving *serving; /* a server's */
};

/* Tells the peers, and stops the daemon once the carrier has. */
void supervisor_stop(struct supervisor *supervisor);
/* Stops the daemon with a failure. The caller has said why. */
void supervisor_give_up(struct supervisor *supervisor);

/* Failure stops the daemon. */
void supervisor_order(struct supervisor *supervisor, enum order order, const void *body,
                      size_t size, int fd);
/* Hands over a descriptor, and closes it here. */
void supervisor_hand_over(struct supervisor *supervisor, enum order order, uint32_t id, int fd);

/* Starts a timer, unless it runs already. */
void supervisor_plan(struct supervisor *supervisor, ev_timer *timer, ev_tstamp seconds);

/* Reloads in the background, after any reload that is under way. */
void supervisor_reload_soon(struct supervisor *supervisor);

/* desk.c: the control socket */
MUST_CHECK struct desk *desk_open(struct supervisor *supervisor, struct error *error);
/* Admits a `control-group`, which may be CONTROL_NO_GROUP. */
MUST_CHECK bool desk_admit(struct desk *desk, gid_t group, struct error *error);
/* The reload that begins is the one for those who have asked so far. */
void desk_begin_reload(struct desk *desk);
/* Tells them. `problem` is NULL after a success. */
void desk_end_reload(struct desk *desk, const char *problem);
void desk_close(struct desk *desk);

/* serving.c: a server's sockets, interface and clients */
MUST_CHECK struct serving *serving_start(struct supervisor *supervisor, struct error *error);
/* Puts the supervisor's config into force. */
MUST_CHECK bool serving_apply(struct serving *serving, struct error *error);
/* Tells the carrier again who the clients are, and what they are told. Failure stops the daemon. */
void serving_enrol(struct serving *serving);
/* After a failed reload: follows the files of the clients that it has, all the same. */
void serving_refresh_clients(struct serving *serving);
void serving_stop(struct serving *serving);
