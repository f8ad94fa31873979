/* Keeps one UDP socket open for each uplink and server address, and offers them to the worker,
 * together with the routes for TCP. */
#include "uplink_sockets.h"

#include "tcp_routes.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/neighbours.h"
#include "dtlsvpn/host/netlink/return_route.h"
#include "dtlsvpn/host/process/nested_loop.h"
#include "dtlsvpn/multipath/transport_rank.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Long enough for one change's announcements to have come, and no longer. */
static const ev_tstamp settle_seconds = 0.002;
/* Long enough for the worker to have stopped sending on a link. */
static const ev_tstamp quiet_seconds = 0.05;
static const ev_tstamp retry_seconds = 1;

struct uplink_socket {
    struct uplink uplink;
    struct endpoint local;
    uint16_t id;
};

struct socket_list {
    struct uplink_socket items[PATHS_MAX];
    size_t count;
};

struct uplink_sockets {
    struct ev_loop *loop;
    struct uplink_sockets_options options;
    struct uplink_monitor *monitor;
    ev_io announcements;
    ev_timer review;
    struct config_host hosts[HOSTS_MAX]; /* as the worker has them */
    size_t host_count;
    struct server_address {
        struct ip_address ip;
        uint16_t ports[TRANSPORT_COUNT];
    } servers[SERVER_ADDRESSES_MAX];
    size_t server_count;
    struct socket_list open;
    struct tcp_routes tcp;
    uint16_t last_id;
    bool want_fresh;
    unsigned failures; /* reviews in a row */
    struct path_spec offered[OFFERS_MAX];
    size_t offered_count;    /* SIZE_MAX before the first offer */
    char excluded[IFNAMSIZ]; /* as the worker has it */
};

static const struct uplink_socket *find_id(const struct socket_list *list, uint16_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].id == id)
            return &list->items[i];
    return NULL;
}

static uint16_t next_socket_id(struct uplink_sockets *sockets)
{
    do
        sockets->last_id++;
    while (sockets->last_id == 0 || find_id(&sockets->open, sockets->last_id) ||
           tcp_routes_have_socket(&sockets->tcp, sockets->last_id));
    return sockets->last_id;
}

/* Returns -1 on failure. */
static int open_socket(const struct uplink *uplink, uint32_t mark, struct endpoint *local,
                       struct error *error)
{
    local->ip = uplink->local;
    int fd = udp_open(uplink->index, mark, &local->ip, &local->port);
    /* If this fails, the review says so when it sets all the return routes. */
    if (fd >= 0 && uplink->steered)
        (void)!return_route_set(uplink, local->port, error);
    if (fd >= 0 && udp_connect(fd, &uplink->remote))
        return fd;
    error_set(error, EXIT_FAILURE, "cannot open a socket to %s: %m",
              endpoint_text(&uplink->remote).text);
    if (fd >= 0) {
        return_route_remove(uplink, local->port);
        close(fd);
    }
    return -1;
}

static bool keep_or_open(struct uplink_sockets *sockets, const struct uplink *uplink,
                         struct uplink_socket *entry, struct error *error)
{
    for (size_t i = 0; i < sockets->open.count && !sockets->want_fresh; i++) {
        if (uplink_continues(&sockets->open.items[i].uplink, uplink)) {
            *entry = sockets->open.items[i];
            entry->uplink = *uplink;
            return true;
        }
    }
    int fd = open_socket(uplink, sockets->options.policy->mark, &entry->local, error);
    if (fd < 0)
        return false;
    entry->uplink = *uplink;
    entry->id = next_socket_id(sockets);
    worker_process_send_fd(sockets->options.worker, TO_WORKER_SOCKET, entry->id, fd);
    if (sockets->options.verbose)
        log_at(LOG_DEBUG, "opened a socket on %s from %s to %s", uplink->name,
               endpoint_text(&entry->local).text, endpoint_text(&uplink->remote).text);
    return true;
}

static void describe_offer(struct path_spec *spec, const struct uplink *uplink, struct flow flow)
{
    snprintf(spec->link, sizeof spec->link, "%s", uplink->name);
    spec->flow = flow;
    spec->flow.remote = uplink->remote;
    spec->rank = uplink->rank;
    spec->link_mtu = uplink->mtu;
    spec->carrier = uplink->carrier;
    spec->on_link = uplink->gateway.version == 0;
    spec->metered = uplink->metered;
    spec->has_quota = uplink->has_quota;
}

static void offer(struct uplink_sockets *sockets)
{
    struct path_spec offers[OFFERS_MAX];
    memset(offers, 0, sizeof offers); /* padding too, for the comparison */
    size_t count = 0;
    for (size_t i = 0; i < sockets->open.count; i++) {
        const struct uplink_socket *entry = &sockets->open.items[i];
        describe_offer(&offers[count++], &entry->uplink,
                       (struct flow){.local = entry->local, .socket = entry->id});
    }
    for (size_t i = 0; i < sockets->tcp.count; i++) {
        const struct tcp_route_entry *entry = &sockets->tcp.items[i];
        describe_offer(&offers[count++], &entry->uplink,
                       (struct flow){.local.ip = entry->uplink.local,
                                     .socket = entry->id,
                                     .transport = TRANSPORT_TCP});
    }
    transport_rank(offers, sockets->open.count, count);
    if (count == sockets->offered_count &&
        memcmp((uint8_t *)offers, (uint8_t *)sockets->offered, sizeof offers) == 0)
        return;
    memcpy(sockets->offered, offers, sizeof offers);
    sockets->offered_count = count;
    worker_process_send(sockets->options.worker, TO_WORKER_PATHS, offers, count * sizeof *offers,
                        -1);
}

static void replace_list(struct uplink_sockets *sockets, const struct socket_list *fresh)
{
    struct socket_list old = sockets->open;
    sockets->open = *fresh;
    for (size_t i = 0; i < old.count; i++)
        if (!find_id(fresh, old.items[i].id))
            return_route_remove(&old.items[i].uplink, old.items[i].local.port);
}

static bool find_uplinks(const struct uplink_sockets *sockets, const struct uplink_policy *policy,
                         enum transport transport, struct uplink_list *found, struct error *error)
{
    struct endpoint remotes[SERVER_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < sockets->server_count; i++) {
        const struct server_address *server = &sockets->servers[i];
        remotes[count] = (struct endpoint){server->ip, server->ports[transport]};
        size_t first = 0;
        while (!endpoint_equal(&remotes[first], &remotes[count]))
            first++;
        count += first == count && remotes[count].port != 0;
    }
    return uplinks_find(policy, remotes, count, found, error);
}

/* Tells the worker, when there is no path, of a link that would be one but for `exclude`. */
static void name_excluded_link(struct uplink_sockets *sockets)
{
    struct uplink_policy any_link = *sockets->options.policy;
    any_link.exclude.count = 0;
    struct uplink_list found = {.count = 0};
    struct error ignored;
    if (sockets->options.policy->exclude.count > 0 && sockets->open.count == 0 &&
        sockets->tcp.count == 0 &&
        find_uplinks(sockets, &any_link, TRANSPORT_UDP, &found, &ignored) && found.count == 0)
        find_uplinks(sockets, &any_link, TRANSPORT_TCP, &found, &ignored);
    char name[IFNAMSIZ] = "";
    if (found.count > 0)
        memcpy(name, found.items[0].name, sizeof name);
    if (strcmp(name, sockets->excluded) == 0)
        return;
    memcpy(sockets->excluded, name, sizeof name);
    worker_process_send(sockets->options.worker, TO_WORKER_EXCLUDED_LINK, name, sizeof name, -1);
    sockets->offered_count = SIZE_MAX; /* so that the worker says anew what is wrong */
}

static bool drop_waiting(const struct uplink *uplink)
{
    if (!uplink->carrier)
        neighbour_drop_waiting(uplink->index, uplink->gateway.version != 0 ? &uplink->gateway
                                                                           : &uplink->remote.ip);
    return !uplink->carrier;
}

/* What was sent as a link lost its carrier waits for the gateway to answer, and would leave on the
 * link's next network. Returns the number of such uplinks. */
static size_t drop_waiting_without_carrier(const struct uplink_sockets *sockets)
{
    size_t count = 0;
    for (size_t i = 0; i < sockets->open.count; i++)
        count += drop_waiting(&sockets->open.items[i].uplink);
    for (size_t i = 0; i < sockets->tcp.count; i++)
        count += drop_waiting(&sockets->tcp.items[i].uplink);
    return count;
}

/* Does what it can. Returns false if something failed. */
static bool review(struct uplink_sockets *sockets, struct error *error)
{
    const struct uplink_policy *policy = sockets->options.policy;
    struct uplink_list found, found_for_tcp;
    if (!find_uplinks(sockets, policy, TRANSPORT_UDP, &found, error) ||
        !find_uplinks(sockets, policy, TRANSPORT_TCP, &found_for_tcp, error))
        return false;

    assert(found.count <= PATHS_MAX);
    bool clean = tcp_routes_update(&sockets->tcp, &found_for_tcp, error);
    struct socket_list fresh = {.count = 0};
    for (size_t i = 0; i < found.count; i++) {
        struct uplink_socket *entry = &fresh.items[fresh.count];
        if (!keep_or_open(sockets, &found.items[i], entry, error)) {
            clean = false;
            continue;
        }
        fresh.count++;
        if (entry->uplink.carrier)
            clean &= return_route_set(&entry->uplink, entry->local.port, error);
    }
    sockets->want_fresh = false;
    replace_list(sockets, &fresh);
    if (clean)
        name_excluded_link(sockets);
    offer(sockets);
    return clean;
}

static void review_after(struct uplink_sockets *sockets, ev_tstamp seconds)
{
    struct ev_loop *loop = sockets->loop;
    if (ev_is_active(&sockets->review) && ev_timer_remaining(loop, &sockets->review) <= seconds)
        return;
    ev_timer_stop(loop, &sockets->review);
    ev_timer_set(&sockets->review, seconds, 0);
    ev_timer_start(loop, &sockets->review);
}

/* A link that changes during a review makes it fail once, so only the second failure is logged. */
static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct uplink_sockets *sockets = timer->data;
    struct error error;
    size_t without_carrier = drop_waiting_without_carrier(sockets);
    bool clean = review(sockets, &error);
    if (drop_waiting_without_carrier(sockets) > without_carrier)
        review_after(sockets, quiet_seconds);
    if (clean)
        sockets->failures = 0;
    else if (++sockets->failures == 1)
        review_after(sockets, retry_seconds);
    else if (sockets->failures == 2)
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct uplink_sockets *sockets = watcher->data;
    uplink_monitor_drain(sockets->monitor);
    sockets->options.on_host_changed(sockets->options.context);
    uplink_sockets_review(sockets, false);
}

void uplink_sockets_review(struct uplink_sockets *sockets, bool fresh)
{
    sockets->want_fresh |= fresh;
    if (sockets->server_count > 0)
        review_after(sockets, settle_seconds);
}

void uplink_sockets_set_hosts(struct uplink_sockets *sockets, const struct config_host *hosts,
                              size_t count)
{
    memcpy(sockets->hosts, hosts, count * sizeof *hosts);
    sockets->host_count = count;
}

bool uplink_sockets_set_servers(struct uplink_sockets *sockets, struct bytes request)
{
    struct reader reader = reader_of(request);
    size_t count = 0;
    for (; reader.left > 0 && count < SERVER_ADDRESSES_MAX; count++) {
        uint8_t index = read_u8(&reader);
        struct ip_address ip = read_ip(&reader);
        struct ip_address literal;
        if (index >= sockets->host_count ||
            (ip_parse(sockets->hosts[index].name, &literal) && !ip_equal(&literal, &ip)))
            return false;
        struct server_address *server = &sockets->servers[count];
        server->ip = ip;
        memcpy(server->ports, sockets->hosts[index].ports, sizeof server->ports);
    }
    sockets->server_count = count;
    uplink_sockets_review(sockets, false);
    return reader_done(&reader);
}

bool uplink_sockets_dial(struct uplink_sockets *sockets, struct bytes request)
{
    struct reader reader = reader_of(request);
    uint32_t route_id = read_u32(&reader);
    struct tcp_dial how = {.node_choice = read_u16(&reader)};
    how.small_segments = read_u8(&reader) != 0;
    if (!reader_done(&reader))
        return false;
    tcp_routes_dial(&sockets->tcp, route_id, &how, next_socket_id(sockets),
                    sockets->options.policy->mark, sockets->options.worker);
    return true;
}

size_t uplink_sockets_list_servers(const struct uplink_sockets *sockets,
                                   struct ip_address list[SERVER_ADDRESSES_MAX])
{
    for (size_t i = 0; i < sockets->server_count; i++)
        list[i] = sockets->servers[i].ip;
    return sockets->server_count;
}

size_t uplink_sockets_list_addresses(const struct uplink_sockets *sockets,
                                     struct ip_address list[UPLINK_ADDRESSES_MAX])
{
    size_t count = uplink_sockets_list_servers(sockets, list);
    for (size_t i = 0; i < sockets->open.count; i++)
        list[count++] = sockets->open.items[i].uplink.gateway;
    for (size_t i = 0; i < sockets->tcp.count; i++)
        list[count++] = sockets->tcp.items[i].uplink.gateway;
    return count;
}

struct uplink_sockets *uplink_sockets_start(const struct uplink_sockets_options *options,
                                            struct error *error)
{
    struct uplink_sockets *sockets = calloc(1, sizeof *sockets);
    if (!sockets) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    sockets->monitor = uplink_monitor_new(error);
    if (!sockets->monitor) {
        free(sockets);
        return NULL;
    }
    sockets->loop = options->worker->loop;
    sockets->options = *options;
    sockets->offered_count = SIZE_MAX;
    if (!options->policy->rootless)
        return_route_sweep();
    ev_io_init(&sockets->announcements, on_announcement, uplink_monitor_fd(sockets->monitor),
               EV_READ);
    ev_init(&sockets->review, on_review);
    sockets->announcements.data = sockets->review.data = sockets;
    ev_io_start(sockets->loop, &sockets->announcements);
    nested_loop_add(&sockets->announcements);
    nested_loop_add(&sockets->review);
    return sockets;
}

void uplink_sockets_stop(struct uplink_sockets *sockets)
{
    if (!sockets)
        return;
    replace_list(sockets, &(struct socket_list){.count = 0});
    tcp_routes_clear(&sockets->tcp);
    ev_timer_stop(sockets->loop, &sockets->review);
    ev_io_stop(sockets->loop, &sockets->announcements);
    nested_loop_remove(&sockets->announcements);
    nested_loop_remove(&sockets->review);
    uplink_monitor_free(sockets->monitor);
    free(sockets);
}
