/* dtlsvpn-ping: tries a server's addresses in turn, over UDP and then over TCP, and pings the first
 * that answers. */
#include "report.h"
#include "run.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/seal/sealed_config.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/seal/tpm.h"
#include "dtlsvpn/state/learned.h"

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
    struct config_tcp tcp;
    struct config_host hosts[HOSTS_MAX];
    size_t host_count;
    unsigned transports; /* USE_ bits */
    struct attempt attempts[TRANSPORT_COUNT];
    struct error udp_failure;
    sigset_t stop_signals;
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
    if (!learned_load(profile, error))
        return false;
    ping->server = profile->server;
    ping->tcp = profile->tcp;
    ping->host_count = config_list_servers(&profile->rotation, &profile->tcp, ping->hosts);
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
    struct ip_address ip;
    if (!ip_parse(ping->certified_name, &ip))
        memcpy(ping->hosts[0].sni, ping->certified_name, sizeof ping->hosts[0].sni);
    const char *file = ping->options.authorities;
    char *pem = NULL;
    if (!file || authorities_read_certificates(file, &pem, error)) {
        struct dtls_options options = {
            .trust = ping->options.trust, .authorities = pem, .host = ping->certified_name};
        ping->contexts[0] = dtls_context_new(&options, error);
    }
    free(pem);
    ping->server.pins[0] = ping->options.fingerprint;
    return ping->contexts[0] != NULL;
}

/* A HOST on the command line takes the place of the profile's, but keeps their TCP settings. */
static void choose_hosts(struct ping *ping)
{
    const struct options *options = &ping->options;
    if (options->server.host[0] != '\0') {
        memcpy(ping->hosts[0].name, options->server.host, sizeof ping->hosts[0].name);
        ping->hosts[0].ports[TRANSPORT_UDP] = options->server.port;
        ping->host_count = 1;
    }
    bool wants_tcp = options->transport == CHOICE_TCP || options->transport == CHOICE_BOTH;
    for (size_t i = 0; i < ping->host_count; i++) {
        uint16_t *port = &ping->hosts[i].ports[TRANSPORT_TCP];
        *port = options->tcp_port ?: *port;
        if (*port == 0 && wants_tcp)
            *port = ping->hosts[0].ports[TRANSPORT_UDP];
    }
}

/* The options come before the profile. */
static bool choose_transports(struct ping *ping, struct error *error)
{
    const struct options *options = &ping->options;
    enum transport_choice choice = options->transport;
    ping->transports = choice == CHOICE_DEFAULT && ping->profile ? ping->profile->transports
                       : choice == CHOICE_UDP                    ? USE_UDP
                       : choice == CHOICE_TCP                    ? USE_TCP
                                                                 : USE_UDP | USE_TCP;
    choose_hosts(ping);
    bool has_tcp = false;
    for (size_t i = 0; i < ping->host_count; i++)
        has_tcp |= ping->hosts[i].ports[TRANSPORT_TCP] != 0;
    if (!has_tcp)
        ping->transports = USE_UDP;
    return ping->transports != USE_TCP || !options_need_udp(options) ||
           fail_usage(
               error,
               "%s has 'transport = tcp', but -s and --pmtu measure UDP; add --transport udp",
               options->profile);
}

static bool check_interface(const char *name, struct error *error)
{
    return !name || if_nametoindex(name) != 0 ||
           fail_usage(error, "-I %s: no such interface; `ip link` lists them", name);
}

static bool catch_signals(struct ping *ping, struct error *error)
{
    sigemptyset(&ping->stop_signals);
    sigaddset(&ping->stop_signals, SIGINT);
    sigaddset(&ping->stop_signals, SIGTERM);
    signal(SIGPIPE, SIG_IGN); /* so that the server is told, even in `dtlsvpn-ping | head` */
    ping->stop_fd = signalfd(-1, &ping->stop_signals, SFD_CLOEXEC);
    return ping->stop_fd >= 0 || fail(error, "cannot catch signals: %m");
}

/* One endpoint of a profile is enough. A look-up cannot be cut short, so a signal then kills. */
static void find_targets(struct ping *ping, struct attempt *attempt, const struct config_tcp *tcp)
{
    sigprocmask(SIG_UNBLOCK, &ping->stop_signals, NULL);
    for (size_t i = 0; i < ping->host_count; i++)
        if (!tcp || ping->hosts[i].ports[TRANSPORT_TCP] != 0)
            targets_add(&attempt->targets, &ping->hosts[i], tcp, &ping->options, &attempt->unsent);
    sigprocmask(SIG_BLOCK, &ping->stop_signals, NULL);
}

static void log_and_go_on(const struct statistics *stats, const char *next)
{
    struct error failure;
    diagnose(stats, next, &failure);
    log_line("%s", failure.message);
}

/* Fails only for a cause on this host. */
static bool make_attempt(struct ping *ping, enum transport transport, const char *notice,
                         struct error *error)
{
    struct attempt *attempt = &ping->attempts[transport];
    struct options *options = &attempt->options;
    *attempt = (struct attempt){.made = true, .options = ping->options};
    if (transport == TRANSPORT_TCP &&
        options_need_udp(options)) { /* only to explain UDP's result */
        options->count = BRIEF_COUNT;
        options->interval = BRIEF_INTERVAL;
        options->size = 0;
        options->pmtu = false;
    }
    find_targets(ping, attempt, transport == TRANSPORT_TCP ? &ping->tcp : NULL);
    struct ping_keys keys = {layers_of(ping->contexts), &ping->server,
                             ping->profile ? &ping->profile->rotation : NULL};
    for (size_t i = 0; i < attempt->targets.count; i++) {
        if (i > 0)
            log_and_go_on(&attempt->stats, "trying the next address");
        attempt->stats = (struct statistics){
            .options = options, .target = &attempt->targets.items[i], .notice = notice};
        if (!run_ping_session(&attempt->stats, &keys, ping->stop_fd, error))
            return false;
        statistics_summary(&attempt->stats, clock_now());
        if (!found_no_server(&attempt->stats))
            break;
    }
    return true;
}

/* After UDP, unless that has settled the matter or was interrupted. */
static bool go_on_to_tcp(struct ping *ping, struct error *error)
{
    const struct attempt *udp = &ping->attempts[TRANSPORT_UDP];
    bool sent = udp->targets.count > 0;
    if (sent && udp->stats.outcome.state == PING_UNDER_WAY)
        return true;
    if (!udp->made || ping->options.transport == CHOICE_BOTH)
        return make_attempt(ping, TRANSPORT_TCP, NULL, error);
    if (attempt_reached_server(udp))
        return true;
    if (sent)
        log_and_go_on(&udp->stats, "trying TCP");
    /* Without a count there is no end at which to say it. */
    struct error *notice = &ping->udp_failure;
    attempt_diagnose(udp, true, notice);
    error_prefix(notice, "TCP works from here, but UDP does not");
    return make_attempt(ping, TRANSPORT_TCP, notice->message, error);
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
        !choose_transports(ping, &error) || !check_interface(ping->options.interface, &error) ||
        !catch_signals(ping, &error))
        return fail_locally(&error);
    if (((ping->transports & USE_UDP) && !make_attempt(ping, TRANSPORT_UDP, NULL, &error)) ||
        ((ping->transports & USE_TCP) && !go_on_to_tcp(ping, &error)))
        return fail_locally(&error);
    return report(ping->attempts, &ping->options);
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
    explicit_bzero(&ping.tcp, sizeof ping.tcp);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write to standard output");
    return EXIT_USAGE;
}
