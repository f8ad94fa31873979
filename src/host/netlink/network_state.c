/* Copies what matters out of libnl's dumps. */
#include "dtlsvpn/host/netlink/network_state.h"

#include "dtlsvpn/base/address_scope.h"
#include "link_kind.h"

#include <stdlib.h>

/* How many of a route's next hops belong in the snapshot. */
static int hops_to_copy(struct rtnl_route *route)
{
    struct prefix network = netlink_to_prefix(rtnl_route_get_dst(route));
    int count = rtnl_route_get_nnexthops(route);
    if (network.ip.version == 0 || rtnl_route_get_type(route) != RTN_UNICAST ||
        (rtnl_route_get_protocol(route) == NETLINK_OUR_PROTOCOL &&
         rtnl_route_get_table(route) != RT_TABLE_MAIN))
        return 0;
    return network.length == 0 ? count : MIN(count, 1);
}

static struct local_route describe_hop(struct rtnl_route *route, struct rtnl_nexthop *hop)
{
    struct nl_addr *via = rtnl_route_nh_get_via(hop);
    uint32_t metric = rtnl_route_get_priority(route);
    return (struct local_route){
        .network = netlink_to_prefix(rtnl_route_get_dst(route)),
        .gateway = netlink_to_prefix(via ? via : rtnl_route_nh_get_gateway(hop)).ip,
        .of_tunnel = metric == NETLINK_NETWORK_METRIC || metric == NETLINK_ROUTE_METRIC,
        .in_main_table = rtnl_route_get_table(route) == RT_TABLE_MAIN,
        .index = (unsigned)rtnl_route_nh_get_ifindex(hop),
        .table = rtnl_route_get_table(route),
    };
}

struct route_dump {
    struct network_state *state;
    size_t capacity;
};

static int append_route(struct nl_msg *message, void *context)
{
    struct route_dump *dump = context;
    struct network_state *state = dump->state;
    SCOPED(rtnl_route) route = NULL;
    if (rtnl_route_parse(nlmsg_hdr(message), &route) < 0)
        return NL_SKIP;
    for (int i = 0; i < hops_to_copy(route); i++) {
        if (rtnl_route_nh_get_flags(rtnl_route_nexthop_n(route, i)) & RTNH_F_DEAD)
            continue;
        if (state->route_count == dump->capacity) {
            dump->capacity = 2 * dump->capacity + 1;
            struct local_route *routes =
                reallocarray(state->routes, dump->capacity, sizeof *routes);
            if (!routes)
                return -NLE_NOMEM;
            state->routes = routes;
        }
        state->routes[state->route_count++] = describe_hop(route, rtnl_route_nexthop_n(route, i));
    }
    return NL_OK;
}

/* Not through a cache, which would keep only one of two links' equal routes. */
static int read_routes(struct nl_sock *netlink, struct network_state *state)
{
    struct rtmsg any = {.rtm_family = AF_UNSPEC};
    return netlink_dump(netlink, RTM_GETROUTE, (struct bytes){(const uint8_t *)&any, sizeof any},
                        append_route, &(struct route_dump){state, 0});
}

static int read_addresses(struct nl_sock *netlink, struct network_state *state)
{
    SCOPED(nl_cache) addresses = NULL;
    int result = rtnl_addr_alloc_cache(netlink, &addresses);
    if (result < 0)
        return result;
    state->addresses = calloc((size_t)nl_cache_nitems(addresses) + 1, sizeof *state->addresses);
    if (!state->addresses)
        return -NLE_NOMEM;
    for (struct rtnl_addr *address = netlink_first(addresses); address;
         address = netlink_next(address)) {
        struct ip_address ip = netlink_to_prefix(rtnl_addr_get_local(address)).ip;
        if (ip.version != 0 && ip_scope(&ip) != SCOPE_HOST &&
            (ip.version == 4 || ip_scope(&ip) != SCOPE_LINK))
            state->addresses[state->address_count++] =
                (struct local_address){ip, (unsigned)rtnl_addr_get_ifindex(address)};
    }
    return 0;
}

static int compare_links(const void *left, const void *right)
{
    const struct local_link *a = left, *b = right;
    return (a->index > b->index) - (a->index < b->index);
}

static int read_links(struct nl_sock *netlink, struct network_state *state)
{
    SCOPED(nl_cache) links = NULL;
    int result = rtnl_link_alloc_cache(netlink, AF_UNSPEC, &links);
    if (result < 0)
        return result;
    state->links = calloc((size_t)nl_cache_nitems(links) + 1, sizeof *state->links);
    if (!state->links)
        return -NLE_NOMEM;
    for (struct rtnl_link *link = netlink_first(links); link; link = netlink_next(link))
        state->links[state->link_count++] = link_describe(link);
    qsort(state->links, state->link_count, sizeof *state->links, compare_links);
    /* Any route may happen to have our metric. */
    for (struct local_route *route = state->routes; route < state->routes + state->route_count;
         route++) {
        const struct local_link *link = network_state_find_link(state, route->index);
        route->of_tunnel &= link && link->kind == LINK_TUN && route->network.length > 0 &&
                            route->gateway.version == 0;
    }
    return 0;
}

/* Addresses come before routes, so a link that is being set up is never seen with an address and
 * without a route that it already has. */
static bool read_state(struct network_state *state, bool whole, struct error *error)
{
    *state = (struct network_state){0};
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    int result = read_addresses(netlink, state);
    if (whole && result >= 0)
        result = read_routes(netlink, state);
    if (whole && result >= 0)
        result = read_links(netlink, state);
    if (whole && result >= 0)
        result = routing_rules_list(netlink, &state->rules);
    return result >= 0 ||
           fail(error, "cannot list the host's routes and addresses: %s", nl_geterror(result));
}

bool network_state_read(struct network_state *state, struct error *error)
{
    return read_state(state, true, error);
}

bool network_state_read_addresses(struct network_state *state, struct error *error)
{
    return read_state(state, false, error);
}

void network_state_free(struct network_state *state)
{
    free(state->routes);
    free(state->addresses);
    free(state->links);
    free(state->rules.items);
    *state = (struct network_state){0};
}

bool network_state_has_default_route(const struct network_state *state, unsigned index)
{
    for (size_t i = 0; i < state->route_count; i++)
        if (state->routes[i].index == index && state->routes[i].network.length == 0)
            return true;
    return false;
}

const struct local_link *network_state_find_link(const struct network_state *state, unsigned index)
{
    if (state->link_count == 0)
        return NULL;
    return bsearch(&(struct local_link){.index = index}, state->links, state->link_count,
                   sizeof *state->links, compare_links);
}
