/* The daemon's end of daemon/ipc_rootless.h, and the status's object "host". */
#include "namespace_setup.h"

#include "host_report.h"
#include "rootless_limits.h"
#include "timer.h"

#include "daemon/ipc_rootless.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>

/* Of the forwards in the status, which must fit one message. */
enum { FORWARDS_TEXT_MAX = CHANNEL_BODY_MAX / 2 };

_Static_assert(sizeof(struct ipc_network) <= CHANNEL_BODY_MAX, "a network fits the channel");

static const ev_tstamp status_delay_seconds = 0.01;

struct namespace_setup {
    struct worker_process *worker;
    const struct config *config;
    bool full_tunnel; /* which no reload changes */
    struct settings settings;
    ev_io channel;

    json_t *limits;
    json_t *forwards;
    size_t forwards_text_size;
    size_t forwards_left_out;
    ev_timer status_due;
};

bool namespace_setup_await(int channel)
{
    struct channel_message message;
    return channel_receive(channel, &message, true) == CHANNEL_MESSAGE;
}

bool namespace_setup_create_tun(int channel, const struct config *config, struct tun *tun,
                                struct error *error)
{
    if (!rootless_limits_check_kernel(error))
        return false;
    struct ipc_tun_request request = {.offloads = config->tun_offload};
    memcpy(request.name, config->interface, sizeof request.name);
    struct channel_message answer;
    if (!channel_send(channel, TO_COMMAND_CREATE_TUN, &request, sizeof request, -1) ||
        channel_receive(channel, &answer, true) != CHANNEL_MESSAGE ||
        answer.type != TO_DAEMON_TUN || answer.size != sizeof *tun || answer.fd < 0)
        return fail(error, "stopping, for lack of a TUN device");
    memcpy(tun, answer.body, sizeof *tun);
    tun->fd = answer.fd;
    tun->index = 0;
    return true;
}

/* The status */

static void send_status(const struct namespace_setup *setup)
{
    const struct prefix_list *own = &setup->config->own_routes;
    json_t *routes = host_report_list_networks(own->items, own->count);
    json_t *host = json_pack("{sb so sO* sO sI}", "rootless", true, "routes", routes, "limits",
                             setup->limits, "forwards", setup->forwards, "forwards_left_out",
                             (json_int_t)setup->forwards_left_out);
    host_report_send(setup->worker, host);
}

static void on_status_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    send_status(timer->data);
}

static void add_forward(struct namespace_setup *setup, const struct ipc_forward *forward)
{
    json_t *entry = json_pack("{ss ss?}", "option", forward->option, "problem",
                              forward->problem[0] != '\0' ? forward->problem : NULL);
    setup->forwards_text_size += json_dumpb(entry, NULL, 0, JSON_COMPACT) + strlen(",");
    if (setup->forwards_text_size > FORWARDS_TEXT_MAX ||
        json_array_append(setup->forwards, entry) < 0)
        setup->forwards_left_out++;
    json_decref(entry);
    timer_schedule(setup->worker->loop, &setup->status_due, status_delay_seconds);
}

void namespace_setup_update(struct namespace_setup *setup)
{
    json_t *limits = rootless_limits_find(setup->config, setup->limits);
    bool changed = !json_equal(limits, setup->limits);
    json_decref(setup->limits);
    setup->limits = limits;
    if (changed)
        send_status(setup);
}

/* The command */

static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct namespace_setup *setup = watcher->data;
    struct channel_message message;
    enum channel_result result = channel_receive(watcher->fd, &message, false);
    if (result == CHANNEL_MESSAGE && message.size == sizeof(struct ipc_forward))
        add_forward(setup, (const struct ipc_forward *)message.body);
    if (result != CHANNEL_CLOSED)
        return;
    ev_io_stop(loop, watcher);
    if (!setup->worker->stopping)
        worker_process_stop(setup->worker);
}

/* Leaves out those of an IP version that the tunnel lacks, so that programs try the other. */
static void add_routes(struct ipc_network *network, const struct prefix *routes, size_t count)
{
    for (const struct prefix *route = routes; route < routes + count; route++) {
        bool usable = false;
        for (size_t i = 0; i < network->address_count; i++)
            usable |= network->addresses[i].ip.version == route->ip.version;
        if (usable && network->route_count < COUNT_OF(network->routes))
            network->routes[network->route_count++] = *route;
    }
}

static void send_network(const struct namespace_setup *setup)
{
    static const struct prefix everything[] = {{.ip.version = 4}, {.ip.version = 6}};
    const struct settings *settings = &setup->settings;
    struct ipc_network network = {.mtu = settings->mtu,
                                  .full_tunnel = setup->full_tunnel,
                                  .address_count = settings->address_count,
                                  .server_address_count = settings->server_address_count,
                                  .dns_count = settings->dns_count};
    memcpy(network.addresses, settings->addresses, sizeof network.addresses);
    memcpy(network.server_addresses, settings->server_addresses, sizeof network.server_addresses);
    for (size_t i = 0; i < settings->dns_count; i++)
        network.dns[i] = settings->dns[i].ip;
    add_routes(&network, everything, setup->full_tunnel ? COUNT_OF(everything) : 0);
    add_routes(&network, settings->dns, settings->dns_count);
    add_routes(&network, settings->routes, settings->route_count);
    if (setup->config->own_routes.count > 0)
        add_routes(&network, setup->config->own_routes.items, setup->config->own_routes.count);
    /* If it has ended, the channel will say so. */
    (void)!channel_send(setup->channel.fd, TO_COMMAND_NETWORK, &network, sizeof network, -1);
}

void namespace_setup_take_settings(struct namespace_setup *setup, const struct settings *settings)
{
    if (settings->subnet_count > 0 && setup->settings.subnet_count == 0)
        log_line("warning: the server routes %s to this client, and only dtlsvpnd can pass that on",
                 prefix_text(&settings->subnets[0]).text);
    setup->settings = *settings;
    send_network(setup);
}

void namespace_setup_set_config(struct namespace_setup *setup, const struct config *config)
{
    const struct prefix_list *routes = &config->own_routes;
    setup->config = config;
    worker_process_send(setup->worker, TO_WORKER_ROUTES, routes->items,
                        routes->count * sizeof *routes->items, -1);
    send_status(setup);
    if (setup->settings.address_count > 0)
        send_network(setup);
}

const struct settings *namespace_setup_settings(const struct namespace_setup *setup)
{
    return &setup->settings;
}

struct namespace_setup *namespace_setup_start(struct worker_process *worker,
                                              const struct config *config, int channel)
{
    struct namespace_setup *setup = calloc(1, sizeof *setup);
    if (!setup)
        return NULL;
    setup->worker = worker;
    setup->full_tunnel = config->full_tunnel;
    setup->forwards = json_array();
    setup->limits = rootless_limits_find(config, NULL);
    ev_io_init(&setup->channel, on_channel, channel, EV_READ);
    ev_init(&setup->status_due, on_status_due);
    setup->channel.data = setup->status_due.data = setup;
    ev_io_start(worker->loop, &setup->channel);
    namespace_setup_set_config(setup, config);
    return setup;
}

void namespace_setup_stop(struct namespace_setup *setup)
{
    if (!setup)
        return;
    ev_io_stop(setup->worker->loop, &setup->channel);
    ev_timer_stop(setup->worker->loop, &setup->status_due);
    json_decref(setup->limits);
    json_decref(setup->forwards);
    free(setup);
}
