/* Sorts keys, addresses and subnets, so that any two that collide stand side by side. */
#include "claims.h"

#include <stdlib.h>

/* Takes the line of the next entry for `key`: a list's items and its entries go in step. */
static unsigned next_line(const struct sheet *sheet, const char *key, const struct entry **entry)
{
    *entry = sheet_find(sheet, key, *entry);
    return *entry ? (*entry)->line : 0;
}

bool claims_add(struct claims *claims, const struct config_client *client,
                const struct sheet *sheet, struct error *error)
{
    size_t needed = claims->count + 1 + client->addresses.count + client->subnets.count;
    if (needed > claims->capacity) {
        struct claim *items = reallocarray(claims->items, 2 * needed, sizeof *items);
        if (!items)
            return fail(error, "out of memory");
        claims->items = items;
        claims->capacity = 2 * needed;
    }

    const struct entry *key = NULL, *address = NULL, *subnet = NULL;
    claims->items[claims->count++] =
        (struct claim){client, .is_key = true, .line = next_line(sheet, "public-key", &key)};
    for (size_t i = 0; i < client->addresses.count; i++)
        claims->items[claims->count++] =
            (struct claim){client, .prefix = prefix_of_host(&client->addresses.items[i].ip),
                           .line = next_line(sheet, "address", &address)};
    for (size_t i = 0; i < client->subnets.count; i++)
        claims->items[claims->count++] =
            (struct claim){client, .prefix = client->subnets.items[i],
                           .line = next_line(sheet, "subnet", &subnet)};
    return true;
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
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

static bool collide(const struct claim *a, const struct claim *b)
{
    if (a->is_key != b->is_key)
        return false;
    return a->is_key ? pin_equal(&a->client->credentials.pins[0], &b->client->credentials.pins[0])
                     : prefix_overlaps(&a->prefix, &b->prefix);
}

static const struct claim *describe(const struct claim *claim, const struct claim *other,
                                    struct error *error)
{
    struct prefix host = prefix_of_host(&other->prefix.ip);
    const char *owner = other->client->name;
    if (claim->is_key)
        error_set(error, EXIT_USAGE, "the client %s has the same public key", owner);
    else if (prefix_equal(&claim->prefix, &host) && prefix_equal(&other->prefix, &host))
        error_set(error, EXIT_USAGE, "the address %s belongs to the client %s",
                  ip_text(&host.ip).text, owner);
    else
        error_set(error, EXIT_USAGE, "the subnet %s overlaps %s of the client %s",
                  prefix_text(&claim->prefix).text, prefix_text(&other->prefix).text, owner);
    return claim;
}

const struct claim *claims_collision(struct claims *claims, const struct config_client *newcomer,
                                     struct error *error)
{
    if (claims->count > 0)
        qsort(claims->items, claims->count, sizeof *claims->items, compare_claims);
    for (size_t i = 1; i < claims->count; i++) {
        const struct claim *a = &claims->items[i - 1], *b = &claims->items[i];
        if (collide(a, b))
            return a->client == newcomer ? describe(a, b, error) : describe(b, a, error);
    }
    return NULL;
}
