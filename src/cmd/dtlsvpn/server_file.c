/* Reads, unseals, edits, seals and replaces server.conf, in memory that is wiped. */
#include "server_file.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/seal/secret.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Leaves `sealed` empty for a plain file. */
static bool read_file(struct unlocker *unlocker, const char *path, struct stat *status,
                      struct span *sealed, struct span *text, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return files_cannot_open(path, error);
    bool done = (fstat(fd, status) == 0 || files_cannot_open(path, error)) &&
                secret_read(text, fd, CONFIG_FILE_MAX + SEAL_OVERHEAD_MAX, path, error);
    close(fd);
    if (!done || !seal_recognise(span_bytes(*text)))
        return done;
    secrets_lock_in_memory();
    *sealed = *text;
    if (unseal_content(unlocker, path, span_bytes(*sealed), text, error))
        return true;
    error_prefix(error, "%s", path);
    return false;
}

struct config *server_file_try(const struct server_file *file, struct bytes text,
                               struct error *error)
{
    struct config *config = config_parse(file->path.text, text, NULL, 0, error);
    if (config && files_check_server(config, file->path.text, error) &&
        config_complete(config, error))
        return config;
    config_free(config);
    return NULL;
}

bool server_file_open(struct server_file *file, const struct arguments *arguments,
                      struct error *error)
{
    *file = (struct server_file){
        .unlocker = {.passphrase_file = arguments->passphrase_file, .tcti = arguments->tcti}};
    if (files_path(&file->path, arguments->directory, "server.conf", error) &&
        read_file(&file->unlocker, file->path.text, &file->status, &file->sealed, &file->text,
                  error))
        file->config = server_file_try(file, span_bytes(file->text), error);
    return file->config != NULL;
}

void server_file_close(struct server_file *file)
{
    unlocker_wipe(&file->unlocker);
    secret_free(&file->sealed);
    secret_free(&file->text);
    config_free(file->config);
}

bool server_file_edit(struct bytes old, const struct ini *ini, const struct bytes *keys,
                      struct span *text, struct error *error)
{
    FILE *out = files_open_secret(text, error);
    if (!out)
        return false;
    struct ini_edit edit = {ini, INI_SERVER, old, .drops_keys = keys != NULL};
    bool done = ini_write_edited(&edit, out, error);
    if (keys && keys->size > 0)
        fwrite(keys->data, 1, keys->size, out);
    bool fits = files_close_secret(out, text);
    return done && (fits || fail_usage(error, "%s would be too large", ini->path));
}

bool server_file_write_other(const struct server_file *file, const char *path, struct bytes text,
                             struct error *error)
{
    struct span sealed = {0};
    bool done = !file->sealed.data ||
                seal_again(&file->unlocker, span_bytes(file->sealed), text, &sealed, error);
    struct bytes content = sealed.data ? span_bytes(sealed) : text;
    done = done && atomic_write(path, write_all_bytes, &content, &file->status, error);
    secret_free(&sealed);
    return done;
}

bool server_file_save(const struct server_file *file, struct bytes text, struct error *error)
{
    struct path real; /* a symbolic link stays one */
    if (!realpath(file->path.text, real.text))
        return files_cannot_open(file->path.text, error);
    return files_check_unchanged(real.text, &file->status, error) &&
           server_file_write_other(file, real.text, text, error);
}

bool server_file_read_other(const struct server_file *file, const char *path, struct span *text,
                            struct error *error)
{
    struct unlocker unlocker = file->unlocker;
    struct span sealed = {0};
    struct stat status;
    bool done = read_file(&unlocker, path, &status, &sealed, text, error);
    unlocker_wipe(&unlocker);
    secret_free(&sealed);
    return done;
}
