/* `dtlsvpn run`: runs one program in a network that has only a tunnel of its own. */
#include "control_client.h"
#include "event_loop.h"
#include "help.h"
#include "name_service.h"
#include "namespace.h"
#include "namespace_cleaner.h"
#include "private_tunnel.h"
#include "status_fields.h"
#include "unsent_data.h"
#include "user_program.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/clock.h"

#include <resolv.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_DEFAULT_SECONDS = 30, TIMEOUT_MAX_SECONDS = 86400, STATUS_TIMEOUT_SECONDS = 5 };

/* After the program has ended, how long the kernel may make no progress with what it has sent. */
#define DATA_PATIENCE  (60 * SECOND)
#define CLOSE_PATIENCE (1 * SECOND)

static const ev_tstamp upkeep_seconds = 1, delivery_check_seconds = 0.01;

const char help_run[] =
    "Usage: dtlsvpn run PROFILE [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "Runs one program inside a tunnel of its own, and returns its exit status. Needs no root.\n"
    "The program sees no other network, and the rest of the host is "
    "untouched.\n\n" HELP_PRIVATE_TUNNEL_OPTIONS
    "  --timeout SECONDS       give up if the tunnel is not up by then; 0 never (default: 30)\n"
    "  -v, --verbose           log what the tunnel does, and not only warnings\n"
    "\nExamples:\n"
    "  dtlsvpn run laptop.conf -- ssh 10.77.0.1\n"
    "  dtlsvpn run laptop.conf -- bash\n";

struct run {
    const struct arguments *arguments;
    struct ev_loop *loop;
    usec_t timeout;
    struct calling_user user;
    struct private_tunnel tunnel;
    struct name_service names;
    struct user_program program;
};

static bool goes_on(const struct run *run)
{
    return private_tunnel_runs(&run->tunnel) && run->program.signals.interruption == 0;
}

/* Before the program */

static bool explain_timeout(const struct run *run, struct error *error)
{
    struct control_reply reply;
    (void)!control_ask(run->tunnel.daemon.control.text, "status", STATUS_TIMEOUT_SECONDS, &reply,
                       error);
    const json_t *server = json_array_get(json_object_get(reply.object, "peers"), 0);
    error_set(error, EXIT_FAILURE, "%s is not run: no tunnel after %u s: %s",
              run->arguments->program[0], (unsigned)(run->timeout / SECOND),
              field_text(server, "problem", "the server does not answer"));
    control_reply_free(&reply);
    return false;
}

/* The time at a passphrase's prompt does not count. */
static bool await_tunnel(const struct run *run, struct error *error)
{
    while (goes_on(run) && run->tunnel.link_index == 0)
        ev_run(run->loop, EVRUN_ONCE);
    usec_t limit = run->timeout > 0 ? clock_now() + run->timeout : NEVER;
    while (goes_on(run) && run->tunnel.changes == 0) {
        if (clock_now() >= limit)
            return explain_timeout(run, error);
        event_loop_run_once(run->loop, upkeep_seconds);
    }
    return goes_on(run) || fail(error, "%s is not run", run->arguments->program[0]);
}

static bool set_name_servers(struct run *run, struct error *error)
{
    const struct name_servers *wanted = &run->tunnel.name_servers;
    struct name_servers *servers = &run->names.servers;
    if (servers->count != wanted->count ||
        memcmp(servers->items, wanted->items, wanted->count * sizeof *wanted->items) != 0) {
        *servers = *wanted;
        run->names.resolv_conf = 0;
    }
    return name_service_cover(&run->names, error);
}

/* The program */

static void be_program(void *context, struct error *error)
{
    const struct run *run = context;
    /* Then glibc asks no nscd, not even one that has just begun. */
    setenv("LOCALDOMAIN", ".", false);
    if (user_program_become_user(&run->program, error))
        user_program_exec((const char *const *)run->arguments->program, error);
}

/* A program whose look-ups might go to the host's resolver does not go on. */
static bool attend_program(struct run *run, struct error *error)
{
    if (run->tunnel.name_servers.count == 0)
        log_at(run->tunnel.network.full_tunnel ? LOG_WARNING : LOG_INFO,
               "the server names no name server, so the program can use only addresses and "
               "/etc/hosts; --dns names one");
    else if (access(_PATH_RESCONF, F_OK) < 0)
        log_line("warning: " _PATH_RESCONF ": %m; so the program cannot be given name servers");
    if (!set_name_servers(run, error) || !user_program_start(&run->program, run->loop, error))
        return false;
    while (run->program.child.pid != 0) {
        if (!private_tunnel_runs(&run->tunnel))
            return fail(error, "the tunnel has ended, and %s with it", run->arguments->program[0]);
        if (!set_name_servers(run, error))
            return false;
        event_loop_run_once(run->loop, upkeep_seconds);
    }
    return true;
}

/* After the program */

/* A program may end as soon as it has written its last byte. */
static bool await_delivery(const struct run *run, struct error *error)
{
    struct unsent_data unsent = unsent_data_find();
    for (usec_t progress_at = clock_now(); goes_on(run) && unsent.closing > 0;) {
        if (clock_now() >= progress_at + (unsent.bytes > 0 ? DATA_PATIENCE : CLOSE_PATIENCE))
            break;
        event_loop_run_once(run->loop, delivery_check_seconds);
        struct unsent_data before = unsent;
        unsent = unsent_data_find();
        if (unsent.bytes < before.bytes)
            progress_at = clock_now();
    }
    return unsent.bytes == 0 ||
           fail(error, "the last %llu bytes that %s has sent may not have arrived", unsent.bytes,
                run->arguments->program[0]);
}

static bool run_in_tunnel(struct run *run, struct error *error)
{
    struct namespace_cleaner cleaner;
    if (!namespace_enter_mounts(error) || !await_tunnel(run, error) ||
        !namespace_cleaner_start(&cleaner, error))
        return false;
    struct mount_watch mounts;
    mount_watch_start(&mounts, run->loop);
    bool done = attend_program(run, error);
    mount_watch_stop(&mounts, run->loop);
    namespace_cleaner_finish(&cleaner);
    int status = run->program.child.status;
    if (done && WIFEXITED(status))
        done = await_delivery(run, error) || status != 0;
    child_release(&run->program.child);
    return done;
}

static bool run_with_loop(struct run *run, struct error *error)
{
    struct user_program *program = &run->program;
    if (!private_tunnel_start(&run->tunnel, run->loop, run->arguments, run->user.gid, error))
        return false;
    if (run->arguments->quiet)
        log_only_warnings();
    bool done = signal_relay_start(&program->signals, run->loop, &program->child.pid, error);
    if (done) {
        done = run_in_tunnel(run, error);
        signal_relay_stop(&program->signals, run->loop);
    }
    return private_tunnel_stop(&run->tunnel, error) && done;
}

bool command_run(struct arguments *arguments, struct error *error)
{
    unsigned long seconds = TIMEOUT_DEFAULT_SECONDS;
    if (arguments->timeout && !parse_number(arguments->timeout, 0, TIMEOUT_MAX_SECONDS, &seconds))
        return fail_usage(error, "--timeout must be a number of seconds from 0 to %d",
                          TIMEOUT_MAX_SECONDS);
    arguments->quiet = !arguments->verbose;
    struct run run = {arguments, .timeout = seconds * SECOND,
                      .program = {&run.user, be_program, .context = &run}};
    if (!calling_user_find(&run.user, error))
        return false;
    run.loop = ev_loop_new(EVFLAG_NOENV);
    if (!run.loop)
        return fail(error, "cannot make an event loop");
    bool done = run_with_loop(&run, error);
    ev_loop_destroy(run.loop);
    int interruption = run.program.signals.interruption;
    if (!done && interruption == 0)
        return false;
    /* A signal's number is also the status of a process that it has ended. */
    arguments->exit_status =
        signal_relay_exit_status(done ? run.program.child.status : interruption);
    return true;
}
