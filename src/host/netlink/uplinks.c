/* Lists each link's route to each of the server's addresses, directly or through a NAT64. */
#include "dtlsvpn/host/netlink/uplinks.h"

#include "dtlsvpn/base/nat64.h"
#include "dtlsvpn/host/mark.h"
#include "link_policy.h"
#include "link_routes.h"
#include "uplink_rank.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <stdlib.h>

/* Addresses for documentation, which no network has a route of its own to. */
static const struct endpoint anywhere[] = {{{{198, 51, 100, 1}, 4}, NS_DEFAULTPORT},
                                           {{{0x3f, 0xff, [15] = 1}, 6}, NS_DEFAULTPORT}};

struct search {
    const struct uplink_policy *policy;
    struct link_routes routes;
    struct candidate *candidates;
    size_t count;
};

static enum route_origin origin_of(const struct route_answer *route,
                                   const struct route_answer *kernel_choice)
{
    if (route->table == RT_TABLE_MAIN)
        return ORIGIN_MAIN_TABLE;
    bool chosen = route->interface_index == kernel_choice->interface_index &&
                  route->table == kernel_choice->table;
    return chosen ? ORIGIN_RULE : ORIGIN_OTHER_TABLE;
}

static struct uplink describe_uplink(const struct search *search, struct rtnl_link *link,
                                     const struct route_answer *route,
                                     const struct endpoint *remote)
{
    const struct uplink_policy *policy = search->policy;
    unsigned mtu = MIN(rtnl_link_get_mtu(link), UINT16_MAX);
    struct uplink uplink = {
        .index = route->interface_index,
        .local = route->source,
        .gateway = route->gateway,
        .remote = *remote,
        .mtu = (uint16_t)(route->mtu != 0 ? MIN(route->mtu, mtu) : mtu),
        .carrier = route->local || rtnl_link_get_carrier(link),
        .needs_source = route->needs_source,
        .rootless = policy->rootless,
        .is_neighbour =
            route->gateway.version == 0 &&
            (route->prefix_length == prefix_of_host(&remote->ip).length ||
             link_routes_is_neighbour(&search->routes, route->interface_index, &remote->ip)),
        .steered =
            !route->local && (route->nexthop_object ||
                              link_routes_depend_on_marks(&search->routes, remote->ip.version)),
    };
    rtnl_link_get_carrier_changes(link, &uplink.carrier_changes);
    snprintf(uplink.name, sizeof uplink.name, "%s", rtnl_link_get_name(link));
    uplink.metered = link_is_metered(policy, uplink.name, uplink.index);
    uplink.has_quota = link_has_quota(policy, uplink.name);
    return uplink;
}

static bool find_route(const struct search *search, struct rtnl_link *link,
                       const struct destination *destination, struct route_answer *route)
{
    unsigned index = (unsigned)rtnl_link_get_ifindex(link);
    return (rtnl_link_get_flags(link) & IFF_UP) &&
           !link_is_excluded(search->policy, rtnl_link_get_name(link), index) &&
           link_routes_find(&search->routes, index, destination, route);
}

static void add_candidate(struct search *search, struct rtnl_link *link,
                          const struct route_answer *route,
                          const struct route_answer *kernel_choice, const struct endpoint *remote,
                          size_t remote_index)
{
    struct uplink uplink = describe_uplink(search, link, route, remote);
    struct rank_key rank_key = {
        .last_resort = search->policy->metered_last && uplink.metered && !uplink.has_quota,
        .preference = link_preference(search->policy, &uplink),
        .origin = origin_of(route, kernel_choice),
        .prefix_length = route->prefix_length,
        .metric = link_metric(search->policy, route->metric),
        .metered = uplink.metered,
    };
    search->candidates[search->count++] =
        (struct candidate){.uplink = uplink, .remote_index = remote_index, .rank_key = rank_key};
}

static size_t count_nat64_routes(const struct uplink_policy *policy)
{
    return policy->nat64 ? policy->nat64->count : 0;
}

static bool translate(const struct nat64_route *nat64, const struct endpoint *remote,
                      struct endpoint *translated)
{
    translated->port = remote->port;
    return nat64_synthesize(&nat64->prefix, &remote->ip, &translated->ip);
}

static bool is_listed(const struct search *search, unsigned index, const struct endpoint *remote)
{
    for (size_t i = 0; i < search->count; i++)
        if (search->candidates[i].uplink.index == index &&
            endpoint_equal(&search->candidates[i].uplink.remote, remote))
            return true;
    return false;
}

static void add_translated(struct search *search, struct rtnl_link *link,
                           const struct endpoint *remote, size_t remote_index)
{
    unsigned index = (unsigned)rtnl_link_get_ifindex(link);
    for (size_t i = 0; i < count_nat64_routes(search->policy); i++) {
        const struct nat64_route *nat64 = &search->policy->nat64->items[i];
        struct endpoint translated;
        if (nat64->index != index || !translate(nat64, remote, &translated) ||
            is_listed(search, index, &translated))
            continue;
        struct destination destination = link_routes_destination(&search->routes, &translated.ip);
        struct route_answer route;
        if (destination.kernel_choice.local || !find_route(search, link, &destination, &route))
            continue;
        route.prefix_length = 0; /* a route to the whole prefix is a default route for IPv4 */
        add_candidate(search, link, &route, &destination.kernel_choice, &translated, remote_index);
    }
}

static void add_candidates(struct search *search, const struct endpoint *remote,
                           size_t remote_index)
{
    struct destination destination = link_routes_destination(&search->routes, &remote->ip);
    for (struct rtnl_link *link = netlink_first(search->routes.links); link;
         link = netlink_next(link)) {
        struct route_answer route;
        if (find_route(search, link, &destination, &route))
            add_candidate(search, link, &route, &destination.kernel_choice, remote, remote_index);
        else if (!destination.kernel_choice.local)
            add_translated(search, link, remote, remote_index);
    }
}

/* Whether a link's DNS64 has made `remote` out of one of the others. It is of no use on another
 * link, and its own link gets it by translation. */
static bool is_synthesized(const struct uplink_policy *policy, const struct endpoint *remote,
                           const struct endpoint *remotes, size_t remote_count)
{
    struct endpoint translated;
    for (size_t i = 0; i < count_nat64_routes(policy); i++)
        for (size_t j = 0; j < remote_count; j++)
            if (translate(&policy->nat64->items[i], &remotes[j], &translated) &&
                endpoint_equal(&translated, remote))
                return true;
    return false;
}

static void end_search(struct search *search)
{
    free(search->candidates);
    link_routes_close(&search->routes);
}

/* End it even after a failure. */
static bool begin_search(struct search *search, const struct uplink_policy *policy,
                         size_t remote_count, struct error *error)
{
    *search = (struct search){.policy = policy};
    if (!link_routes_open(&search->routes, policy->mark, policy->tunnel_index, error))
        return false;
    size_t routes = (size_t)nl_cache_nitems(search->routes.links) + count_nat64_routes(policy);
    search->candidates = calloc(routes * remote_count, sizeof(struct candidate));
    return search->candidates || fail(error, "cannot list the host's links: out of memory");
}

bool uplinks_find(const struct uplink_policy *policy, const struct endpoint *remotes,
                  size_t remote_count, struct uplink_list *list, struct error *error)
{
    *list = (struct uplink_list){0};
    if (remote_count == 0)
        return true;
    __attribute__((cleanup(end_search))) struct search search;
    if (!begin_search(&search, policy, remote_count, error))
        return false;
    for (size_t i = 0; i < remote_count; i++)
        if (!is_synthesized(policy, &remotes[i], remotes, remote_count))
            add_candidates(&search, &remotes[i], i);
    uplinks_rank(search.candidates, search.count, list);
    return true;
}

void uplinks_find_default(const struct uplink_policy *policy, struct uplink_list *list)
{
    struct uplink_policy marked = *policy;
    marked.mark = MARK_BYPASS;
    marked.nat64 = NULL;
    struct error ignored;
    if (!uplinks_find(&marked, anywhere, COUNT_OF(anywhere), list, &ignored))
        list->count = 0;
}

static bool lacks_ipv4(const struct search *search, struct rtnl_link *link,
                       const struct ip_address *remotes, size_t remote_count)
{
    bool lacks = false;
    for (const struct ip_address *remote = remotes; remote < remotes + remote_count; remote++) {
        if (!nat64_may_reach(remote))
            continue;
        struct destination destination = link_routes_destination(&search->routes, remote);
        struct route_answer route;
        if (find_route(search, link, &destination, &route))
            return false;
        lacks |= !destination.kernel_choice.local;
    }
    return lacks;
}

bool uplinks_find_ipv6_only(const struct uplink_policy *policy, const struct ip_address *remotes,
                            size_t remote_count, struct uplink_list *list, struct error *error)
{
    *list = (struct uplink_list){0};
    __attribute__((cleanup(end_search))) struct search search;
    if (!begin_search(&search, policy, 1, error))
        return false;
    const struct endpoint *internet = &anywhere[1];
    struct destination destination = link_routes_destination(&search.routes, &internet->ip);
    struct route_answer route;
    for (struct rtnl_link *link = netlink_first(search.routes.links); link;
         link = netlink_next(link))
        if (find_route(&search, link, &destination, &route) &&
            lacks_ipv4(&search, link, remotes, remote_count))
            add_candidate(&search, link, &route, &destination.kernel_choice, internet, 0);
    uplinks_rank(search.candidates, search.count, list);
    return true;
}
