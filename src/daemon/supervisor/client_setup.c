/* Sets a client up on its host, keeps it so, and serves its worker's requests. */
#include "client_setup.h"

#include "bypass_sockets.h"
#include "dns_setup.h"
#include "forwarding_setup.h"
#include "lookup_sockets.h"
#include "nat64_discovery.h"
#include "neighbour_watch.h"
#include "quota_store.h"
#include "settings_check.h"
#include "timer.h"
#include "uplink_sockets.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/dns_filter.h"
#include "dtlsvpn/host/firewall/address_guard.h"
#include "dtlsvpn/host/netlink/interface.h"

#include <assert.h>
#include <stdlib.h>

/* After the links have been looked at, so that no handover waits for this. */
static const ev_tstamp upkeep_seconds = 0.1;
static const ev_tstamp retry_seconds = 1;

struct client_setup {
    struct ev_loop *loop;
    struct worker_process *worker;
    const struct tun *tun;
    const struct config *config;
    const struct config *first_config; /* for the settings that no reload changes */
    client_setup_callback *on_applied;
    void *context;

    struct uplink_policy uplink_policy; /* points into `config`; the parts below point to it */
    char *quota_links[QUOTAS_MAX];      /* for the policy */
    struct nat64_table nat64_table;     /* likewise */
    struct nat64_discovery *nat64;
    struct quota_store *quotas;
    struct uplink_sockets *uplinks;
    struct lookups *lookups;
    struct neighbour_watch *neighbours;
    struct bypass_sockets *bypass;
    struct leak_protection *leak_protection;
    struct forwarding_setup *forwarding;
    struct address_guard guard;
    struct dns_setup *dns;
    ev_timer upkeep;
    unsigned upkeep_failures; /* in a row */

    struct settings settings; /* in force; without an address before the first connection */
    struct prefix routes[ROUTES_MAX + DNS_SERVERS_MAX];
    struct interface_plan plan;
};

static bool check(const struct client_setup *setup, struct settings *settings, struct error *error)
{
    const struct config *profile = setup->first_config;
    struct local_networks_query query = {.tunnel_index = setup->tun->index,
                                         .local_lan = !(profile->accepted & ACCEPT_ROUTES)};
    struct local_networks lan;
    if (!local_networks_find(&query, &lan, error))
        return false;
    struct ip_address reserved[UPLINK_ADDRESSES_MAX];
    struct settings_check settings_check = {profile->accepted, profile->full_tunnel, reserved,
                                            uplink_sockets_list_addresses(setup->uplinks, reserved),
                                            &lan};
    settings_check_apply(settings, &settings_check);
    return settings->address_count > 0 ||
           fail(error, "the server has given this client no address that it can use");
}

/* A name server is asked through the tunnel, unless it is in a subnet behind this client. */
static void make_plan(struct client_setup *setup)
{
    const struct settings *settings = &setup->settings;
    size_t count = settings->route_count;
    assert(count + settings->dns_count <= COUNT_OF(setup->routes));
    memcpy(setup->routes, settings->routes, count * sizeof *setup->routes);
    for (size_t i = 0; i < settings->dns_count; i++)
        if (!prefixes_cover(settings->addresses, settings->address_count, &settings->dns[i]) &&
            !prefixes_cover(settings->subnets, settings->subnet_count, &settings->dns[i]))
            setup->routes[count++] = settings->dns[i];
    setup->plan = (struct interface_plan){settings->mtu, settings->addresses,
                                          settings->address_count, setup->routes, count};
}

static void warn_of_no_dns(const struct client_setup *setup)
{
    if (leak_protection_is_in_force(setup->leak_protection) && !setup->config->local_lan)
        log_line(
            "warning: the tunnel brings no name server, and those on the local network are out "
            "of reach; set 'dns' on the server");
}

static bool lists_differ(const struct prefix *a, size_t a_count, const struct prefix *b,
                         size_t b_count)
{
    return a_count != b_count || memcmp(a, b, a_count * sizeof *a) != 0;
}

static bool apply(struct client_setup *setup, const struct settings *fresh, struct error *error)
{
    const struct tun *tun = setup->tun;
    const struct settings *old = &setup->settings;
    bool new_addresses =
        lists_differ(old->addresses, old->address_count, fresh->addresses, fresh->address_count);
    bool lost_dns = fresh->dns_count == 0 && (old->address_count == 0 || old->dns_count > 0);
    setup->settings = *fresh;
    make_plan(setup);
    if (new_addresses)
        address_guard_set(&setup->guard, tun->index, fresh->addresses, fresh->address_count);
    if (!interface_configure(tun->index, &setup->plan, error) ||
        !leak_protection_update(setup->leak_protection, fresh, error))
        return false;
    forwarding_setup_set_subnets(setup->forwarding, fresh->subnets, fresh->subnet_count);
    for (size_t i = 0; new_addresses && i < fresh->address_count; i++)
        log_line("%s has the address %s", tun->name, prefix_text(&fresh->addresses[i]).text);
    dns_setup_update(setup->dns, fresh);
    if (lost_dns)
        warn_of_no_dns(setup);
    return true;
}

static bool configure(struct client_setup *setup, struct bytes request)
{
    struct settings settings;
    if (!settings_read(request, &settings))
        return false;
    struct error error;
    if (check(setup, &settings, &error) && apply(setup, &settings, &error)) {
        setup->on_applied(setup->context, &settings);
        worker_process_send(setup->worker, TO_WORKER_CONFIGURED, NULL, 0, -1);
    } else {
        error_report(&error);
        worker_process_kill(setup->worker);
    }
    return true;
}

static bool look_up(struct client_setup *setup, struct bytes request)
{
    bool dns_in_tunnel =
        leak_protection_is_in_force(setup->leak_protection) || setup->settings.dns_count > 0;
    /* A stub's cache may hold a login page's false answer. */
    bool past_stub = dns_in_tunnel || bypass_sockets_are_in_use(setup->bypass);
    return lookups_take_request(setup->lookups, request, past_stub ? &setup->settings : NULL);
}

json_t *client_setup_admit_portal(struct client_setup *setup, const char *link, int connection,
                                  struct error *error)
{
    return bypass_sockets_admit(setup->bypass, link, connection, error);
}

bool client_setup_take_request(struct client_setup *setup, uint8_t request, struct bytes body)
{
    if (request == TO_SUPERVISOR_CONFIGURE)
        return configure(setup, body);
    if (request == TO_SUPERVISOR_SERVERS) {
        nat64_discovery_review(setup->nat64);
        return uplink_sockets_set_servers(setup->uplinks, body);
    }
    if (request == TO_SUPERVISOR_NAT64)
        return nat64_discovery_take_report(setup->nat64, body);
    if (request == TO_SUPERVISOR_DIAL)
        return uplink_sockets_dial(setup->uplinks, body);
    if (request == TO_SUPERVISOR_LOOKUP)
        return look_up(setup, body);
    if (request == TO_SUPERVISOR_PROBE_GATEWAY)
        return neighbour_watch_take_probe(setup->neighbours, body);
    if (request == TO_SUPERVISOR_USAGE)
        return quota_store_take_usage(setup->quotas, body);
    if (request == TO_SUPERVISOR_FRESH_SOCKETS) {
        uplink_sockets_review(setup->uplinks, true);
        nat64_discovery_retry(setup->nat64);
    }
    return request == TO_SUPERVISOR_FRESH_SOCKETS;
}

static void schedule_upkeep(struct client_setup *setup, ev_tstamp seconds)
{
    timer_schedule(setup->loop, &setup->upkeep, seconds);
}

/* Follows the local networks, and puts back what a network manager has deleted. */
static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct client_setup *setup = timer->data;
    if (setup->worker->stopping)
        return;
    quota_store_check_links(setup->quotas);
    neighbour_watch_review(setup->neighbours);
    bypass_sockets_review(setup->bypass);
    if (setup->settings.address_count > 0)
        interface_restore(setup->tun->index, &setup->plan);
    struct error error;
    if (leak_protection_update(setup->leak_protection, &setup->settings, &error)) {
        setup->upkeep_failures = 0;
        return;
    }
    /* The first failure may only mean that a link changed meanwhile. */
    if (++setup->upkeep_failures == 2)
        error_report(&error);
    schedule_upkeep(setup, retry_seconds);
}

static void on_host_changed(void *context)
{
    struct client_setup *setup = context;
    nat64_discovery_review(setup->nat64);
    schedule_upkeep(setup, upkeep_seconds);
}

static struct link_patterns patterns_of(const struct pattern_list *list)
{
    return (struct link_patterns){list->items, list->count};
}

static void set_uplink_policy(struct client_setup *setup)
{
    const struct config *config = setup->config;
    for (size_t i = 0; i < config->quota_count; i++)
        setup->quota_links[i] = (char *)config->quotas[i].link;
    setup->uplink_policy = (struct uplink_policy){
        .prefer = patterns_of(&config->prefer),
        .exclude = patterns_of(&config->exclude),
        .metered = patterns_of(&config->metered),
        .unmetered = patterns_of(&config->unmetered),
        .quotas = {setup->quota_links, config->quota_count},
        .metered_last = setup->first_config->multipath != MULTIPATH_FAILOVER,
        .tunnel_index = setup->tun->index,
        .mark = leak_protection_mark(setup->leak_protection) ?: DNS_FILTER_MARK,
        .nat64 = &setup->nat64_table,
    };
}

void client_setup_set_config(struct client_setup *setup, const struct config *config)
{
    setup->config = config;
    set_uplink_policy(setup);
    quota_store_set_config(setup->quotas, config);
    leak_protection_set_local_lan(setup->leak_protection, config->local_lan);
    uplink_sockets_review(setup->uplinks, false);
    nat64_discovery_review(setup->nat64);
    schedule_upkeep(setup, 0);
}

static bool start(struct client_setup *setup, const struct invocation *invocation,
                  struct error *error)
{
    struct worker_process *worker = setup->worker;
    const struct config *config = setup->config;
    unsigned tunnel_index = setup->tun->index;
    setup->leak_protection =
        leak_protection_start(worker, config, invocation->file, tunnel_index, error);
    if (!setup->leak_protection)
        return false;
    forwarding_sweep(); /* undoes what a killed daemon has left */
    setup->forwarding = forwarding_setup_new(setup->loop, tunnel_index, &worker->stopping, error);
    if (!setup->forwarding)
        return false;

    set_uplink_policy(setup);
    setup->dns = dns_setup_start(setup->loop, &setup->uplink_policy, &worker->stopping);
    setup->lookups = lookups_start(worker, config, &setup->uplink_policy, invocation->verbose);
    setup->quotas = quota_store_new(worker, invocation->file);
    setup->bypass = bypass_sockets_start(worker, &setup->uplink_policy, &setup->settings);
    if (!setup->dns || !setup->lookups || !setup->quotas || !setup->bypass)
        return fail(error, "out of memory");
    setup->neighbours = neighbour_watch_start(worker, &setup->uplink_policy, error);
    if (!setup->neighbours)
        return false;
    quota_store_set_config(setup->quotas, config);
    struct uplink_sockets_options options = {worker, &setup->uplink_policy, invocation->verbose,
                                             on_host_changed, setup};
    setup->uplinks = uplink_sockets_start(&options, config, error);
    if (!setup->uplinks)
        return false;
    setup->nat64 = nat64_discovery_start(&(struct nat64_discovery_options){
        worker, &setup->uplink_policy, &setup->settings, setup->uplinks, &setup->nat64_table,
        invocation->verbose});
    if (!setup->nat64)
        return fail(error, "out of memory");
    log_line("connecting %s to %s", setup->tun->name, config->endpoints[0].host);
    schedule_upkeep(setup, upkeep_seconds); /* for what changed before the links were watched */
    return true;
}

struct client_setup *client_setup_start(struct worker_process *worker,
                                        const struct invocation *invocation,
                                        const struct config *config, const struct tun *tun,
                                        client_setup_callback *on_applied, void *context,
                                        struct error *error)
{
    struct client_setup *setup = calloc(1, sizeof *setup);
    if (!setup) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    setup->loop = worker->loop;
    setup->worker = worker;
    setup->tun = tun;
    setup->config = setup->first_config = config;
    setup->on_applied = on_applied;
    setup->context = context;
    ev_init(&setup->upkeep, on_upkeep);
    setup->upkeep.data = setup;
    if (start(setup, invocation, error))
        return setup;
    client_setup_stop(setup, STOP_FAILURE_OR_RESTART);
    return NULL;
}

void client_setup_stop(struct client_setup *setup, enum stop_reason reason)
{
    if (!setup)
        return;
    ev_timer_stop(setup->loop, &setup->upkeep);
    uplink_sockets_stop(setup->uplinks);
    nat64_discovery_stop(setup->nat64);
    lookups_stop(setup->lookups);
    neighbour_watch_stop(setup->neighbours);
    bypass_sockets_stop(setup->bypass);
    forwarding_setup_free(setup->forwarding);
    dns_setup_stop(setup->dns);
    address_guard_clear(&setup->guard);
    leak_protection_stop(setup->leak_protection, &setup->settings, reason);
    quota_store_stop(setup->quotas);
    free(setup);
}
