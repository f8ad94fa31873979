/* The special-purpose networks (RFC 6890) that matter to a tunnel. */
#include "dtlsvpn/base/address_scope.h"

static const struct {
    struct prefix network;
    enum scope scope;
} ranges[] = {
    {{{{0}, 4}, 8}, SCOPE_HOST},
    {{{{127}, 4}, 8}, SCOPE_HOST},
    {{{{0}, 6}, 127}, SCOPE_HOST},
    {{{{169, 254}, 4}, 16}, SCOPE_LINK},
    {{{{0xfe, 0x80}, 6}, 10}, SCOPE_LINK},
    {{{{224}, 4}, 4}, SCOPE_MULTICAST},
    {{{{255, 255, 255, 255}, 4}, 32}, SCOPE_MULTICAST},
    {{{{0xff}, 6}, 8}, SCOPE_MULTICAST},
    {{{{10}, 4}, 8}, SCOPE_PRIVATE},
    {{{{100, 64}, 4}, 10}, SCOPE_PRIVATE},
    {{{{172, 16}, 4}, 12}, SCOPE_PRIVATE},
    {{{{192, 168}, 4}, 16}, SCOPE_PRIVATE},
    {{{{0xfc}, 6}, 7}, SCOPE_PRIVATE},
};

enum scope prefix_scope(const struct prefix *network)
{
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (prefix_covers(&ranges[i].network, network))
            return ranges[i].scope;
    return SCOPE_GLOBAL;
}

enum scope ip_scope(const struct ip_address *ip)
{
    struct prefix host = prefix_of_host(ip);
    return prefix_scope(&host);
}

bool prefix_covers(const struct prefix *outer, const struct prefix *inner)
{
    return outer->length <= inner->length && prefix_contains(outer, &inner->ip);
}

bool prefixes_cover(const struct prefix *list, size_t count, const struct prefix *inner)
{
    for (size_t i = 0; i < count; i++)
        if (prefix_covers(&list[i], inner))
            return true;
    return false;
}

bool prefixes_contain(const struct prefix *list, size_t count, const struct ip_address *ip)
{
    struct prefix host = prefix_of_host(ip);
    return prefixes_cover(list, count, &host);
}

void ip_list_add(struct ip_address *list, size_t *count, size_t most, const struct ip_address *ip)
{
    for (size_t i = 0; i < *count; i++)
        if (ip_equal(&list[i], ip))
            return;
    if (*count < most)
        list[(*count)++] = *ip;
}
