/* The worker closes the sockets without a word, so their return routes go by a timer. */
#include "query_sockets.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/return_route.h"

#include <arpa/nameser.h>
#include <unistd.h>

/* Longer than a look-up takes. */
static const ev_tstamp return_route_seconds = 10;

static void remove_oldest(struct query_sockets *sockets)
{
    return_route_remove(&sockets->routes[0].uplink, sockets->routes[0].port);
    memmove(sockets->routes, sockets->routes + 1, --sockets->count * sizeof *sockets->routes);
}

void query_sockets_clear(struct query_sockets *sockets)
{
    ev_timer_stop(sockets->loop, &sockets->expiry);
    while (sockets->count > 0)
        remove_oldest(sockets);
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    query_sockets_clear(timer->data);
}

void query_sockets_init(struct query_sockets *sockets, struct ev_loop *loop, bool verbose)
{
    *sockets = (struct query_sockets){.loop = loop, .verbose = verbose};
    ev_timer_init(&sockets->expiry, on_expiry, 0, return_route_seconds);
    sockets->expiry.data = sockets;
}

static void add_route(struct query_sockets *sockets, const struct query_route *route)
{
    if (sockets->count == COUNT_OF(sockets->routes))
        remove_oldest(sockets);
    sockets->routes[sockets->count++] = *route;
    ev_timer_again(sockets->loop, &sockets->expiry);
    struct error error;
    if (!return_route_set(&route->uplink, route->port, &error) && sockets->verbose)
        error_report(&error);
}

int query_sockets_open(struct query_sockets *sockets, const struct uplink *uplink, uint32_t mark,
                       const struct ip_address *server)
{
    struct query_route route = {.uplink = *uplink};
    route.uplink.remote = (struct endpoint){*server, NS_DEFAULTPORT};
    /* A gateway may be link-local, or even of the other IP version. */
    bool fits = uplink->local.version == server->version &&
                (server->version == 4 || ip_scope(server) != SCOPE_LINK);
    struct ip_address source =
        fits ? uplink->local : (struct ip_address){.version = server->version};
    int fd = udp_open(uplink->index, mark, &source, &route.port);
    if (fd < 0)
        return -1;
    if (uplink->index != 0)
        add_route(sockets, &route);
    if (udp_connect(fd, &route.uplink.remote))
        return fd;
    close(fd);
    return -1;
}
