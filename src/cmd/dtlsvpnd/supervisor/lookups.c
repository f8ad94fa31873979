/* Opens a socket to each name server on each link that leads to it. The answers are for the carrier
 * to read. */
#include "lookups.h"

#include "../lookup_order.h"
#include "links.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/scope.h"
#include "dtlsvpn/host/return_route.h"
#include "dtlsvpn/host/udp.h"

#include <arpa/nameser.h>
#include <stdlib.h>
#include <unistd.h>

/* Longer than a look-up takes. */
static const ev_tstamp way_seconds = 10;

/* The way back from one name server. */
struct way {
    struct uplink uplink;
    uint16_t port;
};

struct name {
    char host[HOST_NAME_LENGTH_MAX + 1]; /* as the carrier has it */
    struct way ways[NAME_SERVERS_MAX];
    size_t way_count;
    ev_timer expiry;
};

struct lookups {
    struct supervisor *supervisor;
    uint32_t mark;
    struct name names[ENDPOINTS_MAX];
    size_t count;
};

static void close_ways(struct ev_loop *loop, struct name *name)
{
    ev_timer_stop(loop, &name->expiry);
    for (size_t i = 0; i < name->way_count; i++)
        if (name->ways[i].uplink.index != 0)
            return_route_remove(&name->ways[i].uplink, name->ways[i].port);
    name->way_count = 0;
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    close_ways(loop, timer->data);
}

/* An uplink of index 0 leaves the choice to the kernel. */
static void open_way(struct lookups *lookups, const struct lookup_order *order,
                     const struct uplink *uplink)
{
    struct name *name = &lookups->names[order->endpoint];
    struct endpoint local;
    struct error error;
    int fd;
    if (name->way_count == NAME_SERVERS_MAX ||
        !udp_connect_marked(uplink->index, lookups->mark, &uplink->remote, &fd, &local, &error))
        return;
    name->ways[name->way_count++] = (struct way){*uplink, local.port};
    bool verbose = lookups->supervisor->invocation->verbose;
    if (uplink->index != 0 && !return_route_set(uplink, local.port, &error) && verbose)
        error_report(&error);
    if (verbose)
        log_line("asking %s for %s from %s", ip_text(&uplink->remote.ip).text, name->host,
                 ip_text(&local.ip).text);
    supervisor_order(lookups->supervisor, ORDER_LOOKUP, order, sizeof *order, fd);
    close(fd);
}

/* A server on a link's own network is asked there alone. */
static void open_ways(struct lookups *lookups, const struct lookup_order *order,
                      const struct ip_address *server)
{
    struct endpoint remote = {*server, NS_DEFAULTPORT};
    struct uplink_policy policy = links_policy(lookups->supervisor, lookups->mark);
    struct uplink_list list;
    struct error ignored;
    if (ip_scope(server) == SCOPE_HOST || !uplinks_find(&policy, &remote, 1, &list, &ignored) ||
        list.count == 0) {
        open_way(lookups, order, &(struct uplink){.remote = remote});
        return;
    }
    bool near = false;
    for (size_t i = 0; i < list.count; i++)
        near |= list.items[i].gateway.version == 0 && ip_scope(server) != SCOPE_GLOBAL;
    for (const struct uplink *uplink = list.items; uplink < list.items + list.count; uplink++)
        if (uplink->carrier && (!near || uplink->gateway.version == 0))
            open_way(lookups, order, uplink);
}

bool lookups_grant(struct lookups *lookups, struct bytes request, const struct settings *in_force)
{
    if (request.size != 1 || request.data[0] >= lookups->count)
        return false;
    struct lookup_order order = {.endpoint = request.data[0]};
    struct name *name = &lookups->names[order.endpoint];
    struct ev_loop *loop = lookups->supervisor->loop;
    close_ways(loop, name);
    order.address_count = name_sources_read_hosts(name->host, order.addresses);
    if (order.address_count == 0) {
        name_sources_search(name->host, &order.names);
        struct name_servers servers;
        if (in_force)
            name_sources_uplink_servers(in_force->dns, in_force->dns_count, &servers);
        else
            name_sources_host_servers(&servers);
        for (size_t i = 0; i < servers.count; i++)
            open_ways(lookups, &order, &servers.items[i]);
        ev_timer_set(&name->expiry, way_seconds, 0);
        ev_timer_start(loop, &name->expiry);
    }
    supervisor_order(lookups->supervisor, ORDER_LOOKUP, &order, sizeof order, -1);
    return true;
}

struct lookups *lookups_start(struct supervisor *supervisor, uint32_t mark)
{
    struct lookups *lookups = calloc(1, sizeof *lookups);
    if (!lookups)
        return NULL;
    lookups->supervisor = supervisor;
    lookups->mark = mark;
    lookups->count = supervisor->config->endpoint_count;
    for (size_t i = 0; i < lookups->count; i++) {
        struct name *name = &lookups->names[i];
        memcpy(name->host, supervisor->config->endpoints[i].host, sizeof name->host);
        ev_init(&name->expiry, on_expiry);
        name->expiry.data = name;
    }
    return lookups;
}

void lookups_stop(struct lookups *lookups)
{
    for (size_t i = 0; lookups && i < lookups->count; i++)
        close_ways(lookups->supervisor->loop, &lookups->names[i]);
    free(lookups);
}
