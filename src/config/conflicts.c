/* Sorts keys, addresses and subnets, so that any two that collide stand side by side. */
#include "conflicts.h"

#include <stdlib.h>

/* Takes the line of the next entry for `key`: a list's items and its entries go in step. */
static unsigned next_line(const struct ini *ini, const char *key, const struct entry **entry)
{
    *entry = ini_find(ini, key, *entry);
    return *entry ? (*entry)->line : 0;
}

bool conflicts_add(struct conflicts *conflicts, const struct config_client *client,
                   const struct ini *ini, struct error *error)
{
    size_t needed = conflicts->count + 1 + client->addresses.count + client->subnets.count;
    if (needed > conflicts->capacity) {
        struct client_resource *items = reallocarray(conflicts->items, 2 * needed, sizeof *items);
        if (!items)
            return fail(error, "out of memory");
        conflicts->items = items;
        conflicts->capacity = 2 * needed;
    }

    const struct entry *key = NULL, *address = NULL, *subnet = NULL;
    conflicts->items[conflicts->count++] = (struct client_resource){
        client, .is_key = true, .line = next_line(ini, "public-key", &key)};
    for (size_t i = 0; i < client->addresses.count; i++)
        conflicts->items[conflicts->count++] = (struct client_resource){
            client, .prefix = prefix_of_host(&client->addresses.items[i].ip),
            .line = next_line(ini, "address", &address)};
    for (size_t i = 0; i < client->subnets.count; i++)
        conflicts->items[conflicts->count++] = (struct client_resource){
            client, .prefix = client->subnets.items[i], .line = next_line(ini, "subnet", &subnet)};
    return true;
}

static int compare_resources(const void *left, const void *right)
{
    const struct client_resource *a = left, *b = right;
    int order = a->is_key - b->is_key;
    if (order == 0 && a->is_key)
        order = memcmp(a->client->credentials.pins[0].bytes, b->client->credentials.pins[0].bytes,
                       sizeof a->client->credentials.pins[0].bytes);
    if (order == 0)
        order = a->prefix.ip.version - b->prefix.ip.version;
    if (order == 0)
        order = memcmp(a->prefix.ip.bytes, b->prefix.ip.bytes, sizeof a->prefix.ip.bytes);
    return order != 0 ? order : strcmp(a->client->name, b->client->name);
}

static bool collide(const struct client_resource *a, const struct client_resource *b)
{
    if (a->is_key != b->is_key)
        return false;
    return a->is_key ? pin_equal(&a->client->credentials.pins[0], &b->client->credentials.pins[0])
                     : prefix_overlaps(&a->prefix, &b->prefix);
}

static const struct client_resource *describe(const struct client_resource *resource,
                                              const struct client_resource *other,
                                              struct error *error)
{
    struct prefix host = prefix_of_host(&other->prefix.ip);
    const char *owner = other->client->name;
    if (resource->is_key)
        error_set(error, EXIT_USAGE, "the client %s has the same public key", owner);
    else if (prefix_equal(&resource->prefix, &host) && prefix_equal(&other->prefix, &host))
        error_set(error, EXIT_USAGE, "the address %s belongs to the client %s",
                  ip_text(&host.ip).text, owner);
    else
        error_set(error, EXIT_USAGE, "the subnet %s overlaps %s of the client %s",
                  prefix_text(&resource->prefix).text, prefix_text(&other->prefix).text, owner);
    return resource;
}

const struct client_resource *conflicts_find(struct conflicts *conflicts,
                                             const struct config_client *new_client,
                                             struct error *error)
{
    if (conflicts->count > 0)
        qsort(conflicts->items, conflicts->count, sizeof *conflicts->items, compare_resources);
    for (size_t i = 1; i < conflicts->count; i++) {
        const struct client_resource *a = &conflicts->items[i - 1], *b = &conflicts->items[i];
        if (collide(a, b))
            return a->client == new_client ? describe(a, b, error) : describe(b, a, error);
    }
    return NULL;
}
