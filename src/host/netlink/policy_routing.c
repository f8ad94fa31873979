/* Compares a plan with the kernel's routes and rules, adds what is missing and removes the rest.
 *
 * A route's tag is its metric. A rule's is the number of its tunnel's own table. */
#include "dtlsvpn/host/netlink/policy_routing.h"

#include "netlink.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

/* In the metric, where it lets any tunnel's route to the same prefix win. */
static const uint32_t throw_bit = UINT32_C(1) << 31;

/* In place of a tunnel's index: all whose devices have gone. */
enum { OWNER_GONE = 0 };

/* Between a plan and the host. */
struct difference {
    bool has_route[PLANNED_ROUTES_MAX];
    bool has_rule[PLANNED_RULES_MAX];
    struct nl_cache *stale_routes;
    struct routing_rules stale_rules;
};

static int compare_routes(const void *left, const void *right)
{
    const struct planned_route *a = left, *b = right;
    return (int)a->type - (int)b->type ?: memcmp(a, b, sizeof *a);
}

/* The order in which to add them: where the others skip to, and then by priority. */
static int compare_rules(const void *left, const void *right)
{
    const struct routing_rule *a = left, *b = right;
    return (b->action == RULE_NOP) - (a->action == RULE_NOP)
               ?: (a->priority > b->priority) - (a->priority < b->priority)
                      ?: memcmp(left, right, sizeof *a);
}

static int add_route(struct nl_sock *netlink, unsigned owner, const struct planned_route *planned)
{
    static const uint8_t types[] = {[ROUTE_THROW] = RTN_THROW,
                                    [ROUTE_UNICAST] = RTN_UNICAST,
                                    [ROUTE_UNREACHABLE] = RTN_UNREACHABLE};
    SCOPED(rtnl_route)
    route = netlink_new_route(&planned->network, planned->index, &planned->gateway.ip);
    if (!route)
        return -NLE_NOMEM;
    rtnl_route_set_table(route, planned->table);
    rtnl_route_set_type(route, types[planned->type]);
    rtnl_route_set_priority(route, owner | (planned->type == ROUTE_THROW ? throw_bit : 0));
    /* With the scope of a link, the kernel would look for the gateways of new routes here. */
    rtnl_route_set_scope(route, RT_SCOPE_UNIVERSE);
    /* An uplink's table follows a new gateway. */
    int flags = planned->gateway.ip.version != 0 ? NLM_F_REPLACE : NLM_F_EXCL;
    return netlink_ensured(rtnl_route_add(netlink, route, flags));
}

static struct planned_route describe_route(struct rtnl_route *route)
{
    struct planned_route found = {.table = rtnl_route_get_table(route),
                                  .network = netlink_to_prefix(rtnl_route_get_dst(route))};
    struct rtnl_nexthop *hop = rtnl_route_nexthop_n(route, 0);
    if (rtnl_route_get_type(route) != RTN_UNICAST || !hop) {
        found.type = rtnl_route_get_type(route) == RTN_THROW ? ROUTE_THROW : ROUTE_UNREACHABLE;
        return found;
    }
    found.type = ROUTE_UNICAST;
    found.index = (unsigned)rtnl_route_nh_get_ifindex(hop);
    found.gateway.ip =
        netlink_to_prefix(rtnl_route_nh_get_via(hop) ?: rtnl_route_nh_get_gateway(hop)).ip;
    return found;
}

static bool is_policy_table(uint32_t table)
{
    return (table > TABLE_OWN_BASE && table <= TABLE_FULL) || table == TABLE_SPLIT ||
           table == TABLE_FALLBACK;
}

static bool is_owner(unsigned owner, uint32_t index)
{
    char name[IFNAMSIZ];
    if (owner == OWNER_GONE)
        return !if_indextoname(index, name) && errno == ENXIO;
    return index == owner;
}

/* Of a dump, keeps the owner's routes that the plan lacks, and notes those that it has. */
static int compare_with_routes(struct nl_sock *netlink, unsigned owner,
                               const struct routing_plan *plan, struct difference *difference)
{
    int result = netlink_our_routes(netlink, 0, 0, &difference->stale_routes);
    if (result < 0)
        return result;
    for (void *route = netlink_first(difference->stale_routes), *next; route; route = next) {
        next = netlink_next(route);
        struct planned_route key = describe_route(route);
        uint32_t metric = rtnl_route_get_priority(route);
        bool tagged = key.type != ROUTE_THROW || (metric & throw_bit);
        bool owned =
            is_policy_table(key.table) && is_owner(owner, tagged ? metric & ~throw_bit : 0);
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

static bool owns_rule(unsigned owner, const struct routing_rule *rule)
{
    return rule->ours && (rule->action != RULE_LOOKUP || is_policy_table(rule->target)) &&
           is_owner(owner, rule->tag > TABLE_OWN_BASE ? rule->tag - TABLE_OWN_BASE : 0);
}

static int compare_with_rules(struct nl_sock *netlink, unsigned owner,
                              const struct routing_plan *plan, struct difference *difference)
{
    struct routing_rules *rules = &difference->stale_rules;
    int result = routing_rules_list(netlink, rules);
    size_t stale = 0;
    for (size_t i = 0; i < rules->count; i++) {
        const struct routing_rule *rule = &rules->items[i];
        if (!owns_rule(owner, rule))
            continue;
        const struct routing_rule *planned =
            plan ? bsearch(rule, plan->rules, plan->rule_count, sizeof *rule, compare_rules) : NULL;
        if (planned)
            difference->has_rule[planned - plan->rules] = true;
        else
            rules->items[stale++] = *rule;
    }
    rules->count = stale;
    return result;
}

/* Tries all of them. Failures do not count in IPv6, which may be turned off, nor for a route
 * through an uplink, which may just have gone down. */
static int add_missing(struct nl_sock *netlink, const struct routing_plan *plan,
                       const struct difference *difference)
{
    int failure = 0;
    for (size_t i = 0; i < plan->route_count; i++) {
        const struct planned_route *route = &plan->routes[i];
        int result = difference->has_route[i] ? 0 : add_route(netlink, plan->tunnel_index, route);
        if (result < 0 && route->network.ip.version == 4 &&
            (route->index == 0 || route->index == plan->tunnel_index))
            failure = result;
    }
    for (size_t i = 0; i < plan->rule_count; i++) {
        int result = difference->has_rule[i] ? 0 : routing_rule_add(netlink, &plan->rules[i]);
        if (result < 0 && plan->rules[i].from.ip.version == 4)
            failure = result;
    }
    return failure;
}

static void remove_stale(struct nl_sock *netlink, struct difference *difference)
{
    struct routing_rules *rules = &difference->stale_rules;
    if (rules->count > 0)
        qsort(rules->items, rules->count, sizeof *rules->items, compare_rules);
    for (size_t i = rules->count; i-- > 0;)
        routing_rule_delete(netlink, &rules->items[i]);
    for (void *route = netlink_first(difference->stale_routes); route; route = netlink_next(route))
        rtnl_route_delete(netlink, route, 0);
}

/* Adds before it removes, so that there is no gap. Without a plan, removes all of the owner's. */
static bool reconcile(unsigned owner, const struct routing_plan *plan, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    struct difference difference = {0};
    int result = compare_with_routes(netlink, owner, plan, &difference);
    if (result >= 0)
        result = compare_with_rules(netlink, owner, plan, &difference);
    if (result >= 0) {
        result = plan ? add_missing(netlink, plan, &difference) : 0;
        remove_stale(netlink, &difference);
    }
    nl_cache_free(difference.stale_routes);
    free(difference.stale_rules.items);
    return result >= 0 || fail(error, "cannot route into the tunnel: %s", nl_geterror(result));
}

bool policy_routing_apply(struct routing_plan *plan, struct error *error)
{
    assert(plan->tunnel_index != OWNER_GONE);
    for (size_t i = 0; i < plan->rule_count; i++) {
        plan->rules[i].ours = true;
        plan->rules[i].tag = TABLE_OWN_BASE + plan->tunnel_index;
    }
    qsort(plan->routes, plan->route_count, sizeof *plan->routes, compare_routes);
    qsort(plan->rules, plan->rule_count, sizeof *plan->rules, compare_rules);
    return reconcile(plan->tunnel_index, plan, error);
}

void policy_routing_remove(unsigned tunnel_index)
{
    struct error ignored;
    reconcile(tunnel_index, NULL, &ignored);
}

void policy_routing_sweep(void)
{
    struct error ignored;
    reconcile(OWNER_GONE, NULL, &ignored);
}
