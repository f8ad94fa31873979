/* Finds a daemon and reads its replies. Also `profiles`, `events` and `reload`, which do little
 * else. */
#include "control_client.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/io/control_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { WAIT_FOR_EVER = 0, RELOAD_TIMEOUT_SECONDS = 60 };

/* The process that faces the network writes the replies, so their size is not taken on trust. This
 * leaves 4 KiB for each of the most clients that a server can have. */
enum { REPLY_MAX_MIB = 256 };

bool control_find_all(const struct arguments *arguments, enum control_scope scope,
                      struct control_list *list, struct error *error)
{
    if (!arguments->control)
        return control_folder_find(arguments->operand, scope, list, error);
    *list = (struct control_list){calloc(1, sizeof *list->items), 0};
    if (!list->items)
        return fail(error, "out of memory");
    struct control_path *socket = &list->items[list->count++].socket;
    snprintf(socket->text, sizeof socket->text, "%s", arguments->control);
    return true;
}

bool control_find_one(const struct arguments *arguments, enum control_scope scope,
                      struct control_path *path, struct error *error)
{
    struct control_list list;
    bool found =
        control_find_all(arguments, scope, &list, error) && control_list_is_single(&list, error);
    if (found)
        *path = list.items[0].socket;
    control_list_free(&list);
    return found;
}

static FILE *open_request(const char *control, const char *request, unsigned timeout_seconds,
                          struct error *error)
{
    int fd;
    if (!control_request(control, request, &fd, error))
        return NULL;
    struct timeval max_wait = {.tv_sec = (time_t)timeout_seconds};
    bool set = setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &max_wait, sizeof max_wait) == 0;
    FILE *in = set ? fdopen(fd, "r") : NULL;
    if (!in) {
        error_set(error, EXIT_FAILURE, "cannot read from the daemon: %m");
        close(fd);
    }
    return in;
}

/* Up to and with a newline, or until the input ends or fails. */
static bool read_line(FILE *in, struct control_reply *reply, size_t *size, struct error *error)
{
    *size = 0;
    for (int byte = 0; byte != '\n' && (byte = getc_unlocked(in)) != EOF;) {
        if (*size + 1 >= reply->capacity) {
            size_t capacity = MAX(2 * reply->capacity, (size_t)BUFSIZ);
            if (capacity > (size_t)REPLY_MAX_MIB << 20)
                return fail(error, "the daemon's answer exceeds %d MiB", REPLY_MAX_MIB);
            char *line = realloc(reply->line, capacity);
            if (!line)
                return fail(error, "out of memory");
            reply->line = line;
            reply->capacity = capacity;
        }
        reply->line[(*size)++] = (char)byte;
        reply->line[*size] = '\0';
    }
    return true;
}

/* When the daemon has closed, succeeds without an object. */
static bool read_reply(FILE *in, struct control_reply *reply, struct error *error)
{
    json_decref(reply->object);
    reply->object = NULL;
    size_t size;
    if (!read_line(in, reply, &size, error))
        return false;
    if (ferror(in) && errno == EAGAIN)
        return fail(error, "the daemon does not answer; see its log");
    if (size == 0)
        return feof(in) || errno == ECONNRESET || fail(error, "cannot read from the daemon: %m");
    if (reply->line[size - 1] != '\n')
        return fail(error, "the daemon's answer was cut short; see its log");

    reply->object = json_loadb(reply->line, size, 0, NULL);
    if (!json_is_object(reply->object))
        return fail(error, "the answer is not a JSON object; is that a socket of dtlsvpnd?");
    const char *refusal = json_string_value(json_object_get(reply->object, "error"));
    return !refusal || fail(error, "%s", refusal);
}

FILE *control_open(const char *control, const char *request, unsigned timeout_seconds,
                   struct control_reply *reply, struct error *error)
{
    *reply = (struct control_reply){0};
    FILE *in = open_request(control, request, timeout_seconds, error);
    if (!in || (read_reply(in, reply, error) &&
                (reply->object ||
                 fail(error, "the daemon closed the connection without an answer; see its log"))))
        return in;
    fclose(in);
    return NULL;
}

bool control_ask(const char *control, const char *request, unsigned timeout_seconds,
                 struct control_reply *reply, struct error *error)
{
    FILE *in = control_open(control, request, timeout_seconds, reply, error);
    if (!in)
        return false;
    fclose(in);
    return true;
}

bool control_ask_one(const struct arguments *arguments, enum control_scope scope,
                     const char *request, unsigned timeout_seconds, struct control_reply *reply,
                     struct error *error)
{
    *reply = (struct control_reply){0};
    struct control_path path;
    return control_find_one(arguments, scope, &path, error) &&
           control_ask(path.text, request, timeout_seconds, reply, error);
}

void control_reply_free(struct control_reply *reply)
{
    json_decref(reply->object);
    free(reply->line);
    *reply = (struct control_reply){0};
}

bool command_profiles(struct arguments *arguments, struct error *error)
{
    (void)arguments;
    struct control_list list;
    bool done = control_folder_list(NULL, CONTROL_NEAREST, &list, error);
    for (size_t i = 0; i < list.count; i++) {
        output_text(list.items[i].name.text, stdout);
        putchar('\n');
    }
    control_list_free(&list);
    return done;
}

bool command_events(struct arguments *arguments, struct error *error)
{
    struct control_path path;
    if (!control_find_one(arguments, CONTROL_NEAREST, &path, error))
        return false;
    FILE *in = open_request(path.text, "events", WAIT_FOR_EVER, error);
    if (!in)
        return false;
    struct control_reply reply = {0};
    bool done = read_reply(in, &reply, error);
    while (done && reply.object) {
        fputs(reply.line, stdout);
        done = output_flush(error) && read_reply(in, &reply, error);
    }
    if (done)
        log_line("the daemon has closed the connection");
    control_reply_free(&reply);
    fclose(in);
    return done;
}

bool command_reload(struct arguments *arguments, struct error *error)
{
    struct control_reply reply;
    bool done = control_ask_one(arguments, CONTROL_NEAREST, "reload", RELOAD_TIMEOUT_SECONDS,
                                &reply, error) &&
                (json_is_true(json_object_get(reply.object, "ok")) ||
                 fail(error, "the daemon did not confirm the reload; see its log"));
    const char *waiting = json_string_value(json_object_get(reply.object, "waiting"));
    if (done)
        fputs("Reloaded.\n", stderr);
    if (done && waiting)
        log_line("warning: these changes need a restart of the daemon: %s", waiting);
    control_reply_free(&reply);
    return done;
}
