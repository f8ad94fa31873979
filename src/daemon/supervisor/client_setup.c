/* Connects the parts of a client's supervisor, and serves its worker's requests. */
#include "client_setup.h"

#include "bypass_sockets.h"
#include "learned_store.h"
#include "lookup_sockets.h"
#include "namespace_setup.h"
#include "nat64_discovery.h"
#include "neighbour_watch.h"
#include "network_manager_watch.h"
#include "quota_store.h"
#include "settings_check.h"
#include "timer.h"
#include "uplink_sockets.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/mark.h"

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
    struct network_manager_view network_manager_view; /* likewise */
    struct network_manager_watch *network_manager;
    struct nat64_discovery *nat64;
    struct quota_store *quotas;
    struct uplink_sockets *uplinks;
    struct lookups *lookups;
    struct learned_store *learned;
    struct neighbour_watch *neighbours;
    /* A rootless daemon has the last of these three, and any other the first two. */
    struct bypass_sockets *bypass;
    struct host_setup *host;
    struct namespace_setup *namespace;
    const struct settings *settings; /* those in force */
    ev_timer upkeep;
    unsigned upkeep_failures; /* in a row */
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

static void tell_host_of_servers(const struct client_setup *setup)
{
    struct ip_address servers[SERVER_ADDRESSES_MAX];
    size_t count = uplink_sockets_list_servers(setup->uplinks, servers);
    host_setup_set_servers(setup->host, servers, count);
}

static bool blocks(const struct client_setup *setup)
{
    return setup->host && host_setup_blocks(setup->host);
}

static bool apply(struct client_setup *setup, const struct settings *settings, struct error *error)
{
    if (setup->namespace) {
        namespace_setup_take_settings(setup->namespace, settings);
        return true;
    }
    tell_host_of_servers(setup);
    return host_setup_take_settings(setup->host, settings, error);
}

static bool configure(struct client_setup *setup, struct bytes request)
{
    struct settings settings;
    if (!settings_read(request, &settings))
        return false;
    struct error error;
    if (check(setup, &settings, &error) && apply(setup, &settings, &error)) {
        network_manager_watch_set_blocked(setup->network_manager, blocks(setup));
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
    if (setup->namespace)
        return lookups_take_request(setup->lookups, request, NULL);
    bool dns_in_tunnel = blocks(setup) || setup->settings->dns_count > 0;
    /* A stub's cache may hold a login page's false answer. */
    bool past_stub = dns_in_tunnel || bypass_sockets_are_in_use(setup->bypass);
    return lookups_take_request(setup->lookups, request, past_stub ? setup->settings : NULL);
}

static void set_hosts(struct client_setup *setup, const struct rotation *learned)
{
    const struct config *profile = setup->first_config;
    struct config_host hosts[HOSTS_MAX];
    size_t count = config_select_hosts(learned, &profile->tcp, profile->transports, hosts);
    lookups_set_hosts(setup->lookups, hosts, count);
    uplink_sockets_set_hosts(setup->uplinks, hosts, count);
}

static bool learn(struct client_setup *setup, struct bytes request)
{
    const struct rotation *learned = learned_store_take(setup->learned, request);
    if (learned)
        set_hosts(setup, learned);
    return learned != NULL;
}

json_t *client_setup_admit_portal(struct client_setup *setup, const char *link, int connection,
                                  struct error *error)
{
    if (setup->bypass)
        return bypass_sockets_admit(setup->bypass, link, connection, error);
    error_set(error, EXIT_FAILURE,
              "this tunnel has a network of its own, so all other programs are outside it already");
    return NULL;
}

bool client_setup_take_request(struct client_setup *setup, uint8_t request, struct bytes body)
{
    if (request == TO_SUPERVISOR_CONFIGURE)
        return configure(setup, body);
    if (request == TO_SUPERVISOR_SERVERS) {
        nat64_discovery_review(setup->nat64);
        return uplink_sockets_set_servers(setup->uplinks, body);
    }
    if (request == TO_SUPERVISOR_LEARNED)
        return learn(setup, body);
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
    if (request == TO_SUPERVISOR_TUNNEL_UP || request == TO_SUPERVISOR_TUNNEL_DOWN) {
        network_manager_watch_set_tunnel(setup->network_manager,
                                         request == TO_SUPERVISOR_TUNNEL_UP);
        return body.size == 0;
    }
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
    if (setup->namespace) {
        namespace_setup_update(setup->namespace);
        return;
    }
    bypass_sockets_review(setup->bypass);
    tell_host_of_servers(setup);
    struct error error;
    if (host_setup_update(setup->host, &error)) {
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

static void on_network_manager_changed(void *context)
{
    struct client_setup *setup = context;
    uplink_sockets_review(setup->uplinks, false);
    on_host_changed(setup);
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
        .mark = setup->namespace ? 0 : MARK_BYPASS,
        .rootless = setup->namespace != NULL,
        .nat64 = &setup->nat64_table,
        .network_manager = &setup->network_manager_view,
    };
}

void client_setup_set_config(struct client_setup *setup, const struct config *config)
{
    setup->config = config;
    set_uplink_policy(setup);
    quota_store_set_config(setup->quotas, config);
    if (setup->namespace)
        namespace_setup_set_config(setup->namespace, config);
    else
        host_setup_set_config(setup->host, config);
    uplink_sockets_review(setup->uplinks, false);
    nat64_discovery_review(setup->nat64);
    schedule_upkeep(setup, 0);
}

static bool start_host(struct client_setup *setup, const struct invocation *invocation,
                       struct error *error)
{
    struct worker_process *worker = setup->worker;
    setup->host = host_setup_start(worker, setup->config, invocation->file, setup->tun, error);
    if (!setup->host)
        return false;
    setup->settings = host_setup_settings(setup->host);
    setup->bypass = bypass_sockets_start(worker, &setup->uplink_policy, setup->settings);
    return setup->bypass || fail(error, "out of memory");
}

static bool start_namespace(struct client_setup *setup, const struct invocation *invocation,
                            struct error *error)
{
    setup->namespace =
        namespace_setup_start(setup->worker, setup->config, invocation->rootless_channel);
    if (!setup->namespace)
        return fail(error, "out of memory");
    setup->settings = namespace_setup_settings(setup->namespace);
    return true;
}

static bool start(struct client_setup *setup, const struct invocation *invocation,
                  struct error *error)
{
    struct worker_process *worker = setup->worker;
    const struct config *config = setup->config;
    if (!(invocation->rootless ? start_namespace : start_host)(setup, invocation, error))
        return false;
    set_uplink_policy(setup);
    setup->lookups = lookups_start(worker, &setup->uplink_policy, invocation->verbose);
    setup->quotas = quota_store_new(worker, invocation->file);
    if (!setup->lookups || !setup->quotas)
        return fail(error, "out of memory");
    setup->neighbours = neighbour_watch_start(worker, &setup->uplink_policy, error);
    if (!setup->neighbours)
        return false;
    quota_store_set_config(setup->quotas, config);
    struct uplink_sockets_options options = {worker, &setup->uplink_policy, invocation->verbose,
                                             on_host_changed, setup};
    setup->uplinks = uplink_sockets_start(&options, error);
    setup->learned = setup->uplinks ? learned_store_new(worker, config, error) : NULL;
    if (!setup->learned)
        return false;
    set_hosts(setup, &config->rotation);
    setup->nat64 = nat64_discovery_start(&(struct nat64_discovery_options){
        worker, &setup->uplink_policy, setup->settings, setup->uplinks, &setup->nat64_table,
        invocation->verbose});
    setup->network_manager = network_manager_watch_start(setup->loop, &setup->network_manager_view,
                                                         on_network_manager_changed, setup);
    if (!setup->nat64 || !setup->network_manager)
        return fail(error, "out of memory");
    network_manager_watch_set_blocked(setup->network_manager, blocks(setup));
    log_line("connecting %s to %s", setup->tun->name,
             config->rotation.current.location.endpoints[0].host);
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
    host_setup_stop(setup->host, reason);
    namespace_setup_stop(setup->namespace);
    quota_store_stop(setup->quotas);
    learned_store_stop(setup->learned);
    network_manager_watch_stop(setup->network_manager); /* after the filter has gone */
    free(setup);
}
