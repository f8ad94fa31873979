/* The command's end of daemon/ipc_rootless.h. */
#include "private_tunnel.h"

#include "namespace.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/io/ipc_channel.h"
#include "dtlsvpn/host/netlink/interface.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool check_clone_device(struct error *error)
{
    int fd = open(TUN_CLONE_DEVICE, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return fd >= 0 ||
           fail(error, "cannot open " TUN_CLONE_DEVICE ": %m; have an administrator %s",
                errno == EACCES ? "run `chmod 666 " TUN_CLONE_DEVICE
                                  "`, which is its usual mode and "
                                  "gives no power over the host's network"
                : errno == EPERM
                    ? "allow that device to this container, or to this unit with DeviceAllow="
                    : "run `modprobe tun`, or give this container that device");
}

static bool read_given_servers(const struct arguments *arguments, struct name_servers *servers,
                               struct error *error)
{
    for (const struct entry *each = NULL; (each = ini_find(&arguments->settings, "dns", each));) {
        struct ip_address ip;
        if (!ip_parse(each->value, &ip))
            return fail_usage(error, "--dns %s: not an IP address", each->value);
        ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &ip);
    }
    return true;
}

static void find_host_servers(struct name_servers *servers)
{
    struct name_servers all;
    name_sources_uplink_servers(NULL, 0, &all);
    for (size_t i = 0; i < all.count; i++)
        if (ip_scope(&all.items[i]) == SCOPE_GLOBAL)
            servers->items[servers->count++] = all.items[i];
}

static void choose_name_servers(struct private_tunnel *tunnel)
{
    const struct ipc_network *network = &tunnel->network;
    struct name_servers *servers = &tunnel->name_servers;
    *servers = tunnel->given_servers;
    for (size_t i = 0; tunnel->given_servers.count == 0 && i < network->dns_count; i++)
        ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &network->dns[i]);
    if (servers->count == 0 && network->full_tunnel)
        *servers = tunnel->host_servers;
}

static bool create_device(struct private_tunnel *tunnel, const struct ipc_tun_request *request,
                          struct error *error)
{
    struct tun tun;
    if (!tun_create(&tun, request->name, request->offloads, error))
        return false;
    /* If the daemon has ended, the channel will say so. */
    (void)!channel_send(tunnel->daemon.channel, TO_DAEMON_TUN, &tun, sizeof tun, tun.fd);
    close(tun.fd);
    tunnel->link_index = tun.index;
    return true;
}

static bool configure(struct private_tunnel *tunnel, const struct ipc_network *wanted,
                      struct error *error)
{
    struct ipc_network *network = &tunnel->network;
    *network = *wanted;
    const struct name_servers *given = &tunnel->given_servers;
    for (size_t i = 0; i < given->count && network->route_count < COUNT_OF(network->routes); i++)
        network->routes[network->route_count++] = prefix_of_host(&given->items[i]);
    struct interface_plan plan = {network->mtu, network->addresses, network->address_count,
                                  network->routes, .route_count = network->route_count};
    if (!interface_configure(tunnel->link_index, &plan, error))
        return false;
    choose_name_servers(tunnel);
    tunnel->changes++;
    return true;
}

static bool take_message(struct private_tunnel *tunnel, const struct channel_message *message,
                         struct error *error)
{
    if (message->type == TO_COMMAND_CREATE_TUN && message->size == sizeof(struct ipc_tun_request))
        return create_device(tunnel, (const struct ipc_tun_request *)message->body, error);
    if (message->type == TO_COMMAND_NETWORK && message->size == sizeof(struct ipc_network))
        return configure(tunnel, (const struct ipc_network *)message->body, error);
    return fail(error, "dtlsvpnd is of another version than dtlsvpn");
}

static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct private_tunnel *tunnel = watcher->data;
    struct channel_message message;
    enum channel_result result = channel_receive(watcher->fd, &message, false);
    struct error error;
    bool failed = result == CHANNEL_MESSAGE && !take_message(tunnel, &message, &error);
    if (failed)
        tunnel->failure = error;
    if (failed || result == CHANNEL_CLOSED)
        ev_io_stop(loop, watcher);
}

bool private_tunnel_start(struct private_tunnel *tunnel, struct ev_loop *loop,
                          const struct arguments *arguments, gid_t ping_group, struct error *error)
{
    *tunnel = (struct private_tunnel){.loop = loop};
    find_host_servers(&tunnel->host_servers);
    if (!read_given_servers(arguments, &tunnel->given_servers, error) ||
        !rootless_daemon_start(&tunnel->daemon, loop, arguments, error))
        return false;
    if (!namespace_enter_network(ping_group, error) || !check_clone_device(error)) {
        rootless_daemon_stop(&tunnel->daemon);
        return false;
    }
    (void)!channel_send(tunnel->daemon.channel, TO_DAEMON_BEGIN, NULL, 0, -1);
    ev_io_init(&tunnel->channel, on_channel, tunnel->daemon.channel, EV_READ);
    tunnel->channel.data = tunnel;
    ev_io_start(loop, &tunnel->channel);
    return true;
}

bool private_tunnel_runs(const struct private_tunnel *tunnel)
{
    return ev_is_active(&tunnel->channel);
}

bool private_tunnel_stop(struct private_tunnel *tunnel, struct error *error)
{
    bool was_running = private_tunnel_runs(tunnel);
    ev_io_stop(tunnel->loop, &tunnel->channel);
    rootless_daemon_stop(&tunnel->daemon);
    int status = tunnel->daemon.child.status;
    if (tunnel->failure.exit_status != 0) {
        *error = tunnel->failure;
        return false;
    }
    if (was_running || status == 0)
        return true;
    error_set(error, WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE,
              tunnel->link_index != 0 ? "the tunnel's daemon has failed" : "no tunnel was started");
    return false;
}
