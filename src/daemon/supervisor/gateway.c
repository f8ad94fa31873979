/* Keeps forwarding and NAT as the file says, and has the firewall checked after each change. */
#include "gateway.h"

#include "firewall_monitor.h"
#include "forwarding_setup.h"
#include "inbound_rules.h"
#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/doctor/gateway_checks.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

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

static bool masquerades(const struct config *config, uint16_t version)
{
    return config->nat && prefix_list_has_version(&config->addresses, version);
}

static void review_soon(struct gateway *gateway)
{
    timer_schedule(gateway->loop, &gateway->review, settle_seconds);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct gateway *gateway = timer->data;
    if (!firewall_monitor_begin(&gateway->firewall_monitor, gateway->config))
        review_soon(gateway);
}

static void on_change(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    if (ruleset_has_changed(watcher->fd))
        review_soon(watcher->data);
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
    gateway->warned_of_routes = gateway_check_forwarding(
        gateway->config, forwarding_setup_is_on(gateway->forwarding, 4),
        forwarding_setup_is_on(gateway->forwarding, 6), gateway->warned_of_routes);
    gateway->warned_of_subnets = gateway_check_subnets(gateway->config, gateway->warned_of_subnets);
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
        loop,
        .survey = {.interface = tun->name, .port = config->listen_port, .tcp = config->tcp_listen}};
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
