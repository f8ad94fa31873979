/* Looks each route up among the clients' subnets. */
#include "route_conflicts.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/packet/prefix_table.h"

static const struct config_client *
first_owner(struct prefix_table *owners, const struct prefix_list *routes, struct prefix *route)
{
    for (size_t i = 0; i < routes->count; i++) {
        *route = routes->items[i];
        const struct config_client *owner = prefix_table_find(owners, &route->ip);
        if (owner && prefixes_cover(owner->subnets.items, owner->subnets.count, route))
            return owner;
    }
    return NULL;
}

/* A client's own routes never lie in its own subnets. */
const struct config_client *route_conflicts_find(const struct config *config, struct prefix *route)
{
    if (config->client_to_client || config->client_count < 2)
        return NULL;
    struct prefix_table *owners = prefix_table_new();
    bool listed = owners != NULL;
    for (size_t i = 0; listed && i < config->client_count; i++) {
        struct config_client *client = &config->clients[i];
        for (size_t j = 0; listed && j < client->subnets.count; j++)
            listed = prefix_table_add(owners, &client->subnets.items[j], client);
    }
    const struct config_client *owner = listed ? first_owner(owners, &config->routes, route) : NULL;
    for (size_t i = 0; listed && !owner && i < config->client_count; i++)
        owner = first_owner(owners, &config->clients[i].routes, route);
    for (size_t i = 0; !owner && i < config->dns_count; i++) {
        *route = prefix_of_host(&config->dns[i]);
        owner = clients_behind(config, route);
    }
    prefix_table_free(owners);
    return owner;
}
