/* Finds name servers that can answer while the tunnel is down, and the links to each. */
#include "dtlsvpn/host/dns/lookup_routes.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/dns/link_servers.h"

#include <arpa/nameser.h>

/* Whether it can answer while the tunnel is down. */
static bool is_outside(const struct ip_address *server, const struct prefix_span *pushed)
{
    return ip_scope(server) != SCOPE_HOST &&
           !prefixes_contain(pushed->items, pushed->count, server);
}

/* A stub can only ask through the tunnel. If no resolv.conf names the servers behind it, those of
 * its own configuration and of the links' leases are tried, and the gateways. */
static void find_servers_past_stub(const struct prefix_span *pushed, struct lookup_servers *sources)
{
    struct name_servers *servers = &sources->listed, others = {.count = 0};
    name_sources_uplink_servers(pushed->items, pushed->count, servers);
    for (size_t i = 0; i < servers->count; i++)
        if (is_outside(&servers->items[i], pushed))
            return;
    sources->ask_gateways = true;
    name_sources_read_dnsmasq(&others);
    link_servers_read_all(&others);
    for (size_t i = 0; i < others.count; i++)
        if (is_outside(&others.items[i], pushed))
            ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &others.items[i]);
}

void lookup_servers_read(const struct prefix_span *pushed, struct lookup_servers *servers)
{
    if (pushed)
        find_servers_past_stub(pushed, servers);
    else
        name_sources_host_servers(&servers->listed);
}

bool lookup_routes_find(const struct uplink_policy *policy, const struct ip_address *server,
                        struct uplink_list *list)
{
    struct endpoint remote = {*server, NS_DEFAULTPORT};
    struct error ignored;
    if (ip_scope(server) == SCOPE_HOST || !uplinks_find(policy, &remote, 1, list, &ignored) ||
        list->count == 0)
        return false;
    bool on_link = false;
    for (size_t i = 0; i < list->count; i++)
        on_link |= list->items[i].is_neighbour && ip_scope(server) != SCOPE_GLOBAL &&
                   ip_equal(&list->items[i].remote.ip, server);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].carrier && (!on_link || list->items[i].is_neighbour))
            list->items[kept++] = list->items[i];
    list->count = kept;
    return true;
}

/* Most gateways can answer. */
static void visit_gateways(const struct uplink_policy *policy, const struct name_servers *asked,
                           lookup_route_visitor *visit, void *context)
{
    struct uplink_list list;
    uplinks_find_default(policy, &list);
    for (struct uplink *uplink = list.items; uplink < list.items + list.count; uplink++) {
        uplink->remote.ip = uplink->gateway;
        bool is_new = uplink->gateway.version != 0;
        for (size_t i = 0; i < asked->count; i++)
            is_new &= !ip_equal(&asked->items[i], &uplink->gateway);
        if (uplink->carrier && is_new)
            visit(context, uplink);
    }
}

void lookup_routes_visit(const struct uplink_policy *policy, const struct lookup_servers *servers,
                         lookup_route_visitor *visit, void *context)
{
    for (size_t i = 0; i < servers->listed.count; i++) {
        const struct ip_address *server = &servers->listed.items[i];
        struct uplink_list list;
        if (!lookup_routes_find(policy, server, &list)) {
            visit(context, &(struct uplink){.remote = {*server, NS_DEFAULTPORT}});
            continue;
        }
        for (size_t j = 0; j < list.count; j++)
            visit(context, &list.items[j]);
    }
    if (servers->ask_gateways)
        visit_gateways(policy, &servers->listed, visit, context);
}
