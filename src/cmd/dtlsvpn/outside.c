/* The host's own resolver is of no use here: a stub would ask through the tunnel. */
#include "outside.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#define SERVERS_LIFETIME (1 * SECOND)

static bool is_pushed(const struct outside *outside, const struct ip_address *ip)
{
    return prefixes_contain(outside->pushed, outside->pushed_count, ip);
}

/* Those that the links have brought, or failing that the gateway. */
static void find_servers(struct outside *outside)
{
    struct ip_address gateway = {0};
    outside->pushed_count = 0;
    for (size_t i = 0; i < outside->daemon_count; i++) {
        struct control_dns_view view;
        struct control_item_request request = {.item = CONTROL_DNS_VIEW};
        if (!control_receive_value(outside->daemons[i], request, &view, sizeof view))
            continue;
        for (size_t j = 0; j < MIN(view.pushed_count, COUNT_OF(view.pushed)); j++)
            outside->pushed[outside->pushed_count++] = view.pushed[j];
        if (gateway.version == 0) {
            gateway = view.gateway;
            outside->link_index = view.link_index;
        }
    }
    struct name_servers all, *servers = &outside->servers;
    name_sources_uplink_servers(outside->pushed, outside->pushed_count, &all);
    servers->count = 0;
    for (const struct ip_address *ip = all.items; ip < all.items + all.count; ip++)
        if (ip_scope(ip) != SCOPE_HOST && !is_pushed(outside, ip))
            servers->items[servers->count++] = *ip;
    if (servers->count == 0 && gateway.version != 0)
        servers->items[servers->count++] = gateway;
    outside->servers_expire_at = clock_now() + SERVERS_LIFETIME;
}

/* A program sees the host's resolv.conf again once that is replaced, and so may ask a stub or a
 * pushed server. Returns false if there is nobody to ask. */
static bool redirect_query(struct outside *outside, struct ip_address *ip)
{
    if (!outside->one_link && clock_now() >= outside->servers_expire_at)
        find_servers(outside);
    bool on_host = ip_scope(ip) == SCOPE_HOST;
    if (outside->servers.count == 0)
        return !on_host;
    size_t index = on_host && ip->version == 4 ? ip->bytes[3] - (size_t)1 : 0;
    if (outside->one_link || on_host || is_pushed(outside, ip))
        *ip = outside->servers.items[index < outside->servers.count ? index : 0];
    return true;
}

int outside_open(const struct outside *outside, enum control_item item,
                 const struct ip_address *destination)
{
    struct control_item_request request = {(uint16_t)item, *destination};
    return outside->daemon_count > 0 ? control_receive_socket(outside->daemons[0], request) : -1;
}

bool outside_aim_ping(const struct outside *outside, int fd, const struct ip_address *destination)
{
    struct control_item_request request = {CONTROL_PING_LINK, *destination};
    bool v6 = destination->version == 6;
    uint32_t index;
    return outside->daemon_count > 0 &&
           control_receive_value(outside->daemons[0], request, &index, sizeof index) &&
           set_option(fd, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_UNICAST_IF : IP_UNICAST_IF,
                      (int)htonl(index));
}

int outside_connect(struct outside *outside, enum control_item item, struct endpoint destination)
{
    bool allowed = destination.port == NS_DEFAULTPORT
                       ? redirect_query(outside, &destination.ip)
                       : !outside->one_link || ip_scope(&destination.ip) != SCOPE_HOST;
    int fd = allowed ? outside_open(outside, item, &destination.ip) : -1;
    if (fd < 0) {
        errno = allowed ? ENETUNREACH : ECONNREFUSED;
        return -1;
    }
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&destination, &address);
    if (address.ss_family == AF_INET6 && ip_scope(&destination.ip) == SCOPE_LINK)
        ((struct sockaddr_in6 *)&address)->sin6_scope_id = outside->link_index;
    return connect(fd, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS
               ? fd
               : close_keeping_errno(fd);
}

bool outside_remove_daemon(struct outside *outside, int daemon)
{
    bool first = outside->daemons[0] == daemon;
    size_t kept = 0;
    for (size_t i = 0; i < outside->daemon_count; i++)
        if (outside->daemons[i] != daemon)
            outside->daemons[kept++] = outside->daemons[i];
    outside->daemon_count = kept;
    return first;
}
