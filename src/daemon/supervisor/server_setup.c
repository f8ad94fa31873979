/* Sets a server up on its host, and keeps it so. */
#include "server_setup.h"

#include "clients_watch.h"
#include "daemon/client_table.h"
#include "gateway.h"
#include "last_seen_store.h"
#include "node_routes.h"
#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/doctor/gateway_checks.h"
#include "dtlsvpn/host/io/tcp.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "dtlsvpn/host/netlink/uplinks.h"
#include "dtlsvpn/state/receipts.h"

#include <stdlib.h>
#include <unistd.h>

/* A busy host's links and routes change all the time. */
static const ev_tstamp upkeep_seconds = 1;

enum { LISTEN_TRIES = 10, LISTEN_PAUSE_US = 30000 };

struct server_setup {
    struct ev_loop *loop;
    struct worker_process *worker;
    struct config *config;
    const struct tun *tun;
    const struct workers_setup *workers;
    struct node_routes *routes; /* in a cluster */
    struct gateway *gateway;
    struct clients_watch *watch;
    struct last_seen_store *last_seen;
    struct uplink_monitor *monitor;
    ev_io announcements;
    ev_timer upkeep;
    ev_periodic expiry;
    bool receipts_fail; /* which has been logged */
};

/* With `restore`, only puts back what is missing. */
static bool configure_interface(const struct server_setup *setup, bool restore, struct error *error)
{
    const struct config *config = setup->config;
    size_t count = 0;
    size_t routed = setup->routes ? 0 : config->client_count; /* a node routes those it has */
    for (size_t i = 0; i < routed; i++)
        count += config->clients[i].subnets.count;
    struct prefix *subnets = calloc(count + 1, sizeof *subnets);
    if (!subnets)
        return fail(error, "out of memory");
    struct interface_plan plan = {
        config->mtu, config->addresses.items, config->addresses.count, subnets,
        0,           SERVER_TUN_QUEUE_LENGTH};
    for (size_t i = 0; i < routed; i++)
        for (size_t j = 0; j < config->clients[i].subnets.count; j++)
            subnets[plan.route_count++] = config->clients[i].subnets.items[j];
    if (restore)
        interface_restore(setup->tun->index, &plan);
    else
        gateway_check_clashes(config, setup->tun->index);
    bool done = restore || interface_configure(setup->tun->index, &plan, error);
    node_routes_update(setup->routes, config, !restore);
    free(subnets);
    return done;
}

/* A periodic watcher, since the time of day can jump. */
static void schedule_expiry(struct server_setup *setup, time_t now)
{
    const struct config *config = setup->config;
    int64_t next = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        int64_t expires = config->clients[i].access.expires;
        if (expires > now && (next == 0 || expires < next))
            next = expires;
    }
    ev_periodic_stop(setup->loop, &setup->expiry);
    ev_periodic_set(&setup->expiry, (ev_tstamp)next, 0, NULL);
    if (next != 0)
        ev_periodic_start(setup->loop, &setup->expiry);
}

/* Failure is fatal, since the old list may admit clients that have been revoked. */
void server_setup_send_clients(struct server_setup *setup)
{
    time_t now = (time_t)ev_time();
    const struct last_seen_table *seen =
        last_seen_store_set_clients(setup->last_seen, setup->config);
    int fd = seen ? client_table_pack(setup->config, seen, now) : -1;
    if (fd < 0) {
        log_at(LOG_ERR, "cannot pass on the list of clients: %m");
        worker_process_kill(setup->worker);
        return;
    }
    worker_process_send_fd(setup->worker, TO_WORKER_CLIENTS, 0, fd);
    schedule_expiry(setup, now);
}

bool server_setup_take_last_seen(struct server_setup *setup, struct bytes report)
{
    return last_seen_store_take(setup->last_seen, report);
}

void server_setup_take_event(struct server_setup *setup, const struct hook_event *event)
{
    if (event->hook == HOOK_UP)
        node_routes_client_up(setup->routes, setup->config, event->peer);
    else if (event->hook == HOOK_DOWN)
        node_routes_client_down(setup->routes, event->peer);
}

static void on_expiry(struct ev_loop *loop, ev_periodic *watcher, int events)
{
    (void)loop, (void)events;
    server_setup_send_clients(watcher->data);
}

bool server_setup_take_receipt(struct server_setup *setup, struct bytes request)
{
    struct reader reader = reader_of(request);
    uint32_t id = read_u32(&reader);
    bool learned = read_u8(&reader) != 0;
    char name[PEER_NAME_MAX + 1] = "";
    read_copy(&reader, name, MIN(reader.left, sizeof name - 1));
    const struct config_client *client = clients_find(setup->config, name);
    if (client && id != 0 && id == setup->config->rotation.id) { /* or a reload has overtaken it */
        struct error error;
        bool done = receipts_set(setup->config, client, learned, &error);
        if (!done && !setup->receipts_fail)
            log_line("warning: `dtlsvpn rotate --finish` will not know that %s is ready: %s", name,
                     error.message);
        setup->receipts_fail = !done;
    }
    return reader_done(&reader);
}

void server_setup_set_config(struct server_setup *setup, struct config *config)
{
    setup->config = config;
    gateway_set_config(setup->gateway, config);
}

bool server_setup_apply(struct server_setup *setup, struct error *error)
{
    clients_watch_follow(setup->watch, setup->config);
    server_setup_send_clients(setup);
    workers_setup_steer_clients(setup->workers, setup->config);
    return configure_interface(setup, false, error) && gateway_apply(setup->gateway, error);
}

void server_setup_refresh_clients(struct server_setup *setup)
{
    struct error error;
    clients_refresh(setup->config);
    if (!server_setup_apply(setup, &error))
        error_report(&error);
}

static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    const struct server_setup *setup = timer->data;
    struct error error;
    if (!configure_interface(setup, true, &error))
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct server_setup *setup = watcher->data;
    uplink_monitor_drain(setup->monitor);
    timer_schedule(setup->loop, &setup->upkeep, upkeep_seconds);
}

/* For a network manager that deletes what it has not made. */
static bool begin_upkeep(struct server_setup *setup, struct error *error)
{
    setup->monitor = uplink_monitor_new(error);
    if (!setup->monitor)
        return false;
    ev_io_init(&setup->announcements, on_announcement, uplink_monitor_fd(setup->monitor), EV_READ);
    ev_init(&setup->upkeep, on_upkeep);
    setup->announcements.data = setup->upkeep.data = setup;
    ev_io_start(setup->loop, &setup->announcements);
    return true;
}

static bool open_socket(const struct config *config, enum transport transport, uint16_t version,
                        int *fd, struct error *error)
{
    if (transport == TRANSPORT_UDP)
        return udp_listen(version, config->listen_port, fd, error);
    struct endpoint local = config->tcp_listen;
    local.ip.version = local.ip.version ?: version;
    *fd = -1;
    return local.port == 0 || local.ip.version != version || tcp_listen(&local, fd, error);
}

/* A daemon that was killed a moment ago may still hold the port. */
static bool listen_on(const struct server_setup *setup, enum transport transport, uint16_t version,
                      struct error *error)
{
    int fd;
    for (int tries = 1; !open_socket(setup->config, transport, version, &fd, error); tries++) {
        if (tries == LISTEN_TRIES)
            return false;
        usleep(LISTEN_PAUSE_US);
    }
    if (fd >= 0 && transport == TRANSPORT_UDP)
        return workers_setup_send_sockets(setup->workers, fd, setup->worker, error);
    if (fd >= 0)
        worker_process_send_fd(setup->worker, TO_WORKER_LISTENER, version, fd);
    return true;
}

static bool listen_on_all(const struct server_setup *setup, struct error *error)
{
    const struct config *config = setup->config;
    for (enum transport each = 0; each < TRANSPORT_COUNT; each++)
        if (!listen_on(setup, each, 4, error) || !listen_on(setup, each, 6, error))
            return false;
    log_line("listening on UDP port %u as %s on %s, for %zu client%s", config->listen_port,
             ip_text(&config->addresses.items[0].ip).text, setup->tun->name, config->client_count,
             config->client_count == 1 ? "" : "s");
    if (setup->workers->count > 1)
        log_line("%zu workers share the clients", setup->workers->count);
    if (config->node != 0)
        log_line("this is node %u of a cluster", config->node);
    if (config->tcp_listen.ip.version != 0)
        log_line("listening for TCP on %s too", endpoint_text(&config->tcp_listen).text);
    else if (config->tcp_listen.port != 0)
        log_line("listening on TCP port %u too", config->tcp_listen.port);
    return true;
}

struct server_setup *server_setup_start(struct worker_process *worker, const char *file,
                                        struct config *config, const struct tun *tun,
                                        const struct workers_setup *workers,
                                        void (*on_clients_changed)(void *context), void *context,
                                        struct error *error)
{
    struct server_setup *setup = calloc(1, sizeof *setup);
    if (!setup) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    *setup = (struct server_setup){worker->loop, worker, config, .tun = tun, .workers = workers};
    ev_init(&setup->expiry, on_expiry);
    setup->expiry.data = setup;
    setup->watch = clients_watch_new(setup->loop, on_clients_changed, context);
    setup->last_seen = last_seen_store_new(setup->loop, file);
    setup->gateway = gateway_new(setup->loop, config, tun, &worker->stopping, error);
    if (!setup->gateway || (!(setup->watch && setup->last_seen) && !fail(error, "out of memory")) ||
        (config->node != 0 && !(setup->routes = node_routes_new(tun->index, error))) ||
        !begin_upkeep(setup, error) || !server_setup_apply(setup, error) ||
        !listen_on_all(setup, error)) {
        server_setup_stop(setup);
        return NULL;
    }
    return setup;
}

void server_setup_stop(struct server_setup *setup)
{
    if (!setup)
        return;
    if (setup->monitor) {
        ev_timer_stop(setup->loop, &setup->upkeep);
        ev_io_stop(setup->loop, &setup->announcements);
    }
    ev_periodic_stop(setup->loop, &setup->expiry);
    uplink_monitor_free(setup->monitor);
    clients_watch_free(setup->watch);
    gateway_free(setup->gateway);
    node_routes_free(setup->routes);
    last_seen_store_stop(setup->last_seen);
    free(setup);
}
