/* Asks the kernel once for each link. For a link that has no route so, it asks again with each of
 * the link's addresses as the source, and with each mark that the host's rules name. */
#include "link_routes.h"

#include "dtlsvpn/base/address_scope.h"

#include <limits.h>

enum {
    LOOPBACK_INDEX = 1, /* the same on every host and in every namespace */
    /* Of IPv6 addresses in one round of look-ups. No list tells which sources have routes. */
    SOURCES_MAX = 64,
    SUBNET_LENGTH = 64,
};

static unsigned owner_of(struct rtnl_addr *address)
{
    return (unsigned)rtnl_addr_get_ifindex(address);
}

static struct ip_address ip_of(struct rtnl_addr *address)
{
    return netlink_to_prefix(rtnl_addr_get_local(address)).ip;
}

static bool is_tunnel(const struct link_routes *routes, unsigned index)
{
    for (size_t i = 0; i < routes->tunnel_count; i++)
        if (routes->tunnels[i] == index)
            return true;
    return false;
}

/* A daemon's addresses are known by their metric, which libnl does not keep. */
static int note_tunnel(struct nl_msg *message, void *context)
{
    struct link_routes *routes = context;
    struct nlmsghdr *header = nlmsg_hdr(message);
    if (header->nlmsg_type != RTM_NEWADDR)
        return NL_OK;
    const struct ifaddrmsg *address = nlmsg_data(header);
    struct nlattr *metric = nlmsg_find_attr(header, sizeof *address, IFA_RT_PRIORITY);
    if (metric && nla_get_u32(metric) == NETLINK_NETWORK_METRIC &&
        !is_tunnel(routes, address->ifa_index) && routes->tunnel_count < TUNNEL_DEVICES_MAX)
        routes->tunnels[routes->tunnel_count++] = address->ifa_index;
    return NL_OK;
}

static int read_addresses(struct link_routes *routes)
{
    nl_socket_modify_cb(routes->netlink, NL_CB_MSG_IN, NL_CB_CUSTOM, note_tunnel, routes);
    int result = rtnl_addr_alloc_cache(routes->netlink, &routes->addresses);
    nl_socket_modify_cb(routes->netlink, NL_CB_MSG_IN, NL_CB_DEFAULT, NULL, NULL);
    return result;
}

/* A mark that leads to the main table is another tool's way past its own block, and not ours. */
static bool picks_by_mark(struct rtnl_rule *rule)
{
    uint32_t table = rtnl_rule_get_table(rule);
    return (rtnl_rule_get_mark(rule) & rtnl_rule_get_mask(rule)) != 0 && table != RT_TABLE_MAIN &&
           table != RT_TABLE_DEFAULT;
}

static bool has_version(struct rtnl_rule *rule, uint16_t version)
{
    return rtnl_rule_get_family(rule) == (version == 6 ? AF_INET6 : AF_INET);
}

static int read_rules(struct link_routes *routes)
{
    int result = rtnl_rule_alloc_cache(routes->netlink, AF_UNSPEC, &routes->rules);
    if (result == -NLE_OPNOTSUPP) /* a kernel with one table */
        return nl_cache_alloc_name("route/rule", &routes->rules);
    if (result < 0)
        return result;
    for (void *rule = netlink_first(routes->rules), *next; rule; rule = next) {
        next = netlink_next(rule);
        if (netlink_is_our_rule(rule) || rtnl_rule_get_action(rule) != FR_ACT_TO_TBL ||
            (!rtnl_rule_get_src(rule) && !picks_by_mark(rule)))
            nl_cache_remove(rule);
    }
    return 0;
}

bool link_routes_open(struct link_routes *routes, uint32_t mark, unsigned tunnel_index,
                      struct error *error)
{
    *routes = (struct link_routes){netlink_open(error), .mark = mark, .tunnel_index = tunnel_index};
    if (!routes->netlink)
        return false;
    int result = rtnl_link_alloc_cache(routes->netlink, AF_UNSPEC, &routes->links);
    if (result >= 0)
        result = read_addresses(routes);
    if (result >= 0)
        result = read_rules(routes);
    return result >= 0 ||
           fail(error, "cannot list the host's links and addresses: %s", nl_geterror(result));
}

void link_routes_close(struct link_routes *routes)
{
    nl_cache_free(routes->rules);
    nl_cache_free(routes->addresses);
    nl_cache_free(routes->links);
    nl_socket_free(routes->netlink);
}

bool link_routes_depend_on_marks(const struct link_routes *routes, uint16_t version)
{
    for (struct rtnl_rule *rule = netlink_first(routes->rules); rule; rule = netlink_next(rule))
        if (has_version(rule, version) && picks_by_mark(rule))
            return true;
    return false;
}

bool link_routes_is_neighbour(const struct link_routes *routes, unsigned index,
                              const struct ip_address *ip)
{
    for (struct rtnl_addr *address = netlink_first(routes->addresses); address;
         address = netlink_next(address)) {
        if (owner_of(address) != index)
            continue;
        struct prefix network =
            netlink_to_prefix(rtnl_addr_get_peer(address) ?: rtnl_addr_get_local(address));
        if (prefix_contains(&network, ip))
            return true;
    }
    return false;
}

/* Sources */

static bool may_be_source(const struct link_routes *routes, struct rtnl_addr *address,
                          uint16_t version)
{
    return ip_of(address).version == version && rtnl_addr_get_scope(address) < RT_SCOPE_LINK &&
           !(rtnl_addr_get_flags(address) & IFA_F_TENTATIVE) &&
           !is_tunnel(routes, owner_of(address));
}

/* The lower the better, by rules 3 and 6 of RFC 6724's choice of a source. */
static unsigned source_penalty(struct rtnl_addr *address, const struct ip_address *remote)
{
    struct ip_address ip = ip_of(address);
    return (rtnl_addr_get_flags(address) & IFA_F_DEPRECATED ? 2U : 0U) +
           (ip_scope(&ip) != ip_scope(remote));
}

/* The kernel never picks a tentative address. But for a link that has no fit one yet, it falls back
 * on a link-local one or borrows another link's, and no answer would come back to either. */
static bool has_usable_source(const struct link_routes *routes, const struct route_answer *route,
                              const struct ip_address *remote)
{
    for (struct rtnl_addr *address = netlink_first(routes->addresses); address;
         address = netlink_next(address)) {
        struct ip_address ip = ip_of(address);
        unsigned owner = owner_of(address);
        if (!ip_equal(&ip, &route->source) || owner == routes->tunnel_index)
            continue;
        bool meant = owner == route->interface_index || route->names_source ||
                     (owner == LOOPBACK_INDEX && rtnl_addr_get_scope(address) < RT_SCOPE_LINK);
        if (meant &&
            (rtnl_addr_get_scope(address) != RT_SCOPE_LINK || ip_scope(remote) == SCOPE_LINK))
            return true;
    }
    return false;
}

static bool is_named_by_rule(const struct link_routes *routes, const struct ip_address *source)
{
    for (struct rtnl_rule *rule = netlink_first(routes->rules); rule; rule = netlink_next(rule)) {
        struct prefix sources = netlink_to_prefix(rtnl_rule_get_src(rule));
        if (prefix_contains(&sources, source))
            return true;
    }
    return false;
}

/* Look-ups */

/* Such a look-up may also end in a return route, or in the table of a transparent proxy. */
static bool look_up_policy(const struct link_routes *routes, const struct route_query *query,
                           struct route_answer *route)
{
    return route_lookup(routes->netlink, query, route) && !route->local && !route->ours;
}

static bool find_by_source(const struct link_routes *routes, struct route_query query,
                           struct route_answer *route)
{
    uint16_t version = query.destination.version;
    unsigned best = UINT_MAX;
    size_t tries = 0;
    for (struct rtnl_addr *address = netlink_first(routes->addresses); address;
         address = netlink_next(address)) {
        if (owner_of(address) != query.interface_index || !may_be_source(routes, address, version))
            continue;
        query.source = ip_of(address);
        unsigned penalty = source_penalty(address, &query.destination);
        struct route_answer found;
        if (penalty < best &&
            (is_named_by_rule(routes, &query.source) || (version == 6 && tries++ < SOURCES_MAX)) &&
            look_up_policy(routes, &query, &found)) {
            *route = found;
            best = penalty;
        }
    }
    return best != UINT_MAX;
}

static bool has_source(const struct link_routes *routes, unsigned index, uint16_t version)
{
    for (struct rtnl_addr *address = netlink_first(routes->addresses); address;
         address = netlink_next(address))
        if (owner_of(address) == index && may_be_source(routes, address, version))
            return true;
    return false;
}

static bool find_by_mark(const struct link_routes *routes, struct route_query query,
                         struct route_answer *route)
{
    uint16_t version = query.destination.version;
    if (!link_routes_depend_on_marks(routes, version) ||
        !has_source(routes, query.interface_index, version))
        return false;
    for (struct rtnl_rule *rule = netlink_first(routes->rules); rule; rule = netlink_next(rule)) {
        if (!has_version(rule, version) || !picks_by_mark(rule))
            continue;
        uint32_t mask = rtnl_rule_get_mask(rule);
        query.mark = (routes->mark & ~mask) | (rtnl_rule_get_mark(rule) & mask);
        bool found = look_up_policy(routes, &query, route);
        if (found ? !has_usable_source(routes, route, &query.destination)
                  : rtnl_rule_get_src(rule) != NULL)
            found = find_by_source(routes, query, route);
        if (found && route->table == rtnl_rule_get_table(rule))
            return true;
    }
    return false;
}

static const struct route_answer *find_delegated(const struct destination *destination,
                                                 unsigned index)
{
    for (size_t i = 0; i < destination->delegated_count; i++)
        if (destination->delegated[i].interface_index == index)
            return &destination->delegated[i];
    return NULL;
}

/* A router's uplink may have only a link-local address, while its prefix is on the LAN. */
static void list_delegated(const struct link_routes *routes, struct destination *destination)
{
    struct prefix last = {.length = SUBNET_LENGTH};
    size_t tries = 0;
    for (struct rtnl_addr *address = netlink_first(routes->addresses);
         address && tries < SOURCES_MAX && destination->delegated_count < PATHS_MAX;
         address = netlink_next(address)) {
        struct route_query query = {destination->ip, ip_of(address), 0, routes->mark};
        if (!may_be_source(routes, address, 6) || prefix_contains(&last, &query.source) ||
            (rtnl_addr_get_flags(address) & IFA_F_DEPRECATED))
            continue;
        last.ip = query.source;
        tries++;
        struct route_answer route;
        if (look_up_policy(routes, &query, &route) && route.source_specific &&
            !find_delegated(destination, route.interface_index))
            destination->delegated[destination->delegated_count++] = route;
    }
}

struct destination link_routes_destination(const struct link_routes *routes,
                                           const struct ip_address *ip)
{
    struct destination destination = {.ip = *ip};
    struct route_query query = {*ip, .mark = routes->mark};
    if (!route_lookup(routes->netlink, &query, &destination.kernel_choice))
        destination.kernel_choice = (struct route_answer){0};
    if (ip->version == 6 && !destination.kernel_choice.local)
        list_delegated(routes, &destination);
    return destination;
}

/* Whether a tunnel's server has named the network, by a route or with an address. */
static bool is_pushed(const struct route_answer *route)
{
    return route->prefix_length > 0 && (route->ours || route->metric == NETLINK_NETWORK_METRIC);
}

bool link_routes_find(const struct link_routes *routes, unsigned index,
                      const struct destination *destination, struct route_answer *route)
{
    /* Other links' default routes cover this host's own addresses too, but do not lead here. */
    if (destination->kernel_choice.local) {
        *route = destination->kernel_choice;
        return index == route->interface_index;
    }
    struct route_query query = {destination->ip, .interface_index = index, .mark = routes->mark};
    bool found = route_lookup(routes->netlink, &query, route) &&
                 has_usable_source(routes, route, &destination->ip);
    /* Another profile's tunnel would carry ours to a site that has nothing to do with it. */
    if (is_tunnel(routes, index))
        return found && (routes->tunnel_index == 0 || is_pushed(route));
    if (found || find_by_source(routes, query, route) || find_by_mark(routes, query, route))
        return true;
    const struct route_answer *delegated = find_delegated(destination, index);
    if (delegated)
        *route = *delegated;
    return delegated != NULL;
}
