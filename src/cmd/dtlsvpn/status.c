/* `dtlsvpn status`: once, as a series of snapshots, or as a live view. */
#include "command.h"
#include "control_client.h"
#include "graphs.h"
#include "orphaned_kill_switch.h"
#include "screen.h"
#include "status_text.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/io/clock.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A live view looks at signals only between answers, so it waits less for one. */
enum { TIMEOUT_SECONDS = 10, LIVE_TIMEOUT_SECONDS = 2 };

static const struct timespec snapshot_period = {.tv_nsec = 500L * 1000 * 1000};

static void add_kill_switch(json_t *status, const struct orphaned_kill_switch *orphan)
{
    json_object_set_new(status, "kill_switch", json_string(kill_switch_name(orphan->mode)));
    json_object_set_new(status, "blocked", json_string(orphan->message));
}

static void print_json(const json_t *status)
{
    json_dumpf(status, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    putchar('\n');
}

/* The command still fails, but tells a user who is blocked why. */
static void explain_no_reply(const struct arguments *arguments, struct error *error)
{
    struct orphaned_kill_switch orphan;
    if (!orphaned_kill_switch_explain(&orphan, error) || !arguments->json)
        return;
    json_t *status = json_pack("{ss sn s{} s[]}", "role", "client", "interface", "drops", "peers");
    add_kill_switch(status, &orphan);
    print_json(status);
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
static bool ask_status(const struct control_entry *daemon, unsigned timeout_seconds,
                       struct control_reply *reply, struct error *error)
{
    if (!control_ask(daemon->socket.text, "status", timeout_seconds, reply, error)) {
        control_reply_free(reply);
        return false;
    }
    struct orphaned_kill_switch orphan;
    if (is_stuck_without_kill_switch(reply->object) && orphaned_kill_switch_find(&orphan)) {
        add_kill_switch(reply->object, &orphan);
        reply->line[0] = '\0';
    }
    /* The previous release does not say. */
    if (daemon->name.text[0] != '\0' && !json_object_get(reply->object, "profile") &&
        json_object_set_new(reply->object, "profile", json_string(daemon->name.text)) == 0)
        reply->line[0] = '\0';
    return true;
}

static void print_reply(const struct control_reply *reply, bool json)
{
    if (!json)
        status_text_print(reply->object, stdout);
    else if (reply->line[0] == '\0')
        print_json(reply->object);
    else
        fputs(reply->line, stdout);
}

/* One that does not answer hides no other. Returns how many have answered. */
static size_t print_each(const struct control_list *list, bool json, struct error *error)
{
    size_t printed = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct control_reply reply;
        struct error problem;
        if (ask_status(&list->items[i], TIMEOUT_SECONDS, &reply, &problem)) {
            fputs(printed++ > 0 && !json ? "\n" : "", stdout);
            print_reply(&reply, json);
            control_reply_free(&reply);
            continue;
        }
        if (list->count > 1)
            error_prefix(&problem, "%s", list->items[i].name.text);
        struct error earlier_ones = printed < i ? *error : (struct error){0};
        error_set(error, problem.exit_status, "%s%s%s", earlier_ones.message,
                  printed < i ? "; " : "", problem.message);
    }
    return printed;
}

static bool print_status(const struct arguments *arguments, struct error *error)
{
    struct control_list list;
    bool found = control_find_all(arguments, CONTROL_NEAREST, &list, error) &&
                 (!arguments->operand || control_list_is_single(&list, error));
    size_t printed = found ? print_each(&list, arguments->json, error) : 0;
    bool done = found && printed == list.count;
    control_list_free(&list);
    if (printed == 0)
        explain_no_reply(arguments, error);
    return done;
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
    struct control_list list;
    bool answered = control_find_all(arguments, CONTROL_NEAREST, &list, &view->problem) &&
                    control_list_is_single(&list, &view->problem) &&
                    ask_status(list.items, LIVE_TIMEOUT_SECONDS, &view->reply, &view->problem);
    control_list_free(&list);
    if (!answered)
        explain_no_reply(arguments, &view->problem);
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
