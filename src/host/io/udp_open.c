/* Opens UDP sockets, and sets whatever needs privilege or must precede the first datagram. */
#include "dtlsvpn/host/io/udp.h"

#include "client_port.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

/* Without privilege the kernel grants as much as net.core.rmem_max and wmem_max allow. */
static void enlarge_buffer(int fd, int forced_option, int option)
{
    if (!set_option(fd, SOL_SOCKET, forced_option, UDP_SOCKET_BUFFER_SIZE))
        set_option(fd, SOL_SOCKET, option, UDP_SOCKET_BUFFER_SIZE);
}

bool udp_ask_for_local_address(int fd, uint16_t version)
{
    return version == 6 ? set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
                        : set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
}

/* Always sets don't-fragment, and leaves the path's MTU to our own search: the kernel's would
 * believe any ICMP message. Those go to the error queue instead, as hints. */
static bool take_over_mtu(int fd, uint16_t version)
{
    if (version == 6)
        return set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE) &&
               set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
               set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
    return set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) &&
           set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
}

/* Returns -1 and sets errno on failure. */
static int open_unbound(uint16_t version)
{
    int fd =
        socket(version == 6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    enlarge_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF);
    enlarge_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF);
    if ((version == 6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
        !take_over_mtu(fd, version))
        return close_keeping_errno(fd);
    return fd;
}

bool udp_listen(uint16_t version, uint16_t port, int *fd, struct error *error)
{
    struct endpoint any = {.ip.version = version, .port = port};
    *fd = open_unbound(version);
    if (*fd >= 0 && (!udp_ask_for_local_address(*fd, version) || !bind_endpoint(*fd, &any)))
        *fd = close_keeping_errno(*fd);
    if (*fd >= 0 || errno == EAFNOSUPPORT)
        return true;
    if (errno == EADDRINUSE)
        return fail(error,
                    "UDP port %u is in use; stop the program that has it "
                    "(`ss -ulpn sport = :%u` names it), or listen on another port",
                    port, port);
    if (errno == EACCES)
        return fail(error,
                    "UDP port %u is privileged; run as root or with CAP_NET_BIND_SERVICE, "
                    "or listen on a port above 1023",
                    port);
    return fail(error, "cannot listen on UDP port %u over IPv%u: %m", port, version);
}

/* The first has been bound without the option, so that a second daemon finds the port in use. */
int udp_listen_beside(int first)
{
    struct endpoint local = local_endpoint(first);
    int fd = set_option(first, SOL_SOCKET, SO_REUSEPORT, 1) ? open_unbound(local.ip.version) : -1;
    return fd < 0 || (set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) &&
                      udp_ask_for_local_address(fd, local.ip.version) && bind_endpoint(fd, &local))
               ? fd
               : close_keeping_errno(fd);
}

int udp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t *port)
{
    int fd = open_unbound(source->version);
    return fd < 0 || client_port_bind(fd, SOCK_DGRAM, interface_index, mark, source, 0, port)
               ? fd
               : close_keeping_errno(fd);
}

bool udp_connect(int fd, const struct endpoint *remote)
{
    return connect_endpoint(fd, remote);
}

void udp_adopt(struct udp_socket *udp, int fd, uint32_t id, bool gso, bool gro)
{
    *udp = (struct udp_socket){
        .fd = fd,
        .id = id,
        .local = local_endpoint(fd),
        .connected = remote_endpoint(fd).ip.version != 0,
        /* A kernel without the option would ignore it in a send, and make one giant datagram. */
        .gso = gso && set_option(fd, SOL_UDP, UDP_SEGMENT, 0),
    };
    set_option(fd, SOL_UDP, UDP_GRO, gro);
    /* For the ECN field. */
    if (udp->local.ip.version == 6)
        set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    else
        set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
}

void udp_close(struct udp_socket *udp)
{
    close(udp->fd);
    free(udp->without_gso);
}
