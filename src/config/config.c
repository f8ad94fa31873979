/* Puts a configuration together from a file, its overrides and the files that it names. */
#include "dtlsvpn/config/config.h"

#include "identities.h"
#include "rotation_settings.h"
#include "settings_table.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"

#include <stdlib.h>
#include <unistd.h>

struct config *config_parse(const char *path, struct bytes content, const char *const *overrides,
                            size_t override_count, struct error *error)
{
    struct config *config = calloc(1, sizeof *config);
    if (!config) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    struct ini ini;
    struct pem_file pem;
    bool done = ini_parse(&ini, path, content, &pem, error);
    for (size_t i = 0; done && i < override_count; i++)
        done = ini_override(&ini, overrides[i], error);
    done = done && ini_apply(&ini, config, error) &&
           authorities_take_inline(config, &ini, &pem, error) &&
           identities_load(config, &ini, &pem, error) && rotation_settings_complete(config, error);
    pem_free(&pem);
    ini_free(&ini);
    if (done)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load_main_file(const char *path, const char *const *overrides,
                                     size_t override_count, struct error *error)
{
    return config_parse(path, (struct bytes){0}, overrides, override_count, error);
}

struct config *config_load_clients_directory(const char *path)
{
    struct config *config = calloc(1, sizeof *config);
    if (!config)
        return NULL;
    struct ini ini;
    struct pem_file pem;
    struct error ignored;
    (void)!ini_read(&ini, path, &pem, &ignored); /* it keeps the lines before a mistake */
    const struct entry *entry = ini_find(&ini, "clients", NULL);
    config->clients_directory = text_path_beside(
        path, entry ? entry->value : setting_find("clients", INI_SERVER)->default_text);
    pem_free(&pem);
    ini_free(&ini);
    if (config->clients_directory && access(config->clients_directory, F_OK) == 0)
        return config;
    config_free(config);
    return NULL;
}

bool config_complete(struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        char *pem;
        if (!config->crl_files[i])
            continue;
        if (!authorities_read(config, i, &pem, error))
            return false;
        free(config->layers[i].authorities);
        config->layers[i].authorities = pem;
        if (config->role == ROLE_SERVER &&
            !authorities_check_server(pem, &config->layers[i].identity, error)) {
            error_prefix(error, "%s", config->crl_files[i]);
            return false;
        }
    }
    return config->role == ROLE_CLIENT || clients_load(config, error);
}

struct config *config_load(const char *path, const char *const *overrides, size_t override_count,
                           struct error *error)
{
    struct config *config = config_load_main_file(path, overrides, override_count, error);
    if (!config || config_complete(config, error))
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
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        layer_free(&config->layers[i]);
        free(config->ca_files[i]);
        free(config->crl_files[i]);
    }
    free(config->addresses.items);
    free(config->routes.items);
    free(config->own_routes.items);
    for (size_t i = 0; i < HOOK_COUNT; i++)
        free(config->hooks[i]);
    free(config->control_group);
    free(config->tcti);
    free(config->clients_directory);
    clients_free(config);
    free_patterns(&config->prefer);
    free_patterns(&config->exclude);
    free_patterns(&config->metered);
    free_patterns(&config->unmetered);
    explicit_bzero(&config->server, sizeof config->server);
    explicit_bzero(&config->rotation, sizeof config->rotation);
    explicit_bzero(&config->tcp, sizeof config->tcp);
    free(config);
}
