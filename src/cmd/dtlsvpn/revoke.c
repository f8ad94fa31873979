/* `dtlsvpn revoke`: removes a client's file, whatever state it or the others are in, and has the
 * running server confirm that the client is out. */
#include "client_files.h"
#include "command.h"
#include "running_server.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/former_keys.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/seal/sealed_config.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Of a file with a mistake, it records as much as comes before that. */
static void remember_client(struct config *server, const char *name, const char *path,
                            int64_t cutoff)
{
    struct config_client client = {0};
    snprintf(client.name, sizeof client.name, "%s", name);
    struct ini ini = {0};
    struct error error;
    (void)(server->layer_count > 0 && !clients_file_is_absent(path) &&
           ini_read_settings(&ini, path, &error) &&
           ini_apply_client(&ini, server, &client, &error));
    struct config_former_key former = former_key_of(&client, cutoff);
    if (!client_files_remember(server, &former, &error))
        log_line("warning: cannot record the revocation, so a later add may reuse its addresses at "
                 "once, and under this name accept its old certificate: %s",
                 error.message);
    clients_release(&client);
    ini_free(&ini);
}

/* The record comes first, so that no crash leaves the name free without it. */
static bool remove_client(struct config *server, const char *name, int64_t cutoff,
                          struct error *error)
{
    char *path = clients_path(server, name);
    if (!path)
        return fail(error, "out of memory");
    struct stat status;
    if (lstat(path, &status) == 0)
        remember_client(server, name, path, cutoff);
    bool done = unlink(path) == 0;
    if (done)
        folder_sync(server->clients_directory);
    else if (errno == ENOENT)
        error_set(error, EXIT_FAILURE, "there is no client %s; 'dtlsvpn list' shows them", name);
    else
        error_set(error, EXIT_FAILURE, "cannot remove %s: %m", path);
    free(path);
    return done;
}

static bool tell_servers(const struct arguments *arguments, struct error *error)
{
    bool found;
    if (!running_server_confirm(arguments, CLIENT_ABSENT, &found, error)) {
        error_prefix(error, "%s is removed, but the running server has NOT confirmed that",
                     arguments->operand);
        return false;
    }
    fprintf(stderr, "Revoked %s. ", arguments->operand);
    running_server_print_shut_out(found, "the client");
    return true;
}

/* It does not wait for files_lock(), which an `add` holds even while it asks for a passphrase. */
static bool shut_out(struct config *server, const struct arguments *arguments, struct error *error)
{
    bool is_unreadable = server->layer_count == 0;
    int64_t cutoff = client_files_cutoff(is_unreadable || clients_are_certified(server));
    if (!remove_client(server, arguments->operand, cutoff, error) ||
        !tell_servers(arguments, error))
        return false;
    client_files_await_cutoff(cutoff);
    return true;
}

bool command_revoke(struct arguments *arguments, struct error *error)
{
    const char *name = arguments->operand;
    struct path file;
    if (!clients_check_name(name, error) ||
        !files_path(&file, arguments->directory, "server.conf", error))
        return false;
    struct error mistake;
    struct config *server = files_load_server(arguments, &mistake);
    bool loaded = server != NULL;
    if (!server && !sealed_config_is_sealed(file.text))
        server = config_load_clients_directory(file.text);
    if (!server) {
        *error = mistake;
        return false;
    }

    bool done = shut_out(server, arguments, error);
    if (done && !(loaded && config_complete(server, &mistake))) {
        *error = mistake;
        error_prefix(
            error,
            "%s is removed, but the server takes no new client or setting until this is mended",
            name);
        done = false;
    }
    config_free(server);
    return done;
}
