/* Sets a client up on its host, keeps it so, and serves its carrier's requests. */
#include "roaming.h"

#include "confinement.h"
#include "forwarder.h"
#include "dns_setup.h"
#include "hooks.h"
#include "links.h"
#include "lookups.h"
#include "vetting.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/scope.h"
#include "dtlsvpn/host/address_guard.h"
#include "dtlsvpn/host/dns_filter.h"
#include "dtlsvpn/host/interface.h"

#include <stdlib.h>

/* After the links have been looked at, so that no handover waits for this. */
static const ev_tstamp upkeep_seconds = 0.1;
static const ev_tstamp retry_seconds = 1;

struct roaming {
    struct supervisor *supervisor;
    struct links *links;
    struct lookups *lookups;
    struct confinement *confinement;
    struct forwarder *forwarder;
    struct address_guard guard;
    struct dns_setup *dns;
    ev_timer upkeep;
    unsigned upkeep_failures; /* in a row */

    struct settings settings; /* in force; without an address before the first connection */
    struct prefix routes[ROUTES_MAX + DNS_SERVERS_MAX];
    struct interface_plan plan;
};

static bool vet(const struct roaming *roaming, struct settings *settings, struct error *error)
{
    const struct config *profile = roaming->supervisor->first_config;
    struct nearby_wishes wishes = {.tunnel_index = roaming->supervisor->tun.index,
                                   .local_lan = !(profile->accepted & ACCEPT_ROUTES)};
    struct nearby lan;
    if (!nearby_find(&wishes, &lan, error))
        return false;
    struct ip_address vital[LINKS_VITAL_MAX];
    struct vetting vetting = {profile->accepted, profile->full_tunnel, vital,
                              links_list_vital(roaming->links, vital), &lan};
    settings_vet(settings, &vetting);
    return settings->address_count > 0 ||
           fail(error, "the server has given this client no address that it can use");
}

/* A name server is asked through the tunnel, unless it stands behind this client. */
static void make_plan(struct roaming *roaming)
{
    const struct settings *settings = &roaming->settings;
    size_t count = settings->route_count;
    memcpy(roaming->routes, settings->routes, count * sizeof *roaming->routes);
    for (size_t i = 0; i < settings->dns_count; i++)
        if (!prefixes_cover(settings->addresses, settings->address_count, &settings->dns[i]) &&
            !prefixes_cover(settings->subnets, settings->subnet_count, &settings->dns[i]))
            roaming->routes[count++] = settings->dns[i];
    roaming->plan = (struct interface_plan){settings->mtu, settings->addresses,
                                            settings->address_count, roaming->routes, count};
}

static void warn_of_no_dns(const struct roaming *roaming)
{
    if (confinement_is_in_force(roaming->confinement) && !roaming->supervisor->config->local_lan)
        log_line(
            "warning: the tunnel brings no name server, and those on the local network are out "
            "of reach; set 'dns' on the server");
}

static bool lists_differ(const struct prefix *a, size_t a_count, const struct prefix *b,
                         size_t b_count)
{
    return a_count != b_count || memcmp(a, b, a_count * sizeof *a) != 0;
}

static bool apply(struct roaming *roaming, const struct settings *fresh, struct error *error)
{
    const struct tun *tun = &roaming->supervisor->tun;
    const struct settings *old = &roaming->settings;
    bool new_addresses =
        lists_differ(old->addresses, old->address_count, fresh->addresses, fresh->address_count);
    bool lost_dns = fresh->dns_count == 0 && (old->address_count == 0 || old->dns_count > 0);
    roaming->settings = *fresh;
    make_plan(roaming);
    if (new_addresses)
        address_guard_set(&roaming->guard, tun->index, fresh->addresses, fresh->address_count);
    if (!interface_configure(tun->index, &roaming->plan, error) ||
        !confinement_update(roaming->confinement, fresh, error))
        return false;
    forwarder_set_subnets(roaming->forwarder, fresh->subnets, fresh->subnet_count);
    for (size_t i = 0; new_addresses && i < fresh->address_count; i++)
        log_line("%s has the address %s", tun->name, prefix_text(&fresh->addresses[i]).text);
    dns_setup_update(roaming->dns, fresh);
    if (lost_dns)
        warn_of_no_dns(roaming);
    return true;
}

static bool configure(struct roaming *roaming, struct bytes request)
{
    struct settings settings;
    if (!settings_read(request, &settings))
        return false;
    struct error error;
    if (vet(roaming, &settings, &error) && apply(roaming, &settings, &error)) {
        hooks_take_settings(roaming->supervisor->hooks, &settings);
        supervisor_order(roaming->supervisor, ORDER_CONFIGURED, NULL, 0, -1);
    } else {
        error_report(&error);
        supervisor_give_up(roaming->supervisor);
    }
    return true;
}

static bool look_up(struct roaming *roaming, struct bytes request)
{
    bool captured =
        confinement_is_in_force(roaming->confinement) || roaming->settings.dns_count > 0;
    return lookups_grant(roaming->lookups, request, captured ? &roaming->settings : NULL);
}

bool roaming_grant(struct roaming *roaming, uint8_t request, struct bytes body)
{
    if (request == REQUEST_CONFIGURE)
        return configure(roaming, body);
    if (request == REQUEST_SERVERS)
        return links_set_servers(roaming->links, body);
    if (request == REQUEST_LOOKUP)
        return look_up(roaming, body);
    if (request == REQUEST_FRESH_SOCKETS)
        links_review(roaming->links, true);
    return request == REQUEST_FRESH_SOCKETS;
}

static void plan_upkeep(struct roaming *roaming, ev_tstamp seconds)
{
    supervisor_plan(roaming->supervisor, &roaming->upkeep, seconds);
}

/* Follows the local networks, and puts back what a network manager has deleted. */
static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct roaming *roaming = timer->data;
    if (roaming->supervisor->stopping)
        return;
    if (roaming->settings.address_count > 0)
        interface_restore(roaming->supervisor->tun.index, &roaming->plan);
    struct error error;
    if (confinement_update(roaming->confinement, &roaming->settings, &error)) {
        roaming->upkeep_failures = 0;
        return;
    }
    if (++roaming->upkeep_failures == 2) /* the first may be a link that changed under our hands */
        error_report(&error);
    plan_upkeep(roaming, retry_seconds);
}

static void on_host_changed(void *roaming)
{
    plan_upkeep(roaming, upkeep_seconds);
}

void roaming_reload(struct roaming *roaming)
{
    links_review(roaming->links, false);
    plan_upkeep(roaming, 0);
}

static bool start(struct roaming *roaming, struct error *error)
{
    struct supervisor *supervisor = roaming->supervisor;
    roaming->confinement = confinement_start(supervisor, error);
    if (!roaming->confinement)
        return false;
    /* This undoes what a killed daemon has left. */
    forwarding_sweep();
    roaming->forwarder = forwarder_new(supervisor, error);
    if (!roaming->forwarder)
        return false;
    roaming->dns = dns_setup_start(supervisor);

    uint32_t mark = confinement_mark(roaming->confinement) ?: DNS_FILTER_MARK;
    roaming->lookups = lookups_start(supervisor, mark);
    if (!roaming->dns || !roaming->lookups)
        return fail(error, "out of memory");
    roaming->links = links_start(supervisor, mark, on_host_changed, roaming, error);
    plan_upkeep(roaming, upkeep_seconds); /* for what changed before the links were watched */
    return roaming->links != NULL;
}

struct roaming *roaming_start(struct supervisor *supervisor, struct error *error)
{
    struct roaming *roaming = calloc(1, sizeof *roaming);
    if (!roaming) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    roaming->supervisor = supervisor;
    ev_init(&roaming->upkeep, on_upkeep);
    roaming->upkeep.data = roaming;
    if (start(roaming, error))
        return roaming;
    roaming_stop(roaming);
    return NULL;
}

void roaming_stop(struct roaming *roaming)
{
    if (!roaming)
        return;
    ev_timer_stop(roaming->supervisor->loop, &roaming->upkeep);
    links_stop(roaming->links);
    lookups_stop(roaming->lookups);
    forwarder_free(roaming->forwarder);
    dns_setup_stop(roaming->dns);
    address_guard_clear(&roaming->guard);
    confinement_stop(roaming->confinement, &roaming->settings);
    free(roaming);
}
