/* Puts a configuration together from a file, its overrides and the files that it names. */
#include "dtlsvpn/config/config.h"

#include "pem.h"

#include "dtlsvpn/config/clients.h"

#include <stdlib.h>

/* `name` as seen from the folder of `file`, to be freed. NULL without memory. */
static char *path_beside(const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');
    int folder_size = slash && name[0] != '/' ? (int)(slash - file) + 1 : 0;
    char *path;
    return asprintf(&path, "%.*s%s", folder_size, file, name) < 0 ? NULL : path;
}

/* A PEM file that a setting names. */
struct named_pem {
    char *path; /* NULL if the setting is absent */
    struct pem_file file;
};

static bool read_named_pem(struct named_pem *pem, const struct sheet *sheet, const char *key,
                           struct error *error)
{
    const struct entry *entry = sheet_find(sheet, key, NULL);
    if (!entry)
        return true;
    pem->path = path_beside(sheet->path, entry->value);
    if (!pem->path)
        return fail(error, "out of memory");
    return pem_read(&pem->file, pem->path, error) || sheet_blame(sheet, entry, error);
}

static bool load_identity(struct config *config, const struct sheet *sheet,
                          const struct pem_file *inside, struct error *error)
{
    struct named_pem certificate = {0}, key = {0};
    config->layer_count = 1;
    bool done = read_named_pem(&certificate, sheet, "certificate", error) &&
                read_named_pem(&key, sheet, "key", error) &&
                pem_identity(certificate.path ? &certificate.file : inside,
                             key.path ? &key.file : inside, &config->layers[0].identity, error);
    pem_free(&certificate.file);
    pem_free(&key.file);
    free(certificate.path);
    free(key.path);
    return done;
}

static bool locate_clients(struct config *config, const char *path, struct error *error)
{
    char *name = config->clients_directory;
    if (!name)
        return true;
    config->clients_directory = path_beside(path, name);
    free(name);
    return config->clients_directory || fail(error, "out of memory");
}

struct config *config_load_alone(const char *path, const char *const *overrides,
                                 size_t override_count, struct error *error)
{
    struct config *config = calloc(1, sizeof *config);
    if (!config) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    struct sheet sheet;
    struct pem_file pem;
    bool done = sheet_read(&sheet, path, &pem, error);
    for (size_t i = 0; done && i < override_count; i++)
        done = sheet_override(&sheet, overrides[i], error);
    done = done && sheet_apply(&sheet, config, error) && locate_clients(config, path, error) &&
           load_identity(config, &sheet, &pem, error);
    pem_free(&pem);
    sheet_free(&sheet);
    if (done)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, const char *const *overrides, size_t override_count,
                           struct error *error)
{
    struct config *config = config_load_alone(path, overrides, override_count, error);
    if (!config || config->role == ROLE_CLIENT || clients_load(config, error))
        return config;
    config_free(config);
    return NULL;
}

static void free_patterns(struct pattern_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < LAYERS_MAX; i++)
        layer_free(&config->layers[i]);
    free(config->addresses.items);
    free(config->routes.items);
    free(config->clients_directory);
    for (size_t i = 0; i < config->client_count; i++)
        clients_release(&config->clients[i]);
    free(config->clients);
    free_patterns(&config->prefer);
    free_patterns(&config->exclude);
    free_patterns(&config->metered);
    free_patterns(&config->unmetered);
    free(config);
}
