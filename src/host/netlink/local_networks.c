/* Picks from the main routing table and the host's addresses. */
#include "dtlsvpn/host/nearby.h"

#include "dtlsvpn/base/scope.h"

static void add_network(struct nearby *nearby, const struct prefix *network, unsigned index)
{
    for (size_t i = 0; i < nearby->network_count; i++)
        if (nearby->networks[i].index == index &&
            prefix_equal(&nearby->networks[i].network, network))
            return;
    if (nearby->network_count == NEARBY_MAX)
        return;
    nearby->networks[nearby->network_count].network = *network;
    nearby->networks[nearby->network_count++].index = index;
}

static void consider_route(const struct nearby_wishes *wishes, const struct network_state *state,
                           const struct local_route *route, struct nearby *nearby)
{
    const struct prefix *network = &route->network;
    if (network->length == 0 || route->index == wishes->tunnel_index ||
        prefixes_cover(wishes->tunnel_networks, wishes->tunnel_network_count, network))
        return;

    bool on_link = route->gateway.version == 0;
    bool private = on_link && prefix_scope(network) == SCOPE_PRIVATE;
    if (wishes->local_lan && private)
        add_network(nearby, network, route->index);
    for (size_t i = 0; i < wishes->subnet_count; i++) {
        struct prefix subnet = prefix_network(&wishes->subnets[i]);
        if (prefix_overlaps(&subnet, network) &&
            ((on_link && (private || prefix_equal(&subnet, network))) ||
             !network_state_has_default_route(state, route->index)))
            add_network(nearby, subnet.length > network->length ? &subnet : network, route->index);
    }
}

void nearby_select(const struct nearby_wishes *wishes, const struct network_state *state,
                   struct nearby *nearby)
{
    memset(nearby, 0, sizeof *nearby);
    for (size_t i = 0; i < state->route_count; i++)
        consider_route(wishes, state, &state->routes[i], nearby);
    for (size_t i = 0; i < state->address_count; i++) {
        const struct local_address *address = &state->addresses[i];
        if (address->index != wishes->tunnel_index &&
            !prefixes_contain(wishes->subnets, wishes->subnet_count, &address->ip))
            ip_list_add(nearby->sources, &nearby->source_count, NEARBY_MAX, &address->ip);
    }
}

bool nearby_find(const struct nearby_wishes *wishes, struct nearby *nearby, struct error *error)
{
    struct network_state state;
    bool needs_routes = wishes->local_lan || wishes->subnet_count > 0;
    bool done = needs_routes ? network_state_read(&state, error)
                             : network_state_read_addresses(&state, error);
    if (done)
        nearby_select(wishes, &state, nearby);
    network_state_free(&state);
    return done;
}

const struct prefix *nearby_find_clash(unsigned tunnel_index, const struct prefix *routes,
                                       size_t count)
{
    struct nearby_wishes wishes = {.tunnel_index = tunnel_index, .local_lan = true};
    struct nearby lan;
    struct error ignored;
    if (count == 0 || !nearby_find(&wishes, &lan, &ignored))
        return NULL;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < lan.network_count; j++)
            if (prefix_equal(&routes[i], &lan.networks[j].network))
                return &routes[i];
    return NULL;
}
