/* Opens each forward's listeners. A forward has all of them or none, or else `localhost` might lead
 * to another program over one IP version. */
#include "acceptor.h"
#include "forward.h"
#include "udp_relay.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/udp.h"

#include <netdb.h>
#include <stdlib.h>
#include <strings.h>

/* UDP flows outlast their use, so they get only a part of the descriptors. */
enum { UDP_FLOWS_MAX = 4096, DESCRIPTORS_PER_UDP_FLOW = 4 };

static const struct address_list loopbacks = {{{{127, 0, 0, 1}, 4}, {{[15] = 1}, 6}}, 2};
static const struct address_list any_addresses = {{{{0}, 4}, {{0}, 6}}, 2};

struct listeners {
    int fds[SERVER_ADDRESSES_MAX];
    size_t count;
};

struct forwarder *forwarder_new(const struct forwarder_options *options)
{
    size_t flows_max =
        (size_t)MIN(raise_file_limit() / DESCRIPTORS_PER_UDP_FLOW, (uint64_t)UDP_FLOWS_MAX);
    struct udp_inbox *inbox = udp_inbox_new();
    struct forwarder *forwarder = inbox ? malloc(sizeof *forwarder) : NULL;
    if (forwarder)
        *forwarder = (struct forwarder){*options, inbox, .udp_flows_max = flows_max};
    else
        udp_inbox_free(inbox);
    return forwarder;
}

static bool look_up_on_host(const char *host, struct address_list *list, struct error *error)
{
    struct addrinfo *found;
    int result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (result != 0)
        return fail(error, "cannot look up %s: %s", host, gai_strerror(result));
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        struct ip_address ip = endpoint_from_sockaddr(each->ai_addr).ip;
        ip_list_add(list->items, &list->count, COUNT_OF(list->items), &ip);
    }
    freeaddrinfo(found);
    return true;
}

static bool find_local_addresses(const struct forward_spec *spec, struct address_list *list,
                                 struct error *error)
{
    const char *host = spec->listen.host;
    if (strcmp(host, FORWARD_ANY_ADDRESS) == 0 || (host[0] == '\0' && spec->kind == FORWARD_REMOTE))
        *list = any_addresses;
    else if (host[0] == '\0')
        *list = loopbacks;
    else
        return look_up_on_host(host, list, error);
    return true;
}

static bool explain(const struct forward_spec *spec, const struct endpoint *local,
                    struct error *error)
{
    if (spec->protocol == FORWARD_SCTP && (errno == EPROTONOSUPPORT || errno == ESOCKTNOSUPPORT))
        return fail(error, "this kernel has no SCTP; an administrator may be able to load it with "
                           "`modprobe sctp`");
    const char *advice = errno == EADDRINUSE ? "; choose another port, or stop what listens there"
                         : errno == EACCES   ? "; choose a port from 1024 on"
                         : errno == EADDRNOTAVAIL && spec->kind == FORWARD_REMOTE
                             ? "; the ADDRESS must be * or this client's own in the tunnel"
                             : "";
    return fail(error, "cannot listen on %s: %m%s", endpoint_text(local).text, advice);
}

static int open_listener(const struct forward *forward, const struct endpoint *local)
{
    const struct forward_spec *spec = &forward->spec;
    enum side side = spec->kind == FORWARD_REMOTE ? SIDE_TUNNEL : SIDE_HOST;
    int fd = forward_open_socket(forward, side, spec->protocol, &local->ip);
    if (fd < 0)
        return -1;
    bool done = spec->protocol == FORWARD_UDP
                    ? bind_endpoint(fd, local)
                    : set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) && bind_endpoint(fd, local) &&
                          listen(fd, SOMAXCONN) == 0;
    return done ? fd : close_keeping_errno(fd);
}

/* An address that the host lacks, such as ::1, is left out if another will do. */
static bool open_listeners(const struct forward *forward, struct listeners *listeners,
                           struct error *error)
{
    struct address_list addresses = {.count = 0};
    if (!find_local_addresses(&forward->spec, &addresses, error))
        return false;
    for (size_t i = 0; i < addresses.count; i++) {
        struct endpoint local = {addresses.items[i], forward->spec.listen.port};
        int fd = open_listener(forward, &local);
        if (fd >= 0) {
            listeners->fds[listeners->count++] = fd;
            continue;
        }
        bool is_lacking = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT ||
                          (errno == EPROTONOSUPPORT && local.ip.version == 6);
        explain(&forward->spec, &local, error);
        if (!is_lacking)
            return false;
    }
    return listeners->count > 0;
}

/* What ssh calls the server's loopback is here the default: the server alone may call. */
static void settle_remote_address(struct host_port *listen)
{
    struct ip_address ip;
    if (strcasecmp(listen->host, "localhost") == 0 ||
        (ip_parse(listen->host, &ip) &&
         (ip_equal(&ip, &loopbacks.items[0]) || ip_equal(&ip, &loopbacks.items[1]))))
        listen->host[0] = '\0';
    else if (strcmp(listen->host, "0.0.0.0") == 0)
        *listen = (struct host_port){FORWARD_ANY_ADDRESS, listen->port};
}

bool forwarder_add(struct forwarder *forwarder, const struct forward_spec *spec, const char *name,
                   struct error *error)
{
    struct forward *forward = malloc(sizeof *forward);
    if (!forward)
        return fail(error, "out of memory");
    *forward = (struct forward){forwarder, forwarder->options.loop, *spec, .name = name};
    bool is_remote = spec->kind == FORWARD_REMOTE;
    if (is_remote)
        settle_remote_address(&forward->spec.listen);
    struct listeners listeners = {.count = 0};
    if ((is_remote && !look_up_on_host(spec->target.host, &forward->host_targets, error)) ||
        !open_listeners(forward, &listeners, error)) {
        for (size_t i = 0; i < listeners.count; i++)
            close(listeners.fds[i]);
        free(forward);
        return false;
    }
    bool done = true;
    for (const int *fd = listeners.fds; fd < listeners.fds + listeners.count; fd++)
        done &= spec->protocol == FORWARD_UDP ? udp_relay_start(forward, *fd, NULL) != NULL
                                              : acceptor_start(forward, *fd);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): there is a listener, which keeps the forward */
    return done || fail(error, "out of memory");
}
