/* Reads no router advertisements, since that takes a privilege that the program does without. */
#include "nat64_lookup.h"

#include "dtlsvpn/base/nat64.h"

#include <netdb.h>

static const struct uplink_policy any_link;

static bool has_route(const struct ip_address *remote, const char *interface)
{
    struct uplink_list list;
    struct error ignored;
    if (!uplinks_find(&any_link, &(struct endpoint){.ip = *remote}, 1, &list, &ignored))
        return false;
    for (const struct uplink *each = list.items; each < list.items + list.count; each++)
        if (each->carrier && (!interface || strcmp(each->name, interface) == 0))
            return true;
    return false;
}

static bool ask_for_prefix(struct prefix *prefix)
{
    struct addrinfo *answers, hints = {.ai_family = AF_INET6, .ai_socktype = SOCK_DGRAM};
    if (getaddrinfo(NAT64_WELL_KNOWN_NAME ".", NULL, &hints, &answers) != 0)
        return false;
    bool found = false;
    for (const struct addrinfo *each = answers; each && !found; each = each->ai_next) {
        struct ip_address answer = endpoint_from_sockaddr(each->ai_addr).ip;
        found = nat64_prefix_from_answer(&answer, prefix);
    }
    freeaddrinfo(answers);
    return found;
}

void nat64_look_up(const struct ip_address *remote, const char *interface,
                   struct nat64_table *table)
{
    _Static_assert(PATHS_MAX <= COUNT_OF(table->items), "every link has room");
    struct uplink_list links;
    struct prefix prefix;
    struct error ignored; /* the caller's own search fails in the same way */
    table->count = 0;
    if (has_route(remote, interface) ||
        !uplinks_find_ipv6_only(&any_link, remote, 1, &links, &ignored) || links.count == 0 ||
        !ask_for_prefix(&prefix))
        return;
    for (size_t i = 0; i < links.count; i++)
        table->items[table->count++] = (struct nat64_route){links.items[i].index, prefix};
}
