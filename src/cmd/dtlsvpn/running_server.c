/* Finds a folder's daemons, and checks in their status that a change has reached them. */
#include "running_server.h"

#include "files.h"
#include "status_fields.h"

enum { TIMEOUT_SECONDS = 10 };

bool running_server_find(const struct arguments *arguments, struct control_list *list,
                         struct error *error)
{
    if (arguments->control)
        return control_find_all(arguments, CONTROL_ANYWHERE, list, error);
    *list = (struct control_list){0};
    struct path file;
    if (!files_path(&file, arguments->directory, "server.conf", error))
        return false;
    struct error ignored; /* a user who may not look finds none */
    (void)!control_folder_list(file.text, CONTROL_ANYWHERE, list, &ignored);
    return true;
}

json_t *running_server_peers(const struct control_entry *daemon, struct control_reply *reply,
                             struct error *error)
{
    if (!control_ask(daemon->socket.text, "status", TIMEOUT_SECONDS, reply, error))
        return NULL;
    json_t *peers = json_object_get(reply->object, "peers");
    if (field_is(reply->object, "role", "server") && json_is_array(peers))
        return peers;
    error_set(error, EXIT_FAILURE, "that daemon is not a server");
    return NULL;
}

bool running_server_reload(const struct arguments *arguments, struct reload_result *result,
                           struct error *error)
{
    struct control_list list;
    bool done = running_server_find(arguments, &list, error);
    *result = (struct reload_result){.count = list.count};
    for (size_t i = 0; done && i < list.count; i++) {
        struct control_reply reply;
        done = control_ask(list.items[i].socket.text, "reload", TIMEOUT_SECONDS, &reply, error);
        if (done && field_text(reply.object, "waiting", NULL))
            snprintf(result->waiting, sizeof result->waiting, "%s",
                     field_text(reply.object, "waiting", ""));
        control_reply_free(&reply);
    }
    control_list_free(&list);
    return done;
}

static enum client_presence presence_in(const json_t *peers, const char *name)
{
    for (size_t i = 0; i < json_array_size(peers); i++) {
        if (field_is(json_array_get(peers, i), "name", name))
            return CLIENT_PRESENT;
    }
    return CLIENT_ABSENT;
}

/* Even a reload that is refused drops each client whose keys have left its file, and adds none. So
 * only the status counts. */
static bool confirm(const struct control_entry *daemon, const char *name,
                    enum client_presence expected, struct error *error)
{
    struct control_reply reply;
    struct error refusal;
    bool reloaded = control_ask(daemon->socket.text, "reload", TIMEOUT_SECONDS, &reply, &refusal);
    control_reply_free(&reply);
    const json_t *peers = running_server_peers(daemon, &reply, error);
    bool done = peers && presence_in(peers, name) == expected;
    if (peers && !done && expected == CLIENT_PRESENT && !reloaded)
        *error = refusal;
    else if (peers && !done)
        error_set(error, EXIT_FAILURE, "it %s the client; does it run on another folder?",
                  expected == CLIENT_PRESENT ? "does not list" : "still lists");
    control_reply_free(&reply);
    return done;
}

bool running_server_confirm(const struct arguments *arguments, enum client_presence expected,
                            bool *found, struct error *error)
{
    struct control_list list;
    bool done = running_server_find(arguments, &list, error);
    for (size_t i = 0; done && i < list.count; i++)
        done = confirm(&list.items[i], arguments->operand, expected, error);
    *found = list.count > 0;
    control_list_free(&list);
    return done;
}

void running_server_print_shut_out(bool found, const char *what)
{
    fprintf(stderr,
            found ? "The running server has confirmed that %s is shut out.\n"
                  : "No running server was found to confirm it.\nOne that was started with "
                    "--control shuts %s out by itself within 2 s.\n",
            what);
}
