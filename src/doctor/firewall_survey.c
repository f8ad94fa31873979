/* Lists a server's kinds of traffic, and has the ruleset judged for each. A firewall that is being
 * loaded drops everything for a moment, so a drop counts only if a later look finds it again. */
#include "dtlsvpn/doctor/firewall_survey.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/doctor/gateway_checks.h"
#include "dtlsvpn/host/firewall/firewall_check.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <unistd.h>

/* Shifted by one for IPv6. */
enum { KIND_PORT = 1, KIND_FORWARD = 4, KIND_TCP_PORT = 16 };

enum { PAUSE_SECONDS = 1, RELOAD_PAUSES_MAX = 15 };

struct inspection {
    const struct firewall_survey *survey;
    struct exit_links exits;
    const json_t *ruleset;
    unsigned to_report;
    unsigned found;
    struct phrase last_command; /* one often serves both IP versions */
};

static void report(struct inspection *inspection, const json_t *chain,
                   const struct traffic *traffic)
{
    struct phrase command = {""};
    FILE *out = fmemopen(command.text, sizeof command.text - 1, "w");
    if (!out)
        return;
    firewall_check_write_remedy(inspection->ruleset, chain, traffic, out);
    fclose(out);
    if (strcmp(command.text, inspection->last_command.text) == 0)
        return;
    inspection->last_command = command;
    struct remedy remedy = {.command = command.text};
    if (traffic->direction != TRAFFIC_INPUT)
        finding_report("firewall", remedy,
                       "the firewall seems to drop packets that are forwarded for clients");
    else if (traffic->transport == TRANSPORT_TCP)
        finding_report("firewall", remedy,
                       "the firewall seems to drop TCP port %u, so no client can connect where "
                       "UDP is blocked",
                       traffic->port);
    else
        finding_report("firewall", remedy,
                       "the firewall seems to drop UDP port %u, so no client can connect over UDP",
                       traffic->port);
}

static void inspect(struct inspection *inspection, const struct traffic *traffic)
{
    unsigned port_kind = traffic->transport == TRANSPORT_TCP ? KIND_TCP_PORT : KIND_PORT;
    unsigned kind = (traffic->direction == TRAFFIC_INPUT ? port_kind : KIND_FORWARD) *
                    (traffic->version == 6 ? 2U : 1U);
    const json_t *chain = firewall_check_find_drop(inspection->ruleset, traffic);
    if (!chain)
        return;
    if (inspection->to_report & ~inspection->found & kind)
        report(inspection, chain, traffic);
    inspection->found |= kind;
}

static bool has_endpoint_of_version(const struct config *config, uint16_t version)
{
    for (size_t i = 0; i < config->endpoint_count; i++) {
        struct ip_address literal;
        if (!ip_parse(config->endpoints[i].host, &literal) || literal.version == version)
            return true;
    }
    return config->endpoint_count == 0;
}

/* On a loopback address the callers come through a web server, whose port is its own concern. */
static void inspect_tcp_port(struct inspection *inspection)
{
    const struct firewall_survey *survey = inspection->survey;
    const struct endpoint *local = &survey->tcp;
    bool is_any = ip_equal(&local->ip, &(struct ip_address){.version = local->ip.version});
    if (local->port == 0 || (!is_any && ip_scope(&local->ip) == SCOPE_HOST))
        return;
    struct traffic traffic = {TRAFFIC_INPUT, .port = local->port, .interface = survey->interface,
                              .transport = TRANSPORT_TCP};
    for (traffic.version = 4; traffic.version <= 6; traffic.version += 2)
        if (local->ip.version != 0 ? local->ip.version == traffic.version
                                   : has_endpoint_of_version(survey->config, traffic.version))
            inspect(inspection, &traffic);
}

static void inspect_all(struct inspection *inspection)
{
    const struct firewall_survey *survey = inspection->survey;
    const struct config *config = survey->config;
    struct traffic traffic = {TRAFFIC_INPUT, .port = survey->port, .interface = survey->interface,
                              .exits = &inspection->exits};
    for (traffic.version = 4; traffic.version <= 6; traffic.version += 2)
        if (has_endpoint_of_version(config, traffic.version))
            inspect(inspection, &traffic);
    inspect_tcp_port(inspection);
    for (size_t i = 0; i < config->addresses.count; i++) {
        traffic.network = config->addresses.items[i];
        traffic.version = traffic.network.ip.version;
        if (!config->nat && !gateway_needs_forwarding(config, traffic.version))
            continue;
        for (traffic.direction = TRAFFIC_FORWARD; traffic.direction <= TRAFFIC_REPLY;
             traffic.direction++)
            inspect(inspection, &traffic);
    }
}

static void add_exits(struct exit_links *exits, const struct uplink_list *links)
{
    for (size_t i = 0; i < links->count && exits->count < COUNT_OF(exits->names); i++)
        memcpy(exits->names[exits->count++], links->items[i].name, IFNAMSIZ);
}

/* The links to the internet, and to the first of the routes that all clients are given. */
static void find_exits(const struct firewall_survey *survey, struct exit_links *exits)
{
    const struct prefix_list *routes = &survey->config->routes;
    struct uplink_policy policy = {.tunnel_index = if_nametoindex(survey->interface)};
    struct endpoint remotes[SERVER_ADDRESSES_MAX] = {0};
    size_t count = MIN(routes->count, COUNT_OF(remotes));
    for (size_t i = 0; i < count; i++) {
        struct ip_address *host = &remotes[i].ip;
        *host = routes->items[i].ip;
        if (routes->items[i].length + 1U < 8 * ip_size(host)) /* not the network's own address */
            host->bytes[ip_size(host) - 1] |= 2;
    }
    struct uplink_list links;
    struct error ignored;
    uplinks_find_default(&policy, &links);
    add_exits(exits, &links);
    if (uplinks_find(&policy, remotes, count, &links, &ignored))
        add_exits(exits, &links);
}

static bool look(struct inspection *inspection, struct error *error)
{
    json_t *ruleset = ruleset_list_filters(error);
    for (int i = 0; i < RELOAD_PAUSES_MAX && firewall_check_is_reloading(ruleset); i++) {
        json_decref(ruleset);
        sleep(PAUSE_SECONDS);
        ruleset = ruleset_list_filters(error);
    }
    if (!ruleset)
        return false;
    inspection->ruleset = ruleset;
    inspection->found = 0;
    inspect_all(inspection);
    json_decref(ruleset);
    return true;
}

bool firewall_survey_run(const struct firewall_survey *survey, unsigned *kinds, struct error *error)
{
    struct inspection inspection = {.survey = survey};
    find_exits(survey, &inspection.exits);
    if (!look(&inspection, error))
        return false;
    inspection.to_report = inspection.found & ~*kinds;
    if (inspection.to_report != 0) {
        sleep(PAUSE_SECONDS);
        if (!look(&inspection, error))
            return false;
    }
    *kinds = inspection.found & (*kinds | inspection.to_report);
    return true;
}
