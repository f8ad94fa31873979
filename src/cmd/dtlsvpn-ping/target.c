/* Looks up a name, and chooses among the uplinks. */
#include "target.h"

#include <netdb.h>

static bool choose_link(struct target *target, const struct endpoint *remote, const char *interface,
                        struct error *error)
{
    struct uplink_list list;
    if (!uplinks_find(&(struct uplink_policy){0}, remote, 1, &list, error))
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

bool targets_add(struct targets *targets, const struct config_endpoint *server,
                 const struct options *options, struct error *error)
{
    if (options->interface && if_nametoindex(options->interface) == 0)
        return fail_usage(error, "-I %s: no such interface; `ip link` lists them",
                          options->interface);
    struct addrinfo *found;
    int result =
        getaddrinfo(server->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found);
    if (result != 0)
        return fail_usage(error, "cannot look up %s: %s", server->host, gai_strerror(result));

    size_t before = targets->count;
    error_set(error, EXIT_USAGE, "%s has no IPv%u address", server->host, options->ip_version);
    for (const struct addrinfo *each = found; each && targets->count < SERVER_ADDRESSES_MAX;
         each = each->ai_next) {
        struct endpoint remote = {endpoint_from_sockaddr(each->ai_addr).ip, server->port};
        struct target *target = &targets->items[targets->count];
        target->host = server->host;
        if (options->ip_version == 0 || options->ip_version == remote.ip.version)
            targets->count += choose_link(target, &remote, options->interface, error);
    }
    freeaddrinfo(found);
    return targets->count > before;
}
