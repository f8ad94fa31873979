/* `dtlsvpn revoke`: removes a client's file, whatever state it or the others are in. */
#include "command.h"
#include "files.h"

#include "dtlsvpn/config/clients.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static bool remove_client(const struct config *server, const char *name, struct error *error)
{
    char *path = clients_path(server, name);
    if (!path)
        return fail(error, "out of memory");
    bool done = unlink(path) == 0;
    if (done)
        files_sync_folder(server->clients_directory);
    else if (errno == ENOENT)
        error_set(error, EXIT_FAILURE, "there is no client %s; 'dtlsvpn list' shows them", name);
    else
        error_set(error, EXIT_FAILURE, "cannot remove %s: %m", path);
    free(path);
    return done;
}

/* A running server lets the client go all the same. */
static bool check_remaining(struct config *server, const char *name, struct error *error)
{
    if (config_complete(server, error))
        return true;
    error_prefix(error,
                 "%s is removed, but a running server takes no other change until this is mended",
                 name);
    return false;
}

static void print_outcome(const struct config *server, const char *name)
{
    fprintf(stderr, "Revoked %s. A running server disconnects it by itself.\n", name);
    bool certified = false;
    for (size_t i = 0; i < server->layer_count; i++)
        certified |= server->layers[i].authorities != NULL;
    if (certified)
        fputs("Have the CA revoke its certificate too, or that counts again when the name is added "
              "anew.\n",
              stderr);
}

bool command_revoke(struct arguments *arguments, struct error *error)
{
    const char *name = arguments->operand;
    if (!clients_check_name(name, error))
        return false;
    struct config *server = files_load_server(arguments, error);
    bool done =
        server && remove_client(server, name, error) && check_remaining(server, name, error);
    if (done)
        print_outcome(server, name);
    config_free(server);
    return done;
}
