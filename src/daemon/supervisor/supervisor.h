/* The privileged process. It owns the files, netlink and the control socket, and opens what the
 * worker needs. */
#pragma once

#include "crl_store.h"
#include "daemon/ipc.h"

#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/host/process/sd_notify.h"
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
    struct tun tun; /* its descriptor is the worker's alone */
    pid_t worker;
    ev_io channel;
    bool stopping;
    bool taken_down; /* by `dtlsvpn down`, which lifts a kill switch too */
    bool restarting; /* by SIGUSR1, which leaves one for the next daemon */
    ev_timer stop_timer;
    int exit_status;
    struct sd_notify notifier;
    bool ready;
    ev_timer ping_timer;
    ev_timer reload_due;
    ev_timer reload_slow;
    bool reload_wanted; /* since the loader was started */
    struct child loader;
    struct control_server *control_server;
    struct hooks *hooks;
    struct keys *keys;
    struct crl_store crls;             /* a client's */
    struct client_setup *client_setup; /* a client's */
    struct server_setup *server_setup; /* a server's */
};

/* Tells the peers, and stops the daemon once the worker has. */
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

/* control_server.c: the control socket */
MUST_CHECK struct control_server *control_server_open(struct supervisor *supervisor,
                                                      struct error *error);
/* Admits a `control-group`, which may be CONTROL_NO_GROUP. */
MUST_CHECK bool control_server_admit(struct control_server *control_server, gid_t group,
                                     struct error *error);
/* The reload that begins is the one for those who have asked so far. */
void control_server_begin_reload(struct control_server *control_server);
/* Tells them. `problem` is NULL after a success. */
void control_server_end_reload(struct control_server *control_server, const char *problem);
void control_server_close(struct control_server *control_server);

/* server_setup.c: a server's sockets, interface and clients */
MUST_CHECK struct server_setup *server_setup_start(struct supervisor *supervisor,
                                                   struct error *error);
/* Puts the supervisor's config into force. */
MUST_CHECK bool server_setup_apply(struct server_setup *server_setup, struct error *error);
/* Tells the worker again who the clients are, and what they are told. Failure stops the daemon. */
void server_setup_send_clients(struct server_setup *server_setup);
/* After a failed reload: follows the files of the clients that it has, all the same. */
void server_setup_refresh_clients(struct server_setup *server_setup);
void server_setup_stop(struct server_setup *server_setup);
