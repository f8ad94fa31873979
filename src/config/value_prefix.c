/* Parses networks, addresses, subnets and routes, and checks each against those before it. */
#include "address_pool.h"
#include "value.h"

#include <stdlib.h>

/* Enough for a network's own address, a server, a client and a broadcast address. */
enum { HOST_BITS_MIN = 2 };

static bool append(struct prefix_list *list, struct prefix prefix, size_t most, struct error *error)
{
    if (list->count >= most)
        return fail_usage(error, "too many: the limit is %zu", most);
    struct prefix *items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items)
        return fail(error, "out of memory");
    list->items = items;
    list->items[list->count++] = prefix;
    return true;
}

bool value_check_host_bits(const struct prefix *prefix, struct error *error)
{
    struct prefix network = prefix_network(prefix);
    return prefix_equal(prefix, &network) ||
           fail_usage(error, "has host bits set; the network is %s", prefix_text(&network).text);
}

static bool parse_network(const char *text, struct prefix *prefix, struct error *error)
{
    if (!prefix_parse(text, prefix))
        return fail_usage(error, "must be a network, as in 192.168.1.0/24 or fd00:1::/64");
    if (prefix->length == 0)
        return fail_usage(error,
                          "a default route (/0) is not allowed here; to send everything through "
                          "the tunnel, give the client --full-tunnel");
    return value_check_host_bits(prefix, error);
}

static bool check_no_overlap(const struct prefix *prefix, const struct prefix_list *list,
                             const char *what, struct error *error)
{
    const struct prefix *other = pool_overlap(list, prefix);
    if (!other)
        return true;
    struct prefix network = prefix_network(other);
    return fail_usage(error, "overlaps %s %s", what, prefix_text(&network).text);
}

bool value_network(const struct value *value, struct error *error)
{
    struct prefix network;
    if (!parse_network(value->text, &network, error) ||
        !check_no_overlap(&network, value->field, "the network", error))
        return false;
    int longest = prefix_of_host(&network.ip).length - HOST_BITS_MIN;
    if (network.length > longest)
        return fail_usage(error, "has no room for a server and a client; use /%d or wider",
                          longest);
    network.ip = pool_next(&network.ip);
    return append(value->field, network, NETWORKS_MAX, error);
}

bool value_address(const struct value *value, struct error *error)
{
    struct prefix_list *addresses = value->field;
    struct prefix address;
    if (!prefix_parse(value->text, &address))
        return fail_usage(error, "must be an IP address");
    struct prefix host = prefix_of_host(&address.ip);
    const struct prefix *server = pool_overlap(&value->config->addresses, &host);
    if (!server)
        return fail_usage(error, "is in none of the server's networks");
    if (address.length != host.length && address.length != server->length)
        return fail_usage(error, "its network is a /%u; leave the length out", server->length);
    if (ip_equal(&address.ip, &server->ip))
        return fail_usage(error, "is the server's own address");
    if (!pool_holds(server, &address.ip))
        return fail_usage(error, "is reserved as the network's own or its broadcast address");
    for (size_t i = 0; i < addresses->count; i++) {
        if (ip_equal(&addresses->items[i].ip, &address.ip))
            return fail_usage(error, "is given twice");
    }
    address.length = server->length;
    return append(addresses, address, NETWORKS_MAX, error);
}

bool value_subnet(const struct value *value, struct error *error)
{
    struct prefix subnet;
    return parse_network(value->text, &subnet, error) &&
           check_no_overlap(&subnet, &value->config->addresses, "the tunnel's network", error) &&
           check_no_overlap(&subnet, value->field, "the subnet", error) &&
           append(value->field, subnet, ROUTES_MAX, error);
}

static bool is_listed(const struct prefix_list *list, const struct prefix *prefix)
{
    for (size_t i = 0; i < list->count; i++) {
        if (prefix_equal(&list->items[i], prefix))
            return true;
    }
    return false;
}

bool value_route(const struct value *value, struct error *error)
{
    const struct prefix_list *common = &value->config->routes;
    struct prefix route;
    if (!parse_network(value->text, &route, error))
        return false;
    if (is_listed(value->field, &route) || is_listed(common, &route))
        return true;
    if (value->client) {
        const struct prefix *subnet = pool_overlap(&value->client->subnets, &route);
        if (subnet && subnet->length <= route.length)
            return fail_usage(error, "is behind this client itself, in its subnet %s",
                              prefix_text(subnet).text);
        if (value->client->routes.count + common->count >= ROUTES_MAX)
            return fail_usage(error, "too many: the limit is %d, with the server's", ROUTES_MAX);
    }
    return append(value->field, route, ROUTES_MAX, error);
}

bool value_own_route(const struct value *value, struct error *error)
{
    struct prefix route;
    if (prefix_parse(value->text, &route) && route.length == 0)
        return fail_usage(error, "to send everything through the tunnel, set full-tunnel = on");
    return parse_network(value->text, &route, error) &&
           (is_listed(value->field, &route) ||
            append(value->field, route, PROFILE_ROUTES_MAX, error));
}
