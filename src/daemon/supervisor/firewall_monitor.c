/* Reads the firewall in a child, since a ruleset can be of any size: the supervisor neither waits
 * for it nor grows by it. The child's exit status is what it has found. */
#include "firewall_monitor.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/firewall_check.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

#include <stdlib.h>
#include <sys/wait.h>

/* Shifted by one for IPv6. */
enum { FOUND_PORT = 1, FOUND_FORWARD = 4, FOUND_TCP_PORT = 16, FOUND_ALL = 63, NO_RESULT = 64 };

enum { REMEDY_MAX = 700 };

struct inspection {
    const json_t *ruleset;
    unsigned known;
    unsigned found;
    char last_remedy[REMEDY_MAX]; /* one often serves both IP versions */
};

static void inspect(struct inspection *inspection, const struct traffic *traffic)
{
    bool arriving = traffic->direction == TRAFFIC_INPUT;
    bool tcp = traffic->transport == TRANSPORT_TCP;
    unsigned port_bit = tcp ? FOUND_TCP_PORT : FOUND_PORT;
    unsigned bit = (arriving ? port_bit : FOUND_FORWARD) * (traffic->version == 6 ? 2U : 1U);
    const json_t *chain = firewall_check_find_drop(inspection->ruleset, traffic);
    bool is_new = chain && !((inspection->known | inspection->found) & bit);
    inspection->found |= chain ? bit : 0;
    char remedy[REMEDY_MAX] = "";
    FILE *out = is_new ? fmemopen(remedy, sizeof remedy - 1, "w") : NULL;
    if (!out)
        return;
    firewall_check_write_remedy(inspection->ruleset, chain, traffic, out);
    fclose(out);
    if (strcmp(remedy, inspection->last_remedy) == 0)
        return;
    memcpy(inspection->last_remedy, remedy, sizeof remedy);
    if (tcp)
        log_line("warning: the firewall seems to drop TCP port %u, so no client can connect where "
                 "UDP is blocked; run: %s",
                 traffic->port, remedy);
    else if (arriving)
        log_line("warning: the firewall seems to drop UDP port %u, so no client can connect over "
                 "UDP; run: %s",
                 traffic->port, remedy);
    else
        log_line(
            "warning: the firewall seems to drop packets that are forwarded for clients; run: %s",
            remedy);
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
static void inspect_tcp_port(struct inspection *inspection, const struct firewall_monitor *monitor)
{
    const struct endpoint *local = &monitor->tcp;
    bool is_any = ip_equal(&local->ip, &(struct ip_address){.version = local->ip.version});
    if (local->port == 0 || (!is_any && ip_scope(&local->ip) == SCOPE_HOST))
        return;
    struct traffic traffic = {TRAFFIC_INPUT, .port = local->port, .interface = monitor->interface,
                              .transport = TRANSPORT_TCP};
    for (traffic.version = 4; traffic.version <= 6; traffic.version += 2)
        if (local->ip.version != 0 ? local->ip.version == traffic.version
                                   : has_endpoint_of_version(monitor->config, traffic.version))
            inspect(inspection, &traffic);
}

static int inspect_all(void *context, void *result)
{
    (void)result;
    const struct firewall_monitor *monitor = context;
    const struct config *config = monitor->config;
    struct error error;
    struct inspection inspection = {ruleset_list_filters(&error), monitor->found, 0, ""};
    if (!inspection.ruleset)
        return NO_RESULT; /* then the kernel has no nftables */
    struct traffic traffic = {TRAFFIC_INPUT, .port = monitor->port,
                              .interface = monitor->interface};
    for (traffic.version = 4; traffic.version <= 6; traffic.version += 2)
        if (has_endpoint_of_version(config, traffic.version))
            inspect(&inspection, &traffic);
    inspect_tcp_port(&inspection, monitor);
    for (size_t i = 0; i < config->addresses.count; i++) {
        traffic.network = config->addresses.items[i];
        traffic.version = traffic.network.ip.version;
        if (!(traffic.version == 4 ? monitor->forwards_ipv4 : monitor->forwards_ipv6))
            continue;
        for (traffic.direction = TRAFFIC_FORWARD; traffic.direction <= TRAFFIC_REPLY;
             traffic.direction++)
            inspect(&inspection, &traffic);
    }
    return (int)inspection.found;
}

static void on_end(void *context)
{
    struct firewall_monitor *monitor = context;
    int status = monitor->child.status;
    int found = WIFEXITED(status) ? WEXITSTATUS(status) : NO_RESULT;
    if (found == 0 && monitor->found != 0)
        log_line("the firewall now lets the tunnel's packets pass");
    if (found <= FOUND_ALL)
        monitor->found = (unsigned)found;
}

bool firewall_monitor_begin(struct firewall_monitor *monitor, const struct config *config,
                            bool forwards_ipv4, bool forwards_ipv6)
{
    if (monitor->child.pid != 0)
        return false;
    monitor->config = config;
    monitor->forwards_ipv4 = forwards_ipv4;
    monitor->forwards_ipv6 = forwards_ipv6;
    struct child_job job = {"dtlsvpn-survey", inspect_all, on_end, .context = monitor};
    struct error ignored;
    return child_start(&monitor->child, monitor->loop, &job, &ignored);
}

void firewall_monitor_cancel(struct firewall_monitor *monitor)
{
    child_release(&monitor->child);
}
