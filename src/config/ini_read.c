/* Turns a file's lines into entries. */
#include "pem.h"
#include "settings_table.h"

#include <ctype.h>
#include <limits.h>

/* A comment begins with # or ; at the start or after a blank, outside double quotes. */
char *ini_find_comment(char *line)
{
    bool quoted = false;
    for (char *at = line; *at != '\0'; at++) {
        quoted ^= *at == '"';
        if (!quoted && strchr("#;", *at) && (at == line || isblank((unsigned char)at[-1])))
            return at;
    }
    return NULL;
}

static char *without_comment(char *line)
{
    char *comment = ini_find_comment(line);
    if (comment)
        *comment = '\0';
    return text_trim(line);
}

/* Stops at the first line that is no setting, and gives its number in `stray`. */
static bool take_lines(struct ini *ini, const struct text *text, unsigned *stray,
                       struct error *error)
{
    for (unsigned number = 1; number <= text->line_count; number++) {
        char *line = without_comment(text->lines[number - 1]);
        size_t key_size = strcspn(line, "=:");
        if (line[0] == '\0')
            continue;
        if (line[0] == '[' || key_size == 0 || line[key_size] == '\0') {
            *stray = number;
            break;
        }
        line[key_size] = '\0';
        struct entry entry = {text_lower(text_trim(line)), text_trim(line + key_size + 1),
                              ENTRY_FILE, number};
        if (!ini_append(ini, &entry, error))
            return false;
    }
    return true;
}

/* The line is not quoted in the message, since it may be part of a private key. */
static bool refuse_line(const struct text *text, unsigned number, struct error *error)
{
    const char *cause = text->lines[number - 1][0] == '['
                            ? "this file has no [sections]; remove the header"
                            : "neither 'key = value', a comment, nor inside a PEM block";
    return fail_usage(error, "%s:%u: %s", text->path, number, cause);
}

static bool check_format(const struct ini *ini, const struct entry *format, struct error *error)
{
    unsigned long number;
    if (strcmp(format->value, INI_FORMAT) == 0)
        return true;
    if (parse_number(format->value, 2, ULONG_MAX, &number))
        error_set(error, EXIT_USAGE, "this version reads format " INI_FORMAT "; upgrade dtlsvpn");
    else
        error_set(error, EXIT_USAGE, "must be " INI_FORMAT);
    return ini_locate_error(ini, format, error);
}

static bool parse(struct ini *ini, const struct text *text, struct error *error)
{
    unsigned stray = 0;
    if (!take_lines(ini, text, &stray, error))
        return false;

    /* A newer format comes first, as the likely cause of anything else. */
    const struct entry *format = ini_find(ini, "format", NULL);
    if (format && !check_format(ini, format, error))
        return false;
    if (stray != 0)
        return refuse_line(text, stray, error);
    return format || fail_usage(error,
                                "%s:1: the line 'format = " INI_FORMAT
                                "' is missing; is this a dtlsvpn file?",
                                text->path);
}

bool ini_parse(struct ini *ini, const char *path, struct bytes content, struct pem_file *pem,
               struct error *error)
{
    *ini = (struct ini){.path = path};
    *pem = (struct pem_file){0};
    struct text text;
    bool done =
        (content.data ? text_copy(&text, path, content, error) : text_read(&text, path, error)) &&
        pem_take(pem, &text, error) && parse(ini, &text, error);
    text_free(&text);
    return done;
}

bool ini_read(struct ini *ini, const char *path, struct pem_file *pem, struct error *error)
{
    return ini_parse(ini, path, (struct bytes){0}, pem, error);
}
