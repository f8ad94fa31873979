/* Pairs each route with the destinations that its hosts may connect to. */
#include "inbound_rules.h"

#include <stdlib.h>

struct list {
    struct inbound_rule *rules; /* NULL while they are counted */
    size_t count;
};

static void add(struct list *list, const struct prefix *route, struct prefix destination)
{
    if (route->ip.version != destination.ip.version)
        return;
    if (list->rules)
        list->rules[list->count] = (struct inbound_rule){prefix_network(route), destination};
    list->count++;
}

static void add_hosts(struct list *list, const struct prefix *route,
                      const struct prefix_list *addresses)
{
    for (size_t i = 0; i < addresses->count; i++)
        add(list, route, prefix_of_host(&addresses->items[i].ip));
}

static void add_networks(struct list *list, const struct prefix *route,
                         const struct prefix_list *networks)
{
    for (size_t i = 0; i < networks->count; i++)
        add(list, route, prefix_network(&networks->items[i]));
}

static void add_all(struct list *list, const struct config *config)
{
    const struct prefix_list *common = &config->routes;
    for (size_t i = 0; i < common->count; i++)
        add_networks(list, &common->items[i], &config->addresses);
    for (size_t i = 0; i < config->client_count; i++) {
        const struct config_client *client = &config->clients[i];
        for (size_t j = 0; j < common->count; j++)
            add_networks(list, &common->items[j], &client->subnets);
        for (size_t j = 0; j < client->routes.count; j++) {
            const struct prefix *route = &client->routes.items[j];
            add_hosts(list, route, &config->addresses);
            add_hosts(list, route, &client->addresses);
            add_networks(list, route, &client->subnets);
        }
    }
}

struct inbound_rule *inbound_rules_list(const struct config *config, size_t *count)
{
    struct list list = {0};
    add_all(&list, config);
    list = (struct list){calloc(list.count + 1, sizeof *list.rules), 0};
    add_all(&list, config);
    *count = list.count;
    return list.rules;
}
