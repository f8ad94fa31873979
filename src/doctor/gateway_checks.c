/* Compares what a server pushes with what its host forwards and has. */
#include "dtlsvpn/doctor/gateway_checks.h"

#include "route_conflicts.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/netlink/local_networks.h"

static bool pushes_routes(const struct config *config, uint16_t version)
{
    bool any = prefix_list_has_version(&config->routes, version);
    for (size_t i = 0; !any && i < config->client_count; i++)
        any = prefix_list_has_version(&config->clients[i].routes, version);
    return any;
}

static bool needs_forwarding_to(const struct config *config, const struct local_networks *own,
                                const struct ip_address *ip)
{
    for (size_t i = 0; i < own->source_count; i++)
        if (ip_equal(&own->sources[i], ip))
            return false;
    struct prefix host = prefix_of_host(ip);
    return !prefixes_contain(config->addresses.items, config->addresses.count, ip) &&
           !clients_behind(config, &host);
}

bool gateway_needs_forwarding(const struct config *config, uint16_t version)
{
    bool any = pushes_routes(config, version);
    struct local_networks own;
    struct error ignored;
    if (any || config->dns_count == 0 ||
        !local_networks_find(&(struct local_networks_query){0}, &own, &ignored))
        return any;
    for (size_t i = 0; i < config->dns_count; i++)
        any |=
            config->dns[i].version == version && needs_forwarding_to(config, &own, &config->dns[i]);
    return any;
}

static const struct config_client *find_client_of_internet(const struct config *config)
{
    for (size_t i = 0; i < config->client_count; i++)
        if (config->clients[i].access.allow.internet)
            return &config->clients[i];
    return NULL;
}

bool gateway_check_forwarding(const struct config *config, bool ipv4, bool ipv6, bool known)
{
    bool lacks_ipv4 = !ipv4 && gateway_needs_forwarding(config, 4);
    bool lacks_ipv6 = !ipv6 && gateway_needs_forwarding(config, 6);
    const struct config_client *stranded =
        ipv4 || config->nat ? NULL : find_client_of_internet(config);
    struct phrase command = phrase("sysctl -w%s%s", lacks_ipv4 ? " net.ipv4.ip_forward=1" : "",
                                   lacks_ipv6 ? " net.ipv6.conf.all.forwarding=1" : "");
    if (!known && (lacks_ipv4 || lacks_ipv6))
        finding_report("forwarding", (struct remedy){"set nat = on", command.text},
                       "this host does not forward packets, so clients reach no route or name "
                       "server beyond it");
    else if (!known && stranded)
        finding_report("forwarding", (struct remedy){.advice = "set nat = on"},
                       "the client %s is allowed the internet, but this host does not forward",
                       stranded->name);
    return lacks_ipv4 || lacks_ipv6 || stranded;
}

bool gateway_check_subnets(const struct config *config, bool known)
{
    struct prefix route;
    const struct config_client *owner = route_conflicts_find(config, &route);
    if (owner && !known)
        finding_report("forwarding", (struct remedy){.advice = "set client-to-client = on"},
                       "%s is behind the client %s, and the other clients cannot reach it",
                       prefix_text(&route).text, owner->name);
    return owner != NULL;
}

static void check_own_networks(const struct config *config, const struct prefix *local)
{
    for (size_t i = 0; i < config->addresses.count; i++) {
        struct prefix network = prefix_network(&config->addresses.items[i]);
        if (prefix_covers(&network, local))
            finding_report("networks",
                           (struct remedy){.advice = "renumber it, or give the server and its "
                                                     "clients addresses in another network"},
                           "this host's network %s takes addresses of the tunnel's network %s",
                           prefix_text(local).text, prefix_text(&network).text);
    }
}

static void check_subnets(const struct config *config, const struct prefix *local)
{
    const struct config_client *owner = clients_behind(config, local);
    for (size_t i = 0; owner && i < owner->subnets.count; i++)
        if (prefix_equal(&owner->subnets.items[i], local))
            finding_report("networks", (struct remedy){.advice = "renumber one of them"},
                           "the subnet %s of the client %s is also a network of this host's, which "
                           "takes precedence",
                           prefix_text(local).text, owner->name);
}

void gateway_check_clashes(const struct config *config, unsigned tunnel_index)
{
    struct local_networks_query query = {.tunnel_index = tunnel_index, .local_lan = true};
    struct local_networks lan;
    struct error ignored;
    if (!local_networks_find(&query, &lan, &ignored))
        return;
    for (size_t i = 0; i < lan.network_count; i++) {
        check_own_networks(config, &lan.networks[i].network);
        check_subnets(config, &lan.networks[i].network);
    }
}
