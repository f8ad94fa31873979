/* dtlsvpn-trace's command line. */
#include "trace/capture.h"
#include "trace/limits.h"

#include "dtlsvpn/config/config.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>

#define SEE_HELP "; see `dtlsvpn-trace --help`"

static const char help[] =
    "Usage: dtlsvpn-trace (-r FILE | -i IFACE) [--port PORT] [--keylog FILE] [--json]\n"
    "Prints a timeline of each connection in a capture: its handshakes, its moves from path to\n"
    "path, and the gap at each.\n"
    "\n"
    "  -r FILE        read a pcap or pcapng file; - is standard input\n"
    "  -i IFACE       capture on an interface, or on `any`, until Ctrl-C\n"
    "  --port PORT    the server's UDP port (4433)\n"
    "  --keylog FILE  the secrets from `dtlsvpnd --keylog`: ties a client's paths together,\n"
    "                 and adds heartbeats, probes, retransmissions and the close\n"
    "  --json         one JSON object for each event\n"
    "  -h, --help     show this help\n"
    "  --version      show the version\n"
    "\n"
    "Examples:\n"
    "  sudo dtlsvpn-trace -i any\n"
    "  dtlsvpn-trace -r handover.pcap --keylog keys.log\n"
    "  ssh root@vpn.example.org tcpdump -U -w - udp | dtlsvpn-trace -r -\n"
    "  dtlsvpn-trace -r day.pcapng --json | jq 'select(.event == \"move\").gap_ms'\n"
    "\n"
    "See dtlsvpn-trace(1).\n";

struct invocation {
    const char *info; /* the help or the version, to print instead of tracing */
    const char *file;
    const char *interface;
    const char *keylog;
    uint16_t port;
    bool json;
};

static bool parse_port(const char *text, uint16_t *port, struct error *error)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || number == 0 || number > UINT16_MAX)
        return fail_usage(error, "--port takes a number from 1 to 65535, not \"%s\"", text);
    *port = (uint16_t)number;
    return true;
}

static bool take_option(int option, const char *word, struct invocation *invocation,
                        struct error *error)
{
    switch (option) {
    case 'r':
    case 'i':
        if (invocation->file || invocation->interface)
            return fail_usage(error, "give one -r or one -i, not more" SEE_HELP);
        *(option == 'r' ? &invocation->file : &invocation->interface) = optarg;
        return true;
    case 'p':
        return parse_port(optarg, &invocation->port, error);
    case 'k':
        invocation->keylog = optarg;
        return true;
    case 'j':
        invocation->json = true;
        return true;
    case 'h':
    case 'V':
        invocation->info = option == 'h' ? help : "dtlsvpn-trace " PACKAGE_VERSION "\n";
        return true;
    case ':':
        return fail_usage(error, "a value is missing after %s" SEE_HELP, word);
    default:
        return fail_usage(error, "unknown option %s" SEE_HELP, word);
    }
}

static bool parse(int argc, char **argv, struct invocation *invocation, struct error *error)
{
    static const struct option options[] = {
        {"port", required_argument, NULL, 'p'}, {"keylog", required_argument, NULL, 'k'},
        {"json", no_argument, NULL, 'j'},       {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},    {0}};
    for (int option; (option = getopt_long(argc, argv, ":r:i:h", options, NULL)) != -1;)
        if (!take_option(option, argv[optind - 1], invocation, error))
            return false;
    if (optind < argc)
        return fail_usage(error, "unexpected argument %s; a file goes after -r" SEE_HELP,
                          argv[optind]);
    return invocation->info || invocation->file || invocation->interface ||
           fail_usage(error, "name a file with -r, or an interface with -i" SEE_HELP);
}

static bool trace(struct capture *capture, const struct tracer_options *options,
                  struct error *error)
{
    struct tracer *tracer = tracer_new(options);
    if (!tracer)
        return fail(error, "out of memory");
    bool done = capture_run(capture, tracer, error);
    tracer_finish(tracer);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(error, "cannot write to standard output");
    return done;
}

static bool run(const struct invocation *invocation, struct error *error)
{
    struct tracer_options options = {.port = invocation->port,
                                     .memory_max = CONVERSATIONS_MEMORY_MAX,
                                     .output = stdout,
                                     .json = invocation->json};
    if (invocation->keylog && !(options.keylog = keylog_open(invocation->keylog, error)))
        return false;
    struct capture *capture =
        invocation->file ? capture_open_file(invocation->file, error)
                         : capture_open_interface(invocation->interface, invocation->port, error);
    bool done = capture && trace(capture, &options, error);
    capture_close(capture);
    keylog_close(options.keylog);
    return done;
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.port = DEFAULT_PORT};
    struct error error;
    if (!parse(argc, argv, &invocation, &error))
        return error_report(&error);
    if (invocation.info)
        fputs(invocation.info, stdout);
    else if (!run(&invocation, &error))
        return error_report(&error);
    return EXIT_SUCCESS;
}
