/* `dtlsvpn portal`: runs a browser outside the tunnel, to get past a network's login page. */
#include "browser.h"
#include "bypass.h"
#include "command.h"
#include "control_client.h"
#include "help.h"
#include "status_fields.h"
#include "user_program.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/link_servers.h"

#include <netdb.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 60 };

/* Reserved for tests (RFC 6761), so that only a login page's name server has an address for it. */
#define RESERVED_NAME "portal.test"

const char help_portal[] =
    "Usage: dtlsvpn portal [PROFILE] [--interface IFACE] [--control PATH] [-- COMMAND...]\n"
    "Runs one program outside the tunnel, to log in to a hotel's or a train's network. By default\n"
    "that is Firefox or Chromium, with a new profile. It uses one link and that link's name\n"
    "servers, and runs as the user who called sudo. All other traffic stays where it was.\n\n"
    "  --interface IFACE       the link (default: the one that seems to have a login "
    "page)\n" HELP_PROFILE_OPTIONS "\nExamples:\n"
    "  sudo dtlsvpn portal\n"
    "  sudo dtlsvpn portal --interface wlan0 -- w3m http://192.0.2.1/\n";

struct program {
    char *const *command; /* one of these two */
    const struct browser *browser;
    uint16_t ip_version;
};

/* Some login pages answer for every name, and the others catch HTTP to any address. Neither this
 * name nor these addresses for documentation belong to anyone. */
static const char *choose_url(uint16_t ip_version)
{
    struct addrinfo *answer;
    struct addrinfo hints = {.ai_family = ip_version == 6 ? AF_INET6 : AF_INET};
    if (getaddrinfo(RESERVED_NAME, NULL, &hints, &answer) != 0)
        return ip_version == 6 ? "http://[3fff::1]/" : "http://192.0.2.1/";
    freeaddrinfo(answer);
    return "http://" RESERVED_NAME "/";
}

static void exec_program(const void *context, const char *scratch, struct error *error)
{
    const struct program *program = context;
    if (program->command)
        user_program_exec((const char *const *)program->command, error);
    else
        browser_exec(program->browser, scratch, choose_url(program->ip_version), error);
}

/* The first link that seems to have a login page, or else the first that is still being tried.
 * Empty if there is neither. */
static bool find_suspect(const struct arguments *arguments, char link[IFNAMSIZ],
                         struct error *error)
{
    struct control_reply reply;
    bool done = control_ask_one(arguments, CONTROL_HERE, "status", TIMEOUT_SECONDS, &reply, error);
    const json_t *suspect = json_array_get(json_object_get(reply.object, "portals"), 0);
    const json_t *server = json_array_get(json_object_get(reply.object, "peers"), 0);
    const json_t *paths = json_object_get(server, "paths");
    for (size_t i = 0; !suspect && i < json_array_size(paths); i++)
        if (field_is(json_array_get(paths, i), "state", "probing"))
            suspect = json_array_get(paths, i);
    snprintf(link, IFNAMSIZ, "%s", field_text(suspect, "interface", ""));
    control_reply_free(&reply);
    return done;
}

static bool choose_link(const struct arguments *arguments, char link[IFNAMSIZ], struct error *error)
{
    if (!arguments->interface)
        return find_suspect(arguments, link, error);
    unsigned index =
        strlen(arguments->interface) < IFNAMSIZ ? if_nametoindex(arguments->interface) : 0;
    return if_indextoname(index, link) ||
           fail_usage(error, "there is no link '%s'; `ip link` lists them", arguments->interface);
}

static bool read_link(const json_t *answer, struct bypass *bypass, struct error *error)
{
    struct uplink *link = &(struct uplink){0};
    link->index = (unsigned)json_integer_value(json_object_get(answer, "index"));
    const char *gateway = field_text(answer, "gateway", NULL);
    if (!if_indextoname(link->index, link->name) ||
        !ip_parse(field_text(answer, "local", ""), &link->local) ||
        (gateway && !ip_parse(gateway, &link->gateway)))
        return fail(error, "the daemon names no link of this network namespace");
    const json_t *list = json_object_get(answer, "tunnel_dns");
    struct prefix pushed[DNS_SERVERS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < MIN(json_array_size(list), COUNT_OF(pushed)); i++)
        count += prefix_parse(json_string_value(json_array_get(list, i)) ?: "", &pushed[count]);
    link_servers_find(link, pushed, count, &bypass->outside.servers);
    bypass->network = (struct closed_network){.addresses = {link->local}, .address_count = 1};
    memcpy(bypass->network.link, link->name, IFNAMSIZ);
    return true;
}

static bool choose_browser(const struct calling_user *user, struct program *program,
                           struct error *error)
{
    if (user->uid == 0)
        return fail_usage(error, "a browser must not run as root; use sudo from your own account, "
                                 "or name a program: dtlsvpn portal -- COMMAND");
    program->browser = browser_find(error);
    return program->browser != NULL;
}

bool command_portal(struct arguments *arguments, struct error *error)
{
    struct program program = {.command = arguments->program};
    struct bypass bypass = {.outside.one_link = true, .exec = exec_program, .context = &program};
    char link[IFNAMSIZ], request[sizeof "portal " + IFNAMSIZ];
    struct control_path control;
    if (!calling_user_find(&bypass.user, error) ||
        (!program.command && !choose_browser(&bypass.user, &program, error)) ||
        !choose_link(arguments, link, error) ||
        !control_find_one(arguments, CONTROL_HERE, &control, error))
        return false;
    snprintf(request, sizeof request, "portal %s", link);
    struct control_reply reply;
    FILE *daemon = control_open(control.text, request, TIMEOUT_SECONDS, &reply, error);
    bool done = daemon && read_link(reply.object, &bypass, error);
    control_reply_free(&reply);
    if (done) {
        bypass.outside.daemons[bypass.outside.daemon_count++] = fileno(daemon);
        program.ip_version = bypass.network.addresses[0].version;
        if (program.browser)
            log_line("starting a browser on %s, outside the tunnel; log in, and then close it",
                     bypass.network.link);
        done = bypass_run(&bypass, &arguments->exit_status, error);
    }
    if (daemon)
        fclose(daemon);
    return done;
}
