/* The file is a header, an entry for each client, and then all their lists in that order. */
#include "client_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct header {
    uint16_t mtu;
    size_t address_count;
    size_t route_count;
    size_t client_count;
    bool client_to_client;
    struct prefix dns[DNS_SERVERS_MAX];
    size_t dns_count;
};

struct entry {
    char name[PEER_NAME_MAX + 1];
    struct credentials credentials;
    size_t address_count;
    size_t subnet_count;
    size_t route_count;
    struct allowance allow; /* without its rules */
    bool expired;
};

static void pack_list(FILE *file, const struct prefix_list *list)
{
    if (list->count > 0)
        fwrite(list->items, sizeof *list->items, list->count, file);
}

static void pack(FILE *file, const struct config *config, time_t now)
{
    struct header header = {
        config->mtu,          config->addresses.count,  config->routes.count,
        config->client_count, config->client_to_client, .dns_count = config->dns_count};
    for (size_t i = 0; i < config->dns_count; i++)
        header.dns[i] = prefix_of_host(&config->dns[i]);
    fwrite(&header, sizeof header, 1, file);
    const struct config_client *end = config->clients + config->client_count;
    for (const struct config_client *client = config->clients; client < end; client++) {
        struct entry entry = {"",
                              client->credentials,
                              client->addresses.count,
                              client->subnets.count,
                              client->routes.count,
                              client->access.allow,
                              access_has_expired(&client->access, now)};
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
}

int client_table_pack(const struct config *config, time_t now)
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
    pack(file, config, now);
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

static bool unpack(const struct header *header, struct server *server)
{
    const struct entry *entries = (const struct entry *)(header + 1);
    const struct prefix *next = (const struct prefix *)(entries + header->client_count);
    struct client_record *clients = calloc(header->client_count + 1, sizeof *clients);
    if (!clients)
        return false;
    struct client_table table = {.mtu = header->mtu,
                                 .dns = {header->dns, header->dns_count},
                                 .client_to_client = header->client_to_client,
                                 .clients = clients,
                                 .client_count = header->client_count};
    table.addresses = next_list(&next, header->address_count);
    table.routes = next_list(&next, header->route_count);
    for (size_t i = 0; i < header->client_count; i++) {
        clients[i].name = entries[i].name;
        clients[i].credentials = entries[i].credentials;
        clients[i].addresses = next_list(&next, entries[i].address_count);
        clients[i].subnets = next_list(&next, entries[i].subnet_count);
        clients[i].routes = next_list(&next, entries[i].route_count);
        clients[i].expired = entries[i].expired;
        clients[i].allow = entries[i].allow;
        clients[i].allow.rules = (struct acl_rule *)next;
        next = (const struct prefix *)(clients[i].allow.rules + entries[i].allow.rule_count);
    }
    bool done = server_set_clients(server, &table);
    explicit_bzero(clients, header->client_count * sizeof *clients);
    free(clients);
    return done;
}

bool client_table_apply(int fd, struct server *server)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    bool done = unpack(memory, server);
    munmap(memory, (size_t)status.st_size);
    return done;
}
