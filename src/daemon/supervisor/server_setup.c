/* Sets a server up on its host, and keeps it so. */
#include "supervisor.h"

#include "../enrolment.h"
#include "clients_watch.h"
#include "gateway.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/interface.h"
#include "dtlsvpn/host/nearby.h"
#include "dtlsvpn/host/udp.h"
#include "dtlsvpn/host/uplinks.h"

#include <stdlib.h>
#include <unistd.h>

/* A busy host's links and routes change all the time. */
static const ev_tstamp upkeep_seconds = 1;

enum { LISTEN_TRIES = 10, LISTEN_PAUSE_US = 30000 };

struct serving {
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
        nearby_find_clash(supervisor->tun.index, plan->routes, plan->route_count);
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
static void plan_expiry(struct serving *serving, time_t now)
{
    const struct config *config = serving->supervisor->config;
    int64_t next = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        int64_t expires = config->clients[i].access.expires;
        if (expires > now && (next == 0 || expires < next))
            next = expires;
    }
    ev_periodic_stop(serving->supervisor->loop, &serving->expiry);
    ev_periodic_set(&serving->expiry, (ev_tstamp)next, 0, NULL);
    if (next != 0)
        ev_periodic_start(serving->supervisor->loop, &serving->expiry);
}

/* To go on with the old list would be to admit whom the administrator has shut out. */
void serving_enrol(struct serving *serving)
{
    struct supervisor *supervisor = serving->supervisor;
    time_t now = (time_t)ev_time();
    int fd = enrolment_pack(supervisor->config, now);
    if (fd < 0) {
        log_line("cannot pass on the list of clients: %m");
        supervisor_give_up(supervisor);
        return;
    }
    supervisor_hand_over(supervisor, ORDER_ENROL, 0, fd);
    plan_expiry(serving, now);
}

static void on_expiry(struct ev_loop *loop, ev_periodic *watcher, int events)
{
    (void)loop, (void)events;
    serving_enrol(watcher->data);
}

bool serving_apply(struct serving *serving, struct error *error)
{
    clients_watch_follow(serving->watch);
    serving_enrol(serving);
    return configure_interface(serving->supervisor, false, error) &&
           gateway_apply(serving->gateway, error);
}

void serving_refresh_clients(struct serving *serving)
{
    struct error error;
    clients_refresh(serving->supervisor->config);
    if (!serving_apply(serving, &error))
        error_report(&error);
}

static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    const struct serving *serving = timer->data;
    struct error error;
    if (!configure_interface(serving->supervisor, true, &error))
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct serving *serving = watcher->data;
    uplink_monitor_drain(serving->monitor);
    supervisor_plan(serving->supervisor, &serving->upkeep, upkeep_seconds);
}

/* For a network manager that deletes what it has not made. */
static bool begin_upkeep(struct serving *serving, struct error *error)
{
    serving->monitor = uplink_monitor_new(error);
    if (!serving->monitor)
        return false;
    ev_io_init(&serving->announcements, on_announcement, uplink_monitor_fd(serving->monitor),
               EV_READ);
    ev_init(&serving->upkeep, on_upkeep);
    serving->announcements.data = serving->upkeep.data = serving;
    ev_io_start(serving->supervisor->loop, &serving->announcements);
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

struct serving *serving_start(struct supervisor *supervisor, struct error *error)
{
    struct serving *serving = calloc(1, sizeof *serving);
    if (!serving) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    serving->supervisor = supervisor;
    ev_init(&serving->expiry, on_expiry);
    serving->expiry.data = serving;
    serving->watch = clients_watch_new(supervisor);
    serving->gateway = gateway_new(supervisor, error);
    if (!serving->gateway || (!serving->watch && !fail(error, "out of memory")) ||
        !begin_upkeep(serving, error) || !serving_apply(serving, error) ||
        !listen_on(supervisor, 4, error) || !listen_on(supervisor, 6, error)) {
        serving_stop(serving);
        return NULL;
    }
    const struct config *config = supervisor->config;
    log_line("listening on UDP port %u as %s on %s, for %zu client%s", config->listen_port,
             ip_text(&config->addresses.items[0].ip).text, supervisor->tun.name,
             config->client_count, config->client_count == 1 ? "" : "s");
    return serving;
}

void serving_stop(struct serving *serving)
{
    if (!serving)
        return;
    if (serving->monitor) {
        ev_timer_stop(serving->supervisor->loop, &serving->upkeep);
        ev_io_stop(serving->supervisor->loop, &serving->announcements);
    }
    ev_periodic_stop(serving->supervisor->loop, &serving->expiry);
    uplink_monitor_free(serving->monitor);
    clients_watch_free(serving->watch);
    gateway_free(serving->gateway);
    free(serving);
}
