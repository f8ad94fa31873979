/* Reads and checks the command line. */
#include "options.h"

#include "dtlsvpn/config/parse.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define SEE_HELP "; see `dtlsvpn-ping --help`"

#define DURATION_MIN     (2 * MILLISECOND) /* as in ping, without privilege */
#define DURATION_MAX     HOUR
#define DEFAULT_TIMEOUT  (3 * SECOND)
#define DEFAULT_INTERVAL SECOND

enum {
    OPTION_PMTU = UCHAR_MAX + 1,
    OPTION_JSON,
    OPTION_TRANSPORT,
    OPTION_TCP_PORT,
    OPTION_PROFILE,
    OPTION_PASSPHRASE_FILE,
    OPTION_TCTI,
    OPTION_CA,
    OPTION_FINGERPRINT,
    OPTION_INSECURE
};

const char options_help[] =
    "Usage: dtlsvpn-ping [OPTION]... [HOST[:PORT]]\n"
    "Sends DTLS heartbeats to a server and times the answers. It works with dtlsvpnd and with any\n"
    "DTLS 1.2 server that offers RFC 6520, and needs no privilege. The default port is 4433.\n"
    "\n"
    "  -c COUNT      stop after so many heartbeats\n"
    "  -i SECONDS    the time between two (1)\n"
    "  -W SECONDS    the time to wait for each answer (3)\n"
    "  -s SIZE       pad each request to an IP packet of so many bytes\n"
    "  -I IFACE      go through this link\n"
    "  -4, -6        use only this IP version\n"
    "  -q            print only the heading and the summary\n"
    "  --pmtu        find the largest packet that reaches the server, and exit\n"
    "  --json        print only one JSON object, at the end\n"
    "  -h, --help    show this help\n"
    "  --version     show the version\n"
    "\n"
    "Where UDP gets no answer, it tries TCP, with the profile's tcp-port, sni and proxy:\n"
    "  --transport TRANSPORT  auto, udp or tcp, as in a profile; or both, to say which work\n"
    "  --tcp-port PORT        the server's TCP port (the profile's)\n"
    "\n"
    "The server is checked against the system's authorities, unless one of these is given:\n"
    "  --profile FILE        a client's profile, with its key, the server's pin and HOST\n"
    "  --ca FILE             the authorities to trust: PEM, DER, PKCS#7 or PKCS#12\n"
    "  --fingerprint SHA256  that of the server's public key or of its certificate\n"
    "  --insecure            accept any server\n"
    "\n"
    "For a profile that is sealed, or has its key in a TPM:\n"
    "  --passphrase-file FILE  take the passphrase from FILE, not from the terminal\n"
    "  --tcti TCTI             the TPM (default: $TPM2TOOLS_TCTI)\n"
    "\n"
    "Examples:\n"
    "  dtlsvpn-ping --profile laptop.conf                   does the server answer, and how fast?\n"
    "  dtlsvpn-ping --profile laptop.conf -I wlan0 --pmtu   the path MTU over Wi-Fi\n"
    "  dtlsvpn-ping --profile laptop.conf --transport both  do UDP and TCP work from here?\n"
    "  dtlsvpn-ping -c 5 --ca ca.pem dtls.example.org:5684\n"
    "\n"
    "Exit status: 0 with an answer, 1 with none, 2 for any other error. See dtlsvpn-ping(1).\n";

static bool parse_duration(int option, const char *text, usec_t *duration, struct error *error)
{
    char *end;
    double value = strtod(text, &end) * (double)SECOND;
    if (*end != '\0' || !(value >= (double)DURATION_MIN && value <= (double)DURATION_MAX))
        return fail_usage(error, "-%c %s: must be from %g to %g seconds", option, text,
                          (double)DURATION_MIN / (double)SECOND,
                          (double)DURATION_MAX / (double)SECOND);
    *duration = (usec_t)value;
    return true;
}

static bool take_number(int option, const char *text, unsigned long most, unsigned long *number,
                        struct error *error)
{
    return parse_number(text, 1, most, number) ||
           fail_usage(error, "-%c %s: must be a number from 1 to %lu", option, text, most);
}

static bool take_transport(struct options *options, const char *text, struct error *error)
{
    static const char *const names[] = {
        [CHOICE_AUTO] = "auto", [CHOICE_UDP] = "udp", [CHOICE_TCP] = "tcp", [CHOICE_BOTH] = "both"};
    for (options->transport = CHOICE_AUTO; options->transport <= CHOICE_BOTH; options->transport++)
        if (strcasecmp(text, names[options->transport]) == 0)
            return true;
    return fail_usage(error, "--transport %s: must be auto, udp, tcp or both", text);
}

/* The default is TRUST_AUTHORITY without a file. */
static bool set_trust(struct options *options, enum trust trust, struct error *error)
{
    if (options->trust != TRUST_AUTHORITY || options->authorities)
        return fail_usage(error, "give only one of --profile, --ca, --fingerprint and --insecure");
    options->trust = trust;
    return true;
}

static bool take_trust(struct options *options, int option, const char *text, struct error *error)
{
    enum trust trust = option == OPTION_PROFILE       ? TRUST_LAYER
                       : option == OPTION_CA          ? TRUST_AUTHORITY
                       : option == OPTION_FINGERPRINT ? TRUST_FINGERPRINT
                                                      : TRUST_ANYONE;
    if (!set_trust(options, trust, error))
        return false;
    options->profile = option == OPTION_PROFILE ? text : NULL;
    options->authorities = option == OPTION_CA ? text : NULL;
    return option != OPTION_FINGERPRINT || pin_parse(text, &options->fingerprint) ||
           fail_usage(error,
                      "--fingerprint %s: must be 64 hexadecimal digits, with or without colons",
                      text);
}

static bool take_option(struct options *options, int option, const char *text, struct error *error)
{
    unsigned long number = 0;
    bool valid = true;
    switch (option) {
    case 'c':
        valid = take_number(option, text, UINT32_MAX, &number, error);
        options->count = number;
        break;
    case 's':
        valid = take_number(option, text, PATH_MTU_MAX, &number, error);
        options->size = (uint16_t)number;
        break;
    case OPTION_TCP_PORT:
        valid = parse_number(text, 1, UINT16_MAX, &number) ||
                fail_usage(error, "--tcp-port %s: must be a port from 1 to %d", text, UINT16_MAX);
        options->tcp_port = (uint16_t)number;
        break;
    case OPTION_TRANSPORT:
        return take_transport(options, text, error);
    case 'i':
        return parse_duration(option, text, &options->interval, error);
    case 'W':
        return parse_duration(option, text, &options->timeout, error);
    case 'I':
        options->interface = text;
        break;
    case OPTION_PASSPHRASE_FILE:
        options->passphrase_file = text;
        break;
    case OPTION_TCTI:
        options->tcti = text;
        break;
    case '4':
    case '6':
        valid = options->ip_version == 0 || fail_usage(error, "give only one of -4 and -6");
        options->ip_version = (uint16_t)(option - '0');
        break;
    case 'q':
    case OPTION_PMTU:
    case OPTION_JSON:
        options->quiet |= option == 'q';
        options->pmtu |= option == OPTION_PMTU;
        options->json |= option == OPTION_JSON;
        break;
    case 'h':
    case 'V':
        options->action = option == 'h' ? ACTION_HELP : ACTION_VERSION;
        break;
    default:
        return take_trust(options, option, text, error);
    }
    return valid;
}

/* As in a profile, and also a bare IPv6 address. */
static bool parse_server(struct options *options, const char *text, struct error *error)
{
    struct host_port *server = &options->server;
    const char *colon = strrchr(text, ':');
    struct ip_address ip;
    if (ip_parse(text, &ip)) {
        server->port = DEFAULT_PORT;
        snprintf(server->host, sizeof server->host, "%s", text);
    } else if (!parse_endpoint(text, server, error)) {
        error_prefix(error, "%s", text);
        return false;
    } else if (options->transport == CHOICE_TCP && colon && !strchr(colon, ']')) {
        options->tcp_port = options->tcp_port ?: server->port;
    }
    return true;
}

static bool take_operands(struct options *options, char **operands, struct error *error)
{
    if (!operands[0])
        return options->profile || fail_usage(error, "name a HOST or a --profile" SEE_HELP);
    if (operands[1])
        return fail_usage(error, "one host at a time, so %s is one too many" SEE_HELP, operands[1]);
    return parse_server(options, operands[0], error);
}

static bool refuse_option(int option, const char *word, struct error *error)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *name = optopt > 0 && optopt <= UCHAR_MAX ? letter : word;
    /* Without its value, which for a guess like --proxy=URL holds a password. */
    return fail_usage(error, "%s %.*s" SEE_HELP,
                      option == ':' ? "a value is missing after" : "unknown option",
                      (int)strcspn(name, "=") + (strchr(name, '=') != NULL), name);
}

bool options_parse(int argc, char **argv, struct options *options, struct error *error)
{
    static const struct option names[] = {
        {"pmtu", no_argument, NULL, OPTION_PMTU},
        {"json", no_argument, NULL, OPTION_JSON},
        {"transport", required_argument, NULL, OPTION_TRANSPORT},
        {"tcp-port", required_argument, NULL, OPTION_TCP_PORT},
        {"profile", required_argument, NULL, OPTION_PROFILE},
        {"passphrase-file", required_argument, NULL, OPTION_PASSPHRASE_FILE},
        {"tcti", required_argument, NULL, OPTION_TCTI},
        {"ca", required_argument, NULL, OPTION_CA},
        {"fingerprint", required_argument, NULL, OPTION_FINGERPRINT},
        {"insecure", no_argument, NULL, OPTION_INSECURE},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0}};
    *options = (struct options){.timeout = DEFAULT_TIMEOUT, .trust = TRUST_AUTHORITY};
    for (int option; (option = getopt_long(argc, argv, ":c:i:W:s:I:46qhV", names, NULL)) != -1;) {
        if (option == ':' || option == '?')
            return refuse_option(option, argv[optind - 1], error);
        if (!take_option(options, option, optarg, error))
            return false;
    }
    if (!options->profile && (options->passphrase_file || options->tcti))
        return fail_usage(error, "--passphrase-file and --tcti need a --profile");
    if (options->pmtu && options->size > 0)
        return fail_usage(error, "--pmtu chooses the sizes itself, so leave out -s");
    if (options->transport == CHOICE_TCP && options_need_udp(options))
        return fail_usage(error, "-s and --pmtu measure UDP, so leave out --transport tcp");
    bool brief = options->pmtu || options->transport == CHOICE_BOTH;
    if (brief && options->count == 0)
        options->count = BRIEF_COUNT;
    if (options->interval == 0)
        options->interval = brief ? BRIEF_INTERVAL : DEFAULT_INTERVAL;
    return options->action != ACTION_PING || take_operands(options, argv + optind, error);
}
