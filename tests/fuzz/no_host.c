/* What the supervisor's uplink_sockets.c calls. The targets are linked without libhost, so that no
 * input can open a socket or change a route. */
#include "daemon/supervisor/worker_process.h"

#include "dtlsvpn/host/io/tcp.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/neighbours.h"
#include "dtlsvpn/host/netlink/return_route.h"

#include <stdlib.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): as the headers have them */

struct uplink_monitor *uplink_monitor_new(struct error *error)
{
    return malloc(1);
}

void uplink_monitor_free(struct uplink_monitor *monitor)
{
    free(monitor);
}

int uplink_monitor_fd(const struct uplink_monitor *monitor)
{
    return STDERR_FILENO;
}

void return_route_sweep(void)
{
}

/* Only a loop that runs would call the rest. */

void uplink_monitor_drain(struct uplink_monitor *monitor)
{
    abort();
}

void neighbour_drop_waiting(unsigned interface_index, const struct ip_address *ip)
{
    abort();
}

bool uplinks_find(const struct uplink_policy *policy, const struct endpoint *remotes,
                  size_t remote_count, struct uplink_list *list, struct error *error)
{
    abort();
}

int udp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t *port)
{
    abort();
}

bool udp_connect(int fd, const struct endpoint *remote)
{
    abort();
}

bool return_route_set(const struct uplink *uplink, uint16_t port, struct error *error)
{
    abort();
}

void return_route_remove(const struct uplink *uplink, uint16_t port)
{
    abort();
}

int tcp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t node_choice, uint16_t *port)
{
    abort();
}

int tcp_reserve_port(int fd)
{
    abort();
}

bool tcp_use_small_segments(int fd, const struct ip_address *remote)
{
    (void)fd, (void)remote;
    return true;
}

bool tcp_connect(int fd, const struct endpoint *remote)
{
    abort();
}

bool return_route_set_tcp(const struct uplink *uplink, uint16_t port, struct error *error)
{
    abort();
}

void return_route_remove_tcp(const struct uplink *uplink, uint16_t port)
{
    abort();
}

void worker_process_send(struct worker_process *worker, enum to_worker type, const void *body,
                         size_t size, int fd)
{
    abort();
}

void worker_process_send_fd(struct worker_process *worker, enum to_worker type, uint32_t id, int fd)
{
    abort();
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
