/* `dtlsvpn metrics`: asks one daemon for its status, or for a scrape all that should be running. */
#include "command.h"
#include "control_client.h"
#include "metrics.h"
#include "metrics_http.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Prometheus waits 10 s, and a daemon that hangs must not cost the others their figures. */
enum { TIMEOUT_SECONDS = 10, SCRAPE_TIMEOUT_SECONDS = 3 };

#define UNIT_PREFIX "dtlsvpnd@"
#define UNIT_SUFFIX ".service"

/* Takes over `status`. A file's name is any bytes, and a label must be UTF-8. */
static void add_profile(json_t *statuses, const char *name, json_t *status)
{
    if (json_object_set(statuses, name, status) < 0) {
        struct control_path plain = {""};
        for (size_t i = 0; name[i] != '\0' && i < sizeof plain.text - 1; i++)
            plain.text[i] = (char)((uint8_t)name[i] < 0x80 ? name[i] : '?');
        json_object_set(statuses, plain.text, status);
    }
    json_decref(status);
}

static void add_daemon(json_t *statuses, const char *name, const char *socket)
{
    struct control_reply reply;
    struct error error;
    bool answered = control_ask(socket, "status", SCRAPE_TIMEOUT_SECONDS, &reply, &error);
    if (!answered)
        log_line("warning: %s: %s", name, error.message);
    add_profile(statuses, name, answered ? json_incref(reply.object) : json_null());
    control_reply_free(&reply);
}

static size_t count_running(const struct control_list *running, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < running->count; i++)
        count += strcmp(running->items[i].name.text, name) == 0;
    return count;
}

/* A profile's file does not tell that it should run, but `systemctl enable` does. */
static void add_stopped_units(json_t *statuses, const struct control_list *running)
{
    glob_t units = {0};
    bool any =
        glob("/etc/systemd/system/*.wants/" UNIT_PREFIX "?*" UNIT_SUFFIX, 0, NULL, &units) == 0;
    for (size_t i = 0; any && i < units.gl_pathc; i++) {
        char *unit = units.gl_pathv[i];
        unit[strlen(unit) - strlen(UNIT_SUFFIX)] = '\0';
        const char *name = base_name(unit) + strlen(UNIT_PREFIX);
        if (count_running(running, name) == 0)
            add_profile(statuses, name, json_null());
    }
    globfree(&units);
}

/* Those of one profile, or with NULL of all. Daemons that share a name go by their sockets. */
static bool add_daemons(json_t *statuses, const char *profile, struct error *error)
{
    struct control_list running;
    bool listed = control_folder_list(profile, CONTROL_ANYWHERE, &running, error);
    for (size_t i = 0; listed && i < running.count; i++) {
        const char *name = running.items[i].name.text, *socket = running.items[i].socket.text;
        add_daemon(statuses, count_running(&running, name) == 1 ? name : socket, socket);
    }
    if (!profile)
        add_stopped_units(statuses, &running);
    if (json_object_size(statuses) == 0)
        add_profile(statuses, profile ? profile_name_of(profile).text : "", json_null());
    control_list_free(&running);
    return listed;
}

static bool answer_scrape(const struct arguments *arguments, struct error *error)
{
    json_t *statuses = json_object();
    if (!statuses)
        return fail(error, "out of memory");
    log_detect_journal();
    if (arguments->control)
        add_daemon(statuses, arguments->control, arguments->control);
    bool done = (arguments->control || add_daemons(statuses, arguments->operand, error)) &&
                metrics_http_answer(statuses, error);
    json_decref(statuses);
    return done;
}

bool command_metrics(struct arguments *arguments, struct error *error)
{
    if (arguments->http)
        return answer_scrape(arguments, error);
    struct control_reply reply;
    bool done =
        control_ask_one(arguments, CONTROL_NEAREST, "status", TIMEOUT_SECONDS, &reply, error);
    if (done)
        metrics_print(reply.object, stdout);
    control_reply_free(&reply);
    return done;
}
