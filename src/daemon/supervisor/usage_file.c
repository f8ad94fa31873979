/* Names, reads and writes usage files, which are one line of JSON. */
#include "usage_file.h"

#include "daemon/ipc_quota.h"

#include "dtlsvpn/host/io/folder.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FORMAT = 1, FILE_SIZE_MAX = 4096 };

struct usage_path usage_file_path(const char *profile, const struct quota *quota)
{
    char link[3 * QUOTA_LINK_SIZE] = "";
    size_t size = 0;
    for (const uint8_t *at = (const uint8_t *)quota->link; *at != '\0'; at++)
        size += (size_t)snprintf(link + size, sizeof link - size,
                                 isalnum(*at) || strchr("-_.", *at) ? "%c" : "%%%02X", *at);
    struct usage_path path;
    snprintf(path.text, sizeof path.text, "%s/%s.%s.%s.usage", folder_state(), profile, link,
             quota_period_name(quota->period) ?: "total");
    return path;
}

static bool is_within(json_int_t number, uint64_t most)
{
    return number >= 0 && (uint64_t)number <= most;
}

static bool unpack(json_t *object, struct usage *usage, struct error *error)
{
    json_int_t format, time, bytes, previous_start, previous_bytes;
    int incomplete;
    json_error_t cause;
    if (json_unpack(object, "{sI}", "format", &format) == 0 && format != FORMAT)
        return fail(error, "it has format %lld, and this version reads format %d",
                    (long long)format, FORMAT);
    if (json_unpack_ex(object, &cause, 0, "{sI sI sI sb sI sI}", "format", &format, "time", &time,
                       "used_bytes", &bytes, "incomplete", &incomplete, "previous_start",
                       &previous_start, "previous_bytes", &previous_bytes) != 0)
        return fail(error, "%s", cause.text);
    if (!is_within(time, USAGE_TIME_MAX) || !is_within(previous_start, USAGE_TIME_MAX) ||
        !is_within(bytes, USAGE_BYTES_MAX) || !is_within(previous_bytes, USAGE_BYTES_MAX))
        return fail(error, "a number is out of range");
    *usage = (struct usage){time, (uint64_t)bytes, incomplete != 0, previous_start,
                            (uint64_t)previous_bytes};
    return true;
}

static bool parse(int fd, struct usage *usage, struct error *error)
{
    char text[FILE_SIZE_MAX + 1];
    ssize_t size = read(fd, text, sizeof text);
    if (size < 0)
        return fail(error, "%m");
    if (size == 0 || size > FILE_SIZE_MAX)
        return fail(error, "it is %s", size == 0 ? "empty" : "too large");
    json_t *object = json_loadb(text, (size_t)size, JSON_REJECT_DUPLICATES, NULL);
    bool done = object ? unpack(object, usage, error) : fail(error, "it is not valid JSON");
    json_decref(object);
    return done;
}

enum usage_file_state usage_file_read(const char *path, struct usage *usage, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return USAGE_FILE_ABSENT;
    bool done = fd >= 0 ? parse(fd, usage, error) : fail(error, "%m");
    if (fd >= 0)
        close(fd);
    return done ? USAGE_FILE_READ : USAGE_FILE_DAMAGED;
}

/* These set errno on failure. */

static bool write_and_sync(const char *path, const struct usage *usage)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return false;
    bool done =
        dprintf(fd,
                "{\"format\": %d, \"time\": %lld, \"used_bytes\": %llu, \"incomplete\": %s, "
                "\"previous_start\": %lld, \"previous_bytes\": %llu}\n",
                FORMAT, (long long)usage->time, (unsigned long long)usage->bytes,
                usage->incomplete ? "true" : "false", (long long)usage->previous_start,
                (unsigned long long)usage->previous_bytes) > 0 &&
        fsync(fd) == 0;
    return close(fd) == 0 && done;
}

/* By a link if possible: a crash while `path` is absent would pass for no usage. */
static bool keep_damaged(const char *path)
{
    char kept[PATH_MAX + sizeof USAGE_DAMAGED_SUFFIX];
    snprintf(kept, sizeof kept, "%s" USAGE_DAMAGED_SUFFIX, path);
    unlink(kept);
    return link(path, kept) == 0 || rename(path, kept) == 0 || errno == ENOENT;
}

bool usage_file_write(const char *path, const struct usage *usage, bool damaged,
                      struct error *error)
{
    if (!folder_make(folder_state(), 0755, error))
        return false;
    char temporary[PATH_MAX + sizeof ".new"];
    snprintf(temporary, sizeof temporary, "%s.new", path);
    if (!write_and_sync(temporary, usage) || (damaged && !keep_damaged(path)) ||
        rename(temporary, path) != 0) {
        error_set(error, EXIT_FAILURE, "cannot write %s: %m", path);
        unlink(temporary);
        return false;
    }
    folder_sync(folder_state());
    return true;
}
