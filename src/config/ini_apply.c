/* Checks entries against the table of settings, and fills a struct from it. */
#include "settings_table.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/config/layers.h"

#include <assert.h>

static const char *kind_name(unsigned kinds)
{
    if (kinds & INI_SERVER)
        return "server.conf";
    return kinds & INI_PROFILE ? "a client's profile" : "a file in the server's clients folder";
}

/* As in `proxy http://...`, where the key is read up to the colon. */
static bool is_run_on(const char *key, enum ini_kind kind)
{
    struct ini_key word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(key, " \t:"), key);
    return setting_find(word.text, kind) != NULL;
}

static bool check_entry(const struct ini *ini, const struct entry *entry, enum ini_kind kind,
                        struct error *error)
{
    const struct setting *setting = setting_find(entry->key, kind);
    const struct setting *elsewhere = setting_find(entry->key, INI_ANY);
    if (!elsewhere && is_run_on(entry->key, kind))
        return fail_usage(error, "the '=' after the key is missing");
    if (!elsewhere)
        return fail_usage(error, "unknown key; the nearest is '%s'",
                          setting_nearest(entry->key, kind).text);
    if (!setting)
        return fail_usage(error, "belongs in %s, not in %s", kind_name(elsewhere->kinds),
                          kind_name(kind));
    size_t layer = 0;
    while (layer < LAYERS_MAX && strcmp(ini_key(setting->key, layer).text, entry->key) != 0)
        layer++;
    if (layer == LAYERS_MAX)
        return fail_usage(error, "layers are numbered from 1 to %d", LAYERS_MAX);
    if (entry->value[0] == '\0')
        return fail_usage(error, "needs a value");

    const struct entry *first = setting->list ? entry : ini_find(ini, entry->key, NULL);
    if (first == entry)
        return true;
    if (first->origin == ENTRY_FILE)
        return fail_usage(error, "is set twice, first on line %u", first->line);
    return fail_usage(error, "is set twice");
}

static bool apply_setting(const struct ini *ini, const struct setting *setting, const char *key,
                          struct value value, struct error *error)
{
    const struct entry *entry = ini_find(ini, key, NULL);
    if (!entry && setting->required)
        return ini->path ? fail_usage(error, "%s:1: '%s' is missing", ini->path, key)
                         : fail_usage(error, "--%s is missing", key);
    if (!setting->parse)
        return true;
    if (!entry && setting->default_text) {
        value.text = setting->default_text;
        return setting->parse(&value, error);
    }
    for (; entry; entry = ini_find(ini, key, entry)) {
        value.text = entry->value;
        if (!setting->parse(&value, error))
            return ini_locate_error(ini, entry, error);
    }
    return true;
}

static bool apply_to_layer(const struct ini *ini, const struct setting *setting, size_t layer,
                           struct value value, struct error *error)
{
    const struct config *config = value.config;
    struct ini_key key = ini_key(setting->key, layer);
    bool exists = layer < config->layer_count;
    const char *not_applicable = exists ? setting->not_applicable(&config->layers[layer]) : NULL;
    value.field = (char *)value.field + layer * setting->stride;
    value.layer = layer;
    if (exists && !not_applicable)
        return apply_setting(ini, setting, key.text, value, error);

    const struct entry *entry = ini_find(ini, key.text, NULL);
    if (!entry)
        return true;
    if (exists)
        error_set(error, EXIT_USAGE, "layer %zu takes no '%s': %s", layer + 1, setting->key,
                  not_applicable);
    else
        error_set(error, EXIT_USAGE, "there is no layer %zu: %s 'suites' makes %zu", layer + 1,
                  value.client ? "the server's" : "the setting", config->layer_count);
    return ini_locate_error(ini, entry, error);
}

static bool apply(const struct ini *ini, enum ini_kind kind, struct config *config,
                  struct config_client *client, struct error *error)
{
    assert((kind == INI_CLIENT) == (client != NULL));
    for (size_t i = 0; i < ini->count; i++) {
        if (!check_entry(ini, &ini->entries[i], kind, error))
            return ini_locate_error(ini, &ini->entries[i], error);
    }
    char *target = client ? (char *)client : (char *)config;
    for (const struct setting *setting = settings; setting->key; setting++) {
        if (!(setting->kinds & kind))
            continue;
        struct value value = {NULL, target + setting->offset, config, client, ini->path, 0};
        if (!setting->not_applicable && !apply_setting(ini, setting, setting->key, value, error))
            return false;
        for (size_t layer = 0; setting->not_applicable && layer < LAYERS_MAX; layer++) {
            if (!apply_to_layer(ini, setting, layer, value, error))
                return false;
        }
    }
    return true;
}

/* Ahead of the rest, since it says which keys belong. */
static bool apply_role(const struct ini *ini, struct config *config, struct error *error)
{
    if (!ini_find(ini, "role", NULL))
        return fail_usage(error, "%s:1: %s", ini->path,
                          ini_find(ini, "public-key", NULL) || ini_find(ini, "address", NULL)
                              ? "this is the server's record of a client; the client needs the "
                                "profile that 'dtlsvpn add' wrote"
                              : "'role = server' or 'role = client' is missing");
    struct value role = {.field = &config->role};
    return apply_setting(ini, setting_find("role", INI_ANY), "role", role, error);
}

/* A name's final dot is for the resolver alone. */
static void complete_server_name(struct layer *layer, const struct host_port *first)
{
    if (layer->server_name[0] == '\0')
        memcpy(layer->server_name, first->host, sizeof layer->server_name);
    char *last = strchr(layer->server_name, '\0') - 1;
    if (*last == '.')
        *last = '\0';
}

bool ini_apply(const struct ini *ini, struct config *config, struct error *error)
{
    if (!apply_role(ini, config, error))
        return false;
    bool server = config->role == ROLE_SERVER;
    config->layer_count = 1;
    if (!apply(ini, server ? INI_SERVER : INI_PROFILE, config, NULL, error))
        return false;

    /* The defaults that follow from other settings */
    if (config->peer_timeout == 0)
        config->peer_timeout =
            later(PEER_TIMEOUT_DEFAULT, PEER_TIMEOUT_KEEPALIVES * config->keepalive);
    if (server && config->listen_port == 0)
        config->listen_port = config->endpoint_count > 0 ? config->endpoints[0].port : DEFAULT_PORT;
    if (!server && !ini_find(ini, "accept", NULL))
        config->accepted = ACCEPT_ROUTES | ACCEPT_DNS;
    if (server && config->mtu == 0)
        config->mtu = layers_default_mtu(config);
    for (size_t i = 0; !server && i < config->layer_count; i++) {
        if (config->layers[i].authorities)
            complete_server_name(&config->layers[i], &config->endpoints[0]);
    }
    const struct entry *tcp_port = ini_find(ini, "tcp-port", NULL);
    return config_complete_tcp(config, tcp_port, error) ||
           ini_locate_error(ini, tcp_port ?: ini_find(ini, "tcp-listen", NULL), error);
}

bool ini_apply_layers(const struct ini *ini, struct config *config, struct error *error)
{
    const struct setting *group = setting_find("group", INI_ANY);
    struct value value = {.field = (char *)config + group->offset, .config = config};
    config->layer_count = 1;
    bool done = apply_setting(ini, setting_find("suites", INI_ANY), "suites", value, error);
    for (size_t layer = 0; done && layer < config->layer_count; layer++)
        done = apply_to_layer(ini, group, layer, value, error);
    return done;
}

bool ini_apply_client(const struct ini *ini, struct config *server, struct config_client *client,
                      struct error *error)
{
    for (size_t i = 0; i < server->layer_count; i++) {
        if (server->layers[i].authorities &&
            !pin_of_name(client->name, &client->credentials.pins[i]))
            return fail(error, "OpenSSL cannot compute a name's fingerprint");
    }
    return apply(ini, INI_CLIENT, server, client, error);
}
