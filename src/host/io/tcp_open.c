/* Opens TCP sockets, and sets whatever needs privilege. */
#include "dtlsvpn/host/io/tcp.h"

#include "client_port.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

/* Returns -1 and sets errno on failure. */
static int open_bound(const struct endpoint *local)
{
    int fd = socket(ip_family(&local->ip), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* A server may start before its address is there. */
    if ((local->ip.version == 6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
        !set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        !set_option(fd, IPPROTO_IP, IP_FREEBIND, 1) || !bind_endpoint(fd, local))
        return close_keeping_errno(fd);
    return fd;
}

bool tcp_listen(const struct endpoint *local, int *fd, struct error *error)
{
    bool is_any = ip_equal(&local->ip, &(struct ip_address){.version = local->ip.version});
    *fd = open_bound(local);
    if (*fd >= 0 && listen(*fd, SOMAXCONN) < 0)
        *fd = close_keeping_errno(*fd);
    if (*fd >= 0 || (errno == EAFNOSUPPORT && is_any))
        return true;
    if (errno == EADDRINUSE)
        return fail(error,
                    "TCP port %u is in use; stop the program that has it (`ss -tlpn sport = :%u` "
                    "names it), or change 'tcp-port'; 'tcp-listen' lets a web server share it",
                    local->port, local->port);
    if (errno == EACCES)
        return fail(error,
                    "TCP port %u is privileged; run as root or with CAP_NET_BIND_SERVICE, "
                    "or listen on a port above 1023",
                    local->port);
    return fail(error, "cannot listen for TCP on %s: %m", endpoint_text(local).text);
}

int tcp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t node_choice, uint16_t *port)
{
    int fd = socket(ip_family(source), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || client_port_bind(fd, SOCK_STREAM, interface_index, mark, source, node_choice,
                                      port)
               ? fd
               : close_keeping_errno(fd);
}

int tcp_reserve_port(int fd)
{
    struct endpoint local = local_endpoint(fd);
    struct endpoint any = {.ip.version = local.ip.version, .port = local.port};
    int holder = set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ? open_bound(&any) : -1;
    return holder < 0 || set_option(holder, SOL_SOCKET, SO_REUSEADDR, 0)
               ? holder
               : close_keeping_errno(holder);
}

bool tcp_use_small_segments(int fd, const struct ip_address *remote)
{
    enum { DEFAULT_MSS_IPV4 = 536, DEFAULT_MSS_IPV6 = 1220 }; /* RFC 9293, 3.7.1 */
    return set_option(fd, IPPROTO_TCP, TCP_MAXSEG,
                      remote->version == 4 ? DEFAULT_MSS_IPV4 : DEFAULT_MSS_IPV6);
}

bool tcp_connect(int fd, const struct endpoint *remote)
{
    return connect_endpoint(fd, remote) || errno == EINPROGRESS;
}
