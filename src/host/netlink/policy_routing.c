/* Keeps these rules for each IP version:
 *
 *     full  split
 *     4434        fwmark 4433 goto END
 *     4435  4445  ipproto udp sport 68 dport 67 goto END
 *           4446  from OWN lookup TABLE       the tunnel's addresses and the subnets
 *     4437  4447  from ADDRESS goto END       each other address of the host
 *     4438  4448  lookup TABLE
 *           4449  from OWN lookup FALLBACK
 *     4440  4450  END: nop
 *
 * A strict reverse-path filter asks the rules for the way back from each ARP request and each
 * answer to the daemon's sockets, and asks without the mark: hence `from ADDRESS`. That rule also
 * answers a connection on the link that it came by.
 *
 * A split tunnel tags what it adds with its device's index: a route in its metric, and a rule in
 * `fwmark INDEX/0`, which matches every packet. */
#include "dtlsvpn/host/netlink/policy_routing.h"

#include "dtlsvpn/host/firewall/leak_filter.h"
#include "netlink.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FULL_TABLE = 1443300000,  /* just below those of the return routes */
    SPLIT_TABLE = 1443400000, /* and these above them */
    FALLBACK_TABLE,
    FULL_PRIORITY = 4434,
    SPLIT_PRIORITY = 4444,
    DHCP_SERVER_PORT = 67,
    DHCP_CLIENT_PORT = 68,
};

/* In the metric, where it lets any tunnel's route to the same prefix win. */
static const uint32_t throw_bit = UINT32_C(1) << 31;

static const uint32_t priority_offsets[] = {
    [RULE_MARK] = 0,  [RULE_DHCP] = 1,     [RULE_OWN_SOURCE] = 2, [RULE_LINK_SOURCE] = 3,
    [RULE_TABLE] = 4, [RULE_FALLBACK] = 5, [RULE_END] = 6,
};

/* Whose routes and rules are meant: a split tunnel's index, or one of these. */
enum { OWNER_FULL = 0, OWNER_GONE = -1 };

/* Between a plan and the host. */
struct difference {
    bool has_route[PLANNED_ROUTES_MAX];
    bool has_rule[PLANNED_RULES_MAX];
    struct nl_cache *stale_routes;
    struct nl_cache *stale_rules;
};

static uint32_t table_of(const struct routing_plan *plan, bool fallback)
{
    return fallback ? FALLBACK_TABLE : plan->full_tunnel ? FULL_TABLE : SPLIT_TABLE;
}

static uint32_t priority_of(bool full_tunnel, enum rule_kind kind)
{
    return (full_tunnel ? FULL_PRIORITY : SPLIT_PRIORITY) + priority_offsets[kind];
}

static int compare_routes(const void *left, const void *right)
{
    const struct planned_route *a = left, *b = right;
    return (int)a->kind - (int)b->kind ?: memcmp(&a->network, &b->network, sizeof a->network);
}

static int compare_rules(const void *left, const void *right)
{
    const struct planned_rule *a = left, *b = right;
    return (int)a->kind - (int)b->kind ?: memcmp(&a->source, &b->source, sizeof a->source);
}

static int add_route(struct nl_sock *netlink, const struct routing_plan *plan,
                     const struct planned_route *planned)
{
    enum route_kind kind = planned->kind;
    bool throws = kind == ROUTE_THROW || kind == ROUTE_FALLBACK_THROW;
    unsigned index = kind == ROUTE_TUNNEL ? plan->tunnel_index : 0;
    SCOPED(rtnl_route) route = netlink_new_route(&planned->network, index, &(struct ip_address){0});
    if (!route)
        return -NLE_NOMEM;
    rtnl_route_set_table(route, table_of(plan, kind >= ROUTE_FALLBACK_THROW));
    rtnl_route_set_type(route, throws ? RTN_THROW : index != 0 ? RTN_UNICAST : RTN_UNREACHABLE);
    rtnl_route_set_priority(route, plan->tunnel_index | (throws ? throw_bit : 0));
    /* With the scope of a link, the kernel would look for the gateways of new routes here. */
    rtnl_route_set_scope(route, RT_SCOPE_UNIVERSE);
    return netlink_ensured(rtnl_route_add(netlink, route, NLM_F_EXCL));
}

static void set_action(struct rtnl_rule *rule, const struct routing_plan *plan, enum rule_kind kind)
{
    if (kind == RULE_END) {
        rtnl_rule_set_action(rule, FR_ACT_NOP);
    } else if (kind <= RULE_LINK_SOURCE) {
        rtnl_rule_set_action(rule, FR_ACT_GOTO);
        rtnl_rule_set_goto(rule, priority_of(plan->full_tunnel, RULE_END));
    } else {
        rtnl_rule_set_action(rule, FR_ACT_TO_TBL);
        rtnl_rule_set_table(rule, table_of(plan, kind == RULE_FALLBACK));
    }
}

static int add_rule(struct nl_sock *netlink, const struct routing_plan *plan,
                    const struct planned_rule *planned)
{
    SCOPED(rtnl_rule) rule = rtnl_rule_alloc();
    SCOPED(nl_addr) source = netlink_from_prefix(&planned->source);
    if (!rule || !source || (planned->source.length > 0 && rtnl_rule_set_src(rule, source) < 0))
        return -NLE_NOMEM;
    rtnl_rule_set_family(rule, ip_family(&planned->source.ip));
    rtnl_rule_set_prio(rule, priority_of(plan->full_tunnel, planned->kind));
    rtnl_rule_set_protocol(rule, NETLINK_OUR_PROTOCOL);
    if (!plan->full_tunnel) {
        rtnl_rule_set_mark(rule, plan->tunnel_index);
        rtnl_rule_set_mask(rule, 0);
    }
    if (planned->kind == RULE_MARK) {
        rtnl_rule_set_mark(rule, LEAK_FILTER_MARK);
    } else if (planned->kind == RULE_DHCP) {
        rtnl_rule_set_ipproto(rule, IPPROTO_UDP);
        rtnl_rule_set_sport(rule, DHCP_CLIENT_PORT);
        rtnl_rule_set_dport(rule, DHCP_SERVER_PORT);
    }
    set_action(rule, plan, planned->kind);
    return netlink_ensured(rtnl_rule_add(netlink, rule, NLM_F_EXCL));
}

static bool is_tagged_by(int owner, uint32_t index)
{
    char name[IFNAMSIZ];
    if (owner == OWNER_GONE)
        return !if_indextoname(index, name) && errno == ENXIO;
    return index == (uint32_t)owner;
}

/* Says what the route is in a plan's terms, if it is the owner's. */
static bool identify_route(struct rtnl_route *route, int owner, struct planned_route *found)
{
    uint32_t table = rtnl_route_get_table(route);
    bool throws = rtnl_route_get_type(route) == RTN_THROW;
    found->network = netlink_to_prefix(rtnl_route_get_dst(route));
    if (table == FALLBACK_TABLE)
        found->kind = throws ? ROUTE_FALLBACK_THROW : ROUTE_FALLBACK_UNREACHABLE;
    else
        found->kind = throws ? ROUTE_THROW : ROUTE_TUNNEL;
    if (owner == OWNER_FULL)
        return table == FULL_TABLE;
    return (table == SPLIT_TABLE || table == FALLBACK_TABLE) &&
           is_tagged_by(owner, rtnl_route_get_priority(route) & ~throw_bit);
}

static bool identify_rule(struct rtnl_rule *rule, int owner, struct planned_rule *found)
{
    bool full = owner == OWNER_FULL;
    found->source = netlink_to_prefix(rtnl_rule_get_src(rule));
    found->source.ip.version = rtnl_rule_get_family(rule) == AF_INET6 ? 6 : 4;
    for (found->kind = RULE_END; found->kind <= RULE_FALLBACK; found->kind++)
        if (priority_of(full, found->kind) == rtnl_rule_get_prio(rule))
            return netlink_is_our_rule(rule) &&
                   (full || is_tagged_by(owner, rtnl_rule_get_mark(rule)));
    return false;
}

/* Of a dump, keeps the owner's routes that the plan lacks, and notes those that it has. */
static int compare_with_routes(struct nl_sock *netlink, int owner, const struct routing_plan *plan,
                               struct difference *difference)
{
    int result = netlink_our_routes(netlink, 0, 0, &difference->stale_routes);
    if (result < 0)
        return result;
    for (void *route = netlink_first(difference->stale_routes), *next; route; route = next) {
        next = netlink_next(route);
        struct planned_route key;
        bool owned = identify_route(route, owner, &key);
        const struct planned_route *planned =
            owned && plan
                ? bsearch(&key, plan->routes, plan->route_count, sizeof key, compare_routes)
                : NULL;
        if (planned)
            difference->has_route[planned - plan->routes] = true;
        if (planned || !owned)
            nl_cache_remove(route);
    }
    return 0;
}

static int compare_with_rules(struct nl_sock *netlink, int owner, const struct routing_plan *plan,
                              struct difference *difference)
{
    int result = rtnl_rule_alloc_cache(netlink, AF_UNSPEC, &difference->stale_rules);
    if (result < 0)
        return result;
    for (void *rule = netlink_first(difference->stale_rules), *next; rule; rule = next) {
        next = netlink_next(rule);
        struct planned_rule key;
        bool owned = identify_rule(rule, owner, &key);
        const struct planned_rule *planned =
            owned && plan ? bsearch(&key, plan->rules, plan->rule_count, sizeof key, compare_rules)
                          : NULL;
        if (planned)
            difference->has_rule[planned - plan->rules] = true;
        if (planned || !owned)
            nl_cache_remove(rule);
    }
    return 0;
}

static int add_missing(struct nl_sock *netlink, const struct routing_plan *plan,
                       const struct difference *difference, uint16_t version)
{
    int result = 0;
    for (size_t i = 0; result >= 0 && i < plan->route_count; i++)
        if (!difference->has_route[i] && plan->routes[i].network.ip.version == version)
            result = add_route(netlink, plan, &plan->routes[i]);
    for (size_t i = 0; result >= 0 && i < plan->rule_count; i++)
        if (!difference->has_rule[i] && plan->rules[i].source.ip.version == version)
            result = add_rule(netlink, plan, &plan->rules[i]);
    return result;
}

static void remove_stale(struct nl_sock *netlink, const struct difference *difference)
{
    for (void *route = netlink_first(difference->stale_routes); route; route = netlink_next(route))
        rtnl_route_delete(netlink, route, 0);
    for (void *rule = netlink_first(difference->stale_rules); rule; rule = netlink_next(rule))
        rtnl_rule_delete(netlink, rule, 0);
}

/* Adds before it removes, so that there is no gap. Without a plan, removes all of the owner's. */
static bool reconcile(int owner, const struct routing_plan *plan, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    struct difference difference = {0};
    int result = compare_with_routes(netlink, owner, plan, &difference);
    if (result >= 0)
        result = compare_with_rules(netlink, owner, plan, &difference);
    if (result >= 0) {
        if (plan) {
            add_missing(netlink, plan, &difference, 6); /* fails where IPv6 is turned off */
            result = add_missing(netlink, plan, &difference, 4);
        }
        remove_stale(netlink, &difference);
    }
    nl_cache_free(difference.stale_routes);
    nl_cache_free(difference.stale_rules);
    return result >= 0 || fail(error, "cannot route into the tunnel: %s", nl_geterror(result));
}

/* In a tunnel without IPv6, programs then fail at once and choose IPv4. The setting goes with the
 * device, where an `unreachable` route would outlast a crash. */
static void use_only_own_ipv6_addresses(unsigned index)
{
    char name[IFNAMSIZ];
    char path[PATH_MAX];
    if (!if_indextoname(index, name))
        return;
    snprintf(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/use_oif_addrs_only", name);
    FILE *file = fopen(path, "we");
    if (!file)
        return;
    fputs("1", file);
    fclose(file);
}

bool policy_routing_apply(struct routing_plan *plan, struct error *error)
{
    assert(plan->tunnel_index != 0); /* 0 stands for OWNER_FULL */
    qsort(plan->routes, plan->route_count, sizeof *plan->routes, compare_routes);
    qsort(plan->rules, plan->rule_count, sizeof *plan->rules, compare_rules);
    use_only_own_ipv6_addresses(plan->tunnel_index);
    return reconcile(plan->full_tunnel ? OWNER_FULL : (int)plan->tunnel_index, plan, error);
}

void policy_routing_remove_full(void)
{
    struct error ignored;
    reconcile(OWNER_FULL, NULL, &ignored);
}

void policy_routing_remove_split(unsigned tunnel_index)
{
    struct error ignored;
    reconcile((int)tunnel_index, NULL, &ignored);
}

void policy_routing_sweep(void)
{
    struct error ignored;
    reconcile(OWNER_GONE, NULL, &ignored);
}
