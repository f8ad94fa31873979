/* dtlsvpnd's command line. */
#include "daemon/dns_proxy.h"
#include "daemon/ipc_layer.h"
#include "daemon/ipc_rootless.h"
#include "daemon/supervisor/kill_switch.h"
#include "daemon/supervisor/namespace_setup.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/worker/worker.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/config/file_check.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/doctor/config_checks.h"
#include "dtlsvpn/doctor/gateway_checks.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/state/learned.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char help[] =
    "Usage: dtlsvpnd [OPTION]... [CONF]\n"
    "Runs one end of a tunnel, in the foreground. CONF is a client's profile or a server's file;\n"
    "the default is " CONFIG_DEFAULT_FILE ".\n"
    "\n"
    "  --check          validate CONF, show its layers and exit\n"
    "  --early-kill-switch\n"
    "                   if CONF has kill-switch = on, set it and exit; for use at boot\n"
    "  --set KEY=VALUE  override a setting of CONF; may be repeated\n"
    "  --allow-hooks    run the hooks of a CONF outside " CONFIG_DEFAULT_DIRECTORY ", as root\n"
    "  --control PATH   the socket for `dtlsvpn status`\n"
    "  --keylog FILE    append each handshake's secrets to FILE, for Wireshark\n"
    "  --passphrase-file FILE\n"
    "                   take the passphrase of a sealed CONF from FILE, not from the terminal\n"
    "  --tcti TCTI      the TPM, for a sealed CONF or a key in it (default: $TPM2TOOLS_TCTI)\n"
    "  -v, --verbose    also log look-ups and sockets\n"
    "  -q, --quiet      log only warnings and errors\n"
    "  -h, --help       show this help\n"
    "  --version        show the version\n"
    "\n"
    "Examples:\n"
    "  sudo dtlsvpnd                     on the server, after `dtlsvpn init` and `dtlsvpn add`\n"
    "  sudo dtlsvpnd laptop.conf         on the client, with the profile from `dtlsvpn add`\n"
    "  sudo dtlsvpnd --set keepalive=10s --set metered=wlan0 laptop.conf\n"
    "\n"
    "SIGTERM and SIGINT stop it, SIGHUP reloads. See dtlsvpnd(8) and dtlsvpn.conf(5).\n";

enum action { ACTION_RUN, ACTION_EARLY_KILL_SWITCH, ACTION_CHECK, ACTION_HELP, ACTION_VERSION };

static void take_channel(struct invocation *invocation, const char *text)
{
    unsigned long fd;
    invocation->rootless = true;
    invocation->rootless_channel = parse_number(text, 0, INT_MAX, &fd) ? (int)fd : -1;
}

static bool parse(int argc, char **argv, struct invocation *invocation, enum action *action,
                  struct error *error)
{
    static const struct option options[] = {{"check", no_argument, NULL, 'k'},
                                            {"early-kill-switch", no_argument, NULL, 'e'},
                                            {"set", required_argument, NULL, 's'},
                                            {"allow-hooks", no_argument, NULL, 'a'},
                                            {"control", required_argument, NULL, 'c'},
                                            {"keylog", required_argument, NULL, 'l'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"quiet", no_argument, NULL, 'q'},
                                            {ROOTLESS_OPTION, required_argument, NULL, 'r'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {"passphrase-file", required_argument, NULL, 'p'},
                                            {"tcti", required_argument, NULL, 't'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":vqh", options, NULL)) != -1;) {
        if (option == 's')
            invocation->overrides[invocation->override_count++] = optarg;
        else if (option == 'c')
            invocation->control = optarg;
        else if (option == 'l')
            invocation->keylog = optarg;
        else if (option == 'p')
            invocation->unlocker->passphrase_file = optarg;
        else if (option == 't')
            invocation->unlocker->tcti = optarg;
        else if (option == 'a')
            invocation->allow_hooks = true;
        else if (option == 'v')
            invocation->verbose = true;
        else if (option == 'q')
            invocation->quiet = true;
        else if (option == 'r')
            take_channel(invocation, optarg);
        else if (option == 'e')
            *action = ACTION_EARLY_KILL_SWITCH;
        else if (option == 'k' || option == 'h' || option == 'V')
            *action = option == 'k' ? ACTION_CHECK : option == 'h' ? ACTION_HELP : ACTION_VERSION;
        else
            return fail_usage(error, "%s %.*s; see `dtlsvpnd --help`",
                              option == ':' ? "a value is missing after" : "unknown option",
                              (int)strcspn(argv[optind - 1], "="), argv[optind - 1]);
    }
    if (argc - optind > 1)
        return fail_usage(error,
                          "one daemon runs one file, so %s is one too many; see `dtlsvpnd --help`",
                          strchr(argv[optind + 1], '@') ? "the second" : argv[optind + 1]);
    invocation->file = optind < argc ? argv[optind] : CONFIG_DEFAULT_FILE;
    if (optind == argc && *action <= ACTION_CHECK && access(CONFIG_DEFAULT_FILE, F_OK) < 0)
        return fail_usage(error,
                          "%s: %m; on a server run `dtlsvpn init` first, and on a client name the "
                          "profile; both need root",
                          CONFIG_DEFAULT_FILE);
    return true;
}

/* Files can be well-formed and still be too large for the worker, or of no use for DTLS. */
static bool check_layers(const struct config *config, const char *file, struct error *error)
{
    struct dtls_context *contexts[LAYERS_MAX];
    bool usable = config_make_contexts(config, contexts, error);
    for (size_t i = 0; usable && i < config->layer_count; i++) {
        struct ipc_layer message;
        usable = ipc_layer_pack(&message, &config->layers[i], error);
        explicit_bzero(&message, sizeof message);
        if (!usable)
            error_prefix(error, "layer %zu", i + 1);
    }
    if (!usable)
        error_prefix(error, "%s", file);
    config_free_contexts(contexts);
    return usable;
}

static bool describe(const struct config *config, struct error *error)
{
    if (config->role == ROLE_SERVER)
        printf("A valid server file, with %zu client%s.\n", config->client_count,
               config->client_count == 1 ? "" : "s");
    else
        printf("A valid client profile.\n");
    return layers_print(config, stdout, error) && output_flush(error);
}

/* Warns as `dtlsvpn doctor` does. NULL if a daemon could not start on the file. */
static struct config *load(const struct invocation *invocation, enum action action,
                           struct error *error)
{
    file_check_begin(invocation->file, action == ACTION_CHECK);
    struct config *config =
        sealed_config_load(invocation->unlocker, invocation->file, invocation->overrides,
                           invocation->override_count, error);
    file_check_end();
    if (!config || !invocation_allows(invocation, config, error) ||
        !check_layers(config, invocation->file, error) || !learned_load(config, error)) {
        config_free(config);
        return NULL;
    }
    config_check_hooks(config);
    config_check_clock(config, invocation->file, calendar_read());
    return config;
}

/* What a daemon finds out later, or leaves to the administrator. */
static bool check_rest(const struct config *config, struct error *error)
{
    gid_t group;
    config_check_unrestricted(config);
    config_check_client_expiry(config, time(NULL));
    gateway_check_subnets(config, false);
    return control_find_group(config->control_group, &group, error);
}

/* Once no passphrase is left to ask for, the terminal and its signals are the command's alone. */
static bool begin_rootless(const struct invocation *invocation, const struct config *config,
                           struct error *error)
{
    if (config->role != ROLE_CLIENT)
        return fail_usage(error, "%s is a server's file, and not a client's profile",
                          invocation->file);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool done = (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
                 setsid() >= 0) ||
                fail(error, "cannot leave the terminal: %m");
    if (null > STDERR_FILENO)
        close(null);
    return done;
}

static int run(const struct invocation *invocation, enum action action)
{
    struct error error;
    if (invocation->quiet)
        log_only_warnings();
    if (invocation->rootless && !namespace_setup_await(invocation->rootless_channel))
        return EXIT_FAILURE;
    struct config *config = load(invocation, action, &error);
    if (!config || (invocation->rootless && !begin_rootless(invocation, config, &error))) {
        config_free(config);
        int status = error_report(&error);
        if (action == ACTION_RUN)
            kill_switch_set_after_failure(invocation);
        return status;
    }
    invocation->unlocker->unattended = true;
    if (action == ACTION_RUN)
        return supervisor_run(invocation, config);
    bool done = check_rest(config, &error) && describe(config, &error);
    config_free(config);
    return done ? EXIT_SUCCESS : error_report(&error);
}

int main(int argc, char **argv)
{
    secrets_guard();
    log_detect_journal();
    if (argc == 2 && strcmp(argv[1], WORKER_ARGUMENT) == 0)
        return worker_run();
    if (argc >= 2 && strcmp(argv[1], DNS_PROXY_ARGUMENT) == 0)
        return dns_proxy_run(argv + 2);

    struct unlocker unlocker = {0};
    struct invocation invocation = {.unlocker = &unlocker,
                                    .overrides = calloc((size_t)argc + 1, sizeof(char *))};
    enum action action = ACTION_RUN;
    struct error error = {EXIT_FAILURE, "out of memory"};
    int status = EXIT_SUCCESS;
    if (!invocation.overrides || !parse(argc, argv, &invocation, &action, &error))
        status = error_report(&error);
    else if (action == ACTION_HELP)
        fputs(help, stdout);
    else if (action == ACTION_VERSION)
        puts("dtlsvpnd " PACKAGE_VERSION);
    else if (action == ACTION_EARLY_KILL_SWITCH)
        status = kill_switch_set_early(&invocation, &error) ? EXIT_SUCCESS : error_report(&error);
    else
        status = run(&invocation, action);
    free(invocation.overrides);
    unlocker_wipe(&unlocker);
    return status;
}
