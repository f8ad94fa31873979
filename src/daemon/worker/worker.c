/* Builds the tunnel from the supervisor's orders, and takes it down again. */
#include "carrier.h"

#include "../enrolment.h"
#include "../process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/privilege.h"
#include "dtlsvpn/host/sandbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

void carrier_fail(struct carrier *carrier, const char *reason)
{
    if (carrier->exit_status == EXIT_SUCCESS)
        log_line("%s", reason);
    carrier->exit_status = EXIT_FAILURE;
    ev_break(carrier->loop, EVBREAK_ALL);
}

void carrier_request(struct carrier *carrier, enum request request, struct bytes body)
{
    if (!channel_send(carrier->channel.fd, request, body.data, body.size, -1))
        carrier_fail(carrier, "the privileged process does not respond");
}

static void notify(void *context, const struct event *event)
{
    struct carrier *carrier = context;
    herald_announce(carrier, event);
    if (!journal_write(&carrier->journal, event, clock_now()) ||
        !audience_is_listening(carrier->audience))
        return;
    char *line = json_event_line(event);
    if (line)
        audience_publish(carrier->audience, line);
    free(line);
}

static void submit(void *context, struct job *job)
{
    const struct carrier *carrier = context;
    worker_submit(carrier->worker, job);
}

static void finish_job(void *context, struct job *job)
{
    struct carrier *carrier = context;
    usec_t now = clock_now();
    if (carrier->server)
        server_finish_job(carrier->server, job, now);
    else if (carrier->client)
        client_finish_job(job, now);
    else
        job_discard(job);
    pump_settle(carrier, now);
}

static void configure(void *context, struct settings *settings)
{
    struct carrier *carrier = context;
    uint8_t memory[SETTINGS_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, settings);
    carrier->configurations++;
    carrier_request(carrier, REQUEST_CONFIGURE, writer_bytes(&writer));
    settings_strike_out(settings, carrier->accepted);
}

static void refresh(void *context)
{
    struct carrier *carrier = context;
    carrier_request(carrier, REQUEST_FRESH_SOCKETS, (struct bytes){0});
    finder_refresh(carrier->finder);
}

static bool make_tunnel(struct carrier *carrier, const struct start_order *order)
{
    struct layers layers = layers_of(carrier->contexts);
    carrier->host.context = carrier;
    carrier->host.random = entropy_source();
    carrier->host.notify = notify;
    carrier->host.submit = submit;
    if (order->role == ROLE_SERVER) {
        struct server_options options = {layers, order->keepalive, order->peer_timeout};
        carrier->server = server_new(&carrier->host, &options);
        return carrier->server != NULL;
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
    carrier->client = client_new(&carrier->host, &options);
    carrier->finder = carrier->client ? finder_start(carrier, order) : NULL;
    return carrier->finder != NULL;
}

static bool start(struct carrier *carrier, struct channel_message *message, struct error *error)
{
    struct start_order *order = (struct start_order *)message->body;
    carrier->verbose = order->verbose;
    carrier->accepted = order->accepted;
    carrier->full_tunnel = order->full_tunnel;
    carrier->udp_gso = order->udp_gso;
    carrier->udp_gro = order->udp_gro;
    carrier->tun = order->tun;
    carrier->tun.fd = message->fd;
    if (!privilege_drop(error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* only now, because a change of user clears it */

    carrier->audience = audience_new(carrier);
    carrier->worker = worker_start(carrier->loop, finish_job, carrier);
    if (!carrier->audience || !carrier->worker || !pump_start(carrier) ||
        !make_tunnel(carrier, order))
        return fail(error, "cannot start the tunnel: %m");
    return sandbox_enter(error);
}

static void set_paths(struct carrier *carrier, const struct offer *offers, size_t count, usec_t now)
{
    if (count == 0)
        log_line("%s", NO_LINK_PROBLEM);
    carrier->offered = true;
    client_set_paths(carrier->client, offers, count, now);
    pump_close_ports_but(carrier, offers, count);
}

static void obey(struct carrier *carrier, const struct channel_message *order, usec_t now)
{
    if (order->type == ORDER_SOCKET) {
        pump_add_port(carrier, *(const uint32_t *)order->body, order->fd);
    } else if (order->type == ORDER_ENROL) {
        if (!enrolment_apply(order->fd, carrier->server))
            carrier_fail(carrier, "out of memory for the list of clients");
        close(order->fd);
    } else if (order->type == ORDER_PATHS) {
        set_paths(carrier, (const struct offer *)order->body, order->size / sizeof(struct offer),
                  now);
    } else if (order->type == ORDER_CONFIGURED) {
        carrier->configured |= --carrier->configurations == 0;
    } else if (order->type == ORDER_KILL_SWITCH) {
        memcpy(&carrier->kill_switch, order->body, sizeof carrier->kill_switch);
    } else if (order->type == ORDER_LOOKUP) {
        finder_obey(carrier->finder, order);
    } else if (order->type == ORDER_KEYS) {
        keys_obey(carrier, order);
    } else if (order->type == ORDER_KEPT_CRL) {
        keys_load_crl(carrier, order);
    } else if (order->type == ORDER_STATUS) {
        audience_send_status(carrier->audience, order->fd);
    } else if (order->type == ORDER_EVENTS) {
        audience_subscribe(carrier->audience, order->fd);
    } else if (order->type == ORDER_ROLL_CALL) {
        carrier_request(carrier, REQUEST_PRESENT, (struct bytes){0});
    } else {
        ev_break(carrier->loop, EVBREAK_ALL);
    }
}

static void on_order(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct carrier *carrier = watcher->data;
    struct channel_message order;
    enum channel_result result = channel_receive(watcher->fd, &order, false);
    if (result == CHANNEL_CLOSED) {
        carrier_fail(carrier, "the privileged process has ended");
    } else if (result == CHANNEL_MESSAGE) {
        usec_t now = clock_now();
        obey(carrier, &order, now);
        pump_settle(carrier, now);
    }
}

static bool await_start(struct carrier *carrier, struct error *error)
{
    struct channel_message order;
    while (channel_receive(CARRIER_CHANNEL_FD, &order, true) == CHANNEL_MESSAGE) {
        if (order.type == ORDER_START)
            return start(carrier, &order, error);
        if (order.type == ORDER_KEYLOG)
            carrier->keylog_fd = order.fd;
        else if (order.type == ORDER_SIGNER)
            carrier->signer_fd = order.fd;
        else if (!keys_add_layer(carrier, &order, error))
            return false;
    }
    return fail_usage(error, CARRIER_ARGUMENT " is only for the daemon's own use");
}

static void stop(struct carrier *carrier)
{
    herald_stop(carrier);
    /* The tunnel goes first and disowns its jobs, so those that come back are only freed. */
    server_free(carrier->server);
    client_free(carrier->client);
    carrier->server = NULL;
    carrier->client = NULL;
    worker_stop(carrier->worker);
    finder_stop(carrier->finder);
    pump_stop(carrier);
    audience_free(carrier->audience);
    for (size_t i = 0; i < LAYERS_MAX; i++)
        dtls_context_free(carrier->contexts[i]);
    ev_loop_destroy(carrier->loop);
}

int carrier_run(void)
{
    /* A terminal signals both processes, and the supervisor decides. */
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "dtlsvpnd");
    closefrom(CARRIER_CHANNEL_FD + 1);

    struct error error = {EXIT_FAILURE, "out of memory"};
    struct carrier *carrier = calloc(1, sizeof *carrier);
    if (carrier)
        carrier->loop = process_begin();
    if (!carrier || !carrier->loop) {
        free(carrier);
        return error_report(&error);
    }
    carrier->keylog_fd = carrier->signer_fd = -1;
    ev_io_init(&carrier->channel, on_order, CARRIER_CHANNEL_FD, EV_READ);
    carrier->channel.data = carrier;
    herald_start(carrier);
    if (await_start(carrier, &error)) {
        ev_io_start(carrier->loop, &carrier->channel);
        pump_settle(carrier, clock_now());
        ev_run(carrier->loop, 0);
    } else {
        carrier->exit_status = error_report(&error);
    }
    int status = carrier->exit_status;
    stop(carrier);
    free(carrier);
    return status;
}
