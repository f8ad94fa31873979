/* Starts the worker, serves its requests, and stops with it. */
#include "supervisor.h"

#include "client_setup.h"
#include "config_loader.h"
#include "hooks.h"
#include "keys.h"
#include "kill_switch.h"
#include "restart_needed.h"

#include "daemon/process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/process/urgent.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STOP_TIMEOUT_SECONDS = 10 };
static const ev_tstamp slow_reload_seconds = 0.5;

void supervisor_give_up(struct supervisor *supervisor)
{
    supervisor->exit_status = EXIT_FAILURE;
    supervisor->stopping = true;
    if (supervisor->worker > 0)
        kill(supervisor->worker, SIGKILL);
}

void supervisor_order(struct supervisor *supervisor, enum order order, const void *body,
                      size_t size, int fd)
{
    /* A worker that has ended will be reported when its end of the channel is seen closed. */
    if (channel_send(supervisor->channel.fd, order, body, size, fd) || errno == EPIPE ||
        errno == ECONNRESET)
        return;
    log_line("the network process does not respond: %m");
    supervisor_give_up(supervisor);
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (supervisor->stopping)
        return;
    supervisor->stopping = true;
    sd_notify_send(&supervisor->notifier, supervisor->loop, SD_NOTIFY_STOPPING);
    supervisor_order(supervisor, ORDER_STOP, NULL, 0, -1);
    ev_timer_start(supervisor->loop, &supervisor->stop_timer);
}

void supervisor_hand_over(struct supervisor *supervisor, enum order order, uint32_t id, int fd)
{
    supervisor_order(supervisor, order, &id, sizeof id, fd);
    close(fd);
}

void supervisor_plan(struct supervisor *supervisor, ev_timer *timer, ev_tstamp seconds)
{
    if (ev_is_active(timer))
        return;
    ev_timer_set(timer, seconds, 0);
    ev_timer_start(supervisor->loop, timer);
}

static bool spawn_worker(struct supervisor *supervisor, struct error *error)
{
    int ends[2];
    if (!channel_open(ends))
        return fail(error, "cannot make a socket pair: %m");
    char name[] = "dtlsvpnd";
    char argument[] = WORKER_ARGUMENT;
    char *arguments[] = {name, argument, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    errno = posix_spawn_file_actions_adddup2(&actions, ends[1], WORKER_CHANNEL_FD);
    if (errno == 0)
        errno =
            posix_spawn(&supervisor->worker, "/proc/self/exe", &actions, NULL, arguments, environ);
    bool done =
        errno == 0 || fail(error, "cannot start the network process: %m; is /proc mounted?");
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    ev_io_set(&supervisor->channel, ends[0], EV_READ);
    return done;
}

static void send_start(struct supervisor *supervisor)
{
    const struct config *config = supervisor->config;
    struct start_order order = {
        .role = config->role,
        .verbose = supervisor->invocation->verbose,
        .tun = supervisor->tun,
        .udp_gso = config->udp_gso,
        .udp_gro = config->udp_gro,
        .keepalive = config->keepalive,
        .peer_timeout = config->peer_timeout,
        .renew_keys = config->renew_keys,
        .full_tunnel = config->full_tunnel,
        .accepted = config->accepted,
        .server = config->server,
        .endpoint_count = config->endpoint_count,
    };
    memcpy(order.endpoints, config->endpoints, sizeof order.endpoints);
    supervisor_order(supervisor, ORDER_START, &order, sizeof order, supervisor->tun.fd);
    OPENSSL_cleanse(&order, sizeof order);
    close(supervisor->tun.fd);
    supervisor->tun.fd = -1;
}

/* The service manager hears from us only when the worker has answered, so that its watchdog covers
 * both processes. */
static void on_ping_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    supervisor_order(timer->data, ORDER_PING, NULL, 0, -1);
}

static bool take_pong(struct supervisor *supervisor)
{
    if (ev_is_active(&supervisor->ping_timer) ||
        (supervisor->ready && supervisor->notifier.watchdog == 0))
        return false; /* nobody has asked */
    sd_notify_send(&supervisor->notifier, supervisor->loop,
                   supervisor->ready ? SD_NOTIFY_ALIVE : SD_NOTIFY_READY);
    supervisor->ready = true;
    if (supervisor->notifier.watchdog > 0) {
        ev_timer_set(&supervisor->ping_timer, (double)supervisor->notifier.watchdog / SECOND / 3,
                     0);
        ev_timer_start(supervisor->loop, &supervisor->ping_timer);
    }
    return true;
}

/* Only a client's worker can have the host changed. */
static bool grant(struct supervisor *supervisor, const struct channel_message *request)
{
    struct bytes body = {request->body, request->size};
    if (request->fd >= 0)
        return false;
    if (request->type == REQUEST_PONG)
        return take_pong(supervisor);
    if (request->type == REQUEST_HOOK_EVENT)
        return hooks_take_event(supervisor->hooks, body);
    if (request->type == REQUEST_KEEP_CRL)
        return supervisor->client_setup &&
               crl_store_take(&supervisor->crls, supervisor->config, body);
    return supervisor->client_setup &&
           client_setup_grant(supervisor->client_setup, request->type, body);
}

static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct supervisor *supervisor = watcher->data;
    if (urgent_is_serving() && channel_next_is(watcher->fd, REQUEST_CONFIGURE))
        return;             /* it changes the host, as the callback that waits is doing */
    urgent_remove(watcher); /* requests are granted in order */
    struct channel_message request;
    enum channel_result result = channel_receive(watcher->fd, &request, false);
    if (result == CHANNEL_CLOSED) {
        ev_break(loop, EVBREAK_ALL);
    } else if (result == CHANNEL_MESSAGE && !supervisor->stopping && !grant(supervisor, &request)) {
        log_line("the network process has made a request that it has no right to make");
        supervisor_give_up(supervisor);
    }
    urgent_add(watcher);
}

static void put_in_force(struct supervisor *supervisor, struct config *fresh)
{
    if (supervisor->config == supervisor->first_config)
        clients_free(supervisor->config);
    else
        config_free(supervisor->config);
    supervisor->config = fresh;
    struct restart_needed waiting = restart_needed_for(supervisor->first_config, fresh);
    if (waiting.text[0] != '\0')
        log_line("these changes take effect at the next start: %s", waiting.text);
}

static bool reload(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    gid_t group;
    struct config *fresh = loader_finish(&supervisor->loader, invocation, &group, error);
    if (!fresh || !hooks_check_allowed(invocation, fresh, error) ||
        (!keys_can_follow(supervisor->config, fresh) &&
         !fail_usage(error, "%s: a change of role or layers takes a restart", invocation->file)) ||
        !control_server_admit(supervisor->control_server, group, error)) {
        config_free(fresh);
        error_prefix(error, "keeping the old settings");
        if (supervisor->server_setup)
            server_setup_refresh_clients(supervisor->server_setup);
        return false;
    }
    put_in_force(supervisor, fresh);
    kill_switch_remember(invocation, fresh);
    keys_reload(supervisor->keys);
    if (supervisor->client_setup)
        client_setup_reload(supervisor->client_setup);
    if (supervisor->server_setup && !server_setup_apply(supervisor->server_setup, error)) {
        error_prefix(error, "the new settings are in force, but the host is not fully set up");
        return false;
    }
    log_line("reloaded %s", invocation->file);
    return true;
}

/* Tells all who wait for it. `error` is NULL after a success. */
static bool end_reload(struct supervisor *supervisor, const struct error *error)
{
    if (supervisor->ready && !supervisor->stopping)
        sd_notify_send(&supervisor->notifier, supervisor->loop, SD_NOTIFY_READY);
    control_server_end_reload(supervisor->control_server, error ? error->message : NULL);
    if (supervisor->reload_wanted)
        supervisor_reload_soon(supervisor);
    return !error;
}

static void on_loaded(void *context)
{
    struct supervisor *supervisor = context;
    struct error error;
    if (!supervisor->stopping &&
        !end_reload(supervisor, reload(supervisor, &error) ? NULL : &error))
        error_report(&error);
}

static bool begin_reload(struct supervisor *supervisor, struct error *error)
{
    supervisor->reload_wanted = false;
    control_server_begin_reload(supervisor->control_server);
    if (supervisor->ready)
        sd_notify_send(&supervisor->notifier, supervisor->loop, SD_NOTIFY_RELOADING);
    return loader_start(&supervisor->loader, supervisor, on_loaded, error) ||
           end_reload(supervisor, error);
}

static void on_reload_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = timer->data;
    struct error error;
    if (supervisor->reload_wanted && !supervisor->stopping && supervisor->loader.pid == 0 &&
        !begin_reload(supervisor, &error))
        error_report(&error);
}

/* A reload that hangs must not keep a revoked key valid. */
static void on_reload_slow(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = timer->data;
    if (supervisor->loader.pid != 0 && !supervisor->stopping)
        server_setup_refresh_clients(supervisor->server_setup);
}

void supervisor_reload_soon(struct supervisor *supervisor)
{
    supervisor->reload_wanted = true;
    supervisor_plan(supervisor, &supervisor->reload_due, 0);
    if (supervisor->server_setup)
        supervisor_plan(supervisor, &supervisor->reload_slow, slow_reload_seconds);
}

static void on_stop_overdue(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    log_line("the network process does not stop; killing it");
    supervisor_give_up(timer->data);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = watcher->data;
    supervisor->restarting |= watcher->signum == SIGUSR1;
    if (watcher->signum != SIGHUP)
        supervisor_stop(supervisor);
    else
        supervisor_reload_soon(supervisor);
}

static bool start(struct supervisor *supervisor, struct error *error)
{
    const struct config *config = supervisor->config;
    kill_switch_remember(supervisor->invocation, config);
    kill_switch_lift_unwanted(supervisor->invocation, config);
    if (!tun_create(&supervisor->tun, config->interface, config->tun_offload, error))
        return false;
    supervisor->control_server = control_server_open(supervisor, error);
    gid_t group;
    if (!supervisor->control_server || !control_find_group(config->control_group, &group, error) ||
        !control_server_admit(supervisor->control_server, group, error))
        return false;
    supervisor->hooks = hooks_start(supervisor, error);
    if (!supervisor->hooks || !spawn_worker(supervisor, error))
        return false;
    supervisor->keys = keys_start(supervisor, error);
    if (!supervisor->keys)
        return false;
    send_start(supervisor);
    ev_io_start(supervisor->loop, &supervisor->channel);
    if (config->role == ROLE_SERVER)
        supervisor->server_setup = server_setup_start(supervisor, error);
    else if (crl_store_load(supervisor, error))
        supervisor->client_setup = client_setup_start(supervisor, error);
    return supervisor->server_setup || supervisor->client_setup;
}

/* It is not trusted to end just because it has closed its channel. */
static void reap_worker(struct supervisor *supervisor)
{
    int status = child_reap(supervisor->worker, STOP_TIMEOUT_SECONDS * SECOND);
    if (supervisor->exit_status != EXIT_SUCCESS)
        return;
    if (WIFSIGNALED(status))
        log_line("the network process was ended by signal %d%s", WTERMSIG(status),
                 WTERMSIG(status) == SIGSYS
                     ? ", for a forbidden system call; the kernel's log has its number"
                     : "");
    if (status != 0 || !supervisor->stopping)
        supervisor->exit_status = EXIT_FAILURE;
}

int supervisor_run(const struct invocation *invocation, struct config *config)
{
    struct supervisor supervisor = {.invocation = invocation,
                                    .config = config,
                                    .first_config = config,
                                    .loop = process_begin(),
                                    .tun.fd = -1,
                                    .notifier = sd_notify_find()};
    ev_io_init(&supervisor.channel, on_channel, -1, EV_READ);
    ev_timer_init(&supervisor.stop_timer, on_stop_overdue, STOP_TIMEOUT_SECONDS, 0);
    ev_init(&supervisor.ping_timer, on_ping_due);
    supervisor.channel.data = supervisor.stop_timer.data = supervisor.ping_timer.data = &supervisor;
    ev_init(&supervisor.reload_due, on_reload_due);
    ev_init(&supervisor.reload_slow, on_reload_slow);
    supervisor.reload_due.data = supervisor.reload_slow.data = &supervisor;
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    ev_signal signals[COUNT_OF(handled)];
    for (size_t i = 0; supervisor.loop && i < COUNT_OF(handled); i++) {
        ev_signal_init(&signals[i], on_signal, handled[i]);
        signals[i].data = &supervisor;
        ev_signal_start(supervisor.loop, &signals[i]);
    }

    struct error error = {EXIT_FAILURE, "cannot make an event loop"};
    if (supervisor.loop && start(&supervisor, &error)) {
        supervisor_order(&supervisor, ORDER_PING, NULL, 0, -1);
        urgent_add(&supervisor.channel);
        urgent_set_loop(supervisor.loop);
        ev_run(supervisor.loop, 0);
        urgent_set_loop(NULL);
    } else {
        supervisor_give_up(&supervisor);
        supervisor.exit_status = error_report(&error);
        kill_switch_set_after_failure(invocation);
    }

    child_release(&supervisor.loader);
    client_setup_stop(supervisor.client_setup);
    keys_stop(supervisor.keys);
    crl_store_clear(&supervisor.crls);
    server_setup_stop(supervisor.server_setup);
    if (supervisor.worker > 0)
        reap_worker(&supervisor);
    hooks_stop(supervisor.hooks, supervisor.exit_status == EXIT_SUCCESS ? "the daemon is stopping"
                                                                        : "the daemon has failed");
    control_server_close(supervisor.control_server);
    if (supervisor.config != config)
        config_free(supervisor.config);
    config_free(config);
    for (size_t i = 0; supervisor.loop && i < COUNT_OF(handled); i++) {
        ev_signal_stop(supervisor.loop, &signals[i]);
        signal(handled[i], SIG_IGN);
    }
    if (supervisor.loop)
        ev_loop_destroy(supervisor.loop);
    return supervisor.exit_status;
}
