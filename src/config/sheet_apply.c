/* Checks a sheet against the table of settings, and fills a struct from it. */
#include "setting.h"

#define PEER_TIMEOUT_DEFAULT (120 * SECOND)

enum { PEER_TIMEOUT_KEEPALIVES = 4 };

static const char *kind_name(unsigned kinds)
{
    if (kinds & SHEET_SERVER)
        return "server.conf";
    return kinds & SHEET_PROFILE ? "a client's profile" : "a file in the server's clients folder";
}

static bool check_entry(const struct sheet *sheet, const struct entry *entry, enum sheet_kind kind,
                        struct error *error)
{
    const struct setting *setting = setting_find(entry->key, kind);
    const struct setting *elsewhere = setting_find(entry->key, SHEET_ANY);
    if (!elsewhere)
        return fail_usage(error, "unknown key; the nearest is '%s'",
                          setting_nearest(entry->key, kind));
    if (!setting)
        return fail_usage(error, "belongs in %s, not in %s", kind_name(elsewhere->kinds),
                          kind_name(kind));
    if (entry->value[0] == '\0')
        return fail_usage(error, "needs a value");

    const struct entry *first = setting->list ? entry : sheet_find(sheet, entry->key, NULL);
    if (first == entry)
        return true;
    if (first->origin == ENTRY_FILE)
        return fail_usage(error, "is set twice, first on line %u", first->line);
    return fail_usage(error, "is set twice");
}

static bool apply_setting(const struct sheet *sheet, const struct setting *setting,
                          struct value value, struct error *error)
{
    const struct entry *entry = sheet_find(sheet, setting->key, NULL);
    if (!entry && setting->required)
        return sheet->path ? fail_usage(error, "%s:1: '%s' is missing", sheet->path, setting->key)
                           : fail_usage(error, "--%s is missing", setting->key);
    if (!setting->parse)
        return true;
    if (!entry && setting->fallback) {
        value.text = setting->fallback;
        return setting->parse(&value, error);
    }
    for (; entry; entry = sheet_find(sheet, setting->key, entry)) {
        value.text = entry->value;
        if (!setting->parse(&value, error))
            return sheet_blame(sheet, entry, error);
    }
    return true;
}

static bool apply(const struct sheet *sheet, enum sheet_kind kind, struct config *config,
                  struct config_client *client, struct error *error)
{
    for (size_t i = 0; i < sheet->count; i++) {
        if (!check_entry(sheet, &sheet->entries[i], kind, error))
            return sheet_blame(sheet, &sheet->entries[i], error);
    }
    char *target = client ? (char *)client : (char *)config;
    for (const struct setting *setting = settings; setting->key; setting++) {
        if (!(setting->kinds & kind))
            continue;
        struct value value = {NULL, target + setting->offset, config, client};
        if (!apply_setting(sheet, setting, value, error))
            return false;
    }
    return true;
}

/* Ahead of the rest, since it says which keys belong. */
static bool apply_role(const struct sheet *sheet, struct config *config, struct error *error)
{
    if (!sheet_find(sheet, "role", NULL))
        return fail_usage(error, "%s:1: %s", sheet->path,
                          sheet_find(sheet, "public-key", NULL)
                              ? "this is the server's record of a client; the client needs the "
                                "profile that 'dtlsvpn add' wrote"
                              : "'role = server' or 'role = client' is missing");
    struct value role = {.field = &config->role};
    return apply_setting(sheet, setting_find("role", SHEET_ANY), role, error);
}

bool sheet_apply(const struct sheet *sheet, struct config *config, struct error *error)
{
    if (!apply_role(sheet, config, error))
        return false;
    bool server = config->role == ROLE_SERVER;
    if (!apply(sheet, server ? SHEET_SERVER : SHEET_PROFILE, config, NULL, error))
        return false;

    /* The defaults that follow from other settings */
    if (config->peer_timeout == 0)
        config->peer_timeout =
            later(PEER_TIMEOUT_DEFAULT, PEER_TIMEOUT_KEEPALIVES * config->keepalive);
    if (server && config->listen_port == 0)
        config->listen_port = config->endpoint_count > 0 ? config->endpoints[0].port : DEFAULT_PORT;
    return true;
}

bool sheet_apply_client(const struct sheet *sheet, struct config *server,
                        struct config_client *client, struct error *error)
{
    return apply(sheet, SHEET_CLIENT, server, client, error);
}
