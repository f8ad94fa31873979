/* `dtlsvpn status`: once, as a series of snapshots, or as a live view. And `dtlsvpn metrics`. */
#include "command.h"
#include "control_client.h"
#include "metrics.h"
#include "screen.h"
#include "status_text.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/firewall/leak_filter.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A live view looks at signals only between answers, so it waits less for one. */
enum { TIMEOUT_SECONDS = 10, LIVE_TIMEOUT_SECONDS = 2 };

static const struct timespec redraw_period = {.tv_nsec = 500L * 1000 * 1000};

/* If a kill switch is in force without its daemon, says so in `status`. It takes root to know. */
static bool add_orphaned_kill_switch(json_t *status)
{
    struct leak_filter_state state;
    struct error ignored;
    if (!leak_filter_inspect(&state, &ignored) || state.claimed ||
        state.kill_switch == KILL_SWITCH_OFF)
        return false;
    json_object_set_new(status, "kill_switch", json_string(kill_switch_name(state.kill_switch)));
    json_t *blocked =
        json_sprintf("the kill switch of %s%s blocks all traffic, and its daemon is "
                     "not running; start that, or lift it with `dtlsvpn down`",
                     state.profile.name[0] ? "the profile " : "an earlier run", state.profile.name);
    return json_object_set_new(status, "blocked", blocked) == 0;
}

static void print_json(const json_t *status, FILE *out)
{
    json_dumpf(status, out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    fputc('\n', out);
}

/* The command still fails, but tells a user who is blocked why. */
static void explain_no_reply(const struct arguments *arguments, FILE *out, struct error *error)
{
    json_t *status = json_pack("{ss sn s{} s[]}", "role", "client", "interface", "drops", "peers");
    struct error cause = *error;
    if (geteuid() != 0 && strstr(cause.message, "no daemon is running"))
        error_set(error, cause.exit_status,
                  "%s; only root can see a kill switch that a daemon has left behind",
                  cause.message);
    if (add_orphaned_kill_switch(status)) {
        error_set(error, cause.exit_status, "%s; %s", cause.message,
                  json_string_value(json_object_get(status, "blocked")));
        if (arguments->json)
            print_json(status, out);
    }
    json_decref(status);
}

/* Another profile's kill switch may be why, and this daemon would not know. */
static bool is_stuck_without_kill_switch(json_t *status)
{
    const char *mode, *state;
    return json_unpack(status, "{ss s[{ss}]}", "kill_switch", &mode, "peers", "state", &state) ==
               0 &&
           strcmp(mode, "off") == 0 && strcmp(state, "up") != 0;
}

static bool print_status(const struct arguments *arguments, unsigned timeout_seconds, FILE *out,
                         struct error *error)
{
    struct control_reply reply;
    bool done = control_ask(arguments->control, "status", timeout_seconds, &reply, error);
    bool amended = done && is_stuck_without_kill_switch(reply.object) &&
                   add_orphaned_kill_switch(reply.object);
    if (!done)
        explain_no_reply(arguments, out, error);
    else if (!arguments->json)
        status_text_print(reply.object, out);
    else if (amended)
        print_json(reply.object, out);
    else
        fputs(reply.line, out);
    control_reply_free(&reply);
    return done;
}

/* Until a signal ends the program or the output is lost. Each new problem is logged once. */
static bool print_snapshots(const struct arguments *arguments, struct error *error)
{
    struct error last = {0};
    for (;; nanosleep(&redraw_period, NULL)) {
        struct error problem = {0};
        bool printed = print_status(arguments, TIMEOUT_SECONDS, stdout, &problem);
        if (printed && !arguments->json)
            putchar('\n');
        if (!printed && strcmp(problem.message, last.message) != 0)
            log_line("%s", problem.message);
        last = printed ? (struct error){0} : problem;
        if (!output_flush(error))
            return false;
    }
}

static bool draw_status(const struct arguments *arguments, struct error *error)
{
    char *frame = NULL;
    size_t size;
    FILE *out = open_memstream(&frame, &size);
    if (!out)
        return fail(error, "out of memory");
    struct error problem;
    if (!print_status(arguments, LIVE_TIMEOUT_SECONDS, out, &problem)) {
        output_text(problem.message, out);
        fputs("\nStill trying. Ctrl-C leaves.\n", out);
    }
    bool done = fclose(out) == 0 || fail(error, "out of memory");
    if (done)
        screen_draw(frame);
    free(frame);
    return done && output_flush(error);
}

/* Ctrl-Z: the shell gets its terminal back until we go on. */
static void suspend(struct screen *screen)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    screen_leave(screen);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    screen_enter(screen);
}

static bool show_live(const struct arguments *arguments, struct error *error)
{
    static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&signals, handled[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    struct screen screen;
    screen_enter(&screen);
    bool done;
    while ((done = draw_status(arguments, error))) {
        int received = sigtimedwait(&signals, NULL, &redraw_period);
        if (received == SIGTSTP)
            suspend(&screen);
        else if (received > 0 && received != SIGWINCH)
            break;
    }
    screen_leave(&screen);
    return done;
}

bool command_status(struct arguments *arguments, struct error *error)
{
    if (!arguments->watch)
        return print_status(arguments, TIMEOUT_SECONDS, stdout, error);
    if (arguments->json || !screen_available())
        return print_snapshots(arguments, error);
    return show_live(arguments, error);
}

bool command_metrics(struct arguments *arguments, struct error *error)
{
    struct control_reply reply;
    bool done = control_ask(arguments->control, "status", TIMEOUT_SECONDS, &reply, error);
    if (done)
        metrics_print(reply.object, stdout);
    control_reply_free(&reply);
    return done;
}
