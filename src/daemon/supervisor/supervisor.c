/* Starts the supervisor's parts, connects them, reloads them and stops them. No other file sees
 * them all. */
#include "supervisor.h"

#include "ca_watch.h"
#include "client_setup.h"
#include "config_loader.h"
#include "control_server.h"
#include "crl_store.h"
#include "hooks.h"
#include "kill_switch.h"
#include "namespace_setup.h"
#include "restart_needed.h"
#include "server_setup.h"
#include "timer.h"
#include "tpm_signing.h"
#include "watchdog.h"
#include "worker_process.h"
#include "worker_setup.h"
#include "workers_setup.h"

#include "daemon/process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "dtlsvpn/host/process/nested_loop.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static const ev_tstamp slow_reload_seconds = 0.5;
/* For a server's clients to fetch the CRL that revokes it. */
static const ev_tstamp revoked_stop_seconds = 1;

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};

struct supervisor {
    const struct invocation *invocation;
    struct config *config;
    struct config *first_config; /* for the settings that no reload changes */
    struct ev_loop *loop;
    struct tun tun; /* its descriptor is the worker's alone */
    ev_signal signals[COUNT_OF(handled_signals)];

    struct worker_process worker;
    struct sd_notify notifier;
    struct watchdog watchdog;
    struct control_server *control_server;
    struct hooks *hooks;
    struct ca_watch *ca_watch;
    struct tpm_signing *tpm_signing;   /* NULL unless a key is in the TPM */
    struct crl_store crls;             /* a client's */
    struct client_setup *client_setup; /* a client's */
    struct server_setup *server_setup; /* a server's */
    struct workers_setup workers;      /* a server's */

    struct config_loader loader;
    bool reload_wanted; /* since the loader was started */
    ev_timer reload_due;
    ev_timer reload_slow;

    ev_timer revoked_stop;
    bool taken_down; /* by `dtlsvpn down`, which lifts a kill switch too */
    bool restarting; /* by SIGUSR1, which leaves one for the next daemon */
    int exit_status;
};

static void notify(struct supervisor *supervisor, enum sd_notify_state state)
{
    sd_notify_send(&supervisor->notifier, supervisor->loop, state);
}

static const char *tcti_of(const struct supervisor *supervisor)
{
    return supervisor->invocation->unlocker->tcti ?: supervisor->config->tcti;
}

/* Reloading */

/* Reloads in the background, after any reload that is under way. */
static void reload_soon(void *context)
{
    struct supervisor *supervisor = context;
    supervisor->reload_wanted = true;
    timer_schedule(supervisor->loop, &supervisor->reload_due, 0);
    if (supervisor->server_setup)
        timer_schedule(supervisor->loop, &supervisor->reload_slow, slow_reload_seconds);
}

/* Every part that points into the old config must be given the new one here. */
static void replace_config(struct supervisor *supervisor, struct config *fresh)
{
    assert(fresh->role == supervisor->config->role);
    if (supervisor->config == supervisor->first_config)
        clients_free(supervisor->config);
    else
        config_free(supervisor->config);
    supervisor->config = fresh;
    hooks_set_config(supervisor->hooks, fresh);
    if (supervisor->tpm_signing)
        tpm_signing_set_tcti(supervisor->tpm_signing, tcti_of(supervisor));
    if (supervisor->client_setup)
        client_setup_set_config(supervisor->client_setup, fresh);
    else
        server_setup_set_config(supervisor->server_setup, fresh);
    /* Last, since it may call back. */
    ca_watch_set_config(supervisor->ca_watch, fresh, supervisor->invocation->unlocker->has_key);
}

static bool accept_config(struct supervisor *supervisor, const struct config *fresh,
                          gid_t control_group, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    if (!invocation_allows(invocation, fresh, error))
        return false;
    if (restart_needed_for_layers(supervisor->config, fresh))
        return fail_usage(error, "%s: a change of role or layers takes a restart",
                          invocation->file);
    return control_server_set_group(supervisor->control_server, control_group, error) &&
           (fresh->role == ROLE_CLIENT ||
            worker_setup_send_new_keys(&supervisor->worker, supervisor->config, fresh, error));
}

static bool reload(struct supervisor *supervisor, struct restart_needed *restart,
                   struct error *error)
{
    gid_t control_group;
    struct config *fresh = config_loader_finish(&supervisor->loader, &control_group, error);
    if (!fresh || !accept_config(supervisor, fresh, control_group, error)) {
        config_free(fresh);
        error_prefix(error, "keeping the old settings");
        if (supervisor->server_setup)
            server_setup_refresh_clients(supervisor->server_setup);
        return false;
    }
    *restart = restart_needed_for(supervisor->first_config, fresh);
    if (restart->text[0] != '\0')
        log_line("these changes take effect at the next start: %s", restart->text);
    kill_switch_remember(supervisor->invocation, fresh);
    replace_config(supervisor, fresh);
    if (supervisor->server_setup && !server_setup_apply(supervisor->server_setup, error)) {
        error_prefix(error, "the new settings are in force, but the host is not fully set up");
        return false;
    }
    log_line("reloaded %s", supervisor->invocation->file);
    return true;
}

/* Tells all who wait for the reload. Either `restart` or `error` is NULL. */
static void end_reload(struct supervisor *supervisor, const struct restart_needed *restart,
                       const struct error *error)
{
    assert(!restart != !error);
    if (supervisor->watchdog.ready && !supervisor->worker.stopping)
        notify(supervisor, SD_NOTIFY_READY);
    struct ipc_reloaded outcome = {.failed = error != NULL,
                                   .restart_needed = restart && restart->text[0] != '\0'};
    if (error)
        outcome.error = *error;
    worker_process_send(&supervisor->worker, TO_WORKER_RELOADED, &outcome, sizeof outcome, -1);
    control_server_end_reload(supervisor->control_server, restart, error);
    if (supervisor->reload_wanted)
        reload_soon(supervisor);
    if (error)
        error_report(error);
}

static void on_loaded(void *context)
{
    struct supervisor *supervisor = context;
    struct restart_needed restart;
    struct error error;
    if (supervisor->worker.stopping)
        return;
    if (reload(supervisor, &restart, &error))
        end_reload(supervisor, &restart, NULL);
    else
        end_reload(supervisor, NULL, &error);
}

static void on_reload_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct supervisor *supervisor = timer->data;
    if (!supervisor->reload_wanted || supervisor->worker.stopping ||
        config_loader_is_running(&supervisor->loader))
        return;
    supervisor->reload_wanted = false;
    control_server_begin_reload(supervisor->control_server);
    if (supervisor->watchdog.ready)
        notify(supervisor, SD_NOTIFY_RELOADING);
    struct error error;
    if (!config_loader_start(&supervisor->loader, loop, &error))
        end_reload(supervisor, NULL, &error);
}

/* A reload that hangs must not keep a revoked key valid. */
static void on_reload_slow(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = timer->data;
    if (config_loader_is_running(&supervisor->loader) && !supervisor->worker.stopping)
        server_setup_refresh_clients(supervisor->server_setup);
}

/* Events */

static void stop_soon(struct supervisor *supervisor)
{
    if (supervisor->worker.stopping)
        return;
    notify(supervisor, SD_NOTIFY_STOPPING);
    worker_process_stop(&supervisor->worker);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = watcher->data;
    supervisor->restarting |= watcher->signum == SIGUSR1;
    if (watcher->signum == SIGHUP)
        reload_soon(supervisor);
    else
        stop_soon(supervisor);
}

static void on_down(void *context)
{
    struct supervisor *supervisor = context;
    supervisor->taken_down = true;
    stop_soon(supervisor);
}

static json_t *on_portal(void *context, const char *link, int connection, struct error *error)
{
    const struct supervisor *supervisor = context;
    if (supervisor->client_setup)
        return client_setup_admit_portal(supervisor->client_setup, link, connection, error);
    error_set(error, EXIT_FAILURE, "this daemon is a server, and keeps no program in a tunnel");
    return NULL;
}

/* Without root, the device is in another namespace. */
static uint64_t count_tun_drops(void *context)
{
    const struct supervisor *supervisor = context;
    return supervisor->invocation->rootless ? 0 : interface_dropped(supervisor->tun.index);
}

/* A server offers new CRLs to its clients, and obeys them itself. */
static void on_server_ca_changed(void *context, bool revoked)
{
    struct supervisor *supervisor = context;
    server_setup_send_clients(supervisor->server_setup);
    if (revoked)
        timer_schedule(supervisor->loop, &supervisor->revoked_stop, revoked_stop_seconds);
}

/* Fails, so that a service manager starts the daemon again, with a new certificate if it has one.
 */
static void on_revoked_stop(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = timer->data;
    supervisor->exit_status = EXIT_FAILURE;
    stop_soon(supervisor);
}

/* A node that is being drained still withdraws its routes. Its hooks run when it has stopped. */
static bool take_event(const struct supervisor *supervisor, struct bytes request)
{
    struct hook_event event;
    if (!hook_event_read(request, &event))
        return false;
    if (supervisor->server_setup)
        server_setup_take_event(supervisor->server_setup, &event);
    if (!supervisor->worker.stopping)
        hooks_take_event(supervisor->hooks, &event);
    return true;
}

static bool on_request(void *context, uint8_t type, struct bytes body)
{
    struct supervisor *supervisor = context;
    if (type == TO_SUPERVISOR_PONG)
        return watchdog_take_pong(&supervisor->watchdog);
    if (type == TO_SUPERVISOR_HOOK_EVENT)
        return take_event(supervisor, body);
    if (type == TO_SUPERVISOR_LAST_SEEN && supervisor->server_setup)
        return server_setup_take_last_seen(supervisor->server_setup, body);
    if (type == TO_SUPERVISOR_RECEIPT && supervisor->server_setup)
        return server_setup_take_receipt(supervisor->server_setup, body);
    if (!supervisor->client_setup) /* only a client's worker can have the host changed */
        return false;
    if (type == TO_SUPERVISOR_STORE_CRL)
        return crl_store_take(&supervisor->crls, supervisor->config, body);
    return client_setup_take_request(supervisor->client_setup, type, body);
}

static void on_settings_applied(void *context, const struct settings *settings)
{
    const struct supervisor *supervisor = context;
    hooks_take_settings(supervisor->hooks, settings);
}

/* Starting and stopping */

static bool open_control_server(struct supervisor *supervisor, struct error *error)
{
    struct control_server_callbacks callbacks = {on_down, reload_soon, on_portal, count_tun_drops,
                                                 supervisor};
    supervisor->control_server =
        control_server_open(&supervisor->worker, supervisor->invocation, callbacks, error);
    gid_t group;
    return supervisor->control_server &&
           control_find_group(supervisor->config->control_group, &group, error) &&
           control_server_set_group(supervisor->control_server, group, error);
}

/* The worker expects its first messages in this order. */
static bool start_worker(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    const struct config *config = supervisor->config;
    struct worker_process *worker = &supervisor->worker;
    if (!worker_process_start(worker, error) ||
        !worker_setup_send_keylog(worker, invocation->keylog, error))
        return false;
    const struct tpm_object *tpm_key = config->layers[0].identity.tpm_key;
    if (tpm_key) {
        supervisor->tpm_signing = tpm_signing_start(worker, tpm_key, tcti_of(supervisor), error);
        if (!supervisor->tpm_signing)
            return false;
    }
    bool sealed = invocation->unlocker->has_key;
    if (!worker_setup_send_layers(worker, config, sealed, error))
        return false;
    supervisor->ca_watch = ca_watch_start(worker, config, sealed, on_server_ca_changed, supervisor);
    if (!supervisor->ca_watch)
        return fail(error, "out of memory");
    if (!workers_setup_send_queues(&supervisor->workers, &supervisor->tun, worker, error))
        return false;
    worker_setup_send_start(worker, config, &supervisor->tun, supervisor->workers.count,
                            invocation);
    return true;
}

static bool create_tun(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    const struct config *config = supervisor->config;
    if (invocation->rootless)
        return namespace_setup_create_tun(invocation->rootless_channel, config, &supervisor->tun,
                                          error);
    kill_switch_remember(invocation, config);
    kill_switch_lift_unwanted(invocation, config);
    if (config->role == ROLE_SERVER)
        return workers_setup_create_tun(&supervisor->workers, config, &supervisor->tun, error);
    return tun_create(&supervisor->tun, config->interface, config->tun_offload, error);
}

static bool start(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    struct config *config = supervisor->config;
    struct worker_process *worker = &supervisor->worker;
    struct tun *tun = &supervisor->tun;
    if (!create_tun(supervisor, error) || !open_control_server(supervisor, error))
        return false;
    supervisor->hooks = hooks_start(supervisor->loop, config, tun->name, error);
    if (!supervisor->hooks || !start_worker(supervisor, error))
        return false;
    if (config->role == ROLE_SERVER)
        supervisor->server_setup =
            server_setup_start(worker, invocation->file, config, tun, &supervisor->workers,
                               reload_soon, supervisor, error);
    else if (crl_store_load(worker, config, error))
        supervisor->client_setup = client_setup_start(worker, invocation, config, tun,
                                                      on_settings_applied, supervisor, error);
    return supervisor->server_setup || supervisor->client_setup;
}

static void run(struct supervisor *supervisor)
{
    struct error error;
    if (!start(supervisor, &error)) {
        worker_process_kill(&supervisor->worker);
        supervisor->exit_status = error_report(&error);
        kill_switch_set_after_failure(supervisor->invocation);
        return;
    }
    watchdog_start(&supervisor->watchdog, &supervisor->worker, &supervisor->notifier);
    nested_loop_set(supervisor->loop);
    ev_run(supervisor->loop, 0);
    nested_loop_set(NULL);
    if (supervisor->worker.killed)
        supervisor->exit_status = EXIT_FAILURE;
}

static enum stop_reason stop_reason_of(const struct supervisor *supervisor)
{
    if (supervisor->taken_down)
        return STOP_DOWN;
    bool clean = supervisor->worker.stopping && !supervisor->restarting &&
                 supervisor->exit_status == EXIT_SUCCESS;
    return clean ? STOP_CLEAN : STOP_FAILURE_OR_RESTART;
}

static void wait_for_worker(struct supervisor *supervisor)
{
    int status = worker_process_wait(&supervisor->worker);
    if (supervisor->exit_status != EXIT_SUCCESS)
        return;
    if (WIFSIGNALED(status))
        log_at(LOG_ERR, "the network process was ended by signal %d%s", WTERMSIG(status),
               WTERMSIG(status) == SIGSYS
                   ? ", for a forbidden system call; the kernel's log has its number"
                   : "");
    if (status != 0 || !supervisor->worker.stopping)
        supervisor->exit_status = EXIT_FAILURE;
}

/* The control socket goes last: `dtlsvpn down` gets its answer when the host is restored. */
static void stop(struct supervisor *supervisor)
{
    config_loader_cancel(&supervisor->loader);
    client_setup_stop(supervisor->client_setup, stop_reason_of(supervisor));
    ca_watch_stop(supervisor->ca_watch);
    tpm_signing_stop(supervisor->tpm_signing);
    crl_store_clear(&supervisor->crls);
    server_setup_stop(supervisor->server_setup);
    workers_setup_clear(&supervisor->workers);
    wait_for_worker(supervisor);
    hooks_stop(supervisor->hooks, supervisor->exit_status == EXIT_SUCCESS
                                      ? "the daemon is stopping"
                                      : "the daemon has failed");
    control_server_close(supervisor->control_server);
}

static void init_watchers(struct supervisor *supervisor)
{
    ev_init(&supervisor->reload_due, on_reload_due);
    ev_init(&supervisor->reload_slow, on_reload_slow);
    ev_init(&supervisor->revoked_stop, on_revoked_stop);
    supervisor->reload_due.data = supervisor->reload_slow.data = supervisor;
    supervisor->revoked_stop.data = supervisor;
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_init(&supervisor->signals[i], on_signal, handled_signals[i]);
        supervisor->signals[i].data = supervisor;
        ev_signal_start(supervisor->loop, &supervisor->signals[i]);
    }
}

static void close_loop(struct supervisor *supervisor)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        ev_signal_stop(supervisor->loop, &supervisor->signals[i]);
        signal(handled_signals[i], SIG_IGN);
    }
    ev_loop_destroy(supervisor->loop);
}

int supervisor_run(const struct invocation *invocation, struct config *config)
{
    struct ev_loop *loop = process_begin();
    if (!loop) {
        log_at(LOG_ERR, "cannot make an event loop");
        kill_switch_set_after_failure(invocation);
        config_free(config);
        return EXIT_FAILURE;
    }
    struct supervisor supervisor = {
        .invocation = invocation,
        .config = config,
        .first_config = config,
        .loop = loop,
        .tun.fd = -1,
        .worker = {.loop = loop, .on_request = on_request, .context = &supervisor},
        /* A service manager's socket is for the program of `dtlsvpn run`. */
        .notifier = invocation->rootless ? (struct sd_notify){.address_size = 0} : sd_notify_find(),
        .loader = {.invocation = invocation, .done = on_loaded, .context = &supervisor},
    };
    init_watchers(&supervisor);
    run(&supervisor);
    stop(&supervisor);
    if (supervisor.config != config)
        config_free(supervisor.config);
    config_free(config);
    close_loop(&supervisor);
    return supervisor.exit_status;
}
