/* A text file as lines, whichever way an editor or a mail program saved it. */
#pragma once

#include "dtlsvpn/base/error.h"

struct text {
    const char *path;
    char **lines; /* UTF-8, without blanks at either end; line N is lines[N - 1] */
    unsigned line_count;
    bool exposed; /* users other than its owner can read the file */
    struct span storage;
};

/* Takes UTF-8, or UTF-16 with a byte order mark, and any line ending. Keeps `path`.
 * Call text_free() after a failure too. */
MUST_CHECK bool text_read(struct text *text, const char *path, struct error *error);

/* Only the ASCII characters of a file, to see what it says when it is not even valid text. */
MUST_CHECK bool text_read_ascii(struct text *text, const char *path, struct error *error);

/* The two halves of text_read(): the bytes into `storage`, with a spare zero after them; and those
 * into lines. */
MUST_CHECK bool text_load(struct text *text, const char *path, struct error *error);
MUST_CHECK bool text_decode(struct text *text, struct error *error);

/* text_read() with a copy of `content` for what the file holds. */
MUST_CHECK bool text_copy(struct text *text, const char *path, struct bytes content,
                          struct error *error);

/* Wipes the content, which may hold a private key. Accepts a zeroed text. */
void text_free(struct text *text);

/* Cuts blanks off the end of `string`, and returns its first character that is not one. */
char *text_trim(char *string);

/* Puts `string` in lower case, and returns it. */
char *text_lower(char *string);

/* `name` as seen from the folder of `file`, which may be NULL; to be freed. NULL without memory. */
char *text_path_beside(const char *file, const char *name);

/* A search for what a mistyped word was meant to be. Starts zeroed but for `typed`. */
struct nearest {
    const char *typed;
    const char *word; /* the best so far */
    unsigned distance;
};

/* Keeps `word` if it is spelled more like the typed one than any before it, whatever the case. */
void nearest_consider(struct nearest *nearest, const char *word);
