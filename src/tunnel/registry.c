/* Builds the tables of clients, and each one's settings. */
#include "roster.h"

#include "dtlsvpn/tunnel/settings.h"

#include <stdio.h>
#include <stdlib.h>

static size_t copy_list(struct prefix *out, struct prefixes list, size_t most)
{
    size_t count = MIN(list.count, most);
    for (size_t i = 0; i < count; i++)
        out[i] = list.items[i];
    return count;
}

/* A route into the client's own subnet would take its LAN away from it. */
static void add_routes(struct settings *settings, struct prefixes routes, struct prefixes subnets)
{
    for (size_t i = 0; i < routes.count && settings->route_count < ROUTES_MAX; i++) {
        const struct prefix *route = &routes.items[i];
        bool own = false;
        for (size_t j = 0; j < subnets.count; j++)
            own |= subnets.items[j].length <= route->length &&
                   prefix_contains(&subnets.items[j], &route->ip);
        if (!own)
            settings->routes[settings->route_count++] = *route;
    }
}

static void compose_settings(struct settings *settings, const struct enrolments *all,
                             const struct enrolment *client)
{
    settings->mtu = all->mtu;
    settings->address_count = copy_list(settings->addresses, client->addresses, NETWORKS_MAX);
    settings->server_address_count =
        copy_list(settings->server_addresses, all->addresses, NETWORKS_MAX);
    settings->subnet_count = copy_list(settings->subnets, client->subnets, ROUTES_MAX);
    settings->dns_count = copy_list(settings->dns, all->dns, DNS_SERVERS_MAX);
    settings->route_count = 0;
    add_routes(settings, all->routes, client->subnets);
    add_routes(settings, client->routes, client->subnets);
}

static struct span encode_settings(const struct settings *settings)
{
    uint8_t memory[SETTINGS_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, settings);
    struct span encoded = {malloc(writer.size), writer.size};
    if (encoded.data)
        memcpy(encoded.data, memory, writer.size);
    return encoded;
}

/* In `allow`, `routes` stands for what these settings send the client to. */
static bool make_acl(struct acl *acl, const struct allowance *allow,
                     const struct settings *settings)
{
    struct prefix given[NETWORKS_MAX + DNS_SERVERS_MAX + ROUTES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < settings->server_address_count; i++)
        given[count++] = prefix_of_host(&settings->server_addresses[i].ip);
    for (size_t i = 0; i < settings->dns_count; i++)
        given[count++] = settings->dns[i];
    for (size_t i = 0; i < settings->route_count; i++)
        given[count++] = settings->routes[i];
    return acl_init(acl, allow, given, count);
}

static bool enrol(struct roster *roster, const struct enrolments *all,
                  const struct enrolment *client)
{
    struct member *member = calloc(1, sizeof *member);
    if (!member)
        return false;
    snprintf(member->name, sizeof member->name, "%s", client->name);
    member->credentials = client->credentials;
    member->expired = client->expired;
    member->filter.conntrack.pool = roster->flows;
    HASH_ADD(hh, roster->members, credentials.pins[0], sizeof(struct pin), member);
    if (!member->hh.tbl) {
        free(member);
        return false;
    }

    struct settings settings;
    compose_settings(&settings, all, client);
    settings.crls = roster->crls;
    member->settings = encode_settings(&settings);
    bool done = member->settings.data && make_acl(&member->filter.acl, &client->allow, &settings);
    for (size_t i = 0; done && i < client->addresses.count && i < NETWORKS_MAX; i++) {
        struct prefix own = prefix_of_host(&client->addresses.items[i].ip);
        member->addresses[member->address_count++] = own.ip;
        done = prefix_table_add(roster->owners, &own, member);
    }
    for (size_t i = 0; done && i < client->subnets.count; i++)
        done = prefix_table_add(roster->owners, &client->subnets.items[i], member);
    return done;
}

bool roster_build(struct roster *roster, const struct enrolments *clients)
{
    roster->client_to_client = clients->client_to_client;
    roster->owners = prefix_table_new();
    bool done = roster->owners != NULL;
    for (size_t i = 0; done && i < clients->client_count; i++)
        done = enrol(roster, clients, &clients->clients[i]);
    if (!done)
        roster_clear(roster);
    return done;
}

void roster_clear(struct roster *roster)
{
    struct member *member = roster->members;
    HASH_CLEAR(hh, roster->members);
    for (struct member *next; member; member = next) {
        next = member->hh.next;
        free(member->settings.data);
        filter_free(&member->filter);
        free(member);
    }
    prefix_table_free(roster->owners);
    *roster = (struct roster){0};
}

struct member *roster_find(const struct roster *roster, const struct pin *pin)
{
    struct member *member;
    HASH_FIND(hh, roster->members, pin, sizeof *pin, member);
    return member;
}

struct member *roster_owner(const struct roster *roster, const struct ip_address *ip)
{
    return roster->owners ? prefix_table_find(roster->owners, ip) : NULL;
}
