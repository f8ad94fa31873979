/* Builds the tables of clients, and each one's settings. */
#include "registry.h"

#include "dtlsvpn/dtls/psk.h"
#include "dtlsvpn/tunnel/settings.h"

#include <assert.h>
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

static void compose_settings(struct settings *settings, const struct client_table *all,
                             const struct client_record *client)
{
    settings->mtu = all->mtu;
    settings->rate = client->rate;
    settings->address_count = copy_list(settings->addresses, client->addresses, NETWORKS_MAX);
    settings->server_address_count =
        copy_list(settings->server_addresses, all->addresses, NETWORKS_MAX);
    settings->subnet_count = copy_list(settings->subnets, client->subnets, ROUTES_MAX);
    settings->dns_count = copy_list(settings->dns, all->dns, DNS_SERVERS_MAX);
    settings->route_count = 0;
    add_routes(settings, all->routes, client->subnets);
    add_routes(settings, client->routes, client->subnets);
}

static bool announce_rotation(struct writer *writer, const struct registry *registry,
                              const struct credentials *client)
{
    struct rotation told = registry->rotation;
    bool done = true;
    for (size_t i = 0; done && i < registry->layers->count; i++) {
        enum library library = dtls_context_library(registry->layers->contexts[i]);
        done = dtls_context_proof(registry->layers->contexts[i]) != PROOF_PSK ||
               (psk_salt_for_client(library, &client->pins[i], &told.current.keys[i],
                                    &told.current.keys[i]) &&
                psk_salt_for_client(library, &client->pins[i], &told.next.keys[i],
                                    &told.next.keys[i]));
    }
    rotation_write(writer, &told);
    explicit_bzero(told.current.keys, sizeof told.current.keys);
    explicit_bzero(told.next.keys, sizeof told.next.keys);
    return done;
}

static struct span encode_settings(const struct settings *settings, const struct registry *registry,
                                   const struct credentials *client)
{
    uint8_t memory[SETTINGS_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, settings);
    bool done = !rotation_has_keys(&registry->rotation.current) ||
                announce_rotation(&writer, registry, client);
    assert(!writer.failed);
    struct span encoded = {done ? malloc(writer.size) : NULL, writer.size};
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

static bool register_client(struct registry *registry, const struct client_table *all,
                            const struct client_record *client)
{
    struct account *account = &registry->by_name[client - all->clients];
    snprintf(account->name, sizeof account->name, "%s", client->name);
    account->credentials = client->credentials;
    account->expired = client->expired;
    account->received.bytes_per_second = client->rate;
    account->thread = steering_thread_of_address(&client->addresses.items[0].ip, registry->workers);
    account->filter.conntrack.pool = registry->flows[account->thread];
    HASH_ADD(hh, registry->accounts, credentials.pins[0], sizeof(struct pin), account);
    if (!account->hh.tbl)
        return false;

    struct settings settings;
    compose_settings(&settings, all, client);
    settings.crls = registry->crls;
    account->settings = encode_settings(&settings, registry, &client->credentials);
    bool done = account->settings.data && make_acl(&account->filter.acl, &client->allow, &settings);
    for (size_t i = 0; done && i < client->addresses.count && i < NETWORKS_MAX; i++) {
        struct prefix own = prefix_of_host(&client->addresses.items[i].ip);
        account->addresses[account->address_count++] = own.ip;
        done = prefix_table_add(registry->owners, &own, account);
    }
    for (size_t i = 0; done && i < client->subnets.count; i++)
        done = prefix_table_add(registry->owners, &client->subnets.items[i], account);
    return done;
}

bool registry_build(struct registry *registry, const struct client_table *clients)
{
    registry->client_to_client = clients->client_to_client;
    if (clients->rotation)
        registry->rotation = *clients->rotation;
    registry->owners = prefix_table_new();
    registry->by_name = calloc(MAX(clients->client_count, 1), sizeof *registry->by_name);
    bool done = registry->owners && registry->by_name;
    for (size_t i = 0; done && i < clients->client_count; i++)
        done = register_client(registry, clients, &clients->clients[i]);
    if (!done)
        registry_clear(registry);
    return done;
}

void registry_clear(struct registry *registry)
{
    for (struct account *each = registry->accounts; each; each = each->hh.next) {
        free(each->settings.data);
        filter_free(&each->filter);
    }
    HASH_CLEAR(hh, registry->accounts);
    free(registry->by_name);
    prefix_table_free(registry->owners);
    *registry = (struct registry){0};
}

struct account *registry_find(const struct registry *registry, const struct pin *pin)
{
    struct account *account;
    HASH_FIND(hh, registry->accounts, pin, sizeof *pin, account);
    return account;
}

const struct account *registry_after(const struct registry *registry, const char *name)
{
    size_t count = HASH_COUNT(registry->accounts), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(registry->by_name[middle].name, name) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &registry->by_name[low] : NULL;
}

struct account *registry_owner(const struct registry *registry, struct prefix_cache *cache,
                               const struct ip_address *ip)
{
    return registry->owners ? prefix_table_find_with(registry->owners, cache, ip) : NULL;
}
