/* Reads the clients folder, and checks a new client against it. */
#include "dtlsvpn/config/clients.h"

#include "address_pool.h"
#include "conflicts.h"
#include "pem.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/config/former_keys.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/config/subjects.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SUFFIX ".conf"

bool clients_check_name(const char *name, struct error *error)
{
    bool valid = isalnum((unsigned char)name[0]) && strlen(name) <= PEER_NAME_MAX;
    for (const char *at = name; valid && *at != '\0'; at++)
        valid = isalnum((unsigned char)*at) || strchr("._-@", *at);
    return valid || fail_usage(error,
                               "'%.100s' cannot be a client's name: use at most %d letters, digits "
                               "and . _ - @, beginning with a letter or a digit",
                               name, PEER_NAME_MAX);
}

char *clients_path(const struct config *config, const char *name)
{
    char *path;
    return asprintf(&path, "%s/%s" SUFFIX, config->clients_directory, name) < 0 ? NULL : path;
}

const struct config_client *clients_find(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->client_count; i++) {
        if (strcmp(config->clients[i].name, name) == 0)
            return &config->clients[i];
    }
    return NULL;
}

bool clients_are_certified(const struct config *config)
{
    bool certified = false;
    for (size_t i = 0; i < config->layer_count; i++)
        certified |= config->layers[i].authorities != NULL;
    return certified;
}

/* Leaves out dot files, and the backups and temporary files of editors and package managers. */
static int is_client_file(const struct dirent *file)
{
    return fnmatch("[!.#~]*" SUFFIX, file->d_name, 0) == 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    size_t a_size = strlen((*a)->d_name) - strlen(SUFFIX);
    size_t b_size = strlen((*b)->d_name) - strlen(SUFFIX);
    int order = memcmp((*a)->d_name, (*b)->d_name, MIN(a_size, b_size));
    return order != 0 ? order : (int)a_size - (int)b_size;
}

bool clients_file_is_absent(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 ? errno == ENOENT : !S_ISREG(status.st_mode);
}

static bool read_client(struct config *config, const char *name, const char *path,
                        struct conflicts *conflicts, struct error *error)
{
    struct ini ini;
    struct pem_file pem;
    bool done;
    if (ini_read(&ini, path, &pem, error)) {
        struct config_client *client = &config->clients[config->client_count++];
        snprintf(client->name, sizeof client->name, "%.*s", PEER_NAME_MAX, name);
        done = ini_apply_client(&ini, config, client, error) &&
               conflicts_add(conflicts, client, &ini, error);
        if (done)
            pem_warn_if_exposed(&pem, ini_secret(&ini));
    } else {
        done = clients_file_is_absent(path);
    }
    pem_free(&pem);
    ini_free(&ini);
    return done;
}

static bool load_file(struct config *config, char *name, struct conflicts *conflicts,
                      struct error *error)
{
    name[strlen(name) - strlen(SUFFIX)] = '\0';
    char *path = clients_path(config, name);
    if (!path)
        return fail(error, "out of memory");
    bool done = true;
    if (!clients_check_name(name, error))
        finding_report("files", (struct remedy){.advice = "rename or remove that file"},
                       "ignoring %s: %s", path, error->message);
    else if (!clients_file_is_absent(path))
        done = read_client(config, name, path, conflicts, error);
    free(path);
    return done;
}

static bool load_files(struct config *config, struct dirent **files, size_t count,
                       struct error *error)
{
    if (count > CLIENTS_MAX)
        return fail_usage(error, "%s: too many clients: the limit is %d", config->clients_directory,
                          CLIENTS_MAX);
    config->clients = calloc(count + 1, sizeof *config->clients);
    if (!config->clients)
        return fail(error, "out of memory");

    struct conflicts conflicts = {0};
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = load_file(config, files[i]->d_name, &conflicts, error);
    done = done && subjects_check(config, NULL, error);
    const struct client_resource *collision = done ? conflicts_find(&conflicts, NULL, error) : NULL;
    if (collision) {
        error_prefix(error, "%s/%s" SUFFIX ":%u", config->clients_directory,
                     collision->client->name, collision->line);
        done = false;
    }
    free(conflicts.items);
    return done;
}

struct timespec clients_last_change(const struct config *config)
{
    struct stat status = {0};
    stat(config->clients_directory, &status);
    return status.st_ctim;
}

bool clients_load(struct config *config, struct error *error)
{
    config->clients_changed = clients_last_change(config);
    struct dirent **files;
    int count = scandir(config->clients_directory, &files, is_client_file, compare_names);
    if (count < 0)
        return fail_usage(error, "%s: cannot read the clients folder: %m%s",
                          config->clients_directory,
                          errno == ENOENT ? "; make it, or correct the setting 'clients'" : "");
    bool done = load_files(config, files, (size_t)count, error);
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
    former_keys_load(config);
    return done;
}

static bool has_address_in(const struct ini *ini, const struct prefix *network)
{
    for (const struct entry *entry = NULL; (entry = ini_find(ini, "address", entry));) {
        struct prefix address;
        if (prefix_parse(entry->value, &address) && prefix_contains(network, &address.ip))
            return true;
    }
    return false;
}

static bool assign_addresses(const struct config *config, struct ini *ini, struct error *error)
{
    for (size_t i = 0; i < config->addresses.count; i++) {
        const struct prefix *server = &config->addresses.items[i];
        struct ip_address ip;
        if (has_address_in(ini, server))
            continue;
        if (!pool_find_free(config, server, &ip, error) ||
            !ini_add(ini, "address", ip_text(&ip).text, error))
            return false;
    }
    return true;
}

/* A CA's client is known by its name alone, which the revoked device's certificate has too. */
static bool exclude_old_certificates(const struct config *config, const char *name, struct ini *ini,
                                     struct error *error)
{
    int64_t until;
    return !clients_are_certified(config) ||
           (former_keys_newest(config, name, &until, error) &&
            (until == 0 || ini_add(ini, "issued-from", date_text(until).text, error)));
}

static bool check_new_client(const struct config *config, const struct config_client *new_client,
                             struct error *error)
{
    const struct ini no_lines = {0};
    struct conflicts conflicts = {0};
    bool done = conflicts_add(&conflicts, new_client, &no_lines, error);
    for (size_t i = 0; done && i < config->client_count; i++)
        done = strcmp(config->clients[i].name, new_client->name) == 0 ||
               conflicts_add(&conflicts, &config->clients[i], &no_lines, error);
    done = done && !conflicts_find(&conflicts, new_client, error);
    free(conflicts.items);
    return done;
}

bool clients_prepare_new(struct config *config, const char *name, struct ini *ini,
                         struct config_client *new_client, struct error *error)
{
    if (!clients_check_name(name, error))
        return false;
    if (clients_find(config, name))
        return fail(
            error, "the client %s exists; choose another name, or give it a new key with --replace",
            name);
    if (config->client_count >= CLIENTS_MAX)
        return fail(error, "the server has %d clients, which is the limit", CLIENTS_MAX);

    snprintf(new_client->name, sizeof new_client->name, "%s", name);
    return assign_addresses(config, ini, error) &&
           exclude_old_certificates(config, name, ini, error) &&
           ini_apply_client(ini, config, new_client, error) &&
           subjects_check(config, new_client, error) && check_new_client(config, new_client, error);
}

bool clients_prepare_replacement(struct config *config, const struct config_client *old,
                                 struct ini *ini, struct config_client *new_client,
                                 struct error *error)
{
    for (size_t i = 0; i < old->addresses.count; i++) {
        const struct prefix *own = &old->addresses.items[i];
        if (!has_address_in(ini, own) && !ini_add(ini, "address", ip_text(&own->ip).text, error))
            return false;
    }
    memcpy(new_client->name, old->name, sizeof new_client->name);
    return ini_apply_client(ini, config, new_client, error) &&
           subjects_check(config, new_client, error) && check_new_client(config, new_client, error);
}

const struct config_client *clients_behind(const struct config *config,
                                           const struct prefix *network)
{
    for (size_t i = 0; i < config->client_count; i++) {
        const struct config_client *client = &config->clients[i];
        if (prefixes_cover(client->subnets.items, client->subnets.count, network))
            return client;
    }
    return NULL;
}

void clients_release(struct config_client *client)
{
    explicit_bzero(&client->credentials, sizeof client->credentials);
    free(client->addresses.items);
    free(client->subnets.items);
    free(client->routes.items);
    free(client->access.allow.rules);
}

void clients_free(struct config *config)
{
    for (size_t i = 0; i < config->client_count; i++)
        clients_release(&config->clients[i]);
    free(config->clients);
    config->clients = NULL;
    config->client_count = 0;
    free(config->former_keys);
    config->former_keys = NULL;
    config->former_key_count = 0;
}
