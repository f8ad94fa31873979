/* Knows the privileged settings, and where a file may have them. */
#include "dtlsvpn/config/privileged_settings.h"

#include "pem.h"

#include "dtlsvpn/config/authorities.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const hook_setting_keys[HOOK_COUNT] = {
    [HOOK_UP] = "on-up", [HOOK_DOWN] = "on-down", [HOOK_HANDOVER] = "on-handover"};

/* By the folder that is named, not by where a symbolic link leads: hooks are found from there. */
static bool is_in_system_folder(const char *path)
{
    char *here = text_path_beside(path, ".");
    char *folder = here ? realpath(here, NULL) : NULL;
    char *system = realpath(CONFIG_DEFAULT_DIRECTORY, NULL);
    size_t size = system ? strlen(system) : 0;
    bool inside = folder && system && strncmp(folder, system, size) == 0 &&
                  (folder[size] == '\0' || folder[size] == '/');
    free(here);
    free(folder);
    free(system);
    return inside;
}

/* `role` alone proves nothing: a file that is sent as laptop.conf can say what it likes. */
static bool is_own_server_file(const char *path, const struct config *config)
{
    const char *slash = strrchr(path, '/');
    struct stat status;
    return config->role == ROLE_SERVER && strcmp(slash ? slash + 1 : path, "server.conf") == 0 &&
           lstat(path, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid());
}

bool config_is_installed(const char *path, const struct config *config)
{
    return is_in_system_folder(path) || is_own_server_file(path, config);
}

bool tcti_is_local_tpm(const char *tcti)
{
    static const char device[] = "device:/dev/tpm";
    if (!tcti || strcmp(tcti, "device") == 0 || strcmp(tcti, "tabrmd") == 0)
        return true;
    if (strncmp(tcti, device, strlen(device)) != 0)
        return false;
    const char *rest = tcti + strlen(device);
    return rest[strspn(rest, "rm0123456789")] == '\0';
}

/* Accepts NULL for a value that is not set. */
static bool check_setting(const struct ini *given, const char *key, const char *value,
                          const char *effect, struct error *error)
{
    return !value || ini_find(given, key, NULL) ||
           fail_usage(error, "'%s' would %s %.200s", key, effect, value);
}

bool privileged_settings_check(const struct config *config, const char *const *overrides,
                               size_t override_count, struct error *error)
{
    struct ini given = {0};
    bool done = true;
    for (size_t i = 0; done && i < override_count; i++)
        done = ini_override(&given, overrides[i], error);
    for (size_t i = 0; done && i < HOOK_COUNT; i++)
        done = check_setting(&given, hook_setting_keys[i], config->hooks[i],
                             "have root run the hook", error);
    done = done &&
           check_setting(&given, "control-group", config->control_group,
                         "give control of the daemon to the group", error) &&
           (tcti_is_local_tpm(config->tcti) ||
            check_setting(&given, "tcti", config->tcti, "have root write to", error));
    ini_free(&given);
    return done;
}

static bool is_privileged(const struct entry *entry)
{
    for (size_t i = 0; i < HOOK_COUNT; i++)
        if (strcmp(entry->key, hook_setting_keys[i]) == 0)
            return true;
    return strcmp(entry->key, "control-group") == 0 ||
           (strcmp(entry->key, "tcti") == 0 && !tcti_is_local_tpm(entry->value));
}

const struct entry *privileged_settings_next(const struct ini *ini, const struct entry *previous)
{
    for (size_t i = previous ? (size_t)(previous - ini->entries) + 1 : 0; i < ini->count; i++)
        if (is_privileged(&ini->entries[i]))
            return &ini->entries[i];
    return NULL;
}

bool ini_parse_for_import(struct ini *ini, const char *path, struct bytes content,
                          const struct config *config, bool *changed, struct error *error)
{
    struct pem_file pem;
    bool done = ini_parse(ini, path, content, &pem, error);
    pem_free(&pem);
    for (size_t i = 0; done && i < config->layer_count; i++) {
        size_t count = ini->count;
        ini_remove(ini, ini_key("certificate", i).text);
        ini_remove(ini, ini_key("key", i).text);
        ini_remove(ini, ini_key("key-passphrase-file", i).text);
        *changed |= ini->count < count || config->ca_files[i];
        ini_remove(ini, ini_key("ca", i).text);
        done = !config->layers[i].authorities ||
               ini_add(ini, ini_key("ca", i).text, AUTHORITIES_INLINE, error);
    }
    return done;
}
