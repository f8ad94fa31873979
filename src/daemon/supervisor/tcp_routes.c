/* Keeps the TCP routes, and the return routes of their latest sockets. */
#include "tcp_routes.h"

#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/tcp.h"
#include "dtlsvpn/host/netlink/return_route.h"

#include <errno.h>
#include <unistd.h>

static struct tcp_route_entry *find_id(struct tcp_routes *routes, uint16_t id)
{
    for (size_t i = 0; i < routes->count; i++)
        if (routes->items[i].id == id)
            return &routes->items[i];
    return NULL;
}

static void release_port(const struct uplink *uplink, struct tcp_socket *socket)
{
    if (socket->port == 0)
        return;
    return_route_remove_tcp(uplink, socket->port);
    close(socket->reservation);
    socket->port = 0;
}

static void release_ports(struct tcp_route_entry *entry)
{
    for (size_t i = 0; i < COUNT_OF(entry->sockets); i++)
        release_port(&entry->uplink, &entry->sockets[i]);
}

static struct tcp_route_entry keep_or_add(struct tcp_routes *routes, const struct uplink *uplink)
{
    for (const struct tcp_route_entry *old = routes->items; old < routes->items + routes->count;
         old++) {
        if (!uplink_continues(&old->uplink, uplink))
            continue;
        struct tcp_route_entry kept = *old;
        kept.uplink = *uplink;
        return kept;
    }
    do
        routes->last_id++;
    while (routes->last_id == 0 || find_id(routes, routes->last_id));
    return (struct tcp_route_entry){.uplink = *uplink, .id = routes->last_id};
}

bool tcp_routes_update(struct tcp_routes *routes, const struct uplink_list *found,
                       struct error *error)
{
    bool clean = true;
    struct tcp_routes fresh = {.count = found->count};
    for (size_t i = 0; i < found->count; i++) {
        const struct tcp_route_entry *entry = &fresh.items[i];
        fresh.items[i] = keep_or_add(routes, &found->items[i]);
        for (size_t j = 0; j < COUNT_OF(entry->sockets) && entry->uplink.carrier; j++)
            if (entry->sockets[j].port != 0)
                clean &= return_route_set_tcp(&entry->uplink, entry->sockets[j].port, error);
    }
    for (size_t i = 0; i < routes->count; i++)
        if (!find_id(&fresh, routes->items[i].id))
            release_ports(&routes->items[i]);
    fresh.last_id = routes->last_id;
    *routes = fresh;
    return clean;
}

void tcp_routes_clear(struct tcp_routes *routes)
{
    while (routes->count > 0)
        release_ports(&routes->items[--routes->count]);
}

bool tcp_routes_have_socket(const struct tcp_routes *routes, uint16_t socket_id)
{
    for (size_t i = 0; i < routes->count; i++)
        if (routes->items[i].sockets[0].id == socket_id ||
            routes->items[i].sockets[1].id == socket_id)
            return true;
    return false;
}

/* The return route comes before the SYN, or the answer could be dropped. Without one the link still
 * works while it is the default, and the next update says what is wrong. */
static int open_socket(const struct uplink *uplink, uint32_t mark, const struct tcp_dial *how,
                       struct tcp_socket *socket)
{
    release_port(uplink, socket);
    uint16_t port;
    int fd = tcp_open(uplink->index, mark, &uplink->local, how->node_choice, &port);
    if (fd < 0)
        return -1;
    socket->reservation = tcp_reserve_port(fd);
    if (socket->reservation >= 0) {
        struct error ignored;
        socket->port = port;
        (void)!return_route_set_tcp(uplink, port, &ignored);
        if ((!how->small_segments || tcp_use_small_segments(fd, &uplink->remote.ip)) &&
            tcp_connect(fd, &uplink->remote))
            return fd;
    }
    return close_keeping_errno(fd);
}

void tcp_routes_dial(struct tcp_routes *routes, uint32_t route_id, const struct tcp_dial *how,
                     uint16_t socket_id, uint32_t mark, struct worker_process *worker)
{
    struct tcp_route_entry *entry = find_id(routes, (uint16_t)route_id);
    if (!entry) /* the worker is about to learn that it is gone */
        return;
    struct tcp_socket *socket = &entry->sockets[(route_id & ROUTE_EXPRESS) != 0];
    socket->id = socket_id;
    int fd = open_socket(&entry->uplink, mark, how, socket);
    struct ipc_dialled answer = {route_id, socket_id, fd < 0 ? errno : 0};
    worker_process_send(worker, TO_WORKER_DIALLED, &answer, sizeof answer, fd);
    if (fd >= 0)
        close(fd);
}
