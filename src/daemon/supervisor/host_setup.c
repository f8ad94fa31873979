/* Takes a snapshot of the host, has the plan made, and applies its parts: each filter before the
 * routes that it guards. Every part changes only what differs. */
#include "host_setup.h"

#include "dns_setup.h"
#include "forwarding_setup.h"
#include "host_report.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/doctor/dns_findings.h"

#include <assert.h>
#include <stdlib.h>

struct host_setup {
    struct worker_process *worker;
    struct host_policy policy;
    struct ip_address servers[SERVER_ADDRESSES_MAX]; /* for the policy */
    struct settings settings;
    struct host_plan plan;
    struct host_report report;

    struct leak_protection *leak_protection;
    struct forwarding_setup *forwarding;
    struct dns_setup *dns;
    struct owned_table firewall;
    bool lacks_firewall; /* and the log has said so */
    bool routed;
};

static void set_firewall(struct host_setup *setup)
{
    struct error error;
    if (client_firewall_set(&setup->firewall, &setup->plan.firewall, &error) ||
        setup->lacks_firewall)
        return;
    setup->lacks_firewall = true;
    log_line("warning: the tunnel's addresses can be reached from other links too, since the "
             "firewall cannot be set: %s",
             error.message);
}

/* An earlier run's routes are removed only after ours are in place, so that nothing leaks. */
static bool set_routes(struct host_setup *setup, struct error *error)
{
    bool done = policy_routing_apply(&setup->plan.routing, error);
    if (!setup->routed)
        policy_routing_sweep();
    setup->routed = true;
    return done;
}

static bool same_routes(const struct host_plan *plan, const struct prefix *routes, size_t count)
{
    return plan->interface.route_count == count &&
           memcmp(plan->interface_routes, routes, count * sizeof *routes) == 0;
}

static bool apply(struct host_setup *setup, bool new_settings, bool new_routes, struct error *error)
{
    struct host_plan *plan = &setup->plan;
    unsigned index = setup->policy.tunnel_index;
    if (!leak_protection_set(setup->leak_protection, &plan->filter, error))
        return false;
    if (setup->settings.address_count == 0)
        return true;
    if (new_settings || setup->firewall.commands)
        set_firewall(setup);
    if (!new_settings && !new_routes)
        interface_restore(index, &plan->interface);
    else if (!interface_configure(index, &plan->interface, error))
        return false;
    if (!set_routes(setup, error))
        return false;
    if (new_settings)
        forwarding_setup_set_subnets(setup->forwarding, setup->settings.subnets,
                                     setup->settings.subnet_count);
    dns_setup_update(setup->dns, &plan->dns, new_settings);
    return true;
}

static bool make_plan(struct host_setup *setup, struct error *error)
{
    if (!setup->routed && !host_setup_blocks(setup)) {
        free(setup->policy.accepted.items);
        setup->policy.accepted = socket_diag_list_accepted();
    }
    struct network_state state;
    bool done = network_state_read(&state, error) &&
                host_plan_make(&setup->policy, &setup->settings, &state, &setup->plan, error);
    network_state_free(&state);
    return done;
}

static bool update(struct host_setup *setup, bool new_settings, struct error *error)
{
    if (setup->settings.address_count == 0 &&
        leak_protection_kill_switch(setup->leak_protection) == KILL_SWITCH_OFF)
        return true;
    size_t count = setup->plan.interface.route_count;
    struct prefix routes[INTERFACE_ROUTES_MAX];
    memcpy(routes, setup->plan.interface_routes, count * sizeof *routes);
    if (!make_plan(setup, error) ||
        !apply(setup, new_settings, !same_routes(&setup->plan, routes, count), error))
        return false;
    host_report_update(&setup->report, setup->worker, &setup->policy, &setup->plan);
    return true;
}

bool host_setup_update(struct host_setup *setup, struct error *error)
{
    return update(setup, false, error);
}

bool host_setup_take_settings(struct host_setup *setup, const struct settings *settings,
                              struct error *error)
{
    const struct settings *old = &setup->settings;
    bool new_addresses = old->address_count != settings->address_count ||
                         memcmp(old->addresses, settings->addresses,
                                old->address_count * sizeof *old->addresses) != 0;
    bool lost_dns = settings->dns_count == 0 && (old->address_count == 0 || old->dns_count > 0);
    setup->settings = *settings;
    if (!update(setup, true, error))
        return false;
    for (size_t i = 0; new_addresses && i < settings->address_count; i++)
        log_line("%s has the address %s", setup->policy.tunnel_name,
                 prefix_text(&settings->addresses[i]).text);
    const struct exceptions *exceptions = setup->policy.exceptions;
    if (lost_dns && host_setup_blocks(setup) && !exceptions->local_lan &&
        exceptions->network_count == 0 && exceptions->link_count == 0)
        dns_report_out_of_reach();
    return true;
}

void host_setup_set_config(struct host_setup *setup, const struct config *config)
{
    const struct prefix_list *routes = &config->own_routes;
    setup->policy.exceptions = &config->exceptions;
    setup->policy.routes = (struct prefix_span){routes->items, routes->count};
    worker_process_send(setup->worker, TO_WORKER_ROUTES, routes->items,
                        routes->count * sizeof *routes->items, -1);
    host_report_send_status(&setup->report, setup->worker, &setup->policy);
}

void host_setup_set_servers(struct host_setup *setup, const struct ip_address *list, size_t count)
{
    assert(count <= COUNT_OF(setup->servers));
    memcpy(setup->servers, list, count * sizeof *list);
    setup->policy.server_count = count;
}

const struct settings *host_setup_settings(const struct host_setup *setup)
{
    return &setup->settings;
}

bool host_setup_blocks(const struct host_setup *setup)
{
    return leak_protection_is_in_force(setup->leak_protection);
}

static bool start(struct host_setup *setup, const struct config *config, const char *file,
                  struct error *error)
{
    struct worker_process *worker = setup->worker;
    struct host_policy *policy = &setup->policy;
    bool inherited;
    setup->leak_protection = leak_protection_start(worker, config, file, &inherited, error);
    if (!setup->leak_protection)
        return false;
    policy->filtered = config->full_tunnel ||
                       leak_protection_kill_switch(setup->leak_protection) != KILL_SWITCH_OFF;
    policy->subnets_unknown = inherited && (config->accepted & ACCEPT_SUBNETS);
    host_setup_set_config(setup, config);
    if (!host_setup_update(setup, error))
        return false;
    forwarding_sweep(); /* undoes what a killed daemon has left */
    setup->forwarding =
        forwarding_setup_new(worker->loop, policy->tunnel_index, &worker->stopping, error);
    if (!setup->forwarding)
        return false;
    setup->dns = dns_setup_start(worker->loop, policy->tunnel_index, &worker->stopping);
    return setup->dns || fail(error, "out of memory");
}

struct host_setup *host_setup_start(struct worker_process *worker, const struct config *config,
                                    const char *file, const struct tun *tun, struct error *error)
{
    struct host_setup *setup = calloc(1, sizeof *setup);
    if (!setup) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    setup->worker = worker;
    setup->policy = (struct host_policy){.tunnel_index = tun->index,
                                         .full_tunnel = config->full_tunnel,
                                         .fail_closed = !config->full_tunnel &&
                                                        config->kill_switch != KILL_SWITCH_OFF,
                                         .servers = setup->servers};
    memcpy(setup->policy.tunnel_name, tun->name, sizeof tun->name);
    if (start(setup, config, file, error))
        return setup;
    host_setup_stop(setup, STOP_FAILURE_OR_RESTART);
    return NULL;
}

/* Without the routes and the filter, these connections would go on outside the tunnel. */
static void abort_connections(const struct settings *settings)
{
    for (size_t i = 0; i < settings->address_count; i++)
        if (settings->addresses[i].ip.version == 6)
            socket_diag_abort(&settings->addresses[i].ip);
}

void host_setup_stop(struct host_setup *setup, enum stop_reason reason)
{
    if (!setup)
        return;
    bool clean = reason != STOP_FAILURE_OR_RESTART;
    forwarding_setup_free(setup->forwarding);
    dns_setup_stop(setup->dns);
    owned_table_remove(&setup->firewall);
    if (clean)
        abort_connections(&setup->settings);
    if (setup->routed && (clean || !setup->policy.fail_closed))
        policy_routing_remove(setup->policy.tunnel_index);
    if (clean)
        policy_routing_sweep();
    leak_protection_stop(setup->leak_protection, reason);
    free(setup->policy.accepted.items);
    free(setup);
}
