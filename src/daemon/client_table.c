/* The file is a header, an entry for each client, all their lists, and the former keys. */
#include "client_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct header {
    _Alignas(max_align_t) uint16_t mtu;
    size_t address_count;
    size_t route_count;
    size_t client_count;
    bool client_to_client;
    struct prefix dns[DNS_SERVERS_MAX];
    size_t dns_count;
    size_t former_key_count;
    struct rotation rotation;
};

struct entry {
    char name[PEER_NAME_MAX + 1];
    struct credentials credentials;
    size_t address_count;
    size_t subnet_count;
    size_t route_count;
    struct allowance allow; /* without its rules */
    bool expired;
    int64_t expires;
    struct last_seen seen;
    uint64_t rate;
};

static void pack_list(FILE *file, const struct prefix_list *list)
{
    if (list->count > 0)
        fwrite(list->items, sizeof *list->items, list->count, file);
}

static void pack_former_keys(FILE *file, const struct config *config)
{
    for (size_t i = 0; i < config->former_key_count; i++) {
        const struct config_former_key *former = &config->former_keys[i];
        struct former_key key = {former->pin, "", former->replaced};
        memcpy(key.name, former->name, sizeof key.name);
        if (former->has_pin)
            fwrite(&key, sizeof key, 1, file);
    }
}

static void pack(FILE *file, const struct config *config, const struct last_seen_table *seen,
                 time_t now)
{
    struct header header = {config->mtu,
                            config->addresses.count,
                            config->routes.count,
                            config->client_count,
                            config->client_to_client,
                            .dns_count = config->dns_count,
                            .rotation = config->rotation};
    for (size_t i = 0; i < config->dns_count; i++)
        header.dns[i] = prefix_of_host(&config->dns[i]);
    for (size_t i = 0; i < config->former_key_count; i++)
        header.former_key_count += config->former_keys[i].has_pin;
    fwrite(&header, sizeof header, 1, file);
    explicit_bzero(&header, sizeof header);
    const struct config_client *end = config->clients + config->client_count;
    for (const struct config_client *client = config->clients; client < end; client++) {
        const struct last_seen *known = last_seen_find(seen, last_seen_id(&client->credentials));
        struct entry entry = {"",
                              client->credentials,
                              client->addresses.count,
                              client->subnets.count,
                              client->routes.count,
                              client->access.allow,
                              access_has_expired(&client->access, now),
                              client->access.expires,
                              known ? *known : (struct last_seen){0},
                              client->access.rate};
        memcpy(entry.name, client->name, sizeof entry.name);
        fwrite(&entry, sizeof entry, 1, file);
        explicit_bzero(&entry, sizeof entry);
    }
    pack_list(file, &config->addresses);
    pack_list(file, &config->routes);
    for (const struct config_client *client = config->clients; client < end; client++) {
        pack_list(file, &client->addresses);
        pack_list(file, &client->subnets);
        pack_list(file, &client->routes);
        if (client->access.allow.rule_count > 0)
            fwrite(client->access.allow.rules, sizeof(struct acl_rule),
                   client->access.allow.rule_count, file);
    }
    pack_former_keys(file, config);
}

int client_table_pack(const struct config *config, const struct last_seen_table *seen, time_t now)
{
    int fd = memfd_create("clients", MFD_CLOEXEC);
    FILE *file = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!file) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    char buffer[BUFSIZ]; /* one that can be wiped of pre-shared keys */
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    pack(file, config, seen, now);
    int copy = fflush(file) == 0 && !ferror(file) ? dup(fd) : -1;
    fclose(file);
    explicit_bzero(buffer, sizeof buffer);
    return copy;
}

static struct prefixes next_list(const struct prefix **next, size_t count)
{
    *next += count;
    return (struct prefixes){*next - count, count};
}

bool client_table_unpack(const struct packed_clients *packed, struct client_table *table)
{
    const struct header *header = packed->memory;
    const struct entry *entries = (const struct entry *)(header + 1);
    const struct prefix *next = (const struct prefix *)(entries + header->client_count);
    struct client_record *clients = calloc(header->client_count + 1, sizeof *clients);
    if (!clients)
        return false;
    *table = (struct client_table){.mtu = header->mtu,
                                   .dns = {header->dns, header->dns_count},
                                   .client_to_client = header->client_to_client,
                                   .rotation = &header->rotation,
                                   .clients = clients,
                                   .client_count = header->client_count};
    table->addresses = next_list(&next, header->address_count);
    table->routes = next_list(&next, header->route_count);
    for (size_t i = 0; i < header->client_count; i++) {
        clients[i].name = entries[i].name;
        clients[i].credentials = entries[i].credentials;
        clients[i].addresses = next_list(&next, entries[i].address_count);
        clients[i].subnets = next_list(&next, entries[i].subnet_count);
        clients[i].routes = next_list(&next, entries[i].route_count);
        clients[i].expired = entries[i].expired;
        clients[i].expires = entries[i].expires;
        clients[i].rate = entries[i].rate;
        clients[i].allow = entries[i].allow;
        clients[i].allow.rules = (struct acl_rule *)next;
        next = (const struct prefix *)(clients[i].allow.rules + entries[i].allow.rule_count);
    }
    table->former_keys = (const struct former_key *)next;
    table->former_key_count = header->former_key_count;
    return true;
}

void client_table_release(struct client_table *table)
{
    void *clients = (void *)table->clients;
    if (clients)
        explicit_bzero(clients, table->client_count * sizeof *table->clients);
    free(clients);
}

bool client_table_map(int fd, struct packed_clients *packed)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    *packed = (struct packed_clients){memory, (size_t)status.st_size};
    return true;
}

void client_table_unmap(struct packed_clients *packed)
{
    if (packed->memory)
        munmap(packed->memory, packed->size);
    *packed = (struct packed_clients){0};
}

static int compare_names(const void *name, const void *entry)
{
    return strcmp(name, ((const struct entry *)entry)->name);
}

struct client_times client_table_times(const struct packed_clients *packed, const char *name)
{
    const struct header *header = packed->memory;
    const struct entry *entry =
        header ? bsearch(name, header + 1, header->client_count, sizeof *entry, compare_names)
               : NULL;
    return entry ? (struct client_times){entry->seen, entry->expires} : (struct client_times){0};
}
