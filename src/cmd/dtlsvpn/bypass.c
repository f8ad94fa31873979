/* Makes the namespaces and starts the program. */
#include "bypass.h"

#include "event_loop.h"
#include "name_service.h"
#include "namespace.h"
#include "relay.h"
#include "user_program.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/clock.h"

#include <cap-ng.h>
#include <fcntl.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ORPHANS_WAIT (2 * SECOND)
#define BACKLOG_WAIT (30 * SECOND)

static const ev_tstamp backlog_check_seconds = 0.1;

struct run {
    const struct bypass *bypass;
    struct ev_loop *loop;
    struct relay *relay;
    char scratch[PATH_MAX];
    struct user_program program;
};

/* The program's process */

/* A login page has no business with the host's search domains. */
static bool cover_name_service(const struct outside *outside, struct error *error)
{
    struct name_service service = {.keeps_search = !outside->one_link};
    size_t count = outside->one_link ? MIN(outside->servers.count, (size_t)MAXNS) : MAXNS;
    for (; service.servers.count < count; service.servers.count++)
        service.servers.items[service.servers.count] = outside_name_server(service.servers.count);
    service.tries_each_briefly = count > 1; /* some may be guesses, or another link's */
    return namespace_enter_mounts(error) && name_service_cover(&service, error);
}

/* The mount point becomes the user's, for the relay to remove, only when root has finished there.
 */
static bool mount_scratch(const struct run *run, struct error *error)
{
    const struct calling_user *user = &run->bypass->user;
    int mount_point = open(run->scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool done = (mount("dtlsvpn", run->scratch, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") == 0 &&
                 chown(run->scratch, user->uid, user->gid) == 0) ||
                fail(error, "cannot make a folder in memory at %s: %m", run->scratch);
    (void)!fchown(mount_point, user->uid, (gid_t)-1);
    close(mount_point);
    return done;
}

static void be_program(void *context, struct error *error)
{
    const struct run *run = context;
    const struct bypass *bypass = run->bypass;
    if (cover_name_service(&bypass->outside, error) && mount_scratch(run, error) &&
        user_program_become_user(&run->program, error))
        bypass->exec(bypass->context, run->scratch, error);
}

/* The relay's process */

static bool give_up_privilege(const struct calling_user *user, struct error *error)
{
    if (!calling_user_become(user, error))
        return false;
    capng_clear(CAPNG_SELECT_CAPS);
    return capng_apply(CAPNG_SELECT_CAPS) == 0 || fail(error, "cannot give up privileges: %m");
}

/* A program may end as soon as it has written its last byte. */
static void send_backlog(const struct run *run)
{
    usec_t limit = clock_now() + BACKLOG_WAIT;
    while (clock_now() < limit && run->program.signals.interruption == 0 &&
           relay_has_backlog(run->relay))
        event_loop_run_once(run->loop, backlog_check_seconds);
}

static bool run_program(struct run *run, struct error *error)
{
    struct user_program *program = &run->program;
    if (!signal_relay_start(&program->signals, run->loop, &program->child.pid, error))
        return false;
    bool started = user_program_start(program, run->loop, error) &&
                   give_up_privilege(&run->bypass->user, error);
    raise_file_limit(); /* each flow takes two; the program keeps the limit that it was given */
    while (started && program->child.pid != 0)
        ev_run(run->loop, EVRUN_ONCE);
    if (started && WIFEXITED(program->child.status))
        send_backlog(run);
    child_release(&program->child);
    signal_relay_stop(&program->signals, run->loop);
    return started;
}

/* A browser's helpers go on writing its profile for a moment, and would make the folder anew on the
 * disk. */
static void await_orphans(void)
{
    usec_t limit = clock_now() + ORPHANS_WAIT;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0 && clock_now() < limit;)
        if (pid == 0)
            usleep(10 * MILLISECOND);
}

/* Root does not mount in a folder that another user has chosen. */
static bool run_with_scratch(struct run *run, struct error *error)
{
    const char *folder = (run->bypass->user.is_other ? NULL : getenv("TMPDIR")) ?: "/tmp";
    snprintf(run->scratch, sizeof run->scratch, "%s/dtlsvpn-XXXXXX", folder);
    if (!mkdtemp(run->scratch))
        return fail(error, "cannot make a folder in %s: %m", folder);
    prctl(PR_SET_CHILD_SUBREAPER, (unsigned long)run->bypass->outside.one_link);
    bool done = run_program(run, error);
    await_orphans();
    rmdir(run->scratch);
    return done;
}

bool bypass_run(const struct bypass *bypass, int *exit_status, struct error *error)
{
    if (!namespace_enter_network(bypass->user.gid, error) ||
        !closed_network_set_up(&bypass->network, error))
        return false;
    struct run run = {bypass, ev_loop_new(EVFLAG_NOENV),
                      .program = {&bypass->user, be_program, .context = &run}};
    if (!run.loop)
        return fail(error, "cannot make an event loop");
    run.relay = relay_start(run.loop, &bypass->outside, &bypass->network, error);
    bool done = run.relay && run_with_scratch(&run, error);
    relay_stop(run.relay);
    ev_loop_destroy(run.loop);
    if (done)
        *exit_status = signal_relay_exit_status(run.program.child.status);
    return done;
}
