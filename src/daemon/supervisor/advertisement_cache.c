/* Keeps one advertisement for each link and router. */
#include "advertisement_cache.h"

/* Longer than a host takes to check its new address for duplicates. */
#define AGE_MAX (5 * SECOND)

void advertisement_cache_add(struct advertisement_cache *cache,
                             const struct router_advertisement *advertisement, usec_t now)
{
    struct cached_advertisement *slot = cache->items;
    for (size_t i = 0; i < COUNT_OF(cache->items); i++) {
        struct cached_advertisement *each = &cache->items[i];
        if (each->advertisement.link_index == advertisement->link_index &&
            ip_equal(&each->advertisement.source, &advertisement->source)) {
            slot = each;
            break;
        }
        if (each->received_at < slot->received_at)
            slot = each;
    }
    *slot = (struct cached_advertisement){*advertisement, now, .due = true};
}

void advertisement_cache_rewind(struct advertisement_cache *cache, unsigned link_index,
                                const struct ip_address *router)
{
    for (size_t i = 0; i < COUNT_OF(cache->items); i++)
        if (cache->items[i].advertisement.link_index == link_index)
            cache->items[i].due = ip_equal(&cache->items[i].advertisement.source, router);
}

const struct router_advertisement *advertisement_cache_take(struct advertisement_cache *cache,
                                                            unsigned link_index, usec_t now)
{
    for (size_t i = 0; i < COUNT_OF(cache->items); i++) {
        struct cached_advertisement *each = &cache->items[i];
        if (each->due && each->advertisement.link_index == link_index &&
            now - each->received_at <= AGE_MAX) {
            each->due = false;
            return &each->advertisement;
        }
    }
    return NULL;
}
