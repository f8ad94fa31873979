/* One check for each kind of setting. */
#include "settings_check.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"

/* Returns the objection, or NULL. */
typedef const char *prefix_check(const struct prefix *prefix, const struct settings_check *check);

static const char *check_network(const struct prefix *prefix, const struct settings_check *check)
{
    (void)check;
    if (prefix->length == 0)
        return "only full-tunnel = on in the profile can route everything";
    return prefix_scope(prefix) == SCOPE_HOST ? "it means this host itself" : NULL;
}

static const char *check_host(const struct prefix *prefix, const struct settings_check *check)
{
    enum scope scope = ip_scope(&prefix->ip);
    if (scope == SCOPE_HOST || scope == SCOPE_MULTICAST)
        return "no other host can have it";
    return check_network(prefix, check);
}

static const char *check_name_server(const struct prefix *prefix,
                                     const struct settings_check *check)
{
    if (prefix->length != prefix_of_host(&prefix->ip).length)
        return "it is a network";
    return check_host(prefix, check);
}

static const char *check_address(const struct prefix *prefix, const struct settings_check *check)
{
    for (size_t i = 0; i < check->reserved_count; i++)
        if (ip_equal(&check->reserved[i], &prefix->ip))
            return "the way to the server leads through that address";
    return check_host(prefix, check);
}

/* Logs the first only: they may be a thousand. */
static void filter(const char *kind, struct prefix *list, size_t *count, prefix_check *objection_to,
                   const struct settings_check *check)
{
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        const char *objection = objection_to(&list[i], check);
        if (!objection)
            list[kept++] = list[i];
        else if (kept == i)
            log_at(LOG_WARNING, "ignoring the server's %s %s: %s", kind, prefix_text(&list[i]).text,
                   objection);
    }
    *count = kept;
}

static bool is_public_or_local(const struct prefix *address, const struct local_networks *lan)
{
    for (size_t i = 0; i < lan->network_count; i++)
        if (prefix_overlaps(&lan->networks[i].network, address))
            return true;
    return prefix_scope(address) != SCOPE_PRIVATE;
}

/* An address brings a route to its network, which must not get round the profile. */
static void narrow_addresses(struct settings *settings, const struct local_networks *lan)
{
    for (size_t i = 0; i < settings->address_count; i++) {
        struct prefix *address = &settings->addresses[i];
        struct prefix host = prefix_of_host(&address->ip);
        if (prefix_equal(address, &host) || !is_public_or_local(address, lan))
            continue;
        log_at(LOG_WARNING,
               "ignoring the network of %s: it is public or overlaps the local one, and the "
               "profile's 'accept' lacks routes",
               prefix_text(address).text);
        *address = host;
    }
}

static void log_refusal(const char *kind, size_t before, size_t after)
{
    if (after < before)
        log_at(LOG_WARNING, "ignoring the server's %s, which the profile's 'accept' lacks", kind);
}

void settings_check_apply(struct settings *settings, const struct settings_check *check)
{
    size_t routes = settings->route_count;
    size_t dns = settings->dns_count;
    size_t subnets = settings->subnet_count;
    settings_keep_accepted(settings, check->accepted);
    log_refusal("routes", routes, settings->route_count);
    log_refusal("dns", dns, settings->dns_count);
    log_refusal("subnets", subnets, settings->subnet_count);

    filter("address", settings->addresses, &settings->address_count, check_address, check);
    filter("route", settings->routes, &settings->route_count, check_network, check);
    filter("subnet", settings->subnets, &settings->subnet_count, check_network, check);
    filter("name server", settings->dns, &settings->dns_count, check_name_server, check);
    if (!(check->accepted & ACCEPT_ROUTES) && !check->full_tunnel)
        narrow_addresses(settings, check->lan);
}
