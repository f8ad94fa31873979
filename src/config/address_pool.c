/* Counts through a network's addresses. */
#include "address_pool.h"

#include <stdlib.h>

/* Meanwhile, firewalls, name servers and logs may still take the address for its former owner. */
enum { REST_SECONDS = 30 * 24 * 60 * 60 };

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

struct used_address {
    struct ip_address ip;
    int64_t until; /* INT64_MAX while a client has it */
};

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_address));
}

/* Those that clients have or that rest, sorted, each once. `used` has room for all. */
static size_t list_used(const struct config *config, struct used_address *used)
{
    size_t count = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        const struct prefix_list *addresses = &config->clients[i].addresses;
        for (size_t k = 0; k < addresses->count; k++)
            used[count++] = (struct used_address){addresses->items[k].ip, INT64_MAX};
    }
    int64_t rested = (int64_t)time(NULL) - REST_SECONDS;
    for (size_t i = 0; i < config->former_key_count; i++) {
        const struct config_former_key *former = &config->former_keys[i];
        for (size_t k = 0; former->until > rested && k < former->address_count; k++)
            used[count++] = (struct used_address){former->addresses[k], former->until};
    }
    qsort(used, count, sizeof *used, compare_addresses);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept > 0 && ip_equal(&used[kept - 1].ip, &used[i].ip))
            used[kept - 1].until = MAX(used[kept - 1].until, used[i].until);
        else
            used[kept++] = used[i];
    }
    return kept;
}

bool pool_find_free(const struct config *config, const struct prefix *server, struct ip_address *ip,
                    struct error *error)
{
    struct used_address *used =
        calloc((config->client_count + config->former_key_count) * NETWORKS_MAX + 1, sizeof *used);
    if (!used)
        return fail(error, "out of memory");
    size_t count = list_used(config, used);
    struct used_address best = {.until = INT64_MAX};
    for (*ip = pool_next(&server->ip); best.until > 0 && pool_holds(server, ip);
         *ip = pool_next(ip)) {
        const struct used_address *use = bsearch(ip, used, count, sizeof *used, compare_addresses);
        if (!use || use->until < best.until)
            best = (struct used_address){*ip, use ? use->until : 0};
    }
    free(used);

    *ip = best.ip;
    struct prefix network = prefix_network(server);
    return best.until < INT64_MAX ||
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
