/* Names, makes and removes receipts. */
#include "dtlsvpn/state/receipts.h"

#include "dtlsvpn/host/io/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

enum { DIGEST_DIGITS = 16 };

struct receipt_path {
    char text[PATH_MAX];
};

static struct receipt_path folder_of(uint32_t id)
{
    struct receipt_path path;
    snprintf(path.text, sizeof path.text, "%s/rotation-%08x", folder_state(), id);
    return path;
}

static bool find_path(const struct config *server, const struct config_client *client,
                      struct receipt_path *path)
{
    struct pin digest;
    if (!EVP_Digest(&client->credentials, sizeof client->credentials, digest.bytes, NULL,
                    EVP_sha256(), NULL))
        return false;
    *path = folder_of(server->rotation.id);
    size_t size = strlen(path->text);
    struct pin_text text = pin_text(&digest);
    snprintf(path->text + size, sizeof path->text - size, "/%s.%.*s", client->name, DIGEST_DIGITS,
             strchr(text.text, ':') + 1);
    return true;
}

bool receipts_have(const struct config *server, const struct config_client *client)
{
    struct receipt_path path;
    return find_path(server, client, &path) && access(path.text, F_OK) == 0;
}

bool receipts_wait_for(const struct config *server, const struct config_client *client)
{
    return !access_has_expired(&client->access, time(NULL)) && !receipts_have(server, client);
}

bool receipts_set(const struct config *server, const struct config_client *client, bool learned,
                  struct error *error)
{
    struct receipt_path path;
    if (!find_path(server, client, &path))
        return fail(error, "OpenSSL cannot compute a digest");
    if (!learned)
        return unlink(path.text) == 0 || errno == ENOENT || errno == ENOTDIR ||
               fail(error, "cannot remove %s: %m", path.text);
    if (!folder_make(folder_of(server->rotation.id).text, 0700, error))
        return false;
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    return (fd >= 0 && close(fd) == 0) || fail(error, "cannot write %s: %m", path.text);
}

void receipts_clear(uint32_t id)
{
    struct receipt_path path = folder_of(id);
    DIR *folder = opendir(path.text);
    if (!folder)
        return;
    for (const struct dirent *each; (each = readdir(folder)) != NULL;)
        unlinkat(dirfd(folder), each->d_name, 0);
    closedir(folder);
    rmdir(path.text);
}
