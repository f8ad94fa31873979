/* Keeps forwarding and NAT as the file says, and has the firewall surveyed after each change. */
#include "gateway.h"

#include "survey.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/address_guard.h"
#include "dtlsvpn/host/forwarding.h"
#include "dtlsvpn/host/masquerade.h"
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

static bool masquerades(const struct config *config, uint16_t version)
{
    return config->nat && has_version(&config->addresses, version);
}

static void review_soon(struct gateway *gateway)
{
    if (ev_is_active(&gateway->review))
        return;
    ev_timer_set(&gateway->review, settle_seconds, 0);
    ev_timer_start(gateway->supervisor->loop, &gateway->review);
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
    if (!survey_begin(&gateway->survey, config->nat || pushes_routes(config, 4),
                      config->nat || pushes_routes(config, 6)))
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
    bool ipv4 = pushes_routes(config, 4) && !forwarding_is_on(4);
    bool ipv6 = pushes_routes(config, 6) && !forwarding_is_on(6);
    if ((ipv4 || ipv6) && !gateway->warned_of_routes)
        log_line("warning: this host does not forward packets, so the clients' routes end here; "
                 "set nat = on, or run: sysctl -w%s%s",
                 ipv4 ? " net.ipv4.ip_forward=1" : "",
                 ipv6 ? " net.ipv6.conf.all.forwarding=1" : "");
    gateway->warned_of_routes = ipv4 || ipv6;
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
