/* Reads the sysctls that a daemon with CAP_NET_ADMIN gets round. */
#include "rootless_limits.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/sysctl.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <stdlib.h>
#include <unistd.h>

enum { RP_FILTER_STRICT = 1 };

struct limits {
    json_t *found;
    const json_t *known;
};

static void add(const struct limits *limits, int priority, const char *text)
{
    json_t *limit = json_string(text);
    bool is_known = false;
    for (size_t i = 0; i < json_array_size(limits->known); i++)
        is_known |= json_equal(json_array_get(limits->known, i), limit);
    if (!is_known)
        log_at(priority, "%s", text);
    json_array_append_new(limits->found, limit);
}

/* -1 if it cannot be read. */
static long read_sysctl(const char *name)
{
    struct sysctl_value value = sysctl_get(phrase("/proc/sys/net/%s", name).text);
    return value.text[0] != '\0' ? strtol(value.text, NULL, 10) : -1;
}

static bool filters_strictly(const char *link)
{
    long all = read_sysctl("ipv4/conf/all/rp_filter");
    long own = read_sysctl(phrase("ipv4/conf/%s/rp_filter", link).text);
    return MAX(all, own) == RP_FILTER_STRICT;
}

/* See host/netlink/return_route.h for what root does about it. */
static void check_reverse_paths(const struct limits *limits, const struct config *config)
{
    struct uplink_list links;
    uplinks_find_default(
        &(struct uplink_policy){.exclude = {config->exclude.items, config->exclude.count}}, &links);
    size_t seen = 0;
    for (const struct uplink *link = links.items; link < links.items + links.count; link++)
        if (link->local.version == 4 && seen++ > 0 && filters_strictly(link->name))
            add(limits, LOG_WARNING,
                phrase("%s has a strict rp_filter, so without root it carries IPv4 only while it "
                       "has the best default route; an administrator can set "
                       "net.ipv4.conf.all.rp_filter = 2",
                       link->name)
                    .text);
}

static void check_buffers(const struct limits *limits)
{
    long receive = read_sysctl("core/rmem_max"), send = read_sysctl("core/wmem_max");
    long least = MIN(receive, send);
    if (least >= 0 && least < UDP_SOCKET_BUFFER_SIZE && geteuid() != 0)
        add(limits, LOG_INFO,
            phrase(
                "without root a socket's buffers have %ld KiB, which slows the fastest links; an "
                "administrator can set net.core.rmem_max and net.core.wmem_max to %d",
                least >> 10, UDP_SOCKET_BUFFER_SIZE)
                .text);
}

json_t *rootless_limits_find(const struct config *config, const json_t *known)
{
    struct limits limits = {json_array(), known};
    check_reverse_paths(&limits, config);
    check_buffers(&limits);
    return limits.found;
}

bool rootless_limits_check_kernel(struct error *error)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool forbidden = !tie_to_uplink(fd, if_nametoindex("lo"), 0) && errno == EPERM;
    close(fd);
    return !forbidden ||
           fail(error, "only from Linux 5.7 on may a user tie a socket to a link; try with sudo");
}
