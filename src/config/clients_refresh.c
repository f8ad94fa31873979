/* Follows the clients' files one by one, for a server whose folder cannot be loaded as a whole. */
#include "dtlsvpn/config/clients.h"

#include "pem.h"

#include "dtlsvpn/config/former_keys.h"
#include "dtlsvpn/config/subjects.h"

#include <stdlib.h>

static bool has_line_with(const struct text *text, const char *word)
{
    for (unsigned i = 0; i < text->line_count; i++) {
        char *line = text->lines[i];
        line[strcspn(line, "#;")] = '\0';
        if (strcasestr(line, word))
            return true;
    }
    return false;
}

/* A typing mistake must not cut a client off, nor keep a key valid that has been taken out. */
static bool still_names_keys(const struct config *config, const struct config_client *client,
                             const char *path)
{
    struct text text;
    struct error error;
    bool readable = text_read_ascii(&text, path, &error);
    bool named = readable || error.exit_status != EXIT_USAGE; /* the host's fault, not the file's */
    for (size_t i = 0; readable && named && i < config->layer_count; i++) {
        struct pin_text pin = pin_text(&client->credentials.pins[i]);
        named = config->layers[i].authorities || has_line_with(&text, strchr(pin.text, ':') + 1);
        explicit_bzero(&pin, sizeof pin);
    }
    text_free(&text);
    return named;
}

/* Takes only what cannot collide with another client's file. */
static void swap_access(struct config_client *a, struct config_client *b)
{
    struct config_access access = a->access;
    struct prefix_list routes = a->routes;
    a->access = b->access;
    a->routes = b->routes;
    b->access = access;
    b->routes = routes;
}

/* Returns false if the client is revoked. */
static bool refresh(struct config *config, struct config_client *client, const char *path)
{
    if (clients_file_is_absent(path))
        return false;
    struct config_client fresh = {0};
    memcpy(fresh.name, client->name, sizeof fresh.name);
    struct ini ini;
    struct pem_file pem;
    struct error error; /* the reload has reported the first */
    bool valid =
        ini_read(&ini, path, &pem, &error) && ini_apply_client(&ini, config, &fresh, &error);
    bool stays =
        valid ? memcmp(&fresh.credentials, &client->credentials, sizeof fresh.credentials) == 0
              : still_names_keys(config, client, path) &&
                    subjects_are_unchanged(config, client, &ini);
    if (valid && stays)
        swap_access(client, &fresh);
    clients_release(&fresh);
    pem_free(&pem);
    ini_free(&ini);
    return stays;
}

void clients_refresh(struct config *config)
{
    config->clients_changed = clients_last_change(config);
    size_t kept = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        char *path = clients_path(config, config->clients[i].name);
        if (!path || refresh(config, &config->clients[i], path))
            config->clients[kept++] = config->clients[i];
        else
            clients_release(&config->clients[i]);
        free(path);
    }
    config->client_count = kept;
    former_keys_load(config);
}
