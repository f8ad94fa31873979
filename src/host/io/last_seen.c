/* The file has a heading, and then a line "ID TIME CERTIFICATE-EXPIRES" for each client seen. */
#include "dtlsvpn/host/io/last_seen.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/host/io/control_folder.h"
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static const char heading[] = "dtlsvpn last-seen 1\n";

uint64_t last_seen_id(const struct credentials *credentials)
{
    const struct pin *pin = &credentials->pins[0];
    struct reader reader = reader_of((struct bytes){pin->bytes, sizeof pin->bytes});
    return read_number(&reader, sizeof(uint64_t)) ^ (uint64_t)credentials->issued_from;
}

static int compare_ids(const void *first, const void *second)
{
    const struct last_seen *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

void last_seen_sort(struct last_seen_table *table)
{
    if (table->count > 0)
        qsort(table->items, table->count, sizeof *table->items, compare_ids);
}

struct last_seen *last_seen_find(const struct last_seen_table *table, uint64_t id)
{
    struct last_seen key = {.id = id};
    return table->count > 0 ? bsearch(&key, table->items, table->count, sizeof key, compare_ids)
                            : NULL;
}

struct last_seen_path last_seen_path(const char *config_file)
{
    struct last_seen_path path;
    snprintf(path.text, sizeof path.text, "%s/%s.seen", folder_state(),
             profile_tag_of(config_file).text);
    return path;
}

/* Reading */

static bool parse_line(const char *line, struct last_seen *seen)
{
    char *end;
    seen->id = strtoull(line, &end, 16);
    bool has_id = end == line + 2 * sizeof seen->id;
    seen->time = strtoll(end, &end, 10);
    seen->certificate_expires = strtoll(end, &end, 10);
    return has_id && *end == '\n' && seen->time > 0 && seen->time <= LAST_SEEN_TIME_MAX &&
           seen->certificate_expires >= 0 && seen->certificate_expires <= LAST_SEEN_TIME_MAX;
}

static bool read_lines(FILE *in, struct last_seen_table *table, struct error *error)
{
    char line[64];
    if (!fgets(line, sizeof line, in) || strcmp(line, heading) != 0)
        return fail(error, "it is damaged, or of a later version");
    table->items = reallocarray(NULL, CLIENTS_MAX, sizeof *table->items);
    if (!table->items)
        return fail(error, "out of memory");
    size_t lines = 0;
    for (; lines < CLIENTS_MAX && fgets(line, sizeof line, in); lines++)
        table->count += parse_line(line, &table->items[table->count]);
    last_seen_sort(table);
    return (table->count == lines && !ferror(in)) || fail(error, "a part of it is damaged");
}

bool last_seen_read(const char *path, struct last_seen_table *table, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    FILE *in = fd >= 0 ? fdopen(fd, "r") : NULL;
    bool done = in ? read_lines(in, table, error) : fail(error, "%m");
    if (in)
        fclose(in);
    else if (fd >= 0)
        close(fd);
    if (!done)
        error_prefix(error, "cannot read %s", path);
    return done;
}

/* Writing */

/* A time in the future comes from a clock that has been corrected since. */
static void take_newer(const char *path, struct last_seen_table *table)
{
    struct last_seen_table stored = {0};
    struct error ignored; /* the new file mends it */
    (void)!last_seen_read(path, &stored, &ignored);
    int64_t now = time(NULL);
    for (size_t i = 0; i < stored.count; i++) {
        const struct last_seen *theirs = &stored.items[i];
        struct last_seen *ours = last_seen_find(table, theirs->id);
        if (ours && theirs->time > ours->time && theirs->time <= now)
            *ours = *theirs;
    }
    free(stored.items);
}

static bool write_lines(int fd, const void *content)
{
    const struct last_seen_table *table = content;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *out = copy >= 0 ? fdopen(copy, "w") : NULL;
    if (!out) {
        if (copy >= 0)
            close(copy);
        return false;
    }
    fputs(heading, out);
    for (size_t i = 0; i < table->count; i++) {
        const struct last_seen *seen = &table->items[i];
        if (seen->time != 0)
            fprintf(out, "%016" PRIx64 " %" PRId64 " %" PRId64 "\n", seen->id, seen->time,
                    seen->certificate_expires);
    }
    bool done = !ferror(out);
    return fclose(out) == 0 && done;
}

bool last_seen_write(const char *path, struct last_seen_table *table, struct error *error)
{
    if (!folder_make(folder_state(), 0755, error))
        return false;
    int folder = open(folder_state(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail(error, "cannot write in %s: %m", folder_state());
    flock(folder, LOCK_EX); /* where a file system has no locks, one daemon does well without */
    take_newer(path, table);
    bool done = atomic_replace(path, write_lines, table, error);
    close(folder);
    return done;
}
