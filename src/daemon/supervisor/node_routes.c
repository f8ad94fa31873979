/* Remembers what has been added for each client, since its file may be gone before it is. */
#include "node_routes.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/netlink/client_route.h"

#include <stdlib.h>

struct routed_client {
    char name[PEER_NAME_MAX + 1];
    int64_t connected_at;
    struct prefix_list networks;
    UT_hash_handle hh;
};

struct node_routes {
    struct client_route_table *table;
    struct routed_client *clients;
    bool failing; /* which has been logged */
};

static void report(struct node_routes *routes, const char *client, const char *problem)
{
    if (problem && !routes->failing)
        log_at(LOG_ERR, "%s: %s", client, problem);
    routes->failing = problem != NULL;
}

static bool has_network(const struct prefix_list *list, const struct prefix *network)
{
    for (size_t i = 0; i < list->count; i++)
        if (prefix_equal(&list->items[i], network))
            return true;
    return false;
}

/* None for a NULL `file`. */
static struct prefix_list networks_of(struct node_routes *routes, const struct config_client *file)
{
    if (!file)
        return (struct prefix_list){0};
    struct prefix_list list = {
        malloc((file->addresses.count + file->subnets.count) * sizeof *list.items), 0};
    if (!list.items) {
        report(routes, file->name, "out of memory for its routes");
        return list;
    }
    for (size_t i = 0; i < file->addresses.count; i++)
        list.items[list.count++] = prefix_of_host(&file->addresses.items[i].ip);
    for (size_t i = 0; i < file->subnets.count; i++)
        list.items[list.count++] = prefix_network(&file->subnets.items[i]);
    return list;
}

static void delete_old_routes(struct node_routes *routes, struct routed_client *client,
                              const struct config_client *file)
{
    struct prefix_list wanted = networks_of(routes, file), *has = &client->networks;
    size_t kept = 0;
    for (size_t i = 0; i < has->count; i++) {
        if (has_network(&wanted, &has->items[i]))
            has->items[kept++] = has->items[i];
        else
            client_route_delete(routes->table, &has->items[i], client->connected_at);
    }
    has->count = kept;
    free(wanted.items);
}

static void add_new_routes(struct node_routes *routes, struct routed_client *client,
                           const struct config_client *file, bool all)
{
    struct error error;
    struct prefix_list wanted = networks_of(routes, file);
    for (size_t i = 0; i < wanted.count; i++) {
        if (!all && has_network(&client->networks, &wanted.items[i]))
            continue;
        bool added =
            client_route_add(routes->table, &wanted.items[i], client->connected_at, &error);
        report(routes, client->name, added ? NULL : error.message);
    }
    free(client->networks.items);
    client->networks = wanted;
}

void node_routes_client_down(struct node_routes *routes, const char *name)
{
    struct routed_client *client = NULL;
    if (routes)
        HASH_FIND_STR(routes->clients, name, client);
    if (!client)
        return;
    delete_old_routes(routes, client, NULL);
    HASH_DEL(routes->clients, client);
    free(client->networks.items);
    free(client);
}

void node_routes_client_up(struct node_routes *routes, const struct config *config,
                           const char *name)
{
    const struct config_client *file = routes ? clients_find(config, name) : NULL;
    if (!file)
        return;
    node_routes_client_down(routes, name);
    struct routed_client *client = calloc(1, sizeof *client);
    if (client) {
        memcpy(client->name, file->name, sizeof client->name);
        client->connected_at = (int64_t)clock_calendar();
        HASH_ADD_STR(routes->clients, name, client);
    }
    if (client && client->hh.tbl) {
        add_new_routes(routes, client, file, true);
        return;
    }
    free(client);
    report(routes, name, "out of memory for its routes");
}

/* The oldest stands for all, which are too many to look at whenever the host's routes change. */
void node_routes_update(struct node_routes *routes, const struct config *config, bool files_changed)
{
    const struct routed_client *oldest = routes ? routes->clients : NULL;
    bool restore =
        oldest && oldest->networks.count > 0 &&
        client_route_restore(routes->table, oldest->networks.items, oldest->connected_at);
    if (!oldest || (!restore && !files_changed))
        return;
    /* In this order, since a subnet may have passed to a client that has the same metric. */
    for (struct routed_client *each = routes->clients; each; each = each->hh.next)
        delete_old_routes(routes, each, clients_find(config, each->name));
    for (struct routed_client *each = routes->clients; each; each = each->hh.next)
        add_new_routes(routes, each, clients_find(config, each->name), restore);
}

struct node_routes *node_routes_new(unsigned interface_index, struct error *error)
{
    struct node_routes *routes = calloc(1, sizeof *routes);
    if (!routes) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    routes->table = client_route_table_open(interface_index, error);
    if (routes->table)
        return routes;
    free(routes);
    return NULL;
}

void node_routes_free(struct node_routes *routes)
{
    if (!routes)
        return;
    struct routed_client *client = routes->clients;
    HASH_CLEAR(hh, routes->clients);
    for (struct routed_client *next; client; client = next) {
        next = client->hh.next;
        free(client->networks.items);
        free(client);
    }
    client_route_table_close(routes->table);
    free(routes);
}
