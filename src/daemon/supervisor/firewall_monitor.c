/* Reads the firewall in a child, since a ruleset can be of any size: the supervisor neither waits
 * for it nor grows by it. The child's exit status is what it has found. */
#include "firewall_monitor.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/firewall_check.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

#include <stdlib.h>
#include <sys/wait.h>

/* Shifted by one for IPv6. */
enum { FOUND_PORT = 1, FOUND_FORWARD = 4, FOUND_ALL = 15, NO_RESULT = 16 };

enum { REMEDY_MAX = 700 };

struct inspection {
    const json_t *ruleset;
    unsigned known;
    unsigned found;
    char last_remedy[REMEDY_MAX]; /* one often serves both IP versions */
};

static void inspect(struct inspection *inspection, const struct traffic *traffic)
{
    bool arriving = traffic->passage == PASSAGE_ARRIVING;
    unsigned bit = (arriving ? FOUND_PORT : FOUND_FORWARD) * (traffic->version == 6 ? 2U : 1U);
    const json_t *chain = firewall_check_find_drop(inspection->ruleset, traffic);
    bool is_news = chain && !((inspection->known | inspection->found) & bit);
    inspection->found |= chain ? bit : 0;
    char remedy[REMEDY_MAX] = "";
    FILE *out = is_news ? fmemopen(remedy, sizeof remedy - 1, "w") : NULL;
    if (!out)
        return;
    firewall_check_write_remedy(inspection->ruleset, chain, traffic, out);
    fclose(out);
    if (strcmp(remedy, inspection->last_remedy) == 0)
        return;
    memcpy(inspection->last_remedy, remedy, sizeof remedy);
    if (arriving)
        log_line(
            "warning: the firewall seems to drop UDP port %u, so no client can connect; run: %s",
            traffic->port, remedy);
    else
        log_line(
            "warning: the firewall seems to drop packets that are forwarded for clients; run: %s",
            remedy);
}

static bool is_called_over(const struct config *config, uint16_t version)
{
    for (size_t i = 0; i < config->endpoint_count; i++) {
        struct ip_address literal;
        if (!ip_parse(config->endpoints[i].host, &literal) || literal.version == version)
            return true;
    }
    return config->endpoint_count == 0;
}

static int inspect_all(void *context, void *result)
{
    (void)result;
    const struct firewall_monitor *firewall_monitor = context;
    const struct config *config = firewall_monitor->supervisor->config;
    struct error error;
    struct inspection inspection = {ruleset_list_filters(&error), firewall_monitor->found, 0, ""};
    if (!inspection.ruleset)
        return NO_RESULT; /* then the kernel has no nftables */
    struct traffic traffic = {PASSAGE_ARRIVING, .port = firewall_monitor->port,
                              .interface = firewall_monitor->supervisor->tun.name};
    for (traffic.version = 4; traffic.version <= 6; traffic.version += 2)
        if (is_called_over(config, traffic.version))
            inspect(&inspection, &traffic);
    for (size_t i = 0; i < config->addresses.count; i++) {
        traffic.network = config->addresses.items[i];
        traffic.version = traffic.network.ip.version;
        if (!(traffic.version == 4 ? firewall_monitor->forwards_ipv4
                                   : firewall_monitor->forwards_ipv6))
            continue;
        for (traffic.passage = PASSAGE_LEAVING; traffic.passage <= PASSAGE_ANSWERED;
             traffic.passage++)
            inspect(&inspection, &traffic);
    }
    return (int)inspection.found;
}

static void on_end(void *context)
{
    struct firewall_monitor *firewall_monitor = context;
    int status = firewall_monitor->child.status;
    int found = WIFEXITED(status) ? WEXITSTATUS(status) : NO_RESULT;
    if (found == 0 && firewall_monitor->found != 0)
        log_line("the firewall now lets the tunnel's packets pass");
    if (found <= FOUND_ALL)
        firewall_monitor->found = (unsigned)found;
}

bool firewall_monitor_begin(struct firewall_monitor *firewall_monitor, bool forwards_ipv4,
                            bool forwards_ipv6)
{
    if (firewall_monitor->child.pid != 0)
        return false;
    firewall_monitor->forwards_ipv4 = forwards_ipv4;
    firewall_monitor->forwards_ipv6 = forwards_ipv6;
    struct child_job job = {"dtlsvpn-survey", inspect_all, on_end, .context = firewall_monitor};
    struct error ignored;
    return child_start(&firewall_monitor->child, firewall_monitor->supervisor->loop, &job,
                       &ignored);
}

void firewall_monitor_cancel(struct firewall_monitor *firewall_monitor)
{
    child_release(&firewall_monitor->child);
}
