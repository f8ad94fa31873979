/* A forward's sockets, its callers and its log. */
#include "forward.h"

#include "sctp_relay.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>

enum { LOG_LINES_MAX = 10, UDP_BUFFER_SIZE = 1 << 20 };

static const ev_tstamp log_period_seconds = 10;

/* An accepted socket has its listener's options. */
static bool prepare(int fd, enum forward_protocol protocol)
{
    if (protocol == FORWARD_TCP)
        return set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
               set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
    if (protocol == FORWARD_UDP)
        return set_option(fd, SOL_SOCKET, SO_RCVBUF, UDP_BUFFER_SIZE);
    return sctp_relay_prepare(fd);
}

int forward_open_socket(const struct forward *forward, enum side side,
                        enum forward_protocol protocol, const struct ip_address *ip)
{
    struct socket_kind kind = {
        ip_family(ip),
        (protocol == FORWARD_UDP ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK | SOCK_CLOEXEC,
        protocol == FORWARD_SCTP ? IPPROTO_SCTP : 0,
    };
    int fd = side == SIDE_TUNNEL ? forward->forwarder->options.open_in_tunnel(&kind)
                                 : socket(kind.family, kind.type, kind.protocol);
    if (fd < 0)
        return -1;
    return (ip->version == 4 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) &&
                   prepare(fd, protocol)
               ? fd
               : close_keeping_errno(fd);
}

bool forward_admits(struct forward *forward, const struct ip_address *caller)
{
    const struct address_list *server = &forward->forwarder->options.hosts->server;
    if (forward->spec.kind != FORWARD_REMOTE || forward->spec.listen.host[0] != '\0')
        return true;
    for (size_t i = 0; i < server->count; i++)
        if (ip_equal(&server->items[i], caller))
            return true;
    forward_log(forward, "refused %s, which is not the server; to admit all, listen on *:%u",
                ip_text(caller).text, forward->spec.listen.port);
    return false;
}

void forward_log(struct forward *forward, const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    if (ev_now(forward->loop) >= forward->log_period_end) {
        forward->log_period_end = ev_now(forward->loop) + log_period_seconds;
        forward->log_count = 0;
    }
    if (forward->log_count == LOG_LINES_MAX)
        return;
    log_at(LOG_WARNING, "%s: %s%s", forward->name, line.message,
           ++forward->log_count == LOG_LINES_MAX ? " (more are left out for some seconds)" : "");
}
