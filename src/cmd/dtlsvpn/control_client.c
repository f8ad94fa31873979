/* Reads a daemon's answers; `dtlsvpn events` and `dtlsvpn reload`, which do little else. */
#include "daemon.h"

#include "command.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/io/control_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

enum { WAIT_FOR_EVER = 0, RELOAD_TIMEOUT_SECONDS = 60 };

/* The process that faces the network writes the answers, so their size is not taken on trust. This
 * leaves 4 KiB for each of the most clients that a server can have. */
enum { ANSWER_MAX_MIB = 256 };

static FILE *open_request(const char *control, const char *request, unsigned timeout_seconds,
                          struct error *error)
{
    int fd;
    if (!control_request(control, request, &fd, error))
        return NULL;
    struct timeval max_wait = {.tv_sec = timeout_seconds};
    bool set = setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &max_wait, sizeof max_wait) == 0;
    FILE *in = set ? fdopen(fd, "r") : NULL;
    if (!in) {
        error_set(error, EXIT_FAILURE, "cannot read from the daemon: %m");
        close(fd);
    }
    return in;
}

/* Up to and with a newline, or until the input ends or fails. */
static bool read_line(FILE *in, struct answer *answer, size_t *size, struct error *error)
{
    *size = 0;
    for (int byte = 0; byte != '\n' && (byte = getc_unlocked(in)) != EOF;) {
        if (*size + 1 >= answer->capacity) {
            size_t capacity = MAX(2 * answer->capacity, (size_t)BUFSIZ);
            if (capacity > (size_t)ANSWER_MAX_MIB << 20)
                return fail(error, "the daemon's answer exceeds %d MiB", ANSWER_MAX_MIB);
            char *line = realloc(answer->line, capacity);
            if (!line)
                return fail(error, "out of memory");
            answer->line = line;
            answer->capacity = capacity;
        }
        answer->line[(*size)++] = (char)byte;
        answer->line[*size] = '\0';
    }
    return true;
}

/* When the daemon has closed, succeeds without an object. */
static bool read_answer(FILE *in, struct answer *answer, struct error *error)
{
    json_decref(answer->object);
    answer->object = NULL;
    size_t size;
    if (!read_line(in, answer, &size, error))
        return false;
    if (ferror(in) && errno == EAGAIN)
        return fail(error, "the daemon does not answer; see its log");
    if (size == 0)
        return feof(in) || errno == ECONNRESET || fail(error, "cannot read from the daemon: %m");
    if (answer->line[size - 1] != '\n')
        return fail(error, "the daemon's answer was cut short; see its log");

    answer->object = json_loadb(answer->line, size, 0, NULL);
    if (!json_is_object(answer->object))
        return fail(error, "the answer is not a JSON object; is that a socket of dtlsvpnd?");
    const char *refusal = json_string_value(json_object_get(answer->object, "error"));
    return !refusal || fail(error, "%s", refusal);
}

bool daemon_ask(const char *control, const char *request, unsigned timeout_seconds,
                struct answer *answer, struct error *error)
{
    *answer = (struct answer){0};
    FILE *in = open_request(control, request, timeout_seconds, error);
    if (!in)
        return false;
    bool done = read_answer(in, answer, error);
    fclose(in);
    return done &&
           (answer->object || fail(error, "the daemon left without an answer; see its log"));
}

void answer_free(struct answer *answer)
{
    json_decref(answer->object);
    free(answer->line);
    *answer = (struct answer){0};
}

bool command_events(struct arguments *arguments, struct error *error)
{
    FILE *in = open_request(arguments->control, "events", WAIT_FOR_EVER, error);
    if (!in)
        return false;
    struct answer answer = {0};
    bool done = read_answer(in, &answer, error);
    while (done && answer.object) {
        fputs(answer.line, stdout);
        done = output_flush(error) && read_answer(in, &answer, error);
    }
    if (done)
        log_line("the daemon has closed the connection");
    answer_free(&answer);
    fclose(in);
    return done;
}

bool command_reload(struct arguments *arguments, struct error *error)
{
    struct answer answer;
    bool done = daemon_ask(arguments->control, "reload", RELOAD_TIMEOUT_SECONDS, &answer, error) &&
                (json_is_true(json_object_get(answer.object, "ok")) ||
                 fail(error, "the daemon did not confirm the reload; see its log"));
    const char *waiting = json_string_value(json_object_get(answer.object, "waiting"));
    if (done)
        fputs("Reloaded.\n", stderr);
    if (done && waiting)
        log_line("warning: these changes take a restart of the daemon: %s", waiting);
    answer_free(&answer);
    return done;
}
