/* Puts clashes and exceptions into words. */
#include "host_report.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/base/log.h"

#include <jansson.h>
#include <netinet/in.h>
#include <stdlib.h>

enum { PORTS_LOGGED_MAX = 4 };

struct clash_words {
    struct phrase problem;
    struct phrase advice;
};

static struct clash_words describe_route(const struct route_clash *clash, const char *link)
{
    static const struct {
        const char *outcome, *advice;
    } words[] = {
        [CLASH_KEPT] = {"the tunnel keeps it",
                        "to reach that network instead, name it in the profile's 'bypass', or set "
                        "local-lan = on; to reach both, renumber one"},
        [CLASH_LOCAL_LAN] = {"'local-lan' leaves it to that link", "to reach both, renumber one"},
        [CLASH_CONTAINERS] = {"the containers there keep it", "give them another network"},
    };
    return (struct clash_words){
        phrase("the server's route %s %s %s on %s; %s", prefix_text(&clash->pushed).text,
               prefix_equal(&clash->pushed, &clash->local) ? "is also the local network"
                                                           : "covers the local route",
               prefix_text(&clash->local).text, link, words[clash->outcome].outcome),
        phrase("%s", words[clash->outcome].advice)};
}

static struct clash_words describe(const struct route_clash *clash)
{
    char link[IFNAMSIZ] = "a link";
    if_indextoname(clash->index, link);
    struct address_text local = ip_text(&clash->local.ip);
    if (clash->outcome == CLASH_OTHER_TUNNEL)
        return (struct clash_words){
            phrase("the network %s is also that of the tunnel %s, and only one of them gets it",
                   prefix_text(&clash->pushed).text, link),
            {"change 'network' or 'route' on one of the servers"}};
    if (clash->outcome == CLASH_OTHER_VPN)
        return (struct clash_words){
            phrase("%s is itself a tunnel and seems to connect to %s, which is blocked", link,
                   local.text),
            phrase("to use it as an uplink, add 'bypass = %s' to the profile", local.text)};
    if (clash->outcome == CLASH_OWN_ADDRESS)
        return (struct clash_words){
            phrase("%s has the address %s, so the server cannot be reached at that address", link,
                   local.text),
            {"give that link another address"}};
    return describe_route(clash, link);
}

static struct phrase clash_text(const struct route_clash *clash)
{
    struct clash_words words = describe(clash);
    return finding_sentence(
        &(struct finding){.problem = words.problem.text, .remedy.advice = words.advice.text});
}

/* For `dtlsvpn doctor`. What `local-lan` does has been asked for. */
static json_t *list_findings(const struct host_report *report)
{
    json_t *list = json_array();
    for (size_t i = 0; i < report->clash_count; i++) {
        struct clash_words words = describe(&report->clashes[i]);
        if (report->clashes[i].outcome != CLASH_LOCAL_LAN)
            json_array_append_new(list, json_pack("{ss ss}", "problem", words.problem.text,
                                                  "advice", words.advice.text));
    }
    return list;
}

void host_report_send(struct worker_process *worker, json_t *host)
{
    char *text = json_dumps(host, JSON_COMPACT);
    if (text)
        worker_process_send(worker, TO_WORKER_HOST, text, strlen(text), -1);
    free(text);
    json_decref(host);
}

json_t *host_report_list_networks(const struct prefix *networks, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(prefix_text(&networks[i]).text));
    return list;
}

static json_t *list_links(const struct link_set *links)
{
    json_t *list = json_array();
    char name[IFNAMSIZ];
    for (size_t i = 0; i < links->count; i++)
        if (if_indextoname(links->items[i], name))
            json_array_append_new(list, json_string(name));
    return list;
}

void host_report_send_status(const struct host_report *report, struct worker_process *worker,
                             const struct host_policy *policy)
{
    const struct exceptions *exceptions = policy->exceptions;
    json_t *bypass = host_report_list_networks(exceptions->networks, exceptions->network_count);
    for (size_t i = 0; i < exceptions->link_count; i++)
        json_array_append_new(bypass, json_string(exceptions->links[i]));
    json_t *inbound = json_array();
    for (size_t i = 0; i < exceptions->inbound_count; i++)
        json_array_append_new(inbound, json_string(port_range_text(&exceptions->inbound[i]).text));
    json_t *clashes = json_array();
    for (size_t i = 0; i < report->clash_count; i++)
        json_array_append_new(clashes, json_string(clash_text(&report->clashes[i]).text));
    json_t *dns = json_array();
    for (size_t i = 0; i < report->dns.count; i++)
        json_array_append_new(dns, json_string(ip_text(&report->dns.servers[i]).text));
    json_t *host = json_pack(
        "{so so so so so so so so sb}", "uplinks", list_links(&report->uplinks), "inside",
        list_links(&report->inside_links), "bypass", bypass, "inbound", inbound, "routes",
        host_report_list_networks(policy->routes.items, policy->routes.count), "clashes", clashes,
        "findings", list_findings(report), "dns", dns, "redirects_dns", report->dns.redirected);
    host_report_send(worker, host);
}

/* Returns whether the list has changed. */
static bool log_clashes(struct host_report *report, const struct host_plan *plan)
{
    bool changed = plan->clash_count != report->clash_count;
    for (size_t i = 0; i < plan->clash_count; i++) {
        bool known = false;
        for (size_t j = 0; j < report->clash_count; j++)
            known |= memcmp(&plan->clashes[i], &report->clashes[j], sizeof *plan->clashes) == 0;
        if (!known)
            log_line("warning: %s", clash_text(&plan->clashes[i]).text);
        changed |= !known;
    }
    memcpy(report->clashes, plan->clashes, sizeof plan->clashes);
    report->clash_count = plan->clash_count;
    return changed;
}

/* They are sorted by port, and one of each is enough. */
static void log_connections(const struct exceptions *exceptions,
                            const struct leak_filter_plan *filter)
{
    size_t logged = 0;
    for (size_t i = 0; i < filter->connection_count && logged < PORTS_LOGGED_MAX; i++) {
        const struct accepted_connection *connection = &filter->connections[i];
        uint16_t port = connection->local.port;
        if ((i > 0 && filter->connections[i - 1].local.port == port) ||
            exceptions_admit_port(exceptions, IPPROTO_TCP, port))
            continue;
        log_line("the connection from %s to port %u stays open outside the tunnel; to allow new "
                 "ones, add 'inbound = %u/tcp' to the profile",
                 ip_text(&connection->remote.ip).text, port, port);
        logged++;
    }
}

/* Returns whether they have changed. */
static bool note_name_servers(struct host_report *report, const struct dns_filter_plan *plan)
{
    struct reported_dns dns;
    memset(&dns, 0, sizeof dns); /* padding too, for the comparison */
    dns.count = plan->servers.count;
    dns.redirected = dns.count > 0 && !plan->host_is_server;
    for (size_t i = 0; i < dns.count; i++)
        dns.servers[i] = plan->servers.items[i].ip;
    bool changed = memcmp((uint8_t *)&report->dns, (uint8_t *)&dns, sizeof dns) != 0;
    memcpy(&report->dns, &dns, sizeof dns);
    return changed;
}

void host_report_update(struct host_report *report, struct worker_process *worker,
                        const struct host_policy *policy, const struct host_plan *plan)
{
    const struct leak_filter_plan *filter = &plan->filter;
    bool new_roles =
        memcmp(&report->uplinks, &filter->uplinks, sizeof filter->uplinks) != 0 ||
        memcmp(&report->inside_links, &filter->inside_links, sizeof filter->inside_links) != 0;
    report->uplinks = filter->uplinks;
    report->inside_links = filter->inside_links;
    bool new_servers = note_name_servers(report, &plan->dns);
    if (log_clashes(report, plan) || new_roles || new_servers)
        host_report_send_status(report, worker, policy);
    if (policy->filtered && !report->told_connections)
        log_connections(policy->exceptions, filter);
    report->told_connections = true;
}
