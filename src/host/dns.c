/* Chooses the host's way to set name servers, and tells systemd-resolved. */
#include "dtlsvpn/host/dns.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/host/folder.h"
#include "dtlsvpn/host/program.h"
#include "resolvconf.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum resolved_place { RESOLVED_ABSENT, RESOLVED_HERE, RESOLVED_ELSEWHERE };

/* It knows links by number, so one in another network namespace would set up the wrong link. */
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
    char path[sizeof "/proc/-2147483648/ns/net"];
    snprintf(path, sizeof path, "/proc/%d/ns/net", peer.pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino != folder_network_namespace()
               ? RESOLVED_ELSEWHERE
               : RESOLVED_HERE;
}

/* The routing domain "~." draws every name that no other link has a closer claim to. */
static bool tell_resolved(const char *interface, const struct prefix *servers, size_t count,
                          struct error *error)
{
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

bool dns_set(struct dns *dns, const char *interface, const struct prefix *servers, size_t count,
             struct error *error)
{
    if (count == 0) {
        bool told = dns->resolved;
        dns_stop(dns);
        return !told || tell_resolved(interface, NULL, 0, error);
    }
    enum resolved_place place = dns->record ? RESOLVED_ABSENT : find_resolved();
    if (place == RESOLVED_ELSEWHERE)
        return fail(error, "systemd-resolved serves another network namespace");
    if (place == RESOLVED_HERE) {
        dns->resolved = true;
        return tell_resolved(interface, servers, count, error);
    }
    if (!program_exists("resolvconf"))
        return fail(error, "this host has neither systemd-resolved running nor resolvconf; "
                           "install one, or edit /etc/resolv.conf");
    if (!dns->record)
        dns->record = resolvconf_open(error);
    return dns->record && resolvconf_set(dns->record, servers, count, error);
}

void dns_stop(struct dns *dns)
{
    resolvconf_close(dns->record);
    *dns = (struct dns){0};
}

void dns_sweep(void)
{
    resolvconf_sweep();
}
