/* Looks up a name, and chooses among the uplinks. */
#include "target.h"

#include "nat64_lookup.h"

#include <netdb.h>
#include <stdio.h>

static bool choose_link(struct target *target, const struct endpoint *remote,
                        const struct options *options, struct error *error)
{
    const char *interface = options->interface;
    struct nat64_table nat64 = {.count = 0};
    if (options->ip_version == 0)
        nat64_look_up(&remote->ip, interface, &nat64);
    struct uplink_list list;
    if (!uplinks_find(&(struct uplink_policy){.nat64 = &nat64}, remote, 1, &list, error))
        return false;
    const struct uplink *chosen = NULL;
    for (const struct uplink *each = list.items; each < list.items + list.count; each++)
        if ((!interface || strcmp(each->name, interface) == 0) &&
            (!chosen || (each->carrier && !chosen->carrier)))
            chosen = each;
    if (!chosen)
        return fail_usage(error, "no route to %s%s%s; see `ip address` and `ip route`",
                          ip_text(&remote->ip).text, interface ? " through " : "",
                          interface ? interface : "");
    if (!chosen->carrier)
        return fail_usage(error, "%s, the link to %s, has no carrier", chosen->name,
                          ip_text(&remote->ip).text);
    target->uplink = *chosen;
    target->not_preferred = chosen != list.items;
    return true;
}

/* Endpoints that differ in their UDP port alone are one over TCP. */
static bool is_listed(const struct targets *targets, const struct target *target)
{
    for (const struct target *each = targets->items; each < targets->items + targets->count; each++)
        if (endpoint_equal(&each->uplink.remote, &target->uplink.remote) &&
            strcmp(each->server->name, target->server->name) == 0)
            return true;
    return false;
}

void targets_add(struct targets *targets, const struct config_host *server,
                 const struct config_tcp *tcp, const struct options *options, struct error *error)
{
    struct target target = {.server = server, .tcp = tcp};
    bool by_proxy = target_has_proxy(&target);
    const char *host = by_proxy ? tcp->proxy.host : server->name;
    const char *role = by_proxy ? "the proxy " : "";
    uint16_t port = by_proxy ? tcp->proxy.port : server->ports[tcp ? TRANSPORT_TCP : TRANSPORT_UDP];
    struct addrinfo *found;
    int result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found);
    if (result != 0) {
        error_set(error, EXIT_USAGE, "cannot look up %s%s: %s", role, host, gai_strerror(result));
        return;
    }
    error_set(error, EXIT_USAGE, "%s%s has no IPv%u address", role, host, options->ip_version);
    for (const struct addrinfo *each = found; each && targets->count < SERVER_ADDRESSES_MAX;
         each = each->ai_next) {
        struct endpoint remote = {endpoint_from_sockaddr(each->ai_addr).ip, port};
        if ((options->ip_version == 0 || options->ip_version == remote.ip.version) &&
            choose_link(&target, &remote, options, error) && !is_listed(targets, &target))
            targets->items[targets->count++] = target;
    }
    freeaddrinfo(found);
}

struct target_text target_server_text(const struct target *target)
{
    struct target_text out;
    if (target_has_proxy(target))
        snprintf(out.text, sizeof out.text, "%s",
                 host_port_text(target->server->name, target->server->ports[TRANSPORT_TCP]).text);
    else
        snprintf(out.text, sizeof out.text, "%s", endpoint_text(&target->uplink.remote).text);
    return out;
}

struct target_text target_text(const struct target *target)
{
    struct target_text out = target_server_text(target);
    size_t size = strlen(out.text);
    if (target_has_proxy(target))
        snprintf(out.text + size, sizeof out.text - size, " (TCP, proxy %s)",
                 endpoint_text(&target->uplink.remote).text);
    else if (target->tcp)
        snprintf(out.text + size, sizeof out.text - size, " (TCP)");
    return out;
}
