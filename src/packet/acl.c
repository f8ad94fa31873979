/* Builds and searches access lists. A client can have a thousand routes, so whole networks are
 * found by binary search. */
#include "dtlsvpn/packet/acl.h"

#include "dtlsvpn/base/address_scope.h"

#include <stdlib.h>

static int compare_addresses(const struct ip_address *a, const struct ip_address *b)
{
    return a->version != b->version ? a->version - b->version
                                    : memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

/* A network comes before those inside it. */
static int compare_networks(const void *left, const void *right)
{
    const struct prefix *a = left, *b = right;
    return compare_addresses(&a->ip, &b->ip) ?: a->length - b->length;
}

static int compare_with_network(const void *ip, const void *element)
{
    const struct prefix *network = element;
    return prefix_contains(network, ip) ? 0 : compare_addresses(ip, &network->ip);
}

/* Sorts them, and leaves out each that lies in another. */
static void arrange_networks(struct acl *acl)
{
    size_t kept = 0;
    qsort(acl->networks, acl->network_count, sizeof *acl->networks, compare_networks);
    for (size_t i = 0; i < acl->network_count; i++) {
        if (kept == 0 || !prefix_covers(&acl->networks[kept - 1], &acl->networks[i]))
            acl->networks[kept++] = acl->networks[i];
    }
    acl->network_count = kept;
}

bool acl_init(struct acl *acl, const struct allowance *allowance, const struct prefix *routes,
              size_t route_count)
{
    *acl = (struct acl){.restricted = allowance->restricted};
    if (!acl->restricted)
        return true;
    acl->internet = allowance->internet;
    route_count = allowance->routes ? route_count : 0;
    acl->networks = calloc(route_count + allowance->rule_count + 1, sizeof *acl->networks);
    acl->services = calloc(allowance->rule_count + 1, sizeof *acl->services);
    if (!acl->networks || !acl->services)
        return false;
    for (size_t i = 0; i < route_count; i++)
        acl->networks[acl->network_count++] = routes[i];
    for (size_t i = 0; i < allowance->rule_count; i++) {
        const struct acl_rule *rule = &allowance->rules[i];
        if (rule->protocol == 0 && rule->first_port == 0)
            acl->networks[acl->network_count++] = rule->network;
        else
            acl->services[acl->service_count++] = *rule;
    }
    arrange_networks(acl);
    return true;
}

void acl_free(struct acl *acl)
{
    free(acl->networks);
    free(acl->services);
}

bool acl_equal(const struct acl *a, const struct acl *b)
{
    if (!a->restricted || !b->restricted)
        return a->restricted == b->restricted;
    return a->internet == b->internet && a->network_count == b->network_count &&
           a->service_count == b->service_count &&
           memcmp(a->networks, b->networks, a->network_count * sizeof *a->networks) == 0 &&
           memcmp(a->services, b->services, a->service_count * sizeof *a->services) == 0;
}

/* A translator beyond the server would take 64:ff9b::10.0.0.1 to a private host (RFC 6052). */
static bool is_on_internet(const struct ip_address *ip)
{
    static const struct prefix global_unicast = {{{0x20}, 6}, 3};
    static const struct prefix nat64 = {{{0x00, 0x64, 0xff, 0x9b}, 6}, 96};
    if (ip->version == 4)
        return ip_scope(ip) == SCOPE_GLOBAL;
    if (prefix_contains(&global_unicast, ip))
        return true;
    struct ip_address embedded = {.version = 4};
    memcpy(embedded.bytes, ip->bytes + nat64.length / 8, ip_size(&embedded));
    return prefix_contains(&nat64, ip) && ip_scope(&embedded) == SCOPE_GLOBAL;
}

bool acl_allows_host(struct acl *acl, const struct ip_address *ip)
{
    if (!acl->restricted || ip_equal(ip, &acl->last_open))
        return true;
    bool open = bsearch(ip, acl->networks, acl->network_count, sizeof *acl->networks,
                        compare_with_network) ||
                (acl->internet && is_on_internet(ip));
    if (open)
        acl->last_open = *ip;
    return open;
}

static bool matches(const struct acl_rule *rule, const struct five_tuple *tuple)
{
    return (rule->protocol == 0 ? protocol_has_ports(tuple->protocol)
                                : rule->protocol == tuple->protocol) &&
           (rule->first_port == 0 || (rule->first_port <= tuple->destination_port &&
                                      tuple->destination_port <= rule->last_port)) &&
           prefix_contains(&rule->network, &tuple->destination);
}

bool acl_allows(struct acl *acl, const struct five_tuple *tuple)
{
    bool open = acl_allows_host(acl, &tuple->destination);
    for (size_t i = 0; !open && i < acl->service_count; i++)
        open = matches(&acl->services[i], tuple);
    return open;
}
