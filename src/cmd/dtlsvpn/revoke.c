/* `dtlsvpn revoke`: removes a client's file, whatever state it or the others are in, and has the
 * running server confirm that the client is out. */
#include "atomic_write.h"
#include "command.h"
#include "control_client.h"
#include "files.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/seal/sealed_config.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 10 };

static bool remove_client(const struct config *server, const char *name, struct error *error)
{
    char *path = clients_path(server, name);
    if (!path)
        return fail(error, "out of memory");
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

static bool may_use_ca(const struct config *server)
{
    bool certified = server->layer_count == 0; /* its file could not be read */
    for (size_t i = 0; i < server->layer_count; i++)
        certified |= server->layers[i].authorities != NULL;
    return certified;
}

/* So that a later `add` of the same name does not accept the old certificate again. */
static void record_revocation(const struct config *server, const char *name)
{
    char line[sizeof(struct date_text) + 1];
    int size = snprintf(line, sizeof line, "%s\n", date_text(time(NULL)).text);
    struct bytes content = {(const uint8_t *)line, (size_t)size};
    char *path = clients_revocation_path(server, name);
    struct stat old;
    struct error error = {EXIT_FAILURE, "out of memory"};
    if (!path ||
        !atomic_write(path, write_all_bytes, &content, stat(path, &old) == 0 ? &old : NULL, &error))
        log_line("warning: cannot record the revocation, so the old certificate will be accepted "
                 "if this name is added again; have the CA revoke it: %s",
                 error.message);
    free(path);
}

static bool check_absence(const json_t *status, const char *name, struct error *error)
{
    const char *role = json_string_value(json_object_get(status, "role"));
    const json_t *peers = json_object_get(status, "peers");
    if (!role || strcmp(role, "server") != 0 || !json_is_array(peers))
        return fail(error, "that daemon is not a server");
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const char *each = json_string_value(json_object_get(json_array_get(peers, i), "name"));
        if (each && strcmp(each, name) == 0)
            return fail(error, "it still lists the client; does it run on another folder?");
    }
    return true;
}

/* Even a reload that is refused shuts the client out, so only the status counts. */
static bool confirm(const char *control, const char *name, struct error *error)
{
    struct control_reply reply;
    (void)!control_ask(control, "reload", TIMEOUT_SECONDS, &reply, error);
    control_reply_free(&reply);
    bool done = control_ask(control, "status", TIMEOUT_SECONDS, &reply, error) &&
                check_absence(reply.object, name, error);
    control_reply_free(&reply);
    if (!done)
        error_prefix(error, "%s is removed, but the running server has NOT confirmed that", name);
    return done;
}

static bool tell_servers(const char *control, const char *file, const char *name,
                         struct error *error)
{
    struct control_list found = {0};
    struct error ignored; /* it says below that none was found */
    if (!control)
        (void)!control_folder_list(file, CONTROL_ANYWHERE, &found, &ignored);
    size_t count = control ? 1 : found.count;
    bool confirmed = true;
    for (size_t i = 0; confirmed && i < count; i++)
        confirmed = confirm(control ?: found.items[i].socket.text, name, error);
    control_list_free(&found);
    if (!confirmed)
        return false;
    fprintf(stderr, "Revoked %s. %s\n", name,
            count > 0 ? "The running server has confirmed that it is shut out."
                      : "No running server was found to confirm it.\nOne that was started with "
                        "--control shuts the client out by itself within 2 s.");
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

    bool done = remove_client(server, name, error);
    if (done && may_use_ca(server))
        record_revocation(server, name);
    done = done && tell_servers(arguments->control, file.text, name, error);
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
