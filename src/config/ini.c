/* Adds, finds and removes the entries of a struct ini. */
#include "settings_table.h"
#include "text.h"

#include <assert.h>
#include <stdlib.h>

enum { ENTRIES_AT_FIRST = 8, SECRET_DIGITS_MIN = 32, KEY_SHOWN_MAX = 40 };

static const char list_separators[] = ", \t\"'";

static void free_entry(struct entry *entry)
{
    if (entry->value)
        explicit_bzero(entry->value, strlen(entry->value));
    free(entry->key);
    free(entry->value);
}

/* So that the outermost layer's settings have one spelling. */
static const char *canonical_key(const char *key)
{
    bool outermost = strstr(key, "layer1-") == key && setting_find(key, INI_ANY);
    return outermost ? setting_bare_key(key) : key;
}

/* `entry` with `size` bytes at `value` for its value. */
static bool push(struct ini *ini, struct entry entry, const char *value, size_t size,
                 struct error *error)
{
    if (ini->count == ini->capacity) {
        size_t capacity = MAX(2 * ini->capacity, ENTRIES_AT_FIRST);
        struct entry *entries = reallocarray(ini->entries, capacity, sizeof *entries);
        if (!entries)
            return fail(error, "out of memory");
        ini->entries = entries;
        ini->capacity = capacity;
    }
    entry.key = strdup(canonical_key(entry.key));
    entry.value = strndup(value, size);
    if (!entry.key || !entry.value) {
        free_entry(&entry);
        return fail(error, "out of memory");
    }
    ini->entries[ini->count++] = entry;
    return true;
}

bool ini_append(struct ini *ini, const struct entry *entry, struct error *error)
{
    const struct setting *setting = setting_find(entry->key, INI_ANY);
    const char *value = entry->value;
    size_t size = strlen(value);
    if (!setting || !setting->list || (setting->whole_lines && size > 0)) {
        size_t quote = size >= 2 && strchr("\"'", value[0]) && value[size - 1] == value[0];
        return push(ini, *entry, value + quote, size - 2 * quote, error);
    }
    if (setting->never_empty && value[strspn(value, list_separators)] == '\0')
        return push(ini, *entry, value, 0, error); /* for ini_apply() to refuse */
    for (;; value += size) {
        value += strspn(value, list_separators);
        size = strcspn(value, list_separators);
        if (size == 0)
            return true;
        if (!push(ini, *entry, value, size, error))
            return false;
    }
}

bool ini_add(struct ini *ini, const char *key, const char *value, struct error *error)
{
    size_t count = ini->count;
    struct entry entry = {(char *)key, (char *)value, ENTRY_OPTION, 0};
    return ini_append(ini, &entry, error) &&
           (ini->count > count || fail_usage(error, "--%s needs a value", key));
}

static void remove_entries(struct ini *ini, const char *key, enum entry_origin origin)
{
    size_t kept = 0;
    for (size_t i = 0; i < ini->count; i++) {
        struct entry entry = ini->entries[i];
        if (entry.origin == origin && strcmp(entry.key, key) == 0)
            free_entry(&entry);
        else
            ini->entries[kept++] = entry;
    }
    ini->count = kept;
}

void ini_remove(struct ini *ini, const char *key)
{
    for (enum entry_origin origin = ENTRY_OPTION; origin <= ENTRY_FILE; origin++)
        remove_entries(ini, key, origin);
}

bool ini_override(struct ini *ini, const char *assignment, struct error *error)
{
    size_t key_size = strcspn(assignment, "=");
    if (key_size == 0 || assignment[key_size] == '\0')
        return fail_usage(error, "--set %s: must be KEY=VALUE",
                          strchr(assignment, '@') ? "..." : assignment);
    char *copy = strdup(assignment);
    if (!copy)
        return fail(error, "out of memory");
    copy[key_size] = '\0';
    struct entry entry = {text_lower(text_trim(copy)), text_trim(copy + key_size + 1),
                          ENTRY_OVERRIDE, 0};
    remove_entries(ini, canonical_key(entry.key), ENTRY_FILE);
    bool done = strcmp(entry.key, "format") != 0
                    ? ini_append(ini, &entry, error)
                    : fail_usage(error, "--set %s: only the file can say its format", assignment);
    explicit_bzero(copy, strlen(assignment));
    free(copy);
    return done;
}

const struct entry *ini_find(const struct ini *ini, const char *key, const struct entry *previous)
{
    assert(!previous || (previous >= ini->entries && previous < ini->entries + ini->count));
    for (size_t i = previous ? (size_t)(previous - ini->entries) + 1 : 0; i < ini->count; i++) {
        if (strcmp(ini->entries[i].key, key) == 0)
            return &ini->entries[i];
    }
    return NULL;
}

bool ini_set_layers(struct ini *ini, const struct config *config, struct error *error)
{
    ini_remove(ini, "suites");
    for (size_t i = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        struct ini_key group = ini_key("group", i);
        ini_remove(ini, group.text);
        if ((layer->suite && !ini_add(ini, "suites", suite_setting(layer->suite).text, error)) ||
            (layer->group && !ini_add(ini, group.text, layer->group->name, error)))
            return false;
    }
    return true;
}

const char *ini_secret(const struct ini *ini)
{
    for (const struct entry *each = ini->entries; each < ini->entries + ini->count; each++) {
        const struct setting *setting = setting_find(each->key, INI_ANY);
        if (each->origin != ENTRY_FILE || !setting || !setting->secret)
            continue;
        if (strcmp(each->key, "proxy") != 0)
            return "the pre-shared key";
        if (strchr(each->value, '@'))
            return "the proxy's password";
    }
    return NULL;
}

/* Under any key, USER:PASSWORD@ counts as a secret. Under a mistyped key, so do a long hexadecimal
 * value, a URL, of which a comment may have taken the @, and a guess at a password setting. */
static bool may_be_secret(const struct entry *entry)
{
    const struct setting *setting = setting_find(entry->key, INI_ANY);
    const char *value = entry->value;
    if (setting)
        return setting->secret || strchr(value + strcspn(value, ":"), '@');
    return strspn(value, "0123456789abcdefABCDEF") >= SECRET_DIGITS_MIN || strchr(value, '@') ||
           strstr(value, "//") || strpbrk(entry->key, ":@") || strstr(entry->key, "pass") ||
           strcmp(setting_nearest(entry->key, INI_PROFILE).text, "proxy") == 0;
}

bool ini_locate_error(const struct ini *ini, const struct entry *entry, struct error *error)
{
    bool secret = may_be_secret(entry);
    const char *value = secret ? "..." : entry->value;
    /* Where the = is missing, the key runs on into the value. */
    int key_size = (int)MIN(strcspn(entry->key, secret ? " \t:%" : ""), (size_t)KEY_SHOWN_MAX);
    switch (entry->origin) {
    case ENTRY_FILE:
        error_prefix(error, "%s:%u: %.*s = %.100s", ini->path, entry->line, key_size, entry->key,
                     value);
        break;
    case ENTRY_OVERRIDE:
        error_prefix(error, "--set %.*s=%.100s", key_size, entry->key, value);
        break;
    case ENTRY_OPTION:
        error_prefix(error, "--%s %.100s", entry->key, value);
        break;
    }
    return false;
}

void ini_free(struct ini *ini)
{
    for (size_t i = 0; i < ini->count; i++)
        free_entry(&ini->entries[i]);
    free(ini->entries);
    *ini = (struct ini){0};
}
