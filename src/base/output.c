/* Escapes, quotes and aligns text. */
#include "dtlsvpn/base/output.h"

#include <ctype.h>
#include <string.h>

enum { COLUMN_GAP = 2 };

void output_text(const char *text, FILE *out)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        bool c1_control = at[0] == 0xc2 && (at[1] & 0xe0) == 0x80;
        fputc(c1_control || iscntrl(*at) ? '?' : *at, out);
        at += c1_control;
    }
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
    for (const char *at = word; *at != '\0'; at++)
        output_text(*at == '\'' ? "'\\''" : (char[]){*at, '\0'}, out);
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
