/* Writes a file again with some settings changed, and all its other lines and comments. */
#include "pem.h"
#include "settings_table.h"

struct edit {
    const struct ini *before;
    const struct ini *after;
    enum ini_kind kind;
    const struct text *text;
    FILE *out;
};

static bool has_changed(const struct edit *edit, const char *key)
{
    const struct entry *a = NULL, *b = NULL;
    do {
        a = ini_find(edit->before, key, a);
        b = ini_find(edit->after, key, b);
    } while (a && b && strcmp(a->value, b->value) == 0);
    return a || b;
}

static const struct entry *entry_on_line(const struct ini *ini, unsigned number)
{
    for (size_t i = 0; i < ini->count; i++) {
        if (ini->entries[i].line == number)
            return &ini->entries[i];
    }
    return NULL;
}

/* The number of the line "#KEY = EXAMPLE" that ini_write() has left, or else of the last line. */
static unsigned place_for(const struct text *text, const char *key)
{
    size_t size = strlen(key);
    for (unsigned i = 0; i < text->line_count; i++) {
        const char *line = text->lines[i];
        if (line[0] == '#' && strncmp(line + 1, key, size) == 0 &&
            strncmp(line + 1 + size, " =", 2) == 0)
            return i + 1;
    }
    return text->line_count;
}

static void write_values(const struct edit *edit, const char *key)
{
    ini_write_values(edit->after, setting_find(key, edit->kind), key, edit->out);
}

static void write_line(const struct edit *edit, unsigned number)
{
    char *line = edit->text->lines[number - 1];
    const struct entry *old = entry_on_line(edit->before, number);
    if (!old || !has_changed(edit, old->key)) {
        fprintf(edit->out, "%s\n", line);
        return;
    }
    const char *comment = ini_find_comment(line);
    bool takes_values =
        old == ini_find(edit->before, old->key, NULL) && ini_find(edit->after, old->key, NULL);
    if (takes_values)
        write_values(edit, old->key);
    if (comment)
        fprintf(edit->out, "%s%s", takes_values ? " " : "", comment);
    if (takes_values || comment)
        fputc('\n', edit->out);
}

static void write_new_settings(const struct edit *edit, unsigned after_line)
{
    for (size_t i = 0; i < edit->after->count; i++) {
        const struct entry *entry = &edit->after->entries[i];
        if (entry->origin != ENTRY_FILE && entry == ini_find(edit->after, entry->key, NULL) &&
            !ini_find(edit->before, entry->key, NULL) &&
            place_for(edit->text, entry->key) == after_line) {
            write_values(edit, entry->key);
            fputc('\n', edit->out);
        }
    }
}

bool ini_read_settings(struct ini *ini, const char *path, struct error *error)
{
    struct pem_file pem;
    bool done = ini_read(ini, path, &pem, error);
    pem_free(&pem);
    return done;
}

bool ini_write_edited(const struct ini *ini, enum ini_kind kind, FILE *out, struct error *error)
{
    struct ini before;
    struct text text = {0};
    bool done = ini_read_settings(&before, ini->path, error) && text_read(&text, ini->path, error);
    struct edit edit = {&before, ini, kind, &text, out};
    for (unsigned number = 1; done && number <= text.line_count; number++) {
        write_line(&edit, number);
        write_new_settings(&edit, number);
    }
    text_free(&text);
    ini_free(&before);
    return done;
}
