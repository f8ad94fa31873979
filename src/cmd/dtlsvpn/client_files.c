/* A client's file is first written as .NAME+DIGEST, where DIGEST is that of the profile. Then comes
 * the profile, and last the file takes its name. So a profile whose digest names such a file was
 * never registered, and may be removed. */
#include "client_files.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/former_keys.h"
#include "dtlsvpn/host/io/atomic_write.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/seal/secret.h"

#include <dirent.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static const char record_heading[] = "# A client of this dtlsvpn server; see dtlsvpn.conf(5).\n";
static const char answer_heading[] =
    "# The answer to a device's request. On that device: sudo dtlsvpn accept FILE\n";

enum { CUTOFF_POLL_US = 10000 };

struct change {
    const struct new_client *new_client;
    const struct config *server;
    char *path;         /* of the client's file */
    struct stat status; /* of the one that it replaces */
    struct path staged;
    struct span record;
    struct span profile;
};

int64_t client_files_cutoff(bool certified)
{
    struct timespec now; /* time() may lag behind a CA's finer clock */
    clock_gettime(CLOCK_REALTIME, &now);
    return certified ? (int64_t)now.tv_sec + 1 : time(NULL);
}

void client_files_await_cutoff(int64_t cutoff)
{
    for (int64_t left; (left = cutoff - time(NULL)) > 0 && left <= 2;)
        usleep(CUTOFF_POLL_US);
}

bool client_files_remember(const struct config *server, const struct config_former_key *former,
                           struct error *error)
{
    char *path = former_keys_path(server, former->name);
    char *text = former_keys_compose(server, former);
    bool done = path && text
                    ? atomic_replace(path, write_all_bytes,
                                     &(struct bytes){(const uint8_t *)text, strlen(text)}, error)
                    : fail(error, "out of memory");
    free(text);
    free(path);
    return done;
}

static bool staged_path(const struct change *change, struct span profile, struct path *path,
                        struct error *error)
{
    struct pin digest;
    if (!EVP_Digest(profile.data, profile.size, digest.bytes, NULL, EVP_sha256(), NULL))
        return fail(error, "OpenSSL cannot compute a digest");
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, ".%s+%s", change->new_client->name,
             strchr(pin_text(&digest).text, ':') + 1);
    return files_path(path, change->server->clients_directory, name, error);
}

static bool is_unregistered_profile(const struct change *change, const char *file)
{
    struct stat status;
    int fd = lstat(file, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                 : -1;
    if (fd < 0)
        return false;
    struct span profile;
    struct path staged;
    struct error ignored; /* then it is not ours, and stays */
    bool found = secret_read(&profile, fd, CONFIG_FILE_MAX, file, &ignored) &&
                 staged_path(change, profile, &staged, &ignored) && access(staged.text, F_OK) == 0;
    secret_free(&profile);
    close(fd);
    return found;
}

static void clear_leftovers(const struct change *change)
{
    const struct new_client *new_client = change->new_client;
    if (new_client->output && is_unregistered_profile(change, new_client->output))
        unlink(new_client->output);
    char prefix[PEER_NAME_MAX + sizeof ".+"];
    snprintf(prefix, sizeof prefix, ".%s+", new_client->name);
    DIR *folder = opendir(change->server->clients_directory);
    if (!folder)
        return;
    for (const struct dirent *file; (file = readdir(folder));) {
        if (strncmp(file->d_name, prefix, strlen(prefix)) == 0)
            unlinkat(dirfd(folder), file->d_name, 0);
    }
    closedir(folder);
}

static bool compose_edited(struct change *change, struct error *error)
{
    if (stat(change->path, &change->status) < 0)
        return fail(error, "%s: %m", change->path);
    FILE *out = files_open_secret(&change->record, error);
    if (!out)
        return false;
    struct ini_edit edit = {.ini = change->new_client->record, .kind = INI_CLIENT};
    bool done = ini_write_edited(&edit, out, error);
    bool fits = files_close_secret(out, &change->record);
    return done && (fits || fail_usage(error, "%s would be too large", change->path));
}

static bool compose_record(struct change *change, struct error *error)
{
    if (change->new_client->old)
        return compose_edited(change, error);
    if (lstat(change->path, &change->status) == 0)
        return fail(error, "%s exists, and is never overwritten; move it away first", change->path);
    struct content record = {record_heading, INI_CLIENT, change->new_client->record, change->server,
                             NULL};
    return files_compose(&record, &change->record, error);
}

static bool write_record(int fd, const void *context)
{
    const struct change *change = context;
    if (change->new_client->old) { /* only root can, and only root needs to */
        (void)!fchown(fd, change->status.st_uid, change->status.st_gid);
        fchmod(fd, change->status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    }
    return write_all_bytes(fd, &(struct bytes){change->record.data, change->record.size});
}

static bool write_profile(const struct change *change, struct error *error)
{
    struct bytes text = {change->profile.data, change->profile.size};
    if (change->new_client->output)
        return atomic_write(change->new_client->output, write_all_bytes, &text, NULL, error);
    signal(SIGPIPE, SIG_IGN); /* the error says it better */
    return write_all_bytes(STDOUT_FILENO, &text) ||
           fail(error, "cannot write to standard output: %m");
}

static bool remember_old_key(const struct change *change, struct error *error)
{
    const struct new_client *new_client = change->new_client;
    struct config_former_key former = former_key_of(new_client->old, new_client->replaced_at);
    former.replaced = true;
    former.has_pin = !pin_equal(&former.pin, &new_client->client.credentials.pins[0]);
    return client_files_remember(change->server, &former, error);
}

/* `revoke` and editors take no lock, and what they have done meanwhile must not be undone. */
static bool check_undisturbed(const struct change *change, struct error *error)
{
    return files_check_unchanged(change->path, &change->status, error) ||
           fail(error, "%s was changed or revoked meanwhile, so the new profile is void",
                change->path);
}

static bool commit(const struct change *change, struct error *error)
{
    const struct new_client *new_client = change->new_client;
    if (!atomic_write(change->staged.text, write_record, change, NULL, error))
        return false;
    bool has_profile = write_profile(change, error);
    if (has_profile &&
        (!new_client->old ||
         (remember_old_key(change, error) && check_undisturbed(change, error))) &&
        (rename(change->staged.text, change->path) == 0 ||
         fail(error, "cannot write %s: %m", change->path))) {
        folder_sync(change->server->clients_directory);
        return true;
    }
    if (has_profile && new_client->output)
        unlink(new_client->output);
    unlink(change->staged.text);
    return false;
}

bool client_files_write(const struct new_client *new_client, const struct config *server,
                        struct error *error)
{
    struct change change = {new_client, server, .path = clients_path(server, new_client->name)};
    if (!change.path)
        return fail(error, "out of memory");
    clear_leftovers(&change);
    struct content profile = {new_client->request_file ? answer_heading : FILES_PROFILE_HEADING,
                              INI_PROFILE, &new_client->profile, new_client->config,
                              new_client->requests.pem};
    bool done = compose_record(&change, error) && files_compose(&profile, &change.profile, error) &&
                staged_path(&change, change.profile, &change.staged, error) &&
                commit(&change, error);
    secret_free(&change.profile);
    secret_free(&change.record);
    free(change.path);
    return done;
}
