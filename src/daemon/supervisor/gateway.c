/* Keeps forwarding and NAT as the file says, and has the firewall checked after each change. */
#include "gateway.h"

#include "firewall_monitor.h"
#include "forwarding_setup.h"
#include "inbound_rules.h"
#include "route_conflicts.h"
#include "timer.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"
#include "dtlsvpn/host/netlink/local_networks.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall's tool makes its changes in many steps. */
static const ev_tstamp settle_seconds = 0.5;

struct gateway {
    struct ev_loop *loop;
    const struct config *config;
    const struct tun *tun;
    struct forwarding_setup *forwarding;
    struct owned_table firewall;
    bool masquerading;
    bool warned_of_firewall;
    bool warned_of_routes;
    bool warned_of_subnets;
    struct firewall_monitor firewall_monitor;
    ev_io changes;
    ev_timer review;
};

static bool has_version(const struct prefix_list *list, uint16_t version)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].ip.version == version)
            return true;
    return false;
}

static bool pushes_routes(const struct config *config, uint16_t version)
{
    bool any = has_version(&config->routes, version);
    for (size_t i = 0; !any && i < config->client_count; i++)
        any = has_version(&config->clients[i].routes, version);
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

/* Whether the clients are sent to a network or a name server that this host must forward to. */
static bool needs_forwarding(const struct config *config, uint16_t version)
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

static bool masquerades(const struct config *config, uint16_t version)
{
    return config->nat && has_version(&config->addresses, version);
}

static void review_soon(struct gateway *gateway)
{
    timer_schedule(gateway->loop, &gateway->review, settle_seconds);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct gateway *gateway = timer->data;
    const struct config *config = gateway->config;
    if (!firewall_monitor_begin(&gateway->firewall_monitor, config,
                                config->nat || needs_forwarding(config, 4),
                                config->nat || needs_forwarding(config, 6)))
        review_soon(gateway);
}

static void on_change(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    if (ruleset_has_changed(watcher->fd))
        review_soon(watcher->data);
}

static void warn_of_routes(struct gateway *gateway)
{
    const struct config *config = gateway->config;
    bool ipv4 = !forwarding_setup_is_on(gateway->forwarding, 4) && needs_forwarding(config, 4);
    bool ipv6 = !forwarding_setup_is_on(gateway->forwarding, 6) && needs_forwarding(config, 6);
    if ((ipv4 || ipv6) && !gateway->warned_of_routes)
        log_line("warning: this host does not forward packets, so clients reach no route or "
                 "name server beyond it; set nat = on, or run: sysctl -w%s%s",
                 ipv4 ? " net.ipv4.ip_forward=1" : "",
                 ipv6 ? " net.ipv6.conf.all.forwarding=1" : "");
    gateway->warned_of_routes = ipv4 || ipv6;
}

static void warn_of_subnets(struct gateway *gateway)
{
    struct prefix route;
    const struct config_client *owner = route_conflicts_find(gateway->config, &route);
    if (owner && !gateway->warned_of_subnets)
        log_line("warning: %s is behind the client %s, and the other clients cannot reach it; set "
                 "client-to-client = on",
                 prefix_text(&route).text, owner->name);
    gateway->warned_of_subnets = owner != NULL;
}

static bool set_firewall(struct gateway *gateway, bool nat, struct error *error)
{
    const struct config *config = gateway->config;
    struct server_firewall firewall = {.tunnel_index = gateway->tun->index,
                                       .addresses = config->addresses.items,
                                       .address_count = config->addresses.count,
                                       .dns = config->dns,
                                       .dns_count = config->dns_count,
                                       .nat = nat};
    firewall.inbound = inbound_rules_list(config, &firewall.inbound_count);
    bool done = firewall.inbound ? server_firewall_set(&gateway->firewall, &firewall, error)
                                 : fail(error, "out of memory");
    free(firewall.inbound);
    return done;
}

/* No packet is forwarded untranslated or unfiltered, even for a moment. */
static bool apply_with_nat(struct gateway *gateway, struct error *error)
{
    const struct config *config = gateway->config;
    if (!set_firewall(gateway, true, error)) {
        error_prefix(error, "cannot set up NAT, which takes Linux 5.13 with nft_masq");
        return false;
    }
    return forwarding_setup_set_versions(gateway->forwarding, masquerades(config, 4),
                                         masquerades(config, 6), error);
}

/* A host that has never taken our rules may lack nftables, and can still be a plain server. */
static bool apply_without_nat(struct gateway *gateway, struct error *error)
{
    if (!forwarding_setup_set_versions(gateway->forwarding, false, false, error))
        return false;
    if (set_firewall(gateway, false, error))
        return true;
    if (gateway->firewall.commands)
        return false;
    if (!gateway->warned_of_firewall)
        log_line("warning: the tunnel's addresses can be reached from other links too, since the "
                 "firewall cannot be set: %s",
                 error->message);
    gateway->warned_of_firewall = true;
    return true;
}

bool gateway_apply(struct gateway *gateway, struct error *error)
{
    bool nat = gateway->config->nat;
    if (!(nat ? apply_with_nat(gateway, error) : apply_without_nat(gateway, error))) {
        struct error ignored;
        if (nat && !gateway->masquerading)
            apply_without_nat(gateway, &ignored);
        return false;
    }
    gateway->masquerading = nat;
    warn_of_routes(gateway);
    warn_of_subnets(gateway);
    review_soon(gateway);
    return true;
}

void gateway_set_config(struct gateway *gateway, const struct config *config)
{
    gateway->config = config;
}

struct gateway *gateway_new(struct ev_loop *loop, const struct config *config,
                            const struct tun *tun, const bool *stopping, struct error *error)
{
    struct gateway *gateway = calloc(1, sizeof *gateway);
    if (!gateway) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    gateway->forwarding = forwarding_setup_new(loop, tun->index, stopping, error);
    if (!gateway->forwarding) {
        free(gateway);
        return NULL;
    }
    gateway->loop = loop;
    gateway->config = config;
    gateway->tun = tun;
    gateway->firewall_monitor = (struct firewall_monitor){
        loop, tun->name, .port = config->listen_port, .tcp = config->tcp_listen};
    ev_io_init(&gateway->changes, on_change, ruleset_watch(), EV_READ);
    ev_init(&gateway->review, on_review);
    gateway->changes.data = gateway->review.data = gateway;
    if (gateway->changes.fd >= 0)
        ev_io_start(loop, &gateway->changes);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    firewall_monitor_cancel(&gateway->firewall_monitor);
    ev_timer_stop(gateway->loop, &gateway->review);
    if (gateway->changes.fd >= 0) {
        ev_io_stop(gateway->loop, &gateway->changes);
        close(gateway->changes.fd);
    }
    forwarding_setup_free(gateway->forwarding);
    owned_table_remove(&gateway->firewall);
    free(gateway);
}
