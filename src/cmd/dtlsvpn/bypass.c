/* Makes the namespaces and starts the program. Anyone but root needs a user namespace for that. */
#include "bypass.h"

#include "relay.h"
#include "signal_relay.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/process/child.h"

#include <cap-ng.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <resolv.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Where the host's resolvers would answer a program's look-ups, past its resolv.conf. */
static const char *const resolver_sockets[] = {"/var/run/nscd/socket", "/run/nscd/socket",
                                               "/run/systemd/resolve/io.systemd.Resolve"};

#define NSSWITCH     "/etc/nsswitch.conf"
#define SSH_INCLUDES "/etc/ssh/ssh_config.d/*.conf"
#define ORPHANS_WAIT (2 * SECOND)
#define BACKLOG_WAIT (30 * SECOND)

static const ev_tstamp backlog_check_seconds = 0.1;

struct run {
    const struct bypass *bypass;
    struct ev_loop *loop;
    struct relay *relay;
    char scratch[PATH_MAX];
    pid_t parent;
    struct child program;
    struct signal_relay signals;
};

/* The program's process */

/* Those that begin with `start`, or all others. */
static void copy_lines(const char *path, const char *start, bool others, FILE *out)
{
    FILE *in = fopen(path, "re");
    char *line = NULL;
    for (size_t size = 0; in && getline(&line, &size, in) > 0;)
        if ((strncmp(line + strspn(line, " \t"), start, strlen(start)) != 0) == others)
            fputs(line, out);
    free(line);
    if (in)
        fclose(in);
}

/* A login page has no business with the host's search domains. */
static void write_resolv_conf(FILE *out, const char *path, const struct outside *outside)
{
    size_t count = outside->one_link ? MIN(outside->servers.count, (size_t)MAXNS) : MAXNS;
    for (size_t i = 0; i < count; i++)
        fprintf(out, "nameserver " OUTSIDE_NAME_SERVER_FORMAT "\n", i + 1);
    if (count > 1) /* some may be guesses, or another link's */
        fputs("options timeout:1 attempts:4\n", out);
    if (!outside->one_link)
        copy_lines(path, "search", false, out);
}

static void write_nsswitch(FILE *out, const char *path, const struct outside *outside)
{
    (void)outside;
    fputs("hosts: files dns\n", out);
    copy_lines(path, "hosts", true, out);
}

static void write_copy(FILE *out, const char *path, const struct outside *outside)
{
    (void)outside;
    copy_lines(path, "", false, out);
}

/* What the host lacks needs no cover: the defaults lead to the relay too. */
static bool cover(const char *path, const char *source, struct error *error)
{
    return mount(source, path, NULL, MS_BIND, NULL) == 0 || errno == ENOENT ||
           fail(error, "cannot hide %s from the program: %m", path);
}

static bool replace_file(const struct run *run, const char *path, __typeof__(write_copy) *write,
                         struct error *error)
{
    char copy[PATH_MAX + NAME_MAX];
    snprintf(copy, sizeof copy, "%s/%s", run->scratch, base_name(path));
    FILE *out = fopen(copy, "wxe");
    if (out)
        write(out, path, &run->bypass->outside);
    if (!out || fclose(out) != 0 || chmod(copy, 0644) < 0)
        return fail(error, "cannot write %s: %m", copy);
    return cover(path, copy, error);
}

/* In a user namespace root's files seem to be nobody's, and ssh would refuse to start. */
static bool adopt_ssh_includes(const struct run *run, struct error *error)
{
    glob_t files = {0};
    bool any = geteuid() != 0 && glob(SSH_INCLUDES, 0, NULL, &files) == 0, done = true;
    for (size_t i = 0; any && done && i < files.gl_pathc; i++)
        done = access(files.gl_pathv[i], R_OK) < 0 ||
               replace_file(run, files.gl_pathv[i], write_copy, error);
    globfree(&files);
    return done;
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
           replace_file(run, NSSWITCH, write_nsswitch, error) && adopt_ssh_includes(run, error) &&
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
    sigprocmask(SIG_SETMASK, &run->signals.old_mask, NULL);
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
        error_set(error, EXIT_FAILURE,
                  "this host does not let you make a user namespace (%m); try with sudo");
    prctl(PR_SET_DUMPABLE, 0);
    return done;
}

/* For a ping program that has no privilege of its own. Any other still works without. */
static void allow_ping_sockets(gid_t group)
{
    write_own_file("/proc/sys/net/ipv4/ping_group_range", "%u %u", group, group);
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

/* Each flow takes two descriptors. The program keeps the limit that it was given. */
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)timer, (void)events;
}

/* A program may end as soon as it has written its last byte. */
static void send_backlog(const struct run *run)
{
    ev_timer tick;
    ev_timer_init(&tick, on_tick, backlog_check_seconds, backlog_check_seconds);
    ev_timer_start(run->loop, &tick);
    usec_t limit = clock_now() + BACKLOG_WAIT;
    while (clock_now() < limit && !run->signals.interrupted && relay_has_backlog(run->relay))
        ev_run(run->loop, EVRUN_ONCE);
    ev_timer_stop(run->loop, &tick);
}

static bool run_program(struct run *run, struct error *error)
{
    if (!signal_relay_start(&run->signals, run->loop, &run->program.pid, error))
        return false;
    struct child_job job = {.name = "dtlsvpn",
                            .run = be_program,
                            .done = on_end,
                            .context = run,
                            .keeps_all_fds = true,
                            .outlives_parent = true,
                            .shares_signals = true};
    bool started = child_start(&run->program, run->loop, &job, error) &&
                   give_up_privilege(&run->bypass->user, error);
    if (started) {
        raise_file_limit();
        ev_run(run->loop, 0);
    }
    if (started && WIFEXITED(run->program.status))
        send_backlog(run);
    child_release(&run->program);
    signal_relay_stop(&run->signals, run->loop);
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
    if (!enter_network_namespace(error) || !closed_network_set_up(&bypass->network, error))
        return false;
    allow_ping_sockets(bypass->user.gid);
    struct run run = {bypass, ev_loop_new(EVFLAG_NOENV), .parent = getpid()};
    if (!run.loop)
        return fail(error, "cannot make an event loop");
    run.relay = relay_start(run.loop, &bypass->outside, &bypass->network, error);
    bool done = run.relay && run_with_scratch(&run, error);
    relay_stop(run.relay);
    ev_loop_destroy(run.loop);
    if (done)
        *exit_status = signal_relay_exit_status(run.program.status);
    return done;
}
