/* Finds and locks the server's files, and writes the text of new ones. */
#include "files.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/seal/sealed_config.h"
#include "dtlsvpn/seal/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

bool files_path(struct path *path, const char *directory, const char *name, struct error *error)
{
    size_t size = strlen(directory);
    const char *slash = size > 0 && directory[size - 1] == '/' ? "" : "/";
    return snprintf(path->text, sizeof path->text, "%s%s%s", directory, slash, name) < PATH_MAX ||
           fail_usage(error, "%.100s...: the path is too long", directory);
}

bool files_cannot_open(const char *path, struct error *error)
{
    const char *remedy = errno == ENOENT   ? "; run 'dtlsvpn init' first, or give --dir"
                         : errno == EACCES ? "; try with sudo"
                                           : "";
    return fail_usage(error, "%s: %m%s", path, remedy);
}

bool files_check_server(const struct config *config, const char *path, struct error *error)
{
    return config->role == ROLE_SERVER ||
           fail_usage(error, "%s is a client's profile, not a server's file", path);
}

bool files_check_unchanged(const char *path, const struct stat *then, struct error *error)
{
    struct stat now;
    return (stat(path, &now) == 0 && now.st_ino == then->st_ino && now.st_size == then->st_size &&
            now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
            now.st_mtim.tv_nsec == then->st_mtim.tv_nsec) ||
           fail(error, "%s has changed meanwhile, and is left alone; try again", path);
}

struct config *files_load_server(const struct arguments *arguments, struct error *error)
{
    struct path path;
    if (!files_path(&path, arguments->directory, "server.conf", error) ||
        (access(path.text, F_OK) < 0 && !files_cannot_open(path.text, error)))
        return NULL;
    struct unlocker unlocker = {.passphrase_file = arguments->passphrase_file,
                                .tcti = arguments->tcti};
    struct config *config = sealed_config_load_main_file(&unlocker, path.text, NULL, 0, error);
    unlocker_wipe(&unlocker);
    if (!config || files_check_server(config, path.text, error))
        return config;
    config_free(config);
    return NULL;
}

bool files_lock(const char *directory, int *fd, struct error *error)
{
    *fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return files_cannot_open(directory, error);
    if (flock(*fd, LOCK_EX) == 0)
        return true;
    error_set(error, EXIT_FAILURE, "cannot lock %s: %m", directory);
    close(*fd);
    return false;
}

void files_print_dir_option(const char *directory)
{
    if (strcmp(directory, CONFIG_DEFAULT_DIRECTORY) == 0)
        return;
    fputs(" --dir ", stderr);
    output_shell_word(directory, stderr);
}

struct path files_folder_of(const char *path)
{
    struct path folder = {"."};
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(folder.text, sizeof folder.text, "%.*s", (int)(slash - path) + 1, path);
    return folder;
}

static const char *value_of(const struct ini *ini, const char *key, size_t layer)
{
    const struct entry *entry = ini ? ini_find(ini, ini_key(key, layer).text, NULL) : NULL;
    return entry ? entry->value : "";
}

static bool write_blocks_of(FILE *out, const struct content *content, size_t index)
{
    const struct layer *layer = &content->config->layers[index];
    const char *request = content->requests ? content->requests[index] : NULL;
    bool keys = layer->identity.key && value_of(content->ini, "key", index)[0] == '\0';
    bool authorities = strcmp(value_of(content->ini, "ca", index), AUTHORITIES_INLINE) == 0;
    if (!keys && !request && !authorities)
        return true;
    char *pem = keys ? identity_to_pem(&layer->identity) : NULL;
    if (keys && !pem)
        return false;
    fputc('\n', out);
    if (content->config->layer_count > 1)
        fprintf(out, INI_LAYER_MARK "%zu\n", index + 1);
    fputs(pem ? pem : "", out);
    fputs(request ? request : "", out);
    identity_free_pem(pem);
    return !authorities || authorities_write_inline(layer->authorities, out);
}

static bool write_blocks(FILE *out, const struct content *content)
{
    bool done = true;
    for (size_t i = 0; done && i < content->config->layer_count; i++)
        done = write_blocks_of(out, content, i);
    return done;
}

static bool write_text(FILE *out, const struct content *content)
{
    fputs(content->heading, out);
    if (content->ini)
        ini_write(content->ini, content->kind, content->config, out);
    return (content->kind == INI_CLIENT || write_blocks(out, content)) && !ferror(out);
}

/* Sets errno on failure. Keys pass through the stream's buffer, so it is one that can be wiped. */
static bool write_content(int fd, const void *context)
{
    const struct content *content = context;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *out = copy >= 0 ? fdopen(copy, "w") : NULL;
    if (!out) {
        if (copy >= 0)
            close(copy);
        return false;
    }
    char buffer[BUFSIZ];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    bool done = write_text(out, content);
    done = fclose(out) == 0 && done;
    explicit_bzero(buffer, sizeof buffer);
    return done;
}

bool files_create(const char *path, const struct content *content, struct error *error)
{
    return atomic_write(path, write_content, content, NULL, error);
}

bool files_print(const struct content *content, struct error *error)
{
    return write_content(STDOUT_FILENO, content) ||
           fail(error, "cannot write to standard output: %m");
}

FILE *files_open_secret(struct span *text, struct error *error)
{
    if (!secret_new(text, CONFIG_FILE_MAX, error))
        return NULL;
    FILE *out = fmemopen(text->data, text->size, "w");
    if (out)
        setvbuf(out, NULL, _IONBF, 0); /* a buffer would keep a copy of the keys */
    else
        error_set(error, EXIT_FAILURE, "out of memory");
    return out;
}

bool files_close_secret(FILE *out, struct span *text)
{
    bool done = !ferror(out);
    if (done)
        text->size = (size_t)ftell(out);
    fclose(out);
    return done;
}

bool files_compose(const struct content *content, struct span *text, struct error *error)
{
    FILE *out = files_open_secret(text, error);
    if (!out)
        return false;
    bool done = write_text(out, content);
    return (files_close_secret(out, text) && done) ||
           fail_usage(error, "the file would be too large");
}
