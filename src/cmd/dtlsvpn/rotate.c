/* `dtlsvpn rotate`: announces the server's next keys or endpoints, and later switches to them.
 * Each step takes effect by one rename of server.conf, so a crash leaves it undone or done. */
#include "next_settings.h"
#include "running_server.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/state/receipts.h"

#include <unistd.h>

enum { NAMES_SHOWN_MAX = 10 };

struct progress {
    size_t waiting, expired;
    char names[(size_t)NAMES_SHOWN_MAX * (PEER_NAME_MAX + 2) + sizeof " and more"];
};

static struct progress progress_of(const struct config *server)
{
    struct progress progress = {0};
    char *end = progress.names;
    for (size_t i = 0; i < server->client_count; i++) {
        const struct config_client *client = &server->clients[i];
        if (!receipts_wait_for(server, client))
            progress.expired += !receipts_have(server, client);
        else if (progress.waiting++ < NAMES_SHOWN_MAX)
            end = stpcpy(stpcpy(end, progress.waiting > 1 ? ", " : ""), client->name);
    }
    stpcpy(end, progress.waiting > NAMES_SHOWN_MAX ? " and more" : "");
    return progress;
}

static void print_command(const char *before, const char *command,
                          const struct arguments *arguments)
{
    fprintf(stderr, "%s  dtlsvpn %s", before, command);
    files_print_dir_option(arguments->directory);
    fputc('\n', stderr);
}

static void print_plan(const struct config *server)
{
    const struct rotation_stage *next = &server->rotation.next;
    for (size_t i = 0; i < server->layer_count && rotation_has_keys(next); i++)
        fprintf(stderr, "The next key of layer %zu: %s\n", i + 1,
                server->layers[i].identity.key ? pin_text(&next->keys[i]).text
                                               : "a new salt for each pre-shared key");
    if (next->location.count > 0)
        fprintf(stderr, "The next endpoints: %s\n", location_text(&next->location).text);
}

/* `outcome` says what the files now have, whatever the running server does. */
static bool tell_server(const struct server_file *file, const struct arguments *arguments,
                        const char *outcome, struct error *error)
{
    struct reload_result result;
    if (!running_server_reload(arguments, &result, error)) {
        error_prefix(error, "%s in %s, but the running server has not taken that over", outcome,
                     file->path.text);
        return false;
    }
    if (result.count == 0)
        fputs("No running server was found. One that was started with --control needs `dtlsvpn "
              "reload`.\n",
              stderr);
    if (result.waiting[0] != '\0')
        fprintf(stderr, "Restart the server for these changes: %s\n", result.waiting);
    return true;
}

static bool announce(struct server_file *file, const struct arguments *arguments, bool with_keys,
                     const char *keys_path, struct error *error)
{
    struct span keys = {0}, text = {0};
    struct config *after = NULL;
    if (next_settings_add(file, arguments, with_keys ? &keys : NULL, &text, error))
        after = server_file_try(file, span_bytes(text), error);
    const struct rotation *rotation = after ? &after->rotation : NULL;
    bool done =
        after &&
        (arguments->settings.count == 0 ||
         !location_equal(&rotation->next.location, &rotation->current.location) ||
         fail_usage(error, "that is where the server is now")) &&
        (keys.size == 0 || server_file_write_other(file, keys_path, span_bytes(keys), error)) &&
        server_file_save(file, span_bytes(text), error);
    if (done && rotation->id != file->config->rotation.id)
        receipts_clear(file->config->rotation.id);
    if (done)
        print_plan(after);
    config_free(after);
    secret_free(&keys);
    secret_free(&text);
    return done;
}

static bool start(struct server_file *file, const struct arguments *arguments,
                  const char *keys_path, struct error *error)
{
    const struct config *server = file->config;
    bool has_keys = rotation_has_keys(&server->rotation.next),
         moves = arguments->settings.count > 0;
    if (has_keys && arguments->repeated.count > 0)
        return fail(error,
                    "next keys are announced already; `dtlsvpn rotate --cancel` withdraws them");
    if (has_keys && !moves) {
        struct progress progress = progress_of(server);
        print_plan(server);
        fprintf(stderr, "They are announced already. Clients that have yet to learn them: %s\n",
                progress.waiting > 0 ? progress.names : "none");
    } else if (!announce(file, arguments, !moves || arguments->repeated.count > 0, keys_path,
                         error)) {
        return false;
    }
    if (!tell_server(file, arguments, "they are announced", error))
        return false;
    fputs("Each client learns them as soon as it is connected. Next:\n", stderr);
    print_command("  1. See who has yet to:", "list", arguments);
    print_command("  2. Switch to them:    ", "rotate --finish", arguments);
    return true;
}

static bool check_progress(const struct progress *progress, struct error *error)
{
    return progress->waiting == 0 ||
           fail(error,
                "%zu of the clients would be left behind: %s; each learns when it connects with "
                "this version of dtlsvpn. With --force, such a client then needs a profile from "
                "`dtlsvpn add --replace`",
                progress->waiting, progress->names);
}

static void print_finished(const struct config *server, const struct progress *progress)
{
    const struct rotation_stage *next = &server->rotation.next;
    if (rotation_has_keys(next))
        fputs("The server has its new keys. Back its folder up again: the clients will refuse the "
              "old ones.\n",
              stderr);
    if (next->location.count > 0)
        fprintf(stderr, "The server's endpoints are now %s.\n",
                location_text(&next->location).text);
    if (progress->waiting > 0)
        fprintf(stderr, "These were left behind, and may need `dtlsvpn add --replace`: %s\n",
                progress->names);
    if (progress->expired > 0)
        fprintf(stderr,
                "%zu expired client%s missed the change, and will need `dtlsvpn add --replace` to "
                "return.\n",
                progress->expired, progress->expired == 1 ? " has" : "s have");
}

/* By --finish or --cancel. */
static bool end(struct server_file *file, const struct arguments *arguments, const char *keys_path,
                struct error *error)
{
    const struct config *server = file->config;
    if (server->rotation.id == 0) /* an earlier try may have been cut short */
        return tell_server(file, arguments, "nothing is announced", error) &&
               fail(error, "nothing is announced; `dtlsvpn rotate` begins a rotation");
    struct progress progress = progress_of(server);
    struct span text = {0};
    bool done = arguments->cancel ? next_settings_remove(file, &text, error)
                                  : (arguments->force || check_progress(&progress, error)) &&
                                        next_settings_promote(file, keys_path, &text, error);
    done = done && server_file_save(file, span_bytes(text), error);
    secret_free(&text);
    if (!done)
        return false;
    unlink(keys_path);
    if (arguments->cancel)
        fputs("The announcement is withdrawn, and the server stays as it is.\n", stderr);
    else
        print_finished(server, &progress);
    done = tell_server(file, arguments,
                       arguments->cancel ? "it is withdrawn" : "the rotation is finished", error);
    receipts_clear(server->rotation.id);
    return done;
}

static bool check_options(const struct arguments *arguments, struct error *error)
{
    if (arguments->finish && arguments->cancel)
        return fail_usage(error, "give --finish or --cancel, not both");
    if (arguments->force && !arguments->finish)
        return fail_usage(error, "--force goes with --finish");
    return !(arguments->finish || arguments->cancel) ||
           arguments->settings.count + arguments->repeated.count == 0 ||
           fail_usage(error, "new endpoints and keys are announced first, without --%s",
                      arguments->finish ? "finish" : "cancel");
}

bool command_rotate(struct arguments *arguments, struct error *error)
{
    struct path keys_path;
    int lock;
    if (!check_options(arguments, error) ||
        !files_path(&keys_path, arguments->directory, NEXT_KEYS_FILE, error) ||
        !files_lock(arguments->directory, &lock, error))
        return false;
    struct server_file file;
    bool done = server_file_open(&file, arguments, error) &&
                (arguments->finish || arguments->cancel ? end : start)(&file, arguments,
                                                                       keys_path.text, error);
    server_file_close(&file);
    close(lock);
    return done;
}
