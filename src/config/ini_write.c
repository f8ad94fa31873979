/* Writes settings to a file, each under a comment that explains it. */
#include "settings_table.h"

static void write_comment(const char *text, FILE *out)
{
    while (*text != '\0') {
        size_t size = strcspn(text, "\n");
        fprintf(out, "# %.*s\n", (int)size, text);
        text += size + (text[size] == '\n');
    }
}

void ini_write_values(const struct ini *ini, const struct setting *setting, const char *key,
                      FILE *out)
{
    const struct entry *entry = ini_find(ini, key, NULL);
    /* A path can hold what would begin a comment. */
    fprintf(out, strpbrk(entry->value, "#; ") ? "%s = \"%s\"" : "%s = %s", key, entry->value);
    while ((entry = ini_find(ini, key, entry))) {
        if (setting->one_line)
            fprintf(out, ", %s", entry->value);
        else
            fprintf(out, "\n%s = %s", key, entry->value);
    }
}

static void write_setting(const struct ini *ini, const struct setting *setting, const char *key,
                          FILE *out)
{
    if (setting->unlisted && !ini_find(ini, key, NULL))
        return;
    fputc('\n', out);
    write_comment(setting->help, out);
    if (ini_find(ini, key, NULL))
        ini_write_values(ini, setting, key, out);
    else
        fprintf(out, "#%s = %s", key,
                setting->default_text ? setting->default_text : setting->example);
    fputc('\n', out);
}

/* What belongs to no layer is written with the outermost. */
static bool belongs(const struct setting *setting, const struct config *config, size_t layer)
{
    return setting->not_applicable ? !setting->not_applicable(&config->layers[layer]) : layer == 0;
}

void ini_write(const struct ini *ini, enum ini_kind kind, const struct config *config, FILE *out)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        if (i > 0)
            fprintf(out, "\n# Layer %zu: %s\n", i + 1, suite_setting(config->layers[i].suite).text);
        for (const struct setting *setting = settings; setting->key; setting++) {
            if ((setting->kinds & kind) && belongs(setting, config, i))
                write_setting(ini, setting, ini_key(setting->key, i).text, out);
        }
    }
}
