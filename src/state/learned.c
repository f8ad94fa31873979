/* Each of the two files is a first line, the fields of tunnel/rotation.h, and their SHA-256. */
#include "dtlsvpn/state/learned.h"

#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char first_line[] = "dtlsvpn learned 1\n";

enum {
    FIRST_LINE_SIZE = sizeof first_line - 1,
    FILE_SIZE_MAX = FIRST_LINE_SIZE + ROTATION_SIZE_MAX + sizeof(struct pin),
    NAME_DIGITS = 32,
};

static bool digest_of(struct bytes bytes, struct pin *digest)
{
    return EVP_Digest(bytes.data, bytes.size, digest->bytes, NULL, EVP_sha256(), NULL);
}

static bool name_file(char path[PATH_MAX], const struct writer *subject, const char *suffix)
{
    struct pin digest;
    if (!digest_of(writer_bytes(subject), &digest))
        return false;
    struct pin_text text = pin_text(&digest);
    snprintf(path, PATH_MAX, "%s/%.*s.%s", folder_state(), NAME_DIGITS, strchr(text.text, ':') + 1,
             suffix);
    return true;
}

static void write_string(struct writer *writer, const char *string)
{
    write_bytes(writer, string, strlen(string) + 1);
}

bool learned_find_files(const struct config *profile, struct learned_files *files,
                        struct error *error)
{
    uint8_t memory[ROTATION_SIZE_MAX];
    struct writer subject = writer_of(memory, sizeof memory);
    for (size_t i = 0; i < profile->layer_count; i++) {
        write_bytes(&subject, profile->server.pins[i].bytes, sizeof(struct pin));
        write_string(&subject, profile->layers[i].server_name);
    }
    bool done = name_file(files->keys, &subject, "keys");
    for (size_t i = 0; i < profile->endpoint_count; i++) {
        write_string(&subject, profile->endpoints[i].host);
        write_number(&subject, profile->endpoints[i].port, 2);
    }
    done = done && name_file(files->location, &subject, "endpoints");
    explicit_bzero(memory, sizeof memory);
    return done || fail(error, "OpenSSL cannot compute a digest");
}

static bool decode(struct bytes file, struct rotation *rotation)
{
    struct reader reader = reader_of(file);
    struct bytes start = read_bytes(&reader, FIRST_LINE_SIZE);
    struct bytes fields = read_bytes(&reader, reader.left - sizeof(struct pin));
    struct pin stated, actual;
    read_copy(&reader, stated.bytes, sizeof stated.bytes);
    bool present;
    return !reader.failed && memcmp(start.data, first_line, FIRST_LINE_SIZE) == 0 &&
           digest_of(fields, &actual) && pin_equal(&stated, &actual) &&
           rotation_read(fields, rotation, &present) && rotation->current.location.count > 0;
}

/* Leaves `rotation` alone if there is no file. */
static bool read_file(const char *path, struct rotation *rotation, struct error *error)
{
    uint8_t content[FILE_SIZE_MAX + 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    ssize_t size = fd >= 0 ? read(fd, content, sizeof content) : -1;
    bool done = size >= 0 ||
                fail_usage(error, "cannot read %s, which holds what the server has announced: %m%s",
                           path, errno == EACCES ? "; try with sudo" : "");
    if (fd >= 0)
        close(fd);
    done = done &&
           (decode((struct bytes){content, (size_t)size}, rotation) ||
            fail_usage(error,
                       "%s, which holds what the server has announced, is damaged; delete it to go "
                       "by the profile again, or get a new profile with `dtlsvpn add --replace`",
                       path));
    explicit_bzero(content, sizeof content);
    return done;
}

bool learned_load(struct config *profile, struct error *error)
{
    if (profile->role != ROLE_CLIENT)
        return true;
    struct learned_files files;
    struct rotation *learned = &profile->rotation, located = *learned;
    bool done = learned_find_files(profile, &files, error) &&
                read_file(files.keys, learned, error) && read_file(files.location, &located, error);
    learned->current.location = located.current.location;
    learned->next.location = located.next.location;
    learned->id = learned->id == located.id ? located.id : 0;
    explicit_bzero(&located, sizeof located);
    return done;
}

bool learned_save(const struct learned_files *files, const struct rotation *learned,
                  struct error *error)
{
    uint8_t content[FILE_SIZE_MAX];
    struct writer writer = writer_of(content, sizeof content);
    write_bytes(&writer, first_line, FIRST_LINE_SIZE);
    rotation_write(&writer, learned);
    struct pin digest;
    bool done = digest_of((struct bytes){content + FIRST_LINE_SIZE, writer.size - FIRST_LINE_SIZE},
                          &digest) ||
                fail(error, "OpenSSL cannot compute a digest");
    write_bytes(&writer, digest.bytes, sizeof digest.bytes);
    struct bytes file = writer_bytes(&writer);
    done = done && folder_make(folder_state(), 0755, error) &&
           atomic_replace(files->keys, write_all_bytes, &file, error) &&
           atomic_replace(files->location, write_all_bytes, &file, error);
    explicit_bzero(content, sizeof content);
    return done;
}
