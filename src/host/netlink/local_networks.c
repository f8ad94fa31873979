/* Picks from the main routing table and the host's addresses. */
#include "dtlsvpn/host/netlink/local_networks.h"

#include "dtlsvpn/base/address_scope.h"

void local_networks_add(struct local_networks *local_networks, const struct prefix *network,
                        unsigned index)
{
    for (size_t i = 0; i < local_networks->network_count; i++)
        if (local_networks->networks[i].index == index &&
            prefix_equal(&local_networks->networks[i].network, network))
            return;
    if (local_networks->network_count == LOCAL_NETWORKS_MAX)
        return;
    local_networks->networks[local_networks->network_count].network = *network;
    local_networks->networks[local_networks->network_count++].index = index;
}

static void consider_route(const struct local_networks_query *query,
                           const struct network_state *state, const struct local_route *route,
                           struct local_networks *local_networks)
{
    const struct prefix *network = &route->network;
    if (network->length == 0 || !route->in_main_table || route->index == query->tunnel_index ||
        prefixes_cover(query->tunnel_networks, query->tunnel_network_count, network))
        return;

    bool on_link = route->gateway.version == 0;
    bool private = on_link && prefix_scope(network) == SCOPE_PRIVATE;
    if (query->local_lan && private)
        local_networks_add(local_networks, network, route->index);
    for (size_t i = 0; i < query->subnet_count; i++) {
        struct prefix subnet = prefix_network(&query->subnets[i]);
        if (prefix_overlaps(&subnet, network) &&
            ((on_link && (private || prefix_equal(&subnet, network))) ||
             !network_state_has_default_route(state, route->index)))
            local_networks_add(local_networks, subnet.length > network->length ? &subnet : network,
                               route->index);
    }
}

void local_networks_select(const struct local_networks_query *query,
                           const struct network_state *state, struct local_networks *local_networks)
{
    memset(local_networks, 0, sizeof *local_networks);
    for (size_t i = 0; i < state->route_count; i++)
        consider_route(query, state, &state->routes[i], local_networks);
    for (size_t i = 0; i < state->address_count; i++) {
        const struct local_address *address = &state->addresses[i];
        if (address->index != query->tunnel_index &&
            !prefixes_contain(query->subnets, query->subnet_count, &address->ip))
            ip_list_add(local_networks->sources, &local_networks->source_count, LOCAL_NETWORKS_MAX,
                        &address->ip);
    }
}

bool local_networks_find(const struct local_networks_query *query,
                         struct local_networks *local_networks, struct error *error)
{
    struct network_state state;
    bool needs_routes = query->local_lan || query->subnet_count > 0;
    bool done = needs_routes ? network_state_read(&state, error)
                             : network_state_read_addresses(&state, error);
    if (done)
        local_networks_select(query, &state, local_networks);
    network_state_free(&state);
    return done;
}
