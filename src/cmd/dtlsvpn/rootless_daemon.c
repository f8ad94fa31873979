/* Turns this command's line into the daemon's. */
#include "rootless_daemon.h"

#include "calling_user.h"

#include "daemon/ipc_rootless.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/ipc_channel.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define DAEMON    "dtlsvpnd"
#define STOP_WAIT (30 * SECOND)

enum { FIXED_WORDS_MAX = 16 };

struct launch {
    const struct arguments *arguments;
    struct phrase profile;
    int channel;
};

/* A folder of the XDG Base Directory Specification. */
static struct phrase user_folder(const char *variable, const char *in_home)
{
    const char *folder = getenv(variable);
    return folder && folder[0] == '/' ? phrase("%s/dtlsvpn", folder)
                                      : phrase("%s/%s/dtlsvpn", getenv("HOME") ?: "", in_home);
}

static bool find_profile(const char *operand, struct phrase *profile, struct error *error)
{
    struct calling_user user;
    if (!calling_user_find(&user, error))
        return false;
    struct phrase own = user.is_other ? phrase("%s/.config/dtlsvpn", user.home)
                                      : user_folder("XDG_CONFIG_HOME", ".config");
    const char *const folders[] = {own.text, CONFIG_DEFAULT_DIRECTORY};
    struct profile_name name = profile_name_of(operand);
    *profile = phrase("%s", operand);
    if (strchr(operand, '/') || (strcmp(name.text, operand) != 0 && access(operand, F_OK) == 0))
        return true;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        *profile = phrase("%s/%s.conf", folders[i], name.text);
        if (access(profile->text, F_OK) == 0)
            return true;
    }
    *profile = phrase("%s", operand);
    return access(operand, F_OK) == 0 ||
           fail_usage(error, "there is no file %s, and no %s.conf in %s or %s", operand, name.text,
                      folders[0], folders[1]);
}

/* Two tunnels with one key would take the connection from each other without end. */
static bool check_not_running(const char *profile, struct error *error)
{
    struct control_list list = {0};
    char absolute[PATH_MAX];
    struct error ignored;
    bool runs = realpath(profile, absolute) &&
                control_folder_list(absolute, CONTROL_ANYWHERE, &list, &ignored) && list.count > 0;
    control_list_free(&list);
    return !runs || fail(error,
                         "%s runs already, and a profile serves one tunnel at a time; for several "
                         "programs run a shell in it, or have the server add another client",
                         profile);
}

static void add_option(const char **words, size_t *count, const char *option, const char *value)
{
    if (value) {
        words[(*count)++] = option;
        words[(*count)++] = value;
    }
}

/* The daemon of the same installation comes first. */
static void exec_daemon(char *const *words)
{
    char own[PATH_MAX] = "";
    if (readlink("/proc/self/exe", own, sizeof own - 1) > 0) {
        int size = (int)(base_name(own) - own);
        execv(phrase("%.*s" DAEMON, size, own).text, words);
        execv(phrase("%.*s../sbin/" DAEMON, size, own).text, words);
    }
    execvp(DAEMON, words);
}

static int be_daemon(void *context, void *result)
{
    (void)result;
    const struct launch *launch = context;
    const struct arguments *arguments = launch->arguments;
    struct phrase rootless = phrase("--" ROOTLESS_OPTION "=%d", launch->channel);
    const char **words = calloc(FIXED_WORDS_MAX + 2 * arguments->repeated.count, sizeof *words);
    if (!words)
        return EXIT_FAILURE;
    size_t count = 0;
    words[count++] = DAEMON;
    words[count++] = rootless.text;
    if (arguments->quiet)
        words[count++] = "--quiet";
    if (arguments->allow_hooks)
        words[count++] = "--allow-hooks";
    add_option(words, &count, "--control", arguments->control);
    add_option(words, &count, "--passphrase-file", arguments->passphrase_file);
    add_option(words, &count, "--tcti", arguments->tcti);
    for (const struct entry *each = NULL; (each = ini_find(&arguments->repeated, "set", each));)
        add_option(words, &count, "--set", each->value);
    add_option(words, &count, "--", launch->profile.text);

    if (geteuid() != 0)
        setenv("STATE_DIRECTORY", user_folder("XDG_STATE_HOME", ".local/state").text, false);
    fcntl(launch->channel, F_SETFD, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* at a passphrase's prompt it does not watch the channel */
    exec_daemon((char *const *)words);
    struct error error;
    error_set(&error, EXIT_FAILURE,
              "cannot run " DAEMON ": %m; it must be beside dtlsvpn, in "
              "../sbin from there, or on the PATH");
    free(words);
    return error_report(&error);
}

static bool find_control(const struct launch *launch, struct control_path *path,
                         struct error *error)
{
    const char *given = launch->arguments->control;
    if (!given)
        return control_default_path(launch->profile.text, true, path, error);
    snprintf(path->text, sizeof path->text, "%s", given);
    return true;
}

bool rootless_daemon_start(struct rootless_daemon *daemon, struct ev_loop *loop,
                           const struct arguments *arguments, struct error *error)
{
    struct launch launch = {.arguments = arguments};
    int ends[2];
    if (!find_profile(arguments->operand, &launch.profile, error) ||
        !check_not_running(launch.profile.text, error) ||
        !find_control(&launch, &daemon->control, error))
        return false;
    if (!channel_open(ends))
        return fail(error, "cannot make a channel to the daemon: %m");
    daemon->channel = ends[0];
    launch.channel = ends[1];
    /* It may need the terminal, and a descriptor that --passphrase-file names. */
    struct child_job job = {.name = DAEMON,
                            .run = be_daemon,
                            .context = &launch,
                            .keeps_all_fds = true,
                            .outlives_parent = true,
                            .shares_signals = true};
    bool started = child_start(&daemon->child, loop, &job, error);
    close(ends[1]);
    if (!started)
        close(ends[0]);
    return started;
}

void rootless_daemon_stop(struct rootless_daemon *daemon)
{
    if (daemon->child.pid != 0)
        kill(daemon->child.pid, SIGTERM);
    close(daemon->channel);
    child_wait(&daemon->child, STOP_WAIT);
    child_release(&daemon->child);
}
