/* Writing text that came from elsewhere, for people to read. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <stdio.h>

enum { TABLE_COLUMNS_MAX = 8 };

/* Like fputs(), with `?` for each control character, so that no text can drive a terminal. */
void output_text(const char *text, FILE *out);
/* The same for only the first byte or control character of a non-empty text. Returns the rest. */
const char *output_next(const char *text, FILE *out);

/* Writes `word` so that a shell reads it back as one word. */
void output_shell_word(const char *word, FILE *out);

/* Fails if anything written to standard output was lost. */
MUST_CHECK bool output_flush(struct error *error);

/* Rows of cells in aligned columns. */
struct table {
    FILE *out; /* NULL while the columns are measured */
    const char *indent;
    size_t widths[TABLE_COLUMNS_MAX];
};

/* Calls `rows` twice, to measure and then to print. It calls table_row() for each row. */
void table_print(FILE *out, const char *indent, void (*rows)(struct table *, const void *),
                 const void *context);

/* `cells` ends with NULL. */
void table_row(struct table *table, const char *const *cells);
