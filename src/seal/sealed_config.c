/* Tells a sealed file from a plain one, and hands its text to the parser. */
#include "dtlsvpn/seal/sealed_config.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/seal/secret.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* -1 for any other file, and for any trouble, which the parser then reports. A pipe can be opened
 * only once, so it is left to the parser too. */
static int open_if_sealed(const char *path)
{
    struct stat status;
    int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    uint8_t start[SEAL_MARK_SIZE];
    if (fd < 0 || (pread(fd, start, sizeof start, 0) == sizeof start &&
                   seal_recognise((struct bytes){start, sizeof start})))
        return fd;
    close(fd);
    return -1;
}

bool sealed_config_is_sealed(const char *path)
{
    int fd = open_if_sealed(path);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

struct config *sealed_config_load_main_file(struct unlocker *unlocker, const char *path,
                                            const char *const *overrides, size_t override_count,
                                            struct error *error)
{
    int fd = open_if_sealed(path);
    if (fd < 0)
        return config_load_main_file(path, overrides, override_count, error);
    secrets_lock_in_memory();
    struct span file, text = {0};
    struct config *config = NULL;
    if (secret_read(&file, fd, CONFIG_FILE_MAX + SEAL_OVERHEAD_MAX, path, error)) {
        if (unseal_content(unlocker, path, span_bytes(file), &text, error))
            config = config_parse(path, span_bytes(text), overrides, override_count, error);
        else
            error_prefix(error, "%s", path);
    }
    close(fd);
    secret_free(&text);
    secret_free(&file);
    return config;
}

struct config *sealed_config_load(struct unlocker *unlocker, const char *path,
                                  const char *const *overrides, size_t override_count,
                                  struct error *error)
{
    struct config *config =
        sealed_config_load_main_file(unlocker, path, overrides, override_count, error);
    if (!config || config_complete(config, error))
        return config;
    config_free(config);
    return NULL;
}
