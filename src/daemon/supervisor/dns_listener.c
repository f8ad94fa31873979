/* Opens the DNS proxy's sockets and starts it. It is executed afresh, so that it holds none of the
 * supervisor's keys. */
#include "dns_listener.h"

#include "daemon/dns_proxy.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

/* Before a proxy that has failed is started again. */
static const ev_tstamp pause_seconds = 1;

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* One socket for both IP versions, unless the host lacks IPv6. Returns it, or -1 and sets errno. */
static int open_socket(int type, uint16_t *port)
{
    int fd = socket(AF_INET6, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool ipv6 = fd >= 0;
    if (!ipv6)
        fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&(struct endpoint){.ip.version = ipv6 ? 6 : 4}, &address);
    if ((!ipv6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        bind(fd, (struct sockaddr *)&address, size) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
        (type == SOCK_STREAM ? listen(fd, SOMAXCONN) == 0
         : ipv6              ? set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
                             : set_option(fd, IPPROTO_IP, IP_PKTINFO, 1))) {
        *port = endpoint_from_sockaddr((struct sockaddr *)&address).port;
        return fd;
    }
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static void await_queries(struct dns_listener *listener)
{
    ev_io_start(listener->loop, &listener->udp);
    ev_io_start(listener->loop, &listener->tcp);
}

static void on_paused(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    await_queries(timer->data);
}

static void try_later(void *context)
{
    struct dns_listener *listener = context;
    ev_timer_set(&listener->pause, pause_seconds, 0);
    ev_timer_start(listener->loop, &listener->pause);
}

static void on_query(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct dns_listener *listener = watcher->data;
    ev_io_stop(loop, &listener->udp);
    ev_io_stop(loop, &listener->tcp);
    const char *arguments[2 + DNS_SERVERS_MAX + 1] = {"dtlsvpnd", DNS_PROXY_ARGUMENT};
    for (size_t i = 0; i < listener->server_count; i++)
        arguments[2 + i] = listener->servers[i].text;
    struct child_job job = {.name = "dtlsvpn-proxy",
                            .self_arguments = arguments,
                            .done = try_later,
                            .context = listener,
                            .fds = {listener->udp.fd, listener->tcp.fd},
                            .fd_count = 2};
    struct error error;
    if (child_start(&listener->proxy, loop, &job, &error))
        return;
    log_at(LOG_ERR, "cannot start the DNS proxy: %s", error.message);
    try_later(listener);
}

static bool open_sockets(struct dns_listener *listener, struct error *error)
{
    int tcp = open_socket(SOCK_STREAM, &listener->tcp_port);
    int udp = tcp < 0 ? -1 : open_socket(SOCK_DGRAM, &listener->udp_port);
    if (udp < 0) {
        error_set(error, EXIT_FAILURE, "cannot open a socket for the DNS proxy: %m");
        if (tcp >= 0)
            close(tcp);
        return false;
    }
    ev_io_init(&listener->udp, on_query, udp, EV_READ);
    ev_io_init(&listener->tcp, on_query, tcp, EV_READ);
    ev_init(&listener->pause, on_paused);
    listener->udp.data = listener->tcp.data = listener->pause.data = listener;
    return true;
}

static void stop_proxy(struct dns_listener *listener)
{
    child_release(&listener->proxy);
    ev_timer_stop(listener->loop, &listener->pause);
}

bool dns_listener_set(struct dns_listener *listener, const struct prefix *servers, size_t count,
                      struct error *error)
{
    assert(count > 0 && count <= DNS_SERVERS_MAX);
    if (listener->udp_port == 0 && !open_sockets(listener, error))
        return false;
    for (size_t i = 0; i < count; i++)
        listener->servers[i] = ip_text(&servers[i].ip);
    listener->server_count = count;
    stop_proxy(listener);
    await_queries(listener);
    return true;
}

void dns_listener_close(struct dns_listener *listener)
{
    if (listener->udp_port == 0)
        return;
    stop_proxy(listener);
    ev_io_stop(listener->loop, &listener->udp);
    ev_io_stop(listener->loop, &listener->tcp);
    close(listener->udp.fd);
    close(listener->tcp.fd);
    listener->udp_port = 0;
}
