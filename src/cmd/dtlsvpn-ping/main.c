/* dtlsvpn-ping: tries a server's addresses in turn, and pings the first that answers. */
#include "run.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/seal/sealed_config.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/seal/tpm.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>

struct ping {
    struct options options;
    struct config *profile; /* or NULL */
    struct tpm_signer tpm;
    struct dtls_context *contexts[LAYERS_MAX];
    char certified_name[HOST_NAME_LENGTH_MAX + 1];
    struct credentials server;
    struct targets targets;
    int stop_fd;
};

/* With a profile, the handshake is the one that the daemon would make. */
static bool use_profile(struct ping *ping, struct error *error)
{
    const char *file = ping->options.profile;
    struct unlocker unlocker = {.passphrase_file = ping->options.passphrase_file,
                                .tcti = ping->options.tcti};
    secrets_guard();
    struct config *profile = ping->profile = sealed_config_load(&unlocker, file, NULL, 0, error);
    unlocker_wipe(&unlocker);
    if (!profile)
        return false;
    if (profile->role != ROLE_CLIENT)
        return fail_usage(error, "%s is a server's file; --profile takes what `dtlsvpn add` writes",
                          file);
    if (!ping->options.tcti && !tcti_is_local_tpm(profile->tcti) &&
        !config_is_installed(file, profile))
        return fail_usage(error, "%s: 'tcti' would write to %s; if you trust it, give it as --tcti",
                          file, profile->tcti);
    ping->server = profile->server;
    struct identity *identity = &profile->layers[0].identity;
    ping->tpm = (struct tpm_signer){ping->options.tcti ?: profile->tcti, identity->tpm_key};
    if (identity->tpm_key)
        identity->signer = tpm_signer(&ping->tpm);
    if (config_make_contexts(profile, ping->contexts, error))
        return true;
    error_prefix(error, "%s", file);
    return false;
}

static bool use_no_profile(struct ping *ping, struct error *error)
{
    /* A name's final dot is for the resolver alone. */
    char *last = stpcpy(ping->certified_name, ping->options.server.host) - 1;
    if (*last == '.')
        *last = '\0';
    struct dtls_options options = {.trust = ping->options.trust,
                                   .authorities = ping->options.authorities,
                                   .host = ping->certified_name};
    ping->server.pins[0] = ping->options.fingerprint;
    ping->contexts[0] = dtls_context_new(&options, error);
    return ping->contexts[0] != NULL;
}

/* One endpoint of a profile is enough. */
static bool find_targets(struct ping *ping, struct error *error)
{
    const struct options *options = &ping->options;
    if (options->server.host[0] != '\0')
        return targets_add(&ping->targets, &options->server, options, error);
    bool found = false;
    for (size_t i = 0; i < ping->profile->endpoint_count; i++)
        found |= targets_add(&ping->targets, &ping->profile->endpoints[i], options, error);
    return found;
}

static bool catch_signals(struct ping *ping, struct error *error)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN); /* so that the server is told, even in `dtlsvpn-ping | head` */
    ping->stop_fd = signalfd(-1, &stop, SFD_CLOEXEC);
    return ping->stop_fd >= 0 || fail(error, "cannot catch signals: %m");
}

static bool found_no_server(const struct statistics *stats)
{
    enum ping_session_state state = stats->outcome.state;
    return state == PING_NO_ANSWER || state == PING_PORT_CLOSED || state == PING_NOT_DTLS;
}

/* As with ping, one answer makes a success, whatever came after it. */
static int conclude(const struct statistics *stats)
{
    struct error error;
    const char *failure = diagnose(stats, &error);
    statistics_summary(stats, failure, clock_now());
    int status = failure ? error_report(&error) : EXIT_SUCCESS;
    return stats->received > 0 && !stats->options->pmtu ? EXIT_SUCCESS : status;
}

/* As in ping, every failure on this host has the exit status 2. */
static int fail_locally(struct error *error)
{
    error->exit_status = EXIT_USAGE;
    return error_report(error);
}

static int run(struct ping *ping)
{
    struct error error;
    if (!(ping->options.profile ? use_profile(ping, &error) : use_no_profile(ping, &error)) ||
        !find_targets(ping, &error) || !catch_signals(ping, &error))
        return fail_locally(&error);
    for (size_t i = 0;; i++) {
        struct statistics stats = {.options = &ping->options, .target = &ping->targets.items[i]};
        if (!run_ping_session(&stats, layers_of(ping->contexts), &ping->server, ping->stop_fd,
                              &error))
            return fail_locally(&error);
        if (i + 1 == ping->targets.count || !found_no_server(&stats))
            return conclude(&stats);
        diagnose(&stats, &error);
        log_line("%s", error.message);
    }
}

int main(int argc, char **argv)
{
    struct ping ping = {0};
    struct error error;
    int status = EXIT_SUCCESS;
    setlinebuf(stdout);
    if (!options_parse(argc, argv, &ping.options, &error))
        status = error_report(&error);
    else if (ping.options.action == ACTION_HELP)
        fputs(options_help, stdout);
    else if (ping.options.action == ACTION_VERSION)
        puts("dtlsvpn-ping " PACKAGE_VERSION);
    else
        status = run(&ping);
    config_free_contexts(ping.contexts);
    config_free(ping.profile);
    explicit_bzero(&ping.server, sizeof ping.server);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write to standard output");
    return EXIT_USAGE;
}
