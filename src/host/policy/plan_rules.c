/* The rules that choose between the tunnels' tables and the host's. All daemons on a host use the
 * same steps, so their rules mesh. */
#include "planner.h"

#include "dtlsvpn/host/mark.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

enum { USUAL_PRIORITY = 4434, DHCP_SERVER_PORT = 67, DHCP_CLIENT_PORT = 68 };

/* Each is added to the first priority. */
enum step {
    STEP_ANSWER,       /* to a caller on an uplink: that link's table */
    STEP_OUTSIDE,      /* what is none of the tunnels' business skips to the end */
    STEP_OWN_ADDRESS,  /* from a tunnel's address: that tunnel, unless another link has it too */
    STEP_NEIGHBOUR,    /* left to return_route.c */
    STEP_SPLIT_SUBNET, /* from a subnet: its tunnel's table, though a link has the address */
    STEP_FULL_SUBNET,
    STEP_LINK_ADDRESS, /* from a link's address, and the reverse-path filter's question: the end */
    STEP_SPLIT,
    STEP_FALLBACK, /* a dead split tunnel's own traffic goes nowhere */
    STEP_FULL,
    STEP_END = 16,
};

static void add(struct planner *planner, enum step step, enum rule_action action, uint32_t target,
                struct routing_rule rule)
{
    struct routing_plan *routing = &planner->plan->routing;
    rule.priority = step;
    rule.action = action;
    rule.target = target;
    /* The kernel takes no rule for the last port. */
    rule.last_source_port = MIN(rule.last_source_port, (uint16_t)(UINT16_MAX - 1));
    if (routing->rule_count < COUNT_OF(routing->rules) && rule.source_port != UINT16_MAX &&
        rule.destination_port != UINT16_MAX)
        routing->rules[routing->rule_count++] = rule;
}

static void look_up(struct planner *planner, enum step step, uint32_t table, struct prefix from)
{
    add(planner, step, RULE_LOOKUP, table, (struct routing_rule){.from = from});
}

static void skip_tunnels(struct planner *planner, struct routing_rule rule)
{
    add(planner, STEP_OUTSIDE, RULE_GOTO, STEP_END, rule);
}

/* What comes out of the tunnel never goes back in. That rule also takes the hosts behind this one
 * through a strict reverse-path filter. */
static void plan_for_all(struct planner *planner, struct prefix any)
{
    const struct leak_filter_plan *filter = &planner->plan->filter;
    add(planner, STEP_END, RULE_NOP, 0, (struct routing_rule){.from = any});
    look_up(planner, STEP_SPLIT, TABLE_SPLIT, any);
    if (planner->policy->full_tunnel)
        look_up(planner, STEP_FULL, TABLE_FULL, any);
    skip_tunnels(planner, (struct routing_rule){
                              .from = any, .mark = MARK_HOST, .mark_mask = MARK_ROUTING_MASK});
    struct routing_rule from_tunnel = {.from = any};
    memcpy(from_tunnel.input_link, planner->policy->tunnel_name, IFNAMSIZ);
    skip_tunnels(planner, from_tunnel);
    if (any.ip.version == 4)
        skip_tunnels(planner, (struct routing_rule){.from = any,
                                                    .protocol = IPPROTO_UDP,
                                                    .source_port = DHCP_CLIENT_PORT,
                                                    .last_source_port = DHCP_CLIENT_PORT,
                                                    .destination_port = DHCP_SERVER_PORT});
    for (size_t i = 0; i < filter->mark_count; i++)
        skip_tunnels(planner, (struct routing_rule){.from = any,
                                                    .mark = filter->marks[i].value,
                                                    .mark_mask = filter->marks[i].mask});
}

static void plan_tunnel_uplinks(struct planner *planner)
{
    const struct leak_filter_plan *filter = &planner->plan->filter;
    for (const struct underlay *each = filter->underlays;
         each < filter->underlays + filter->underlay_count; each++)
        for (size_t i = 0; i < COUNT_OF(each->protocols) && each->protocols[i] != 0; i++)
            skip_tunnels(planner, (struct routing_rule){.from.ip.version = each->remote.version,
                                                        .to = prefix_of_host(&each->remote),
                                                        .protocol = each->protocols[i],
                                                        .destination_port = each->port});
    for (size_t i = 0; i < filter->translator_count; i++)
        skip_tunnels(planner, (struct routing_rule){.from = filter->translators[i].network});
}

static bool is_shared(const struct planner *planner, const struct ip_address *ip)
{
    for (size_t i = 0; i < planner->state->address_count; i++)
        if (planner->state->addresses[i].index != planner->policy->tunnel_index &&
            ip_equal(&planner->state->addresses[i].ip, ip))
            return true;
    return false;
}

/* A shared address says nothing about a packet's way. Only the reverse-path filter's question about
 * an ARP request has no protocol, and it still gets the link's answer. */
static void plan_own_address(struct planner *planner, struct prefix host)
{
    static const uint16_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_ICMP};
    if (!is_shared(planner, &host.ip)) {
        look_up(planner, STEP_OWN_ADDRESS, TABLE_OWN_BASE + planner->policy->tunnel_index, host);
        return;
    }
    for (size_t i = 0; i < (host.ip.version == 4 ? COUNT_OF(protocols) : 1); i++)
        add(planner, STEP_OWN_ADDRESS, RULE_GOTO, STEP_SPLIT,
            (struct routing_rule){.from = host,
                                  .protocol = host.ip.version == 4 ? protocols[i] : 0});
}

static void plan_own_sources(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    const struct host_policy *policy = planner->policy;
    for (size_t i = 0; i < settings->address_count; i++) {
        struct prefix host = prefix_of_host(&settings->addresses[i].ip);
        plan_own_address(planner, host);
        if (policy->fail_closed)
            look_up(planner, STEP_FALLBACK, TABLE_FALLBACK, host);
    }
    for (size_t i = 0; i < settings->subnet_count; i++) {
        struct prefix subnet = prefix_network(&settings->subnets[i]);
        if (policy->full_tunnel)
            look_up(planner, STEP_FULL_SUBNET, TABLE_FULL, subnet);
        else
            look_up(planner, STEP_SPLIT_SUBNET, TABLE_SPLIT, subnet);
        if (policy->fail_closed)
            look_up(planner, STEP_FALLBACK, TABLE_FALLBACK, subnet);
    }
}

/* Where a subnet's address is an uplink's too, a split tunnel leaves it its way out. */
static void plan_link_address(struct planner *planner, const struct local_address *address)
{
    struct prefix host = prefix_of_host(&address->ip);
    enum link_role role = planner_role_of(planner, address->index);
    if (address->index != planner->policy->tunnel_index && role != ROLE_TUNNEL &&
        (!planner_is_in_subnet(planner, &host) ||
         (!planner->policy->full_tunnel && role == ROLE_UPLINK)))
        add(planner, STEP_LINK_ADDRESS, RULE_GOTO, STEP_END, (struct routing_rule){.from = host});
}

static const struct local_route *find_default_route(const struct network_state *state,
                                                    unsigned index, uint16_t version)
{
    for (const struct local_route *route = state->routes;
         route < state->routes + state->route_count; route++)
        if (route->index == index && route->network.length == 0 &&
            route->network.ip.version == version)
            return route;
    return NULL;
}

static bool has_table(const struct routing_plan *routing, uint32_t table, uint16_t version)
{
    for (size_t i = 0; i < routing->route_count; i++)
        if (routing->routes[i].table == table && routing->routes[i].network.ip.version == version)
            return true;
    return false;
}

/* The link's table has its default route. Callers from a network nearer by are left to the host's
 * tables. */
static void answer_on_link(struct planner *planner, unsigned index, struct routing_rule rule)
{
    const struct network_state *state = planner->state;
    uint16_t version = rule.from.ip.version;
    uint32_t table = TABLE_LINK_BASE + index;
    const struct local_route *way = find_default_route(state, index, version);
    if (!way)
        return;
    add(planner, STEP_ANSWER, RULE_LOOKUP, table, rule);
    if (has_table(&planner->plan->routing, table, version))
        return;
    planner_add_route(
        planner,
        (struct planned_route){ROUTE_UNICAST, table, index, way->network, {.ip = way->gateway}});
    size_t room = LOCAL_NETWORKS_MAX;
    for (const struct local_route *route = state->routes;
         route < state->routes + state->route_count && room > 0; route++) {
        if (route->network.ip.version != version || route->network.length == 0 ||
            route->of_tunnel ||
            (route->gateway.version != 0 && prefix_scope(&route->network) == SCOPE_GLOBAL))
            continue;
        planner_add_route(planner,
                          (struct planned_route){ROUTE_THROW, table, .network = route->network});
        room--;
    }
}

static void plan_inbound(struct planner *planner, const struct local_address *address)
{
    const struct exceptions *exceptions = planner->policy->exceptions;
    if (planner_role_of(planner, address->index) != ROLE_UPLINK ||
        planner_is_reached_by_tunnel(planner, &address->ip))
        return;
    for (size_t i = 0; i < 2 * exceptions->inbound_count; i++) {
        const struct port_range *ports = &exceptions->inbound[i / 2];
        uint16_t protocol = i % 2 ? IPPROTO_UDP : IPPROTO_TCP;
        if (ports->protocol == 0 || ports->protocol == protocol)
            answer_on_link(planner, address->index,
                           (struct routing_rule){.from = prefix_of_host(&address->ip),
                                                 .protocol = protocol,
                                                 .source_port = ports->first,
                                                 .last_source_port = ports->last});
    }
}

/* The host's tables would do, but for the copies of the tunnel's routes in them. */
static void plan_connection(struct planner *planner, const struct accepted_connection *connection)
{
    struct prefix remote = prefix_of_host(&connection->remote.ip);
    if (planner_find_named(planner, &remote))
        answer_on_link(planner, planner_uplink_with(planner, &connection->local.ip),
                       (struct routing_rule){.from = prefix_of_host(&connection->local.ip),
                                             .to = remote,
                                             .protocol = IPPROTO_TCP,
                                             .source_port = connection->local.port,
                                             .last_source_port = connection->local.port,
                                             .destination_port = connection->remote.port});
}

/* Whether another tool's rule can send any destination past the tunnels. */
static bool diverts(const struct network_state *state, const struct routing_rule *rule)
{
    if (rule->ours || rule->action != RULE_LOOKUP || rule->to.length > 0)
        return false;
    for (size_t i = 0; i < state->address_count; i++) {
        struct prefix host = prefix_of_host(&state->addresses[i].ip);
        if (prefix_equal(&rule->from, &host))
            return false;
    }
    for (size_t i = 0; i < state->route_count; i++)
        if (state->routes[i].table == rule->target && state->routes[i].network.length == 0)
            return true;
    return false;
}

/* Ours go before any such rule, but stay behind those for local addresses and for VRFs. */
static uint32_t first_priority(const struct network_state *state)
{
    const struct routing_rule *rules = state->rules.items;
    uint32_t least = 1, first = USUAL_PRIORITY;
    for (size_t i = 0; i < state->rules.count; i++)
        if (rules[i].action == RULE_LOOKUP && rules[i].priority < USUAL_PRIORITY &&
            (rules[i].target == RT_TABLE_LOCAL || rules[i].target == RT_TABLE_UNSPEC))
            least = MAX(least, rules[i].priority + 1);
    for (size_t i = 0; i < state->rules.count; i++)
        if (rules[i].priority > least + STEP_END && rules[i].priority <= first + STEP_END &&
            diverts(state, &rules[i]))
            first = rules[i].priority - STEP_END - 1;
    return first;
}

void plan_rules(struct planner *planner)
{
    const struct network_state *state = planner->state;
    struct host_plan *plan = planner->plan;
    plan_for_all(planner, (struct prefix){.ip.version = 4});
    plan_for_all(planner, (struct prefix){.ip.version = 6});
    plan_tunnel_uplinks(planner);
    plan_own_sources(planner);
    for (size_t i = 0; i < state->address_count; i++)
        plan_link_address(planner, &state->addresses[i]);
    for (size_t i = 0; i < state->address_count; i++)
        plan_inbound(planner, &state->addresses[i]);
    for (size_t i = 0; i < plan->filter.connection_count; i++)
        plan_connection(planner, &plan->filter.connections[i]);

    uint32_t first = first_priority(state);
    for (struct routing_rule *rule = plan->routing.rules;
         rule < plan->routing.rules + plan->routing.rule_count; rule++) {
        rule->priority += first;
        rule->target += rule->action == RULE_GOTO ? first : 0;
    }
}
