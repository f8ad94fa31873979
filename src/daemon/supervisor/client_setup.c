/* Sets a client up on its host, keeps it so, and serves its worker's requests. */
#include "client_setup.h"

#include "dns_setup.h"
#include "forwarder.h"
#include "hooks.h"
#include "leak_protection.h"
#include "lookup_sockets.h"
#include "settings_check.h"
#include "uplink_sockets.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/scope.h"
#include "dtlsvpn/host/dns/dns_filter.h"
#include "dtlsvpn/host/firewall/address_guard.h"
#include "dtlsvpn/host/netlink/interface.h"

#include <stdlib.h>

/* After the links have been looked at, so that no handover waits for this. */
static const ev_tstamp upkeep_seconds = 0.1;
static const ev_tstamp retry_seconds = 1;

struct client_setup {
    struct supervisor *supervisor;
    struct links *links;
    struct lookups *lookups;
    struct leak_protection *leak_protection;
    struct forwarder *forwarder;
    struct address_guard guard;
    struct dns_setup *dns;
    ev_timer upkeep;
    unsigned upkeep_failures; /* in a row */

    struct settings settings; /* in force; without an address before the first connection */
    struct prefix routes[ROUTES_MAX + DNS_SERVERS_MAX];
    struct interface_plan plan;
};

static bool check(const struct client_setup *client_setup, struct settings *settings,
                  struct error *error)
{
    const struct config *profile = client_setup->supervisor->first_config;
    struct local_networks_query wishes = {.tunnel_index = client_setup->supervisor->tun.index,
                                          .local_lan = !(profile->accepted & ACCEPT_ROUTES)};
    struct local_networks lan;
    if (!local_networks_find(&wishes, &lan, error))
        return false;
    struct ip_address vital[LINKS_VITAL_MAX];
    struct settings_check settings_check = {profile->accepted, profile->full_tunnel, vital,
                                            links_list_vital(client_setup->links, vital), &lan};
    settings_check_apply(settings, &settings_check);
    return settings->address_count > 0 ||
           fail(error, "the server has given this client no address that it can use");
}

/* A name server is asked through the tunnel, unless it stands behind this client. */
static void make_plan(struct client_setup *client_setup)
{
    const struct settings *settings = &client_setup->settings;
    size_t count = settings->route_count;
    memcpy(client_setup->routes, settings->routes, count * sizeof *client_setup->routes);
    for (size_t i = 0; i < settings->dns_count; i++)
        if (!prefixes_cover(settings->addresses, settings->address_count, &settings->dns[i]) &&
            !prefixes_cover(settings->subnets, settings->subnet_count, &settings->dns[i]))
            client_setup->routes[count++] = settings->dns[i];
    client_setup->plan = (struct interface_plan){
        settings->mtu, settings->addresses, settings->address_count, client_setup->routes, count};
}

static void warn_of_no_dns(const struct client_setup *client_setup)
{
    if (leak_protection_is_in_force(client_setup->leak_protection) &&
        !client_setup->supervisor->config->local_lan)
        log_line(
            "warning: the tunnel brings no name server, and those on the local network are out "
            "of reach; set 'dns' on the server");
}

static bool lists_differ(const struct prefix *a, size_t a_count, const struct prefix *b,
                         size_t b_count)
{
    return a_count != b_count || memcmp(a, b, a_count * sizeof *a) != 0;
}

static bool apply(struct client_setup *client_setup, const struct settings *fresh,
                  struct error *error)
{
    const struct tun *tun = &client_setup->supervisor->tun;
    const struct settings *old = &client_setup->settings;
    bool new_addresses =
        lists_differ(old->addresses, old->address_count, fresh->addresses, fresh->address_count);
    bool lost_dns = fresh->dns_count == 0 && (old->address_count == 0 || old->dns_count > 0);
    client_setup->settings = *fresh;
    make_plan(client_setup);
    if (new_addresses)
        address_guard_set(&client_setup->guard, tun->index, fresh->addresses, fresh->address_count);
    if (!interface_configure(tun->index, &client_setup->plan, error) ||
        !leak_protection_update(client_setup->leak_protection, fresh, error))
        return false;
    forwarder_set_subnets(client_setup->forwarder, fresh->subnets, fresh->subnet_count);
    for (size_t i = 0; new_addresses && i < fresh->address_count; i++)
        log_line("%s has the address %s", tun->name, prefix_text(&fresh->addresses[i]).text);
    dns_setup_update(client_setup->dns, fresh);
    if (lost_dns)
        warn_of_no_dns(client_setup);
    return true;
}

static bool configure(struct client_setup *client_setup, struct bytes request)
{
    struct settings settings;
    if (!settings_read(request, &settings))
        return false;
    struct error error;
    if (check(client_setup, &settings, &error) && apply(client_setup, &settings, &error)) {
        hooks_take_settings(client_setup->supervisor->hooks, &settings);
        supervisor_order(client_setup->supervisor, ORDER_CONFIGURED, NULL, 0, -1);
    } else {
        error_report(&error);
        supervisor_give_up(client_setup->supervisor);
    }
    return true;
}

static bool look_up(struct client_setup *client_setup, struct bytes request)
{
    bool captured = leak_protection_is_in_force(client_setup->leak_protection) ||
                    client_setup->settings.dns_count > 0;
    return lookups_grant(client_setup->lookups, request, captured ? &client_setup->settings : NULL);
}

bool client_setup_grant(struct client_setup *client_setup, uint8_t request, struct bytes body)
{
    if (request == REQUEST_CONFIGURE)
        return configure(client_setup, body);
    if (request == REQUEST_SERVERS)
        return links_set_servers(client_setup->links, body);
    if (request == REQUEST_LOOKUP)
        return look_up(client_setup, body);
    if (request == REQUEST_FRESH_SOCKETS)
        links_review(client_setup->links, true);
    return request == REQUEST_FRESH_SOCKETS;
}

static void plan_upkeep(struct client_setup *client_setup, ev_tstamp seconds)
{
    supervisor_plan(client_setup->supervisor, &client_setup->upkeep, seconds);
}

/* Follows the local networks, and puts back what a network manager has deleted. */
static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct client_setup *client_setup = timer->data;
    if (client_setup->supervisor->stopping)
        return;
    if (client_setup->settings.address_count > 0)
        interface_restore(client_setup->supervisor->tun.index, &client_setup->plan);
    struct error error;
    if (leak_protection_update(client_setup->leak_protection, &client_setup->settings, &error)) {
        client_setup->upkeep_failures = 0;
        return;
    }
    if (++client_setup->upkeep_failures ==
        2) /* the first may be a link that changed under our hands */
        error_report(&error);
    plan_upkeep(client_setup, retry_seconds);
}

static void on_host_changed(void *client_setup)
{
    plan_upkeep(client_setup, upkeep_seconds);
}

void client_setup_reload(struct client_setup *client_setup)
{
    links_review(client_setup->links, false);
    plan_upkeep(client_setup, 0);
}

static bool start(struct client_setup *client_setup, struct error *error)
{
    struct supervisor *supervisor = client_setup->supervisor;
    client_setup->leak_protection = leak_protection_start(supervisor, error);
    if (!client_setup->leak_protection)
        return false;
    /* This undoes what a killed daemon has left. */
    forwarding_sweep();
    client_setup->forwarder = forwarder_new(supervisor, error);
    if (!client_setup->forwarder)
        return false;
    client_setup->dns = dns_setup_start(supervisor);

    uint32_t mark = leak_protection_mark(client_setup->leak_protection) ?: DNS_FILTER_MARK;
    client_setup->lookups = lookups_start(supervisor, mark);
    if (!client_setup->dns || !client_setup->lookups)
        return fail(error, "out of memory");
    client_setup->links = links_start(supervisor, mark, on_host_changed, client_setup, error);
    plan_upkeep(client_setup, upkeep_seconds); /* for what changed before the links were watched */
    return client_setup->links != NULL;
}

struct client_setup *client_setup_start(struct supervisor *supervisor, struct error *error)
{
    struct client_setup *client_setup = calloc(1, sizeof *client_setup);
    if (!client_setup) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    client_setup->supervisor = supervisor;
    ev_init(&client_setup->upkeep, on_upkeep);
    client_setup->upkeep.data = client_setup;
    if (start(client_setup, error))
        return client_setup;
    client_setup_stop(client_setup);
    return NULL;
}

void client_setup_stop(struct client_setup *client_setup)
{
    if (!client_setup)
        return;
    ev_timer_stop(client_setup->supervisor->loop, &client_setup->upkeep);
    links_stop(client_setup->links);
    lookups_stop(client_setup->lookups);
    forwarder_free(client_setup->forwarder);
    dns_setup_stop(client_setup->dns);
    address_guard_clear(&client_setup->guard);
    leak_protection_stop(client_setup->leak_protection, &client_setup->settings);
    free(client_setup);
}
