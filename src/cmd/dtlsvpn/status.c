/* `dtlsvpn status`: once, as a series of snapshots, or as a live view. And `dtlsvpn metrics`. */
#include "command.h"
#include "control_client.h"
#include "graphs.h"
#include "metrics.h"
#include "screen.h"
#include "status_text.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/io/clock.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A live view looks at signals only between answers, so it waits less for one. */
enum { TIMEOUT_SECONDS = 10, LIVE_TIMEOUT_SECONDS = 2 };

static const struct timespec snapshot_period = {.tv_nsec = 500L * 1000 * 1000};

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

static void print_json(const json_t *status)
{
    json_dumpf(status, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    putchar('\n');
}

/* The command still fails, but tells a user who is blocked why. */
static void explain_no_reply(const struct arguments *arguments, struct error *error)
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
            print_json(status);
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

/* If the object has been amended, the line is empty. A failure leaves nothing to free. */
static bool ask_status(const struct arguments *arguments, unsigned timeout_seconds,
                       struct control_reply *reply, struct error *error)
{
    if (!control_ask(arguments->control, "status", timeout_seconds, reply, error)) {
        control_reply_free(reply);
        explain_no_reply(arguments, error);
        return false;
    }
    if (is_stuck_without_kill_switch(reply->object) && add_orphaned_kill_switch(reply->object))
        reply->line[0] = '\0';
    return true;
}

static bool print_status(const struct arguments *arguments, struct error *error)
{
    struct control_reply reply;
    if (!ask_status(arguments, TIMEOUT_SECONDS, &reply, error))
        return false;
    if (!arguments->json)
        status_text_print(reply.object, stdout);
    else if (reply.line[0] == '\0')
        print_json(reply.object);
    else
        fputs(reply.line, stdout);
    control_reply_free(&reply);
    return true;
}

/* Until a signal ends the program or the output is lost. Each new problem is logged once. */
static bool print_snapshots(const struct arguments *arguments, struct error *error)
{
    struct error last = {0};
    for (;; nanosleep(&snapshot_period, NULL)) {
        struct error problem = {0};
        bool printed = print_status(arguments, &problem);
        if (printed && !arguments->json)
            putchar('\n');
        if (!printed && strcmp(problem.message, last.message) != 0)
            log_line("%s", problem.message);
        last = printed ? (struct error){0} : problem;
        if (!output_flush(error))
            return false;
    }
}

struct live_view {
    struct history history;
    struct control_reply reply; /* the latest; without an object if there was none */
    struct error problem;       /* why there was none */
    usec_t next_sample_at;
};

/* A server with thousands of clients is asked less often, so that it is mostly left to its work. */
static bool take_sample(struct live_view *view, const struct arguments *arguments,
                        struct error *error)
{
    control_reply_free(&view->reply);
    usec_t asked_at = clock_now();
    bool answered = ask_status(arguments, LIVE_TIMEOUT_SECONDS, &view->reply, &view->problem);
    usec_t taken = answered ? clock_now() - asked_at : 0;
    view->next_sample_at = asked_at + (1 + 4 * taken / HISTORY_PERIOD) * HISTORY_PERIOD;
    return history_add(&view->history, view->reply.object, asked_at) ||
           fail(error, "out of memory");
}

static bool draw(const struct live_view *view, struct error *error)
{
    char *frame = NULL;
    size_t size;
    FILE *out = open_memstream(&frame, &size);
    if (!out)
        return fail(error, "out of memory");
    struct screen_format format = screen_format();
    bool done =
        graphs_print(&view->history, view->reply.object, view->problem.message, &format, out);
    done = (fclose(out) == 0 && done) || fail(error, "out of memory");
    if (done)
        screen_draw(frame, &format);
    free(frame);
    return done && output_flush(error);
}

/* Returns the signal, or -1 at the deadline. */
static int wait_for_signal(const sigset_t *signals, usec_t deadline)
{
    usec_t left = deadline - earlier(deadline, clock_now());
    return sigtimedwait(signals, NULL,
                        &(struct timespec){(time_t)(left / SECOND), (long)(left % SECOND) * 1000});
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
    struct live_view view = {0};
    bool done;
    while ((done = (clock_now() < view.next_sample_at || take_sample(&view, arguments, error)) &&
                   draw(&view, error))) {
        int received = wait_for_signal(&signals, view.next_sample_at);
        if (received == SIGTSTP)
            suspend(&screen);
        else if (received > 0 && received != SIGWINCH)
            break;
    }
    screen_leave(&screen);
    history_free(&view.history);
    control_reply_free(&view.reply);
    return done;
}

bool command_status(struct arguments *arguments, struct error *error)
{
    if (!arguments->watch)
        return print_status(arguments, error);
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
