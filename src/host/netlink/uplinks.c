/* Finds the routes to the server: one route look-up for each link and each of its addresses. */
#include "dtlsvpn/host/netlink/uplinks.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "link_policy.h"
#include "route_lookup.h"
#include "uplink_rank.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <stdlib.h>

/* The same on every host and in every namespace. */
enum { LOOPBACK_INDEX = 1 };

struct search {
    const struct uplink_policy *policy;
    struct nl_sock *netlink;
    struct nl_cache *links;
    struct nl_cache *addresses;
    struct candidate *candidates;
    size_t count;
};

/* The kernel never picks a tentative address. But for a link that has no fit one yet, it falls back
 * on a link-local one or borrows another link's, and no answer would come back to either. */
static bool has_usable_source(const struct search *search, const struct route_answer *route,
                              const struct ip_address *remote)
{
    for (struct rtnl_addr *address = netlink_first(search->addresses); address;
         address = netlink_next(address)) {
        struct prefix local = netlink_to_prefix(rtnl_addr_get_local(address));
        unsigned owner = (unsigned)rtnl_addr_get_ifindex(address);
        if (!ip_equal(&local.ip, &route->source) || owner == search->policy->tunnel_index)
            continue;
        bool meant = owner == route->interface_index || route->names_source ||
                     (owner == LOOPBACK_INDEX && rtnl_addr_get_scope(address) < RT_SCOPE_LINK);
        if (meant &&
            (rtnl_addr_get_scope(address) != RT_SCOPE_LINK || ip_scope(remote) == SCOPE_LINK))
            return true;
    }
    return false;
}

static enum route_origin origin_of(const struct route_answer *route,
                                   const struct route_answer *kernel_choice)
{
    if (route->table == RT_TABLE_MAIN)
        return ORIGIN_MAIN_TABLE;
    bool chosen = route->interface_index == kernel_choice->interface_index &&
                  route->table == kernel_choice->table;
    return chosen ? ORIGIN_RULE : ORIGIN_OTHER_TABLE;
}

static struct uplink describe_uplink(const struct uplink_policy *policy, struct rtnl_link *link,
                                     const struct route_answer *route,
                                     const struct endpoint *remote)
{
    unsigned mtu = MIN(rtnl_link_get_mtu(link), UINT16_MAX);
    struct uplink uplink = {
        .index = route->interface_index,
        .local = route->source,
        .gateway = route->gateway,
        .remote = *remote,
        .mtu = (uint16_t)(route->mtu != 0 ? MIN(route->mtu, mtu) : mtu),
        .carrier = route->local || rtnl_link_get_carrier(link),
    };
    snprintf(uplink.name, sizeof uplink.name, "%s", rtnl_link_get_name(link));
    uplink.metered = link_is_metered(policy, uplink.name, uplink.index);
    uplink.has_quota = link_has_quota(policy, uplink.name);
    return uplink;
}

static bool find_route(const struct search *search, struct rtnl_link *link,
                       const struct ip_address *remote, const struct route_answer *kernel_choice,
                       struct route_answer *route)
{
    unsigned index = (unsigned)rtnl_link_get_ifindex(link);
    if (!(rtnl_link_get_flags(link) & IFF_UP) ||
        link_is_excluded(search->policy, rtnl_link_get_name(link), index))
        return false;
    /* Other links' default routes cover this host's own addresses too, but do not lead here. */
    if (kernel_choice->local) {
        *route = *kernel_choice;
        return index == route->interface_index;
    }
    return route_lookup(search->netlink, remote, index, search->policy->mark, route) &&
           has_usable_source(search, route, remote);
}

static void add_candidates(struct search *search, const struct endpoint *remote,
                           size_t remote_index)
{
    struct route_answer kernel_choice;
    if (!route_lookup(search->netlink, &remote->ip, 0, search->policy->mark, &kernel_choice))
        kernel_choice = (struct route_answer){0};

    for (struct rtnl_link *link = netlink_first(search->links); link; link = netlink_next(link)) {
        struct route_answer route;
        if (!find_route(search, link, &remote->ip, &kernel_choice, &route))
            continue;
        struct uplink uplink = describe_uplink(search->policy, link, &route, remote);
        struct rank_key rank_key = {
            .last_resort = search->policy->metered_last && uplink.metered && !uplink.has_quota,
            .preference = link_preference(search->policy, uplink.name),
            .origin = origin_of(&route, &kernel_choice),
            .prefix_length = route.prefix_length,
            .metric = route.metric,
            .metered = uplink.metered,
        };
        search->candidates[search->count++] = (struct candidate){
            .uplink = uplink, .remote_index = remote_index, .rank_key = rank_key};
    }
}

bool uplinks_find(const struct uplink_policy *policy, const struct endpoint *remotes,
                  size_t remote_count, struct uplink_list *list, struct error *error)
{
    *list = (struct uplink_list){0};
    if (remote_count == 0)
        return true;
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    SCOPED(nl_cache) links = NULL;
    SCOPED(nl_cache) addresses = NULL;
    int result = rtnl_link_alloc_cache(netlink, AF_UNSPEC, &links);
    if (result >= 0)
        result = rtnl_addr_alloc_cache(netlink, &addresses);
    if (result < 0)
        return fail(error, "cannot list the host's links and addresses: %s", nl_geterror(result));

    struct search search = {policy, netlink, links, addresses, .count = 0};
    search.candidates =
        calloc((size_t)nl_cache_nitems(links) * remote_count, sizeof(struct candidate));
    if (!search.candidates)
        return fail(error, "cannot list the host's links: out of memory");
    for (size_t i = 0; i < remote_count; i++)
        add_candidates(&search, &remotes[i], i);
    uplinks_rank(search.candidates, search.count, list);
    free(search.candidates);
    return true;
}

void uplinks_find_default(const struct uplink_policy *policy, struct uplink_list *list)
{
    /* Addresses for documentation, which no network has a route of its own to. */
    static const struct endpoint anywhere[] = {{{{198, 51, 100, 1}, 4}, NS_DEFAULTPORT},
                                               {{{0x3f, 0xff, [15] = 1}, 6}, NS_DEFAULTPORT}};
    struct uplink_policy marked = *policy;
    marked.mark = LEAK_FILTER_MARK;
    struct error ignored;
    if (!uplinks_find(&marked, anywhere, COUNT_OF(anywhere), list, &ignored))
        list->count = 0;
}
