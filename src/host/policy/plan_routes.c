/* The tunnel gets what has been named for it, and a full tunnel all the rest too. The host's own
 * routes have a say only where the plan hands a network back to them. */
#include "planner.h"

/* On any local network, programs find their neighbours by these. */
static const struct prefix discovery[] = {
    {{{169, 254}, 4}, 16},
    {{{224}, 4}, 24},
    {{{239}, 4}, 8},
    {{{255, 255, 255, 255}, 4}, 32},
};

void planner_add_route(struct planner *planner, struct planned_route route)
{
    struct routing_plan *routing = &planner->plan->routing;
    route.network = prefix_network(&route.network);
    if (routing->route_count < COUNT_OF(routing->routes))
        routing->routes[routing->route_count++] = route;
}

static uint32_t table_of(const struct planner *planner)
{
    return planner->policy->full_tunnel ? TABLE_FULL : TABLE_SPLIT;
}

static void route_to_tunnel(struct planner *planner, uint32_t table, struct prefix network)
{
    planner_add_route(planner,
                      (struct planned_route){ROUTE_UNICAST, table, planner->policy->tunnel_index,
                                             .network = network});
}

static void add_fallback(struct planner *planner, enum route_type type, struct prefix network)
{
    if (planner->policy->fail_closed)
        planner_add_route(planner,
                          (struct planned_route){type, TABLE_FALLBACK, .network = network});
}

static void hand_back(struct planner *planner, const struct prefix *network)
{
    planner_add_route(planner,
                      (struct planned_route){ROUTE_THROW, table_of(planner), .network = *network});
    add_fallback(planner, ROUTE_THROW, *network);
}

/* Split tunnels share a table, where a needless exception would cut into another's route. */
static void make_exception(struct planner *planner, const struct prefix *network)
{
    if (planner->policy->full_tunnel || planner_find_named(planner, network))
        hand_back(planner, network);
}

/* Another dtlsvpnd's narrower route, such as a server's to its clients, keeps what it has. */
static bool stays_with_link(const struct planner *planner, const struct local_route *route)
{
    const struct settings *settings = planner->settings;
    if (route->index == planner->policy->tunnel_index || route->network.length == 0)
        return false;
    return route->of_tunnel || planner_would_loop(planner, route) ||
           (link_set_has(&planner->plan->filter.open_links, route->index) &&
            !prefixes_cover(settings->addresses, settings->address_count, &route->network));
}

static void plan_exceptions(struct planner *planner)
{
    const struct exceptions *exceptions = planner->policy->exceptions;
    const struct local_networks *local = &planner->plan->filter.local_networks;
    bool full = planner->policy->full_tunnel;
    /* Even if only another split tunnel's route covers it. */
    for (size_t i = 0; !full && i < planner->settings->subnet_count; i++)
        hand_back(planner, &planner->settings->subnets[i]);
    for (size_t i = 0; i < local->network_count; i++)
        make_exception(planner, &local->networks[i].network);
    for (size_t i = 0; full && planner->has_lan && i < COUNT_OF(discovery); i++)
        hand_back(planner, &discovery[i]);
    for (size_t i = 0; i < exceptions->network_count; i++)
        make_exception(planner, &exceptions->networks[i]);
    for (size_t i = 0; i < planner->state->route_count; i++)
        if (stays_with_link(planner, &planner->state->routes[i]))
            make_exception(planner, &planner->state->routes[i].network);
}

/* What the main table must go on routing by itself, if it lies strictly inside `named`. */
static bool find_gap(const struct planner *planner, const struct prefix *named,
                     const struct prefix *part, struct prefix *gap)
{
    const struct exceptions *exceptions = planner->policy->exceptions;
    for (size_t i = 0; i < exceptions->network_count; i++) {
        *gap = exceptions->networks[i];
        if (gap->length > named->length && prefix_overlaps(gap, part))
            return true;
    }
    return false;
}

/* The main table gets a copy of the route, for `ip route` and other programs to see, and to keep
 * the traffic while a network manager has deleted our rules. Around a gap it goes in halves. */
static void copy_to_main_table(struct planner *planner, const struct prefix *named)
{
    struct host_plan *plan = planner->plan;
    struct prefix parts[8 * sizeof named->ip.bytes + 1] = {*named};
    for (size_t count = 1; count > 0 && plan->interface.route_count < INTERFACE_ROUTES_MAX;) {
        struct prefix gap, part = parts[--count];
        if (!find_gap(planner, named, &part, &gap)) {
            plan->interface_routes[plan->interface.route_count++] = part;
        } else if (gap.length > part.length) {
            unsigned bit = part.length++;
            parts[count++] = part;
            part.ip.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
            parts[count++] = part;
        }
    }
}

static void plan_interface(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    planner->plan->interface =
        (struct interface_plan){settings->mtu, settings->addresses, settings->address_count,
                                planner->plan->interface_routes, .route_count = 0};
    for (size_t i = 0; i < planner->named_count; i++)
        if (!prefixes_cover(settings->addresses, settings->address_count, &planner->named[i]))
            copy_to_main_table(planner, &planner->named[i]);
}

void plan_routes(struct planner *planner)
{
    plan_interface(planner);
    for (uint16_t version = 4; version <= 6; version += 2) {
        struct prefix any = {.ip.version = version};
        route_to_tunnel(planner, TABLE_OWN_BASE + planner->policy->tunnel_index, any);
        if (planner->policy->full_tunnel)
            route_to_tunnel(planner, TABLE_FULL, any);
    }
    for (size_t i = 0; i < planner->named_count; i++) {
        if (planner_yields(planner, &planner->named[i]))
            continue;
        route_to_tunnel(planner, table_of(planner), planner->named[i]);
        add_fallback(planner, ROUTE_UNREACHABLE, planner->named[i]);
    }
    plan_exceptions(planner);
}
