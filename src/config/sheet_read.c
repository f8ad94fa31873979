/* Turns a file's lines into entries, through inih. */
#include "pem.h"
#include "setting.h"

#include <ctype.h>
#include <ini.h>
#include <limits.h>

/* inih's line buffer is small, and fixed when the library is built. So it is shown the start of
 * each line, and the value is taken from the whole line at the place where inih found it. */
struct reader {
    struct sheet *sheet;
    const struct text *text;
    unsigned line;   /* the number of the one that inih has */
    char *shown;     /* inih's buffer */
    bool unanswered; /* that line is not empty, and inih has made no entry of it */
    bool failed;
    struct error *error;
};

/* A comment begins with # or ; at the start or after a blank, outside double quotes. */
static char *without_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at != '\0'; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            break;
        }
    }
    return text_trim(line);
}

static char *next_line(char *buffer, int size, void *context)
{
    struct reader *reader = context;
    if (reader->failed || reader->unanswered || reader->line == reader->text->line_count) {
        explicit_bzero(buffer, (size_t)size); /* a line of a key whose BEGIN was lost */
        return NULL;
    }
    const char *line = without_comment(reader->text->lines[reader->line++]);
    snprintf(buffer, (size_t)size - 1, "%s", line);
    reader->shown = buffer;
    reader->unanswered = line[0] != '\0';
    return buffer;
}

static int take_entry(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    struct reader *reader = context;
    char *line = reader->text->lines[reader->line - 1];
    if (!value || key[0] == '\0')
        return false;
    line[strlen(key)] = '\0';
    struct entry entry = {text_lower(line), text_trim(line + (value - reader->shown)), ENTRY_FILE,
                          reader->line};
    reader->unanswered = false;
    reader->failed = !sheet_append(reader->sheet, &entry, reader->error);
    return !reader->failed;
}

/* The line is not quoted in the message, since it may be part of a private key. */
static bool refuse_line(const struct text *text, unsigned number, struct error *error)
{
    const char *cause = text->lines[number - 1][0] == '['
                            ? "this file has no [sections]; remove the header"
                            : "neither 'key = value', a comment, nor inside a PEM block";
    return fail_usage(error, "%s:%u: %s", text->path, number, cause);
}

static bool check_format(const struct sheet *sheet, const struct entry *format, struct error *error)
{
    unsigned long number;
    if (strcmp(format->value, SHEET_FORMAT) == 0)
        return true;
    if (parse_number(format->value, 2, ULONG_MAX, &number))
        error_set(error, EXIT_USAGE, "this version reads format " SHEET_FORMAT "; upgrade dtlsvpn");
    else
        error_set(error, EXIT_USAGE, "must be " SHEET_FORMAT);
    return sheet_blame(sheet, format, error);
}

static bool parse(struct sheet *sheet, const struct text *text, struct error *error)
{
    struct reader reader = {.sheet = sheet, .text = text, .error = error};
    if (ini_parse_stream(next_line, &reader, take_entry, &reader) < 0)
        return fail(error, "out of memory");
    if (reader.failed)
        return false;

    /* A newer format comes first, as the likely cause of anything else. */
    const struct entry *format = sheet_find(sheet, "format", NULL);
    if (format && !check_format(sheet, format, error))
        return false;
    if (reader.unanswered)
        return refuse_line(text, reader.line, error);
    return format || fail_usage(error,
                                "%s:1: the line 'format = " SHEET_FORMAT
                                "' is missing; is this a dtlsvpn file?",
                                text->path);
}

bool sheet_parse(struct sheet *sheet, const char *path, struct bytes content, struct pem_file *pem,
                 struct error *error)
{
    *sheet = (struct sheet){.path = path};
    *pem = (struct pem_file){0};
    struct text text;
    bool done =
        (content.data ? text_copy(&text, path, content, error) : text_read(&text, path, error)) &&
        pem_take(pem, &text, error) && parse(sheet, &text, error);
    text_free(&text);
    return done;
}

bool sheet_read(struct sheet *sheet, const char *path, struct pem_file *pem, struct error *error)
{
    return sheet_parse(sheet, path, (struct bytes){0}, pem, error);
}
