/* Reads a file, decodes it and cuts it into lines, leaving no copy of it behind. */
#include "text.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/config/file_check.h"
#include "dtlsvpn/config/file_snapshot.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORD_LENGTH_MAX = 32 };

static const char utf8_byte_order_mark[] = "\xef\xbb\xbf";
static const char utf8_no_break_space[] = "\xc2\xa0";

static void wipe(struct span span)
{
    if (span.data)
        explicit_bzero(span.data, span.size);
    free(span.data);
}

/* The buffer never grows, since realloc() would leave copies. It ends in a spare zero byte. */
static bool read_all(struct text *text, int fd, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail(error, "%s: %m", text->path);
    bool regular = S_ISREG(status.st_mode);
    text->exposed = regular && (status.st_mode & (S_IRGRP | S_IROTH));

    size_t most = regular ? (size_t)MIN(status.st_size, CONFIG_FILE_MAX) : CONFIG_FILE_MAX;
    struct span *content = &text->storage;
    content->data = calloc(most + 2, 1);
    if (!content->data)
        return fail(error, "out of memory");
    while (content->size <= most) {
        ssize_t size = read(fd, content->data + content->size, most + 1 - content->size);
        if (size == 0)
            return true;
        if (size < 0 && errno != EINTR)
            return fail_usage(error, "%s: %m", text->path);
        content->size += (size_t)MAX(size, 0);
    }
    if (most < CONFIG_FILE_MAX)
        return fail(error, "%s: the file grew while it was read; try again", text->path);
    return fail_usage(error, "%s: too large: the limit is %d bytes", text->path, CONFIG_FILE_MAX);
}

static bool refuse_bytes(const struct text *text, const char *end, const char *cause,
                         struct error *error)
{
    unsigned line = 1;
    for (const char *at = (const char *)text->storage.data; at < end; at++)
        line += *at == '\n';
    return fail_usage(error,
                      "%s:%u: %s, so this is not text in UTF-8, or in UTF-16 with a byte order "
                      "mark; save it as UTF-8, or if it is sealed, unseal it",
                      text->path, line, cause);
}

/* Makes `storage` UTF-8. It is UTF-16 if it says so by its mark, as Windows writes it. */
static bool convert(struct text *text, struct error *error)
{
    struct span raw = text->storage;
    bool marked = memcmp(raw.data, "\xff\xfe", 2) == 0 || memcmp(raw.data, "\xfe\xff", 2) == 0;
    iconv_t converter = iconv_open("UTF-8", marked ? "UTF-16" : "UTF-8");
    if ((intptr_t)converter == -1)
        return fail(error, "%s: cannot decode it: %m", text->path);
    size_t in_left = raw.size, out_left = 2 * raw.size;
    char *in = (char *)raw.data, *start = calloc(out_left + 1, 1), *out = start;
    if (!start) {
        iconv_close(converter);
        return fail(error, "out of memory");
    }
    bool valid = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;
    text->storage = (struct span){(uint8_t *)start, (size_t)(out - start)};

    /* The file may hold a key, and only more input overwrites the converter's own copy. */
    explicit_bzero(raw.data, raw.size);
    in = out = (char *)raw.data;
    iconv(converter, &in, &(size_t){raw.size}, &out, &(size_t){raw.size});
    iconv_close(converter);
    free(raw.data);

    const char *zero = memchr(start, '\0', text->storage.size);
    if (zero)
        return refuse_bytes(text, zero, "a zero byte", error);
    return valid || refuse_bytes(text, start + text->storage.size, "an invalid character", error);
}

/* LF, CR, CRLF, or the CRCRLF of a file that was converted twice. */
static size_t line_ending_size(const char *at)
{
    if (strncmp(at, "\r\r\n", 3) == 0)
        return 3;
    return strncmp(at, "\r\n", 2) == 0 ? 2 : 1;
}

/* Mail programs indent with no-break spaces, and joined files have a mark in the middle. */
static void blank_out(char *line, const char *invisible)
{
    for (char *at = line; (at = strstr(at, invisible));)
        memset(at, ' ', strlen(invisible));
}

static bool split_lines(struct text *text, struct error *error)
{
    char *at = (char *)text->storage.data;
    const char *end = at + strlen(at);
    size_t most = 1;
    for (const char *c = at; c < end; c++)
        most += *c == '\n' || *c == '\r';
    text->lines = calloc(most, sizeof *text->lines);
    if (!text->lines)
        return fail(error, "out of memory");

    while (at < end) {
        char *line = at;
        char *ending = line + strcspn(line, "\r\n");
        at = ending + line_ending_size(ending);
        *ending = '\0';
        blank_out(line, utf8_byte_order_mark);
        blank_out(line, utf8_no_break_space);
        text->lines[text->line_count++] = text_trim(line);
    }
    return true;
}

static bool take_copy(struct text *text, const char *path, struct bytes content,
                      struct error *error)
{
    *text = (struct text){.path = path, .storage = {calloc(content.size + 2, 1), content.size}};
    if (!text->storage.data)
        return fail(error, "out of memory");
    memcpy(text->storage.data, content.data, content.size);
    return true;
}

bool text_load(struct text *text, const char *path, struct error *error)
{
    const struct snapshot_file *known = snapshot_find(path);
    if (known) {
        bool done = take_copy(text, path, (struct bytes){known->content, known->size}, error);
        text->exposed = known->exposed;
        return done;
    }
    *text = (struct text){.path = path};
    if (!file_check_before_read(path, error))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_usage(error, "%s: %m%s", path, errno == EACCES ? "; try with sudo" : "");
    bool done = read_all(text, fd, error);
    close(fd);
    if (done)
        snapshot_add(path, text->storage.data, text->storage.size, text->exposed);
    return done;
}

bool text_decode(struct text *text, struct error *error)
{
    return convert(text, error) && split_lines(text, error);
}

bool text_read(struct text *text, const char *path, struct error *error)
{
    return text_load(text, path, error) && text_decode(text, error);
}

bool text_read_ascii(struct text *text, const char *path, struct error *error)
{
    if (!text_load(text, path, error))
        return false;
    struct span *bytes = &text->storage;
    size_t kept = 0;
    for (size_t i = 0; i < bytes->size; i++) {
        uint8_t byte = bytes->data[i];
        bytes->data[i] = 0;
        if (byte != 0 && isascii(byte))
            bytes->data[kept++] = byte;
    }
    return split_lines(text, error);
}

bool text_copy(struct text *text, const char *path, struct bytes content, struct error *error)
{
    snapshot_add(path, content.data, content.size, false);
    return take_copy(text, path, content, error) && text_decode(text, error);
}

void text_free(struct text *text)
{
    wipe(text->storage);
    free(text->lines);
    *text = (struct text){0};
}

char *text_trim(char *string)
{
    size_t size = strlen(string);
    while (size > 0 && isspace((unsigned char)string[size - 1]))
        string[--size] = '\0';
    while (isspace((unsigned char)*string))
        string++;
    return string;
}

char *text_lower(char *string)
{
    for (char *at = string; *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return string;
}

char *text_path_beside(const char *file, const char *name)
{
    if (!file)
        return strdup(name);
    const char *slash = strrchr(file, '/');
    int folder_size = slash && name[0] != '/' ? (int)(slash - file) + 1 : 0;
    char *path;
    return asprintf(&path, "%.*s%s", folder_size, file, name) < 0 ? NULL : path;
}

/* Levenshtein's, one row of the matrix at a time. */
static unsigned edit_distance(const char *typed, const char *word)
{
    size_t size = strnlen(word, WORD_LENGTH_MAX);
    unsigned row[WORD_LENGTH_MAX + 1];
    for (unsigned i = 0; i < COUNT_OF(row); i++)
        row[i] = i;
    for (; *typed != '\0'; typed++) {
        unsigned diagonal = row[0]++;
        for (size_t i = 1; i <= size; i++) {
            unsigned replaced = diagonal + (strncasecmp(typed, &word[i - 1], 1) != 0);
            unsigned inserted = MIN(row[i], row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = MIN(replaced, inserted);
        }
    }
    return row[size];
}

void nearest_consider(struct nearest *nearest, const char *word)
{
    bool cut_short = strncasecmp(nearest->typed, word, strlen(nearest->typed)) == 0;
    unsigned distance = cut_short ? 0 : edit_distance(nearest->typed, word);
    if (!nearest->word || distance < nearest->distance)
        *nearest = (struct nearest){nearest->typed, word, distance};
}
