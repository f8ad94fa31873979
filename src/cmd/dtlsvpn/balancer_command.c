/* `dtlsvpn balancer`: checks the options, and prints the rules. */
#include "command.h"

#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/firewall/balancer.h"

#include <stdlib.h>
#include <strings.h>

static bool is_unspecified(const struct ip_address *ip)
{
    return ip_equal(ip, &(struct ip_address){.version = ip->version});
}

static bool take_endpoint(struct balancer *balancer, const char *text, struct error *error)
{
    struct host_port given;
    struct ip_address ip;
    if (!parse_endpoint(text, &given, error)) {
        error_prefix(error, "--endpoint %s", text);
        return false;
    }
    if (!ip_parse(given.host, &ip) || is_unspecified(&ip))
        return fail_usage(error, "--endpoint %s: give the address at which clients call", text);
    size_t family = ip.version == 6;
    if (balancer->endpoints[family].ip.version != 0)
        return fail_usage(error, "--endpoint %s: there is one for IPv%u already", text, ip.version);
    balancer->endpoints[family] = (struct endpoint){ip, given.port};
    balancer->tcp_ports[family] = given.port;
    return true;
}

static bool take_tcp(struct balancer *balancer, const char *text, struct error *error)
{
    unsigned long port = 0;
    if (strcasecmp(text, "off") != 0 && !parse_number(text, 1, UINT16_MAX, &port))
        return fail_usage(error, "--tcp %s: must be a port, or off", text);
    balancer->tcp_ports[0] = balancer->tcp_ports[1] = (uint16_t)port;
    return true;
}

static bool take_node(struct balancer *balancer, const char *text, struct error *error)
{
    char digits[8] = "";
    size_t length = strcspn(text, "=");
    unsigned long number;
    struct ip_address ip;
    memcpy(digits, text, length < sizeof digits ? length : 0);
    if (!parse_number(digits, 1, NODE_MAX, &number) || text[length] != '=' ||
        !ip_parse(text + length + 1, &ip) || is_unspecified(&ip))
        return fail_usage(error,
                          "--node %s: must be a number from 1 to %d and an address, as in "
                          "1=10.0.0.11",
                          text, NODE_MAX);
    size_t family = ip.version == 6;
    if (balancer->endpoints[family].ip.version == 0)
        return fail_usage(error, "--node %s: there is no --endpoint for IPv%u", text, ip.version);
    if (ip_equal(&ip, &balancer->endpoints[family].ip))
        return fail_usage(error, "--node %s: that is the endpoint; give the node's own address",
                          text);
    struct balancer_node *node = NULL;
    for (size_t i = 0; i < balancer->node_count; i++) {
        if (ip_equal(&balancer->nodes[i].addresses[family], &ip))
            return fail_usage(error, "--node %s: node %u has that address", text,
                              balancer->nodes[i].number);
        node = balancer->nodes[i].number == number ? &balancer->nodes[i] : node;
    }
    node = node ?: &balancer->nodes[balancer->node_count++];
    if (node->addresses[family].version != 0)
        return fail_usage(error, "--node %s: it has an IPv%u address already", text, ip.version);
    node->number = (uint8_t)number;
    node->addresses[family] = ip;
    return true;
}

static bool take_each(struct balancer *balancer, const struct ini *options, const char *name,
                      bool (*take)(struct balancer *, const char *, struct error *),
                      struct error *error)
{
    for (const struct entry *each = NULL; (each = ini_find(options, name, each)) != NULL;)
        if (!take(balancer, each->value, error))
            return false;
    return true;
}

static bool is_complete(const struct balancer *balancer, struct error *error)
{
    for (size_t i = 0; i < balancer->node_count; i++)
        for (size_t family = 0; family < COUNT_OF(balancer->endpoints); family++)
            if (balancer->endpoints[family].ip.version !=
                balancer->nodes[i].addresses[family].version)
                return fail_usage(error, "node %u needs an IPv%u address too: --node %u=ADDRESS",
                                  balancer->nodes[i].number, balancer->endpoints[family].ip.version,
                                  balancer->nodes[i].number);
    return true;
}

static int compare_nodes(const void *a, const void *b)
{
    return ((const struct balancer_node *)a)->number - ((const struct balancer_node *)b)->number;
}

bool command_balancer(struct arguments *arguments, struct error *error)
{
    struct balancer balancer = {.node_count = 0};
    if (!ini_find(&arguments->settings, "endpoint", NULL) ||
        !ini_find(&arguments->repeated, "node", NULL))
        return fail_usage(error, "balancer needs --endpoint ADDRESS:PORT, and --node N=ADDRESS for "
                                 "each node; see 'dtlsvpn balancer --help'");
    if (!take_each(&balancer, &arguments->settings, "endpoint", take_endpoint, error) ||
        !take_each(&balancer, &arguments->settings, "tcp", take_tcp, error) ||
        !take_each(&balancer, &arguments->repeated, "node", take_node, error) ||
        !is_complete(&balancer, error))
        return false;
    qsort(balancer.nodes, balancer.node_count, sizeof *balancer.nodes, compare_nodes);
    balancer_write(&balancer, stdout);
    return true;
}
