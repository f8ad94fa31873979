/* Makes the namespaces and starts the program. Anyone but root needs a user namespace for that. */
#include "bypass.h"

#include "relay.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/netlink/closed_network.h"
#include "dtlsvpn/host/process/child.h"

#include <cap-ng.h>
#include <errno.h>
#include <fcntl.h>
#include <resolv.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* Where the host's resolvers would answer a program's look-ups, past its resolv.conf. */
static const char *const resolver_sockets[] = {"/var/run/nscd/socket", "/run/nscd/socket",
                                               "/run/systemd/resolve/io.systemd.Resolve"};

#define NSSWITCH     "/etc/nsswitch.conf"
#define ORPHANS_WAIT (2 * SECOND)

static const int passed_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT};

struct run {
    const struct bypass *bypass;
    struct ev_loop *loop;
    char scratch[PATH_MAX];
    pid_t parent;
    struct child program;
    ev_signal signals[COUNT_OF(passed_signals)];
};

/* The program's process */

static void write_resolv_conf(FILE *out, const struct bypass *bypass)
{
    for (size_t i = 0; i < MIN(bypass->servers.count, (size_t)MAXNS); i++)
        fprintf(out, "nameserver " RELAY_NAME_SERVER_FORMAT "\n", i + 1);
    if (bypass->servers.count > 1) /* some may be guesses */
        fputs("options timeout:1 attempts:4\n", out);
}

static void write_nsswitch(FILE *out, const struct bypass *bypass)
{
    (void)bypass;
    fputs("hosts: files dns\n", out);
    FILE *in = fopen(NSSWITCH, "re");
    for (char line[LINE_MAX]; in && fgets(line, sizeof line, in);)
        if (strncmp(line + strspn(line, " \t"), "hosts", strlen("hosts")) != 0)
            fputs(line, out);
    if (in)
        fclose(in);
}

/* What the host lacks needs no cover: the defaults lead to the relay too. */
static bool cover(const char *path, const char *source, struct error *error)
{
    return mount(source, path, NULL, MS_BIND, NULL) == 0 || errno == ENOENT ||
           fail(error, "cannot hide %s from the program: %m", path);
}

static bool replace_file(const struct run *run, const char *path,
                         void (*write)(FILE *out, const struct bypass *bypass), struct error *error)
{
    char copy[PATH_MAX + NAME_MAX];
    snprintf(copy, sizeof copy, "%s/%s", run->scratch, base_name(path));
    FILE *out = fopen(copy, "wxe");
    if (out)
        write(out, run->bypass);
    if (!out || fclose(out) != 0 || chmod(copy, 0644) < 0)
        return fail(error, "cannot write %s: %m", copy);
    return cover(path, copy, error);
}

static bool mount_files(const struct run *run, struct error *error)
{
    const struct calling_user *user = &run->bypass->user;
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("dtlsvpn", run->scratch, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return fail(error, "cannot make a mount namespace: %m");
    for (size_t i = 0; i < COUNT_OF(resolver_sockets); i++)
        if (!cover(resolver_sockets[i], "/dev/null", error))
            return false;
    return replace_file(run, _PATH_RESCONF, write_resolv_conf, error) &&
           replace_file(run, NSSWITCH, write_nsswitch, error) &&
           (chown(run->scratch, user->uid, user->gid) == 0 ||
            fail(error, "cannot give %s to the user: %m", run->scratch));
}

/* The mount point becomes the user's, for the relay to remove, only when root has finished there.
 */
static bool set_up_files(const struct run *run, struct error *error)
{
    int mount_point = open(run->scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool done = mount_files(run, error);
    (void)!fchown(mount_point, run->bypass->user.uid, (gid_t)-1);
    close(mount_point);
    return done;
}

void bypass_exec(const char *const *arguments, struct error *error)
{
    execvp(arguments[0], (char *const *)arguments);
    error_set(error, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %m",
              arguments[0]);
}

static int be_program(void *context, void *result)
{
    (void)result;
    const struct run *run = context;
    const struct bypass *bypass = run->bypass;
    struct error error;
    if (!set_up_files(run, &error) || !calling_user_become(&bypass->user, &error))
        return error_report(&error);
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* only now, because a change of user clears it */
    if (getppid() != run->parent)
        return EXIT_FAILURE;
    bypass->exec(bypass->context, run->scratch, &error);
    return error_report(&error);
}

/* The relay's process */

PRINTF_LIKE(2) static bool write_own_file(const char *path, const char *format, ...)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return false;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    return fclose(out) == 0;
}

static bool enter_network_namespace(struct error *error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    if (uid == 0)
        return unshare(CLONE_NEWNET) == 0 || fail(error, "cannot make a network namespace: %m");
    prctl(PR_SET_DUMPABLE, 1); /* or these files are root's */
    bool done = unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
                write_own_file("/proc/self/setgroups", "deny") &&
                write_own_file("/proc/self/uid_map", "%u %u 1", uid, uid) &&
                write_own_file("/proc/self/gid_map", "%u %u 1", gid, gid);
    if (!done)
        error_set(error, EXIT_FAILURE, "cannot make a user namespace: %m; try with sudo");
    prctl(PR_SET_DUMPABLE, 0);
    return done;
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    const struct run *run = watcher->data;
    if (run->program.pid != 0)
        kill(run->program.pid, watcher->signum);
}

static void on_end(void *context)
{
    const struct run *run = context;
    ev_break(run->loop, EVBREAK_ALL);
}

static bool give_up_privilege(const struct calling_user *user, struct error *error)
{
    if (!calling_user_become(user, error))
        return false;
    capng_clear(CAPNG_SELECT_CAPS);
    return capng_apply(CAPNG_SELECT_CAPS) == 0 || fail(error, "cannot give up privileges: %m");
}

static bool run_program(struct run *run, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++) {
        ev_signal_init(&run->signals[i], on_signal, passed_signals[i]);
        run->signals[i].data = run;
        ev_signal_start(run->loop, &run->signals[i]);
    }
    struct child_job job = {.name = "dtlsvpn",
                            .run = be_program,
                            .done = on_end,
                            .context = run,
                            .outlives_parent = true,
                            .shares_signals = true};
    bool started = child_start(&run->program, run->loop, &job, error) &&
                   give_up_privilege(&run->bypass->user, error);
    if (started)
        ev_run(run->loop, 0);
    child_release(&run->program);
    for (size_t i = 0; i < COUNT_OF(passed_signals); i++)
        ev_signal_stop(run->loop, &run->signals[i]);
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
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    bool done = run_program(run, error);
    await_orphans();
    rmdir(run->scratch);
    return done;
}

bool bypass_run(const struct bypass *bypass, int *exit_status, struct error *error)
{
    if (!enter_network_namespace(error) ||
        !closed_network_set_up(bypass->link.name, &bypass->link.local, error))
        return false;
    struct run run = {bypass, ev_loop_new(EVFLAG_NOENV), .parent = getpid()};
    if (!run.loop)
        return fail(error, "cannot make an event loop");
    struct relay *relay =
        relay_start(run.loop, bypass->daemon, &bypass->link.local, &bypass->servers, error);
    bool done = relay && run_with_scratch(&run, error);
    relay_stop(relay);
    ev_loop_destroy(run.loop);
    int status = run.program.status;
    *exit_status = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return done;
}
