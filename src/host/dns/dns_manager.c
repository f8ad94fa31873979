/* Chooses the host's way to set name servers, and tells systemd-resolved. */
#include "dtlsvpn/host/dns/dns_manager.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/host/process/process_network.h"
#include "dtlsvpn/host/process/program.h"
#include "resolvconf.h"

#include <assert.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

enum resolved_place { RESOLVED_ABSENT, RESOLVED_HERE, RESOLVED_ELSEWHERE };

/* systemd-resolved knows links by index, so one in another network namespace would set up the wrong
 * link. */
static enum resolved_place find_resolved(void)
{
    static const struct sockaddr_un address = {AF_UNIX, "/run/systemd/resolve/io.systemd.Resolve"};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return RESOLVED_ABSENT;
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool runs = connect(fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
                getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    close(fd);
    if (!runs)
        return RESOLVED_ABSENT;
    return process_network(peer.pid) == NETWORK_OTHER ? RESOLVED_ELSEWHERE : RESOLVED_HERE;
}

/* The routing domain "~." takes every name that no other link has a longer domain for. */
static bool tell_resolved(unsigned index, const struct prefix *servers, size_t count,
                          struct error *error)
{
    char interface[sizeof "4294967295"]; /* its name may be the next daemon's by now */
    snprintf(interface, sizeof interface, "%u", index);
    if (count == 0)
        return program_run((const char *[]){"resolvectl", "--", "revert", interface, NULL}, "",
                           error);
    enum { FIXED = 4 };
    struct address_text texts[DNS_SERVERS_MAX];
    const char *arguments[FIXED + DNS_SERVERS_MAX + 1] = {"resolvectl", "--", "dns", interface};
    for (size_t i = 0; i < count; i++) {
        texts[i] = ip_text(&servers[i].ip);
        arguments[FIXED + i] = texts[i].text;
    }
    return program_run(arguments, "", error) &&
           program_run((const char *[]){"resolvectl", "--", "domain", interface, "~.", NULL}, "",
                       error);
}

bool dns_set(struct dns *dns, unsigned index, const struct prefix *servers, size_t count,
             struct error *error)
{
    assert(count <= DNS_SERVERS_MAX);
    if (count == 0) {
        bool told = dns->manager == DNS_MANAGER_RESOLVED;
        dns_stop(dns);
        dns->manager = DNS_MANAGER_NONE;
        return !told || tell_resolved(index, NULL, 0, error);
    }
    enum resolved_place place = dns->record ? RESOLVED_ABSENT : find_resolved();
    if (place == RESOLVED_ELSEWHERE)
        return fail(error, "systemd-resolved serves another network namespace");
    dns->manager = place == RESOLVED_HERE         ? DNS_MANAGER_RESOLVED
                   : program_exists("resolvconf") ? DNS_MANAGER_RESOLVCONF
                                                  : DNS_MANAGER_NONE;
    if (dns->manager == DNS_MANAGER_NONE)
        return true;
    if (dns->manager == DNS_MANAGER_RESOLVED)
        return tell_resolved(index, servers, count, error);
    if (!dns->record)
        dns->record = resolvconf_open(error);
    return dns->record && resolvconf_set(dns->record, servers, count, error);
}

void dns_stop(struct dns *dns)
{
    resolvconf_close(dns->record);
    dns->record = NULL;
}

void dns_sweep(void)
{
    resolvconf_sweep();
}
