/* Counts through a network's addresses. */
#include "address_pool.h"

#include <stdlib.h>

struct ip_address pool_next(const struct ip_address *ip)
{
    struct ip_address next = *ip;
    for (size_t i = ip_size(ip); i > 0; i--) {
        if (++next.bytes[i - 1] != 0)
            break;
    }
    return next;
}

bool pool_holds(const struct prefix *network, const struct ip_address *ip)
{
    struct ip_address first = prefix_network(network).ip;
    struct ip_address next = pool_next(ip);
    bool broadcast = ip->version == 4 && !prefix_contains(network, &next);
    return prefix_contains(network, ip) && !ip_equal(ip, &first) && !broadcast;
}

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_address));
}

bool pool_find_free(const struct config *config, const struct prefix *server, struct ip_address *ip,
                    struct error *error)
{
    struct ip_address *taken = calloc(config->client_count * NETWORKS_MAX + 1, sizeof *taken);
    if (!taken)
        return fail(error, "out of memory");
    size_t count = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        const struct prefix_list *addresses = &config->clients[i].addresses;
        for (size_t k = 0; k < addresses->count; k++)
            taken[count++] = addresses->items[k].ip;
    }
    qsort(taken, count, sizeof *taken, compare_addresses);

    *ip = pool_next(&server->ip);
    while (bsearch(ip, taken, count, sizeof *taken, compare_addresses))
        *ip = pool_next(ip);
    free(taken);

    struct prefix network = prefix_network(server);
    return pool_holds(server, ip) ||
           fail(error, "no address is free in %s; revoke a client, or widen the server's network",
                prefix_text(&network).text);
}

const struct prefix *pool_overlap(const struct prefix_list *list, const struct prefix *prefix)
{
    for (size_t i = 0; i < list->count; i++) {
        if (prefix_overlaps(&list->items[i], prefix))
            return &list->items[i];
    }
    return NULL;
}
