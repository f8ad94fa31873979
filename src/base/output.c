/* Escapes, quotes and aligns text. */
#include "dtlsvpn/base/output.h"

#include <ctype.h>
#include <string.h>

enum { COLUMN_GAP = 2 };

const char *output_next(const char *text, FILE *out)
{
    const unsigned char *at = (const unsigned char *)text;
    bool c1_control = at[0] == 0xc2 && (at[1] & 0xe0) == 0x80;
    fputc(c1_control || iscntrl(*at) ? '?' : *at, out);
    return text + 1 + c1_control;
}

void output_text(const char *text, FILE *out)
{
    while (*text != '\0')
        text = output_next(text, out);
}

void output_shell_word(const char *word, FILE *out)
{
    bool plain = word[0] != '\0';
    for (const char *at = word; *at != '\0'; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("/._-@+:,", *at));
    if (plain) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    while (*word != '\0') {
        fputs(*word == '\'' ? "'\\'" : "", out);
        word = output_next(word, out);
    }
    fputc('\'', out);
}

bool output_flush(struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail(error, "cannot write to standard output: %m");
}

void table_print(FILE *out, const char *indent, void (*rows)(struct table *, const void *),
                 const void *context)
{
    struct table table = {.indent = indent};
    rows(&table, context);
    table.out = out;
    rows(&table, context);
}

void table_row(struct table *table, const char *const *cells)
{
    if (table->out)
        fputs(table->indent, table->out);
    for (size_t i = 0; i < TABLE_COLUMNS_MAX && cells[i]; i++) {
        size_t size = strlen(cells[i]);
        table->widths[i] = MAX(table->widths[i], size);
        if (!table->out)
            continue;
        output_text(cells[i], table->out);
        if (cells[i + 1])
            fprintf(table->out, "%*s", (int)(table->widths[i] - size + COLUMN_GAP), "");
        else
            fputc('\n', table->out);
    }
}
