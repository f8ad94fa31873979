/* Keeps forwarding and NAT as the file says, and has the firewall surveyed after each change. */
#include "gateway.h"

#include "barred.h"
#include "survey.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/scope.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/address_guard.h"
#include "dtlsvpn/host/forwarding.h"
#include "dtlsvpn/host/masquerade.h"
#include "dtlsvpn/host/nearby.h"
#include "dtlsvpn/host/ruleset.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall's tool makes its changes in many steps. */
static const ev_tstamp settle_seconds = 0.5;

struct gateway {
    struct supervisor *supervisor;
    struct forwarding *forwarding;
    bool masquerading;
    bool one_way;
    struct address_guard guard;
    bool warned_of_routes;
    bool warned_of_subnets;
    struct survey survey;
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

static bool is_beyond(const struct config *config, const struct nearby *own,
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
static bool leads_beyond(const struct config *config, uint16_t version)
{
    bool any = pushes_routes(config, version);
    struct nearby own;
    struct error ignored;
    if (any || config->dns_count == 0 || !nearby_find(&(struct nearby_wishes){0}, &own, &ignored))
        return any;
    for (size_t i = 0; i < config->dns_count; i++)
        any |= config->dns[i].version == version && is_beyond(config, &own, &config->dns[i]);
    return any;
}

static bool masquerades(const struct config *config, uint16_t version)
{
    return config->nat && has_version(&config->addresses, version);
}

static void review_soon(struct gateway *gateway)
{
    supervisor_plan(gateway->supervisor, &gateway->review, settle_seconds);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct gateway *gateway = timer->data;
    const struct config *config = gateway->supervisor->config;
    const char *interface = gateway->supervisor->tun.name;
    struct error error;
    if (gateway->masquerading && !masquerade_is_set(interface)) {
        log_line("someone has removed the NAT rule; putting it back");
        if (!masquerade_set(interface, gateway->one_way, &error))
            error_report(&error);
    }
    if (!survey_begin(&gateway->survey, config->nat || leads_beyond(config, 4),
                      config->nat || leads_beyond(config, 6)))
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
    const struct config *config = gateway->supervisor->config;
    bool ipv4 = !forwarding_is_on(4) && leads_beyond(config, 4);
    bool ipv6 = !forwarding_is_on(6) && leads_beyond(config, 6);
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
    const struct config_client *owner = barred_find(gateway->supervisor->config, &route);
    if (owner && !gateway->warned_of_subnets)
        log_line("warning: %s is behind the client %s, and the other clients cannot reach it; set "
                 "client-to-client = on",
                 prefix_text(&route).text, owner->name);
    gateway->warned_of_subnets = owner != NULL;
}

/* No packet is forwarded untranslated, even for a moment. */
bool gateway_apply(struct gateway *gateway, struct error *error)
{
    const struct config *config = gateway->supervisor->config;
    const char *interface = gateway->supervisor->tun.name;
    /* Hosts behind the server reach the tunnel, and the server's address in it, by another link. */
    bool one_way = !pushes_routes(config, 4) && !pushes_routes(config, 6);
    if (config->nat && (!gateway->masquerading || one_way != gateway->one_way) &&
        !masquerade_set(interface, one_way, error))
        return false;
    gateway->one_way = one_way;
    if (one_way)
        address_guard_set(&gateway->guard, gateway->supervisor->tun.index, config->addresses.items,
                          config->addresses.count);
    else
        address_guard_clear(&gateway->guard);

    struct forwarding *fresh =
        forwarding_start(masquerades(config, 4), masquerades(config, 6), error);
    bool had_nat = gateway->masquerading;
    if (fresh) {
        forwarding_stop(gateway->forwarding);
        gateway->forwarding = fresh;
        gateway->masquerading = config->nat;
        warn_of_routes(gateway);
        warn_of_subnets(gateway);
        review_soon(gateway);
    }
    if (!gateway->masquerading && (had_nat || config->nat))
        masquerade_remove(interface);
    return fresh != NULL;
}

struct gateway *gateway_new(struct supervisor *supervisor, struct error *error)
{
    struct gateway *gateway = calloc(1, sizeof *gateway);
    if (!gateway) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    gateway->supervisor = supervisor;
    gateway->survey = (struct survey){supervisor, .port = supervisor->config->listen_port};
    masquerade_remove(supervisor->tun.name); /* that of a daemon that was killed */
    ev_io_init(&gateway->changes, on_change, ruleset_watch(), EV_READ);
    ev_init(&gateway->review, on_review);
    gateway->changes.data = gateway->review.data = gateway;
    if (gateway->changes.fd >= 0)
        ev_io_start(supervisor->loop, &gateway->changes);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    survey_cancel(&gateway->survey);
    ev_timer_stop(gateway->supervisor->loop, &gateway->review);
    if (gateway->changes.fd >= 0) {
        ev_io_stop(gateway->supervisor->loop, &gateway->changes);
        close(gateway->changes.fd);
    }
    address_guard_clear(&gateway->guard);
    forwarding_stop(gateway->forwarding);
    if (gateway->masquerading)
        masquerade_remove(gateway->supervisor->tun.name);
    free(gateway);
}
