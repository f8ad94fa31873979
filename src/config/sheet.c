/* Keeps a sheet's entries, and writes them out. */
#include "setting.h"
#include "text.h"

#include <stdlib.h>

enum { ENTRIES_AT_FIRST = 8 };

static const char list_separators[] = ", \t\"'";

/* `entry` with `size` bytes at `value` for its value. */
static bool push(struct sheet *sheet, struct entry entry, const char *value, size_t size,
                 struct error *error)
{
    if (sheet->count == sheet->capacity) {
        size_t capacity = MAX(2 * sheet->capacity, ENTRIES_AT_FIRST);
        struct entry *entries = reallocarray(sheet->entries, capacity, sizeof *entries);
        if (!entries)
            return fail(error, "out of memory");
        sheet->entries = entries;
        sheet->capacity = capacity;
    }
    entry.key = strdup(entry.key);
    entry.value = strndup(value, size);
    if (!entry.key || !entry.value) {
        free(entry.key);
        free(entry.value);
        return fail(error, "out of memory");
    }
    sheet->entries[sheet->count++] = entry;
    return true;
}

bool sheet_append(struct sheet *sheet, const struct entry *entry, struct error *error)
{
    const struct setting *setting = setting_find(entry->key, SHEET_ANY);
    const char *value = entry->value;
    size_t size = strlen(value);
    if (!setting || !setting->list) {
        size_t quote = size >= 2 && strchr("\"'", value[0]) && value[size - 1] == value[0];
        return push(sheet, *entry, value + quote, size - 2 * quote, error);
    }
    for (;; value += size) {
        value += strspn(value, list_separators);
        size = strcspn(value, list_separators);
        if (size == 0)
            return true;
        if (!push(sheet, *entry, value, size, error))
            return false;
    }
}

bool sheet_add(struct sheet *sheet, const char *key, const char *value, struct error *error)
{
    size_t count = sheet->count;
    struct entry entry = {(char *)key, (char *)value, ENTRY_OPTION, 0};
    return sheet_append(sheet, &entry, error) &&
           (sheet->count > count || fail_usage(error, "--%s needs a value", key));
}

static void forget_file_entries(struct sheet *sheet, const char *key)
{
    size_t kept = 0;
    for (size_t i = 0; i < sheet->count; i++) {
        struct entry entry = sheet->entries[i];
        if (entry.origin == ENTRY_FILE && strcmp(entry.key, key) == 0) {
            free(entry.key);
            free(entry.value);
        } else {
            sheet->entries[kept++] = entry;
        }
    }
    sheet->count = kept;
}

bool sheet_override(struct sheet *sheet, const char *assignment, struct error *error)
{
    size_t key_size = strcspn(assignment, "=");
    if (key_size == 0 || assignment[key_size] == '\0')
        return fail_usage(error, "--set %s: must be KEY=VALUE", assignment);
    char *copy = strdup(assignment);
    if (!copy)
        return fail(error, "out of memory");
    copy[key_size] = '\0';
    struct entry entry = {text_lower(text_trim(copy)), text_trim(copy + key_size + 1),
                          ENTRY_OVERRIDE, 0};
    forget_file_entries(sheet, entry.key);
    bool done = strcmp(entry.key, "format") != 0
                    ? sheet_append(sheet, &entry, error)
                    : fail_usage(error, "--set %s: only the file can say its format", assignment);
    free(copy);
    return done;
}

const struct entry *sheet_find(const struct sheet *sheet, const char *key,
                               const struct entry *previous)
{
    for (size_t i = previous ? (size_t)(previous - sheet->entries) + 1 : 0; i < sheet->count; i++) {
        if (strcmp(sheet->entries[i].key, key) == 0)
            return &sheet->entries[i];
    }
    return NULL;
}

bool sheet_blame(const struct sheet *sheet, const struct entry *entry, struct error *error)
{
    switch (entry->origin) {
    case ENTRY_FILE:
        error_prefix(error, "%s:%u: %.40s = %.100s", sheet->path, entry->line, entry->key,
                     entry->value);
        break;
    case ENTRY_OVERRIDE:
        error_prefix(error, "--set %.40s=%.100s", entry->key, entry->value);
        break;
    case ENTRY_OPTION:
        error_prefix(error, "--%s %.100s", entry->key, entry->value);
        break;
    }
    return false;
}

static void write_comment(const char *text, FILE *out)
{
    while (*text != '\0') {
        size_t size = strcspn(text, "\n");
        fprintf(out, "# %.*s\n", (int)size, text);
        text += size + (text[size] == '\n');
    }
}

void sheet_write(const struct sheet *sheet, enum sheet_kind kind, FILE *out)
{
    for (const struct setting *setting = settings; setting->key; setting++) {
        if (!(setting->kinds & kind))
            continue;
        fputc('\n', out);
        write_comment(setting->help, out);
        const struct entry *entry = sheet_find(sheet, setting->key, NULL);
        if (!entry)
            fprintf(out, "#%s = %s\n", setting->key,
                    setting->fallback ? setting->fallback : setting->example);
        for (; entry; entry = sheet_find(sheet, setting->key, entry))
            fprintf(out, "%s = %s\n", entry->key, entry->value);
    }
}

void sheet_free(struct sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++) {
        free(sheet->entries[i].key);
        free(sheet->entries[i].value);
    }
    free(sheet->entries);
    *sheet = (struct sheet){0};
}
