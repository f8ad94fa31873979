/* Sets a server up on its host, and keeps it so. */
#include "supervisor.h"

#include "clients_watch.h"
#include "daemon/client_table.h"
#include "gateway.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "dtlsvpn/host/netlink/local_networks.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <stdlib.h>
#include <unistd.h>

/* A busy host's links and routes change all the time. */
static const ev_tstamp upkeep_seconds = 1;

enum { LISTEN_TRIES = 10, LISTEN_PAUSE_US = 30000 };

struct server_setup {
    struct supervisor *supervisor;
    struct gateway *gateway;
    struct clients_watch *watch;
    struct uplink_monitor *monitor;
    ev_io announcements;
    ev_timer upkeep;
    ev_periodic expiry;
};

static void warn_of_clash(const struct supervisor *supervisor, const struct interface_plan *plan)
{
    const struct prefix *clash =
        local_networks_find_clash(supervisor->tun.index, plan->routes, plan->route_count);
    if (clash)
        log_line("warning: the subnet %s of the client %s is also a network of this host's, which "
                 "wins; renumber one",
                 prefix_text(clash).text, clients_behind(supervisor->config, clash)->name);
}

/* With `restore`, only puts back what is missing. */
static bool configure_interface(const struct supervisor *supervisor, bool restore,
                                struct error *error)
{
    const struct config *config = supervisor->config;
    size_t count = 0;
    for (size_t i = 0; i < config->client_count; i++)
        count += config->clients[i].subnets.count;
    struct prefix *subnets = calloc(count + 1, sizeof *subnets);
    if (!subnets)
        return fail(error, "out of memory");
    struct interface_plan plan = {config->mtu, config->addresses.items, config->addresses.count,
                                  subnets, 0};
    for (size_t i = 0; i < config->client_count; i++)
        for (size_t j = 0; j < config->clients[i].subnets.count; j++)
            subnets[plan.route_count++] = config->clients[i].subnets.items[j];
    if (restore)
        interface_restore(supervisor->tun.index, &plan);
    else
        warn_of_clash(supervisor, &plan);
    bool done = restore || interface_configure(supervisor->tun.index, &plan, error);
    free(subnets);
    return done;
}

/* By the calendar, which can jump. */
static void plan_expiry(struct server_setup *server_setup, time_t now)
{
    const struct config *config = server_setup->supervisor->config;
    int64_t next = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        int64_t expires = config->clients[i].access.expires;
        if (expires > now && (next == 0 || expires < next))
            next = expires;
    }
    ev_periodic_stop(server_setup->supervisor->loop, &server_setup->expiry);
    ev_periodic_set(&server_setup->expiry, (ev_tstamp)next, 0, NULL);
    if (next != 0)
        ev_periodic_start(server_setup->supervisor->loop, &server_setup->expiry);
}

/* To go on with the old list would be to admit whom the administrator has shut out. */
void server_setup_send_clients(struct server_setup *server_setup)
{
    struct supervisor *supervisor = server_setup->supervisor;
    time_t now = (time_t)ev_time();
    int fd = client_table_pack(supervisor->config, now);
    if (fd < 0) {
        log_line("cannot pass on the list of clients: %m");
        supervisor_give_up(supervisor);
        return;
    }
    supervisor_hand_over(supervisor, ORDER_CLIENTS, 0, fd);
    plan_expiry(server_setup, now);
}

static void on_expiry(struct ev_loop *loop, ev_periodic *watcher, int events)
{
    (void)loop, (void)events;
    server_setup_send_clients(watcher->data);
}

bool server_setup_apply(struct server_setup *server_setup, struct error *error)
{
    clients_watch_follow(server_setup->watch);
    server_setup_send_clients(server_setup);
    return configure_interface(server_setup->supervisor, false, error) &&
           gateway_apply(server_setup->gateway, error);
}

void server_setup_refresh_clients(struct server_setup *server_setup)
{
    struct error error;
    clients_refresh(server_setup->supervisor->config);
    if (!server_setup_apply(server_setup, &error))
        error_report(&error);
}

static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    const struct server_setup *server_setup = timer->data;
    struct error error;
    if (!configure_interface(server_setup->supervisor, true, &error))
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct server_setup *server_setup = watcher->data;
    uplink_monitor_drain(server_setup->monitor);
    supervisor_plan(server_setup->supervisor, &server_setup->upkeep, upkeep_seconds);
}

/* For a network manager that deletes what it has not made. */
static bool begin_upkeep(struct server_setup *server_setup, struct error *error)
{
    server_setup->monitor = uplink_monitor_new(error);
    if (!server_setup->monitor)
        return false;
    ev_io_init(&server_setup->announcements, on_announcement,
               uplink_monitor_fd(server_setup->monitor), EV_READ);
    ev_init(&server_setup->upkeep, on_upkeep);
    server_setup->announcements.data = server_setup->upkeep.data = server_setup;
    ev_io_start(server_setup->supervisor->loop, &server_setup->announcements);
    return true;
}

/* A daemon that was killed a moment ago may still hold the port. */
static bool listen_on(struct supervisor *supervisor, uint16_t version, struct error *error)
{
    int fd;
    for (int tries = 1; !udp_listen(version, supervisor->config->listen_port, &fd, error);
         tries++) {
        if (tries == LISTEN_TRIES)
            return false;
        usleep(LISTEN_PAUSE_US);
    }
    if (fd >= 0)
        supervisor_hand_over(supervisor, ORDER_SOCKET, version, fd);
    return true;
}

struct server_setup *server_setup_start(struct supervisor *supervisor, struct error *error)
{
    struct server_setup *server_setup = calloc(1, sizeof *server_setup);
    if (!server_setup) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    server_setup->supervisor = supervisor;
    ev_init(&server_setup->expiry, on_expiry);
    server_setup->expiry.data = server_setup;
    server_setup->watch = clients_watch_new(supervisor);
    server_setup->gateway = gateway_new(supervisor, error);
    if (!server_setup->gateway || (!server_setup->watch && !fail(error, "out of memory")) ||
        !begin_upkeep(server_setup, error) || !server_setup_apply(server_setup, error) ||
        !listen_on(supervisor, 4, error) || !listen_on(supervisor, 6, error)) {
        server_setup_stop(server_setup);
        return NULL;
    }
    const struct config *config = supervisor->config;
    log_line("listening on UDP port %u as %s on %s, for %zu client%s", config->listen_port,
             ip_text(&config->addresses.items[0].ip).text, supervisor->tun.name,
             config->client_count, config->client_count == 1 ? "" : "s");
    return server_setup;
}

void server_setup_stop(struct server_setup *server_setup)
{
    if (!server_setup)
        return;
    if (server_setup->monitor) {
        ev_timer_stop(server_setup->supervisor->loop, &server_setup->upkeep);
        ev_io_stop(server_setup->supervisor->loop, &server_setup->announcements);
    }
    ev_periodic_stop(server_setup->supervisor->loop, &server_setup->expiry);
    uplink_monitor_free(server_setup->monitor);
    clients_watch_free(server_setup->watch);
    gateway_free(server_setup->gateway);
    free(server_setup);
}
