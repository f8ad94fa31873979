/* Writes a file again with some settings changed, and all its other lines and comments. */
#include "pem.h"
#include "settings_table.h"

struct edit {
    const struct ini *before;
    const struct ini *after;
    enum ini_kind kind;
    const struct text *text; /* a line that is left out is NULL */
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

static bool begins_with(const char *line, const char *start)
{
    return line && strncmp(line, start, strlen(start)) == 0;
}

static bool is_layer_mark(const char *line)
{
    return begins_with(line, INI_LAYER_MARK) && strlen(line) == strlen(INI_LAYER_MARK "1");
}

/* The number of the line "#KEY = EXAMPLE" that ini_write() has left, or else of the last line with
 * anything in it before the PEM blocks. */
static unsigned place_for(const struct text *text, const char *key)
{
    unsigned last = 1;
    for (unsigned i = 0; i < text->line_count; i++) {
        const char *line = text->lines[i];
        if (!line || is_layer_mark(line) || begins_with(line, "-----BEGIN "))
            break;
        if (line[0] == '#' && begins_with(line + 1, key) &&
            begins_with(line + 1 + strlen(key), " ="))
            return i + 1;
        last = line[0] != '\0' ? i + 1 : last;
    }
    return last;
}

/* With the empty lines and the layer's mark before it, unless a CA's block needs that mark. */
static void drop_block(struct text *text, const struct pem_block *block)
{
    unsigned first = block->line - 1, end = first + 1;
    while (!begins_with(text->lines[end - 1], "-----END "))
        end++;
    bool mark_is_needed = false;
    for (unsigned i = end; i < text->line_count && !is_layer_mark(text->lines[i]); i++)
        mark_is_needed |= begins_with(text->lines[i], "-----BEGIN TRUSTED ");
    while (!mark_is_needed && first > 0 && text->lines[first - 1] &&
           (text->lines[first - 1][0] == '\0' || is_layer_mark(text->lines[first - 1])))
        first--;
    while (first < end)
        text->lines[first++] = NULL;
}

static void write_values(const struct edit *edit, const char *key)
{
    ini_write_values(edit->after, setting_find(key, edit->kind), key, edit->out);
}

static void write_line(const struct edit *edit, unsigned number)
{
    char *line = edit->text->lines[number - 1];
    if (!line)
        return;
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

bool ini_parse_settings(struct ini *ini, const char *path, struct bytes content,
                        struct error *error)
{
    struct pem_file pem;
    bool done = ini_parse(ini, path, content, &pem, error);
    pem_free(&pem);
    return done;
}

bool ini_read_settings(struct ini *ini, const char *path, struct error *error)
{
    return ini_parse_settings(ini, path, (struct bytes){0}, error);
}

bool ini_write_edited(const struct ini_edit *wanted, FILE *out, struct error *error)
{
    const char *path = wanted->ini->path;
    struct ini before;
    struct pem_file pem;
    struct text text = {0};
    bool done = ini_parse(&before, path, wanted->content, &pem, error) &&
                (wanted->content.data ? text_copy(&text, path, wanted->content, error)
                                      : text_read(&text, path, error));
    for (enum pem_kind kind = 0; done && wanted->drops_keys && kind < PEM_IDENTITY_KINDS; kind++)
        for (size_t i = 0; i < pem.blocks[kind].count; i++)
            drop_block(&text, &pem.blocks[kind].items[i]);
    pem_free(&pem);
    struct edit edit = {&before, wanted->ini, wanted->kind, &text, out};
    for (unsigned number = 1; done && number <= text.line_count; number++) {
        write_line(&edit, number);
        write_new_settings(&edit, number);
    }
    text_free(&text);
    ini_free(&before);
    return done;
}
