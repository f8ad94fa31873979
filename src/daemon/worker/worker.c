/* Builds the tunnel from the supervisor's orders, and takes it down again. */
#include "worker.h"

#include "daemon/client_table.h"
#include "daemon/process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/process/privilege.h"
#include "dtlsvpn/host/process/sandbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

void worker_fail(struct worker *worker, const char *reason)
{
    if (worker->exit_status == EXIT_SUCCESS)
        log_line("%s", reason);
    worker->exit_status = EXIT_FAILURE;
    ev_break(worker->loop, EVBREAK_ALL);
}

void worker_request(struct worker *worker, enum request request, struct bytes body)
{
    if (!channel_send(worker->channel.fd, request, body.data, body.size, -1))
        worker_fail(worker, "the privileged process does not respond");
}

static void notify(void *context, const struct event *event)
{
    struct worker *worker = context;
    hook_queue_add(worker, event);
    if (!event_log_write(&worker->event_log, event, clock_now()) ||
        !subscribers_is_listening(worker->subscribers))
        return;
    char *line = json_event_line(event);
    if (line)
        subscribers_publish(worker->subscribers, line);
    free(line);
}

static void submit(void *context, struct job *job)
{
    const struct worker *worker = context;
    handshake_thread_submit(worker->handshake_thread, job);
}

static void finish_job(void *context, struct job *job)
{
    struct worker *worker = context;
    usec_t now = clock_now();
    if (worker->server)
        server_finish_job(worker->server, job, now);
    else if (worker->client)
        client_finish_job(job, now);
    else
        job_discard(job);
    io_loop_advance(worker, now);
}

static void configure(void *context, struct settings *settings)
{
    struct worker *worker = context;
    uint8_t memory[SETTINGS_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, settings);
    worker->configurations++;
    worker_request(worker, REQUEST_CONFIGURE, writer_bytes(&writer));
    settings_strike_out(settings, worker->accepted);
}

static void refresh(void *context)
{
    struct worker *worker = context;
    worker_request(worker, REQUEST_FRESH_SOCKETS, (struct bytes){0});
    endpoint_resolver_refresh(worker->endpoint_resolver);
}

static bool make_tunnel(struct worker *worker, const struct start_order *order)
{
    struct layers layers = layers_of(worker->contexts);
    worker->io.context = worker;
    worker->io.random = entropy_source();
    worker->io.notify = notify;
    worker->io.submit = submit;
    if (order->role == ROLE_SERVER) {
        struct server_options options = {layers, order->keepalive, order->peer_timeout};
        worker->server = server_new(&worker->io, &options);
        return worker->server != NULL;
    }
    struct client_options options = {.layers = layers,
                                     .server = order->server,
                                     .keepalive = order->keepalive,
                                     .peer_timeout = order->peer_timeout,
                                     .renew_keys = order->renew_keys,
                                     .full_tunnel = order->full_tunnel,
                                     .configure = configure,
                                     .refresh = refresh,
                                     .take_crl = keys_take_crl};
    worker->client = client_new(&worker->io, &options);
    worker->endpoint_resolver = worker->client ? endpoint_resolver_start(worker, order) : NULL;
    return worker->endpoint_resolver != NULL;
}

static bool start(struct worker *worker, struct channel_message *message, struct error *error)
{
    struct start_order *order = (struct start_order *)message->body;
    worker->verbose = order->verbose;
    worker->accepted = order->accepted;
    worker->full_tunnel = order->full_tunnel;
    worker->udp_gso = order->udp_gso;
    worker->udp_gro = order->udp_gro;
    worker->tun = order->tun;
    worker->tun.fd = message->fd;
    if (!privilege_drop(error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* only now, because a change of user clears it */

    worker->subscribers = subscribers_new(worker);
    worker->handshake_thread = handshake_thread_start(worker->loop, finish_job, worker);
    if (!worker->subscribers || !worker->handshake_thread || !io_loop_start(worker) ||
        !make_tunnel(worker, order))
        return fail(error, "cannot start the tunnel: %m");
    return sandbox_enter(error);
}

static void set_paths(struct worker *worker, const struct offer *offers, size_t count, usec_t now)
{
    if (count == 0)
        log_line("%s", NO_LINK_PROBLEM);
    worker->offered = true;
    client_set_paths(worker->client, offers, count, now);
    io_loop_close_sockets_except(worker, offers, count);
}

static void obey(struct worker *worker, const struct channel_message *order, usec_t now)
{
    if (order->type == ORDER_SOCKET) {
        io_loop_add_socket(worker, *(const uint32_t *)order->body, order->fd);
    } else if (order->type == ORDER_CLIENTS) {
        if (!client_table_apply(order->fd, worker->server))
            worker_fail(worker, "out of memory for the list of clients");
        close(order->fd);
    } else if (order->type == ORDER_PATHS) {
        set_paths(worker, (const struct offer *)order->body, order->size / sizeof(struct offer),
                  now);
    } else if (order->type == ORDER_CONFIGURED) {
        worker->configured |= --worker->configurations == 0;
    } else if (order->type == ORDER_KILL_SWITCH) {
        memcpy(&worker->kill_switch, order->body, sizeof worker->kill_switch);
    } else if (order->type == ORDER_LOOKUP) {
        endpoint_resolver_obey(worker->endpoint_resolver, order);
    } else if (order->type == ORDER_KEYS) {
        keys_obey(worker, order);
    } else if (order->type == ORDER_KEPT_CRL) {
        keys_load_crl(worker, order);
    } else if (order->type == ORDER_STATUS) {
        subscribers_send_status(worker->subscribers, order->fd);
    } else if (order->type == ORDER_EVENTS) {
        subscribers_subscribe(worker->subscribers, order->fd);
    } else if (order->type == ORDER_PING) {
        worker_request(worker, REQUEST_PONG, (struct bytes){0});
    } else {
        ev_break(worker->loop, EVBREAK_ALL);
    }
}

static void on_order(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct worker *worker = watcher->data;
    struct channel_message order;
    enum channel_result result = channel_receive(watcher->fd, &order, false);
    if (result == CHANNEL_CLOSED) {
        worker_fail(worker, "the privileged process has ended");
    } else if (result == CHANNEL_MESSAGE) {
        usec_t now = clock_now();
        obey(worker, &order, now);
        io_loop_advance(worker, now);
    }
}

static bool await_start(struct worker *worker, struct error *error)
{
    struct channel_message order;
    while (channel_receive(WORKER_CHANNEL_FD, &order, true) == CHANNEL_MESSAGE) {
        if (order.type == ORDER_START)
            return start(worker, &order, error);
        if (order.type == ORDER_KEYLOG)
            worker->keylog_fd = order.fd;
        else if (order.type == ORDER_SIGNER)
            worker->signer_fd = order.fd;
        else if (!keys_add_layer(worker, &order, error))
            return false;
    }
    return fail_usage(error, WORKER_ARGUMENT " is only for the daemon's own use");
}

static void stop(struct worker *worker)
{
    hook_queue_stop(worker);
    /* The tunnel goes first and disowns its jobs, so those that come back are only freed. */
    server_free(worker->server);
    client_free(worker->client);
    worker->server = NULL;
    worker->client = NULL;
    handshake_thread_stop(worker->handshake_thread);
    endpoint_resolver_stop(worker->endpoint_resolver);
    io_loop_stop(worker);
    subscribers_free(worker->subscribers);
    for (size_t i = 0; i < LAYERS_MAX; i++)
        dtls_context_free(worker->contexts[i]);
    ev_loop_destroy(worker->loop);
}

int worker_run(void)
{
    /* A terminal signals both processes, and the supervisor decides. */
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "dtlsvpnd");
    closefrom(WORKER_CHANNEL_FD + 1);

    struct error error = {EXIT_FAILURE, "out of memory"};
    struct worker *worker = calloc(1, sizeof *worker);
    if (worker)
        worker->loop = process_begin();
    if (!worker || !worker->loop) {
        free(worker);
        return error_report(&error);
    }
    worker->keylog_fd = worker->signer_fd = -1;
    ev_io_init(&worker->channel, on_order, WORKER_CHANNEL_FD, EV_READ);
    worker->channel.data = worker;
    hook_queue_start(worker);
    if (await_start(worker, &error)) {
        ev_io_start(worker->loop, &worker->channel);
        io_loop_advance(worker, clock_now());
        ev_run(worker->loop, 0);
    } else {
        worker->exit_status = error_report(&error);
    }
    int status = worker->exit_status;
    stop(worker);
    free(worker);
    return status;
}
