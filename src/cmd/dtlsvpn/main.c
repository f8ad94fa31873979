/* Reads the command line of `dtlsvpn`, and runs the command that it names. */
#include "command.h"
#include "help.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/seal/secret.h"

#include <assert.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>

/* What getopt_long() returns. From OPTION_FIELD on, it holds an offset in struct arguments. */
enum option_code {
    OPTION_OPERAND = 1,
    OPTION_NO_VALUE = ':',
    OPTION_HELP = 'h',
    OPTION_VERSION = 'V',
    OPTION_SETTING = 256, /* becomes the setting of the same name; without a value, "on" */
    OPTION_REPEATED,      /* joins that list */
    OPTION_FIELD,         /* a string, or without a value a bool */
};

#define FIELD(name) (OPTION_FIELD + (int)offsetof(struct arguments, name))

static const struct option all_options[] = {
    {"help", no_argument, NULL, OPTION_HELP},
    {"version", no_argument, NULL, OPTION_VERSION},
    {"dir", required_argument, NULL, FIELD(directory)},
    {"output", required_argument, NULL, FIELD(output)},
    {"control", required_argument, NULL, FIELD(control)},
    {"interface", required_argument, NULL, FIELD(interface)},
    {"layers", required_argument, NULL, FIELD(layers)},
    {"suites", required_argument, NULL, FIELD(suites)},
    {"request", required_argument, NULL, FIELD(request)},
    {"json", no_argument, NULL, FIELD(json)},
    {"watch", no_argument, NULL, FIELD(watch)},
    {"http", no_argument, NULL, FIELD(http)},
    {"finish", no_argument, NULL, FIELD(finish)},
    {"force", no_argument, NULL, FIELD(force)},
    {"cancel", no_argument, NULL, FIELD(cancel)},
    {"full-tunnel", no_argument, NULL, FIELD(full_tunnel)},
    {"replace", no_argument, NULL, FIELD(replace)},
    {"allow-hooks", no_argument, NULL, FIELD(allow_hooks)},
    {"tpm", no_argument, NULL, FIELD(tpm)},
    {"tcti", required_argument, NULL, FIELD(tcti)},
    {"pcrs", required_argument, NULL, FIELD(pcrs)},
    {"passphrase", no_argument, NULL, FIELD(passphrase)},
    {"passphrase-file", required_argument, NULL, FIELD(passphrase_file)},
    {"recovery", no_argument, NULL, FIELD(recovery)},
    {"timeout", required_argument, NULL, FIELD(timeout)},
    {"verbose", no_argument, NULL, FIELD(verbose)},
    {"quiet", no_argument, NULL, FIELD(quiet)},
    {"endpoint", required_argument, NULL, OPTION_SETTING},
    {"listen", required_argument, NULL, OPTION_SETTING},
    {"tcp", required_argument, NULL, OPTION_SETTING},
    {"network", required_argument, NULL, OPTION_SETTING},
    {"route", required_argument, NULL, OPTION_SETTING},
    {"dns", required_argument, NULL, OPTION_SETTING},
    {"nat", no_argument, NULL, OPTION_SETTING},
    {"address", required_argument, NULL, OPTION_SETTING},
    {"subnet", required_argument, NULL, OPTION_SETTING},
    {"allow", required_argument, NULL, OPTION_SETTING},
    {"expires", required_argument, NULL, OPTION_SETTING},
    {"rate", required_argument, NULL, OPTION_SETTING},
    {"subject", required_argument, NULL, OPTION_SETTING},
    {"ca", required_argument, NULL, OPTION_REPEATED},
    {"crl", required_argument, NULL, OPTION_REPEATED},
    {"cert", required_argument, NULL, OPTION_REPEATED},
    {"key", required_argument, NULL, OPTION_REPEATED},
    {"set", required_argument, NULL, OPTION_REPEATED},
    {"node", required_argument, NULL, OPTION_REPEATED},
    {"local", required_argument, NULL, OPTION_REPEATED},
    {"remote", required_argument, NULL, OPTION_REPEATED},
    {"socks", required_argument, NULL, OPTION_REPEATED},
    {0},
};

/* As in ssh. */
static const char *const long_names[CHAR_MAX] = {
    ['L'] = "local", ['R'] = "remote", ['D'] = "socks", ['v'] = "verbose", ['q'] = "quiet"};

/* In place of an operand's name. A profile's is optional too, and instead of --control. */
static const char optional[] = "", profile[] = "a profile's NAME";

struct command {
    const char *name;
    command_function *run;
    const char *help;
    const char *operand;                        /* what it needs one of, or NULL */
    const char *options[COUNT_OF(all_options)]; /* beside --help and --version */
};

/* clang-format off */
static const struct command commands[] = {
    {"init", command_init, help_init, NULL,
     {"dir", "endpoint", "listen", "tcp", "network", "route", "dns", "nat", "layers", "suites",
      "ca", "crl", "cert", "key", "passphrase-file"}},
    {"add", command_add, help_add, "a client's NAME",
     {"dir", "address", "subnet", "route", "allow", "rate", "expires", "full-tunnel", "request",
      "output", "replace", "control", "cert", "subject", "passphrase-file", "tcti"}},
    {"revoke", command_revoke, help_revoke, "a client's NAME",
     {"dir", "control", "passphrase-file", "tcti"}},
    {"list", command_list, help_list, NULL, {"dir", "json", "control", "passphrase-file", "tcti"}},
    {"rotate", command_rotate, help_rotate, NULL,
     {"dir", "endpoint", "tcp", "cert", "key", "finish", "force", "cancel", "control",
      "passphrase-file", "tcti"}},
    {"balancer", command_balancer, help_balancer, NULL, {"endpoint", "tcp", "node"}},
    {"request", command_request, help_request, optional, {"dir", "layers", "suites", "tpm", "tcti"}},
    {"accept", command_accept, help_accept, "the answer's FILE",
     {"dir", "cert", "key", "passphrase-file", "output"}},
    {"import", command_import, help_import, "the profile's FILE",
     {"dir", "allow-hooks", "passphrase-file", "tcti"}},
    {"run", command_run, help_run, "a PROFILE",
     {"set", "dns", "timeout", "verbose", "control", "allow-hooks", "passphrase-file", "tcti"}},
    {"forward", command_forward, help_forward, "a PROFILE",
     {"local", "remote", "socks", "set", "dns", "quiet", "control", "allow-hooks", "passphrase-file",
      "tcti"}},
    {"profiles", command_profiles, help_profiles, NULL, {NULL}},
    {"status", command_status, help_status, profile, {"control", "json", "watch"}},
    {"metrics", command_metrics, help_metrics, profile, {"control", "http"}},
    {"events", command_events, help_events, profile, {"control"}},
    {"reload", command_reload, help_reload, profile, {"control"}},
    {"down", command_down, help_down, profile, {"control"}},
    {"portal", command_portal, help_portal, profile, {"control", "interface"}},
    {"bypass", command_bypass, help_bypass, profile, {"control"}},
    {"doctor", command_doctor, help_doctor, profile, {"control", "json", "passphrase-file", "tcti"}},
    {"seal", command_seal, help_seal, "a FILE",
     {"tpm", "tcti", "pcrs", "passphrase", "passphrase-file", "recovery", "output"}},
    {"unseal", command_unseal, help_unseal, "a FILE",
     {"tpm", "tcti", "passphrase-file", "recovery", "output"}},
};
/* clang-format on */

struct invocation {
    const struct command *command;
    struct arguments arguments;
    bool given[COUNT_OF(all_options)];
    bool help;
    bool version;
};

static bool runs_program(const struct command *command)
{
    return command && (command->run == command_portal || command->run == command_bypass ||
                       command->run == command_run);
}

static bool take_operand(struct invocation *invocation, const char *word, struct error *error)
{
    const struct command *command = invocation->command;
    if (command && command->operand && !invocation->arguments.operand) {
        invocation->arguments.operand = word;
        return true;
    }
    if (command && command->run == command_import && !invocation->arguments.second_operand) {
        invocation->arguments.second_operand = word;
        return true;
    }
    if (command)
        return fail_usage(error, "unexpected argument '%s'%s", word,
                          runs_program(command) ? "; put -- before the COMMAND" : "");
    if (strcmp(word, "help") == 0) {
        invocation->help = true;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            invocation->command = &commands[i];
    }
    return invocation->command || fail_usage(error, "unknown command '%s'", word);
}

static bool take_option(struct invocation *invocation, int index, const char *value,
                        struct error *error)
{
    const struct option *option = &all_options[index];
    struct arguments *arguments = &invocation->arguments;
    if (option->has_arg && value[0] == '\0')
        return fail_usage(error, "--%s needs a value", option->name);
    if (option->has_arg && option->val >= OPTION_FIELD && invocation->given[index])
        return fail_usage(error, "--%s is given twice", option->name);
    invocation->given[index] = true;

    if (option->val == OPTION_SETTING)
        return ini_add(&arguments->settings, option->name, option->has_arg ? value : "on", error);
    if (option->val == OPTION_REPEATED)
        return ini_add(&arguments->repeated, option->name, value, error);
    assert(option->val >= OPTION_FIELD);
    void *field = (char *)arguments + (option->val - OPTION_FIELD);
    if (option->has_arg)
        *(const char **)field = value;
    else
        *(bool *)field = true;
    return true;
}

bool arguments_list(const struct arguments *arguments, const char *option,
                    const char *values[LAYERS_MAX], size_t *count, struct error *error)
{
    *count = 0;
    for (const struct entry *each = NULL; (each = ini_find(&arguments->repeated, option, each));) {
        if (*count == LAYERS_MAX)
            return fail_usage(error, "--%s is given more than %d times", option, LAYERS_MAX);
        values[(*count)++] = each->value;
    }
    return true;
}

static int index_of(const char *name)
{
    int index = 0;
    while (strcmp(all_options[index].name, name) != 0)
        index++;
    return index;
}

static bool parse(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    bool done = true;
    while (done) {
        const char *word = argv[MIN(optind, argc)];
        int index = 0;
        int code = getopt_long(argc, argv, "-:hVL:R:D:vq", all_options, &index);
        if (code < 0)
            break;
        if (code == OPTION_HELP)
            invocation->help = true;
        else if (code == OPTION_VERSION)
            invocation->version = true;
        else if (code == OPTION_OPERAND)
            done = take_operand(invocation, optarg, error);
        else if (code == OPTION_NO_VALUE)
            done = fail_usage(error, "%s needs a value", word);
        else if (code >= OPTION_SETTING)
            done = take_option(invocation, index, optarg, error);
        else if (long_names[code])
            done = take_option(invocation, index_of(long_names[code]), optarg, error);
        else
            done = fail_usage(error, "unknown option '%s'", word);
    }
    if (done && optind < argc && runs_program(invocation->command)) {
        invocation->arguments.program = argv + optind;
        return true;
    }
    for (int i = optind; done && i < argc; i++)
        done = take_operand(invocation, argv[i], error);
    return done;
}

static bool takes_option(const struct command *command, const char *name)
{
    for (const char *const *option = command->options; *option; option++) {
        if (strcmp(*option, name) == 0)
            return true;
    }
    return false;
}

static bool check(const struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    if (invocation->help || invocation->version)
        return true;
    if (!command)
        return fail_usage(error, "a command is missing");
    for (size_t i = 0; all_options[i].name; i++) {
        if (invocation->given[i] && !takes_option(command, all_options[i].name))
            return fail_usage(error, "%s takes no --%s", command->name, all_options[i].name);
    }
    if (runs_program(command) && command->run != command_portal && !invocation->arguments.program)
        return fail_usage(error, "%s needs -- and then a COMMAND", command->name);
    if (command->operand == profile)
        return !invocation->arguments.operand || !invocation->arguments.control ||
               fail_usage(error, "give %s or --control, not both", profile);
    return !command->operand || command->operand == optional || invocation->arguments.operand ||
           fail_usage(error, "%s needs %s", command->name, command->operand);
}

static bool run(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    bool understood = parse(invocation, argc, argv, error) && check(invocation, error);
    const struct command *command = invocation->command;
    if (!understood) {
        struct error cause = *error;
        return fail_usage(error, "%s; see 'dtlsvpn %s%s--help'", cause.message,
                          command ? command->name : "", command ? " " : "");
    }
    if (invocation->version)
        puts("dtlsvpn " PACKAGE_VERSION);
    else if (invocation->help || !command)
        fputs(command ? command->help : help_program, stdout);
    else if (!command->run(&invocation->arguments, error))
        return false;
    return output_flush(error);
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.arguments.directory = CONFIG_DEFAULT_DIRECTORY};
    struct error error;
    secrets_guard();
    bool done = run(&invocation, argc, argv, &error);
    ini_free(&invocation.arguments.settings);
    ini_free(&invocation.arguments.repeated);
    return done ? invocation.arguments.exit_status : error_report(&error);
}
