/* `dtlsvpn bypass`: runs one program outside all tunnels, by the host's own routes. */
#include "bypass.h"
#include "command.h"
#include "control_client.h"
#include "help.h"
#include "orphaned_kill_switch.h"
#include "user_program.h"

#include <errno.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 60 };

const char help_bypass[] =
    "Usage: dtlsvpn bypass [PROFILE] [--control PATH] -- COMMAND [ARGUMENT]...\n"
    "Runs one program outside all tunnels and the kill switch, with the host's own routes and\n"
    "name servers. It runs as you, also under sudo, and its exit status is returned.\n"
    "Only root and the members of a profile's control-group may do this.\n\n"
    "  PROFILE                 whose daemon to ask (default: any client's)\n"
    "  --control PATH          instead, the socket that the daemon was given\n"
    "\nExamples:\n"
    "  sudo dtlsvpn bypass -- curl https://example.org/\n"
    "  sudo dtlsvpn bypass -- ssh 192.168.1.5\n";

/* They are never seen outside, so they outlast any change of link. IPv4's is the dummy address of
 * RFC 7600. IPv6's is unique local, which makes programs try IPv4 first. */
static const struct closed_network network = {
    "bypass0", {{{192, 0, 0, 8}, 4}, {{0xfd, 0x64, 0x74, 0x6c, 0x73, 0x76, [15] = 1}, 6}}, 2};

static void exec_program(const void *context, const char *scratch, struct error *error)
{
    (void)scratch;
    user_program_exec(context, error);
}

static bool is_forbidden(const char *socket)
{
    return access(socket, W_OK) < 0 && errno == EACCES;
}

/* Asks each daemon, since each knows only its own name servers. One that agrees is enough. */
static bool ask_daemons(const struct control_list *list, FILE **connections,
                        struct outside *outside, struct error *error)
{
    bool forbidden = false;
    for (size_t i = 0; i < list->count && outside->daemon_count < OUTSIDE_DAEMONS_MAX; i++) {
        const char *socket = list->items[i].socket.text;
        struct control_reply reply;
        FILE *daemon = control_open(socket, "bypass", TIMEOUT_SECONDS, &reply, error);
        control_reply_free(&reply);
        forbidden |= is_forbidden(socket);
        if (daemon) {
            connections[outside->daemon_count] = daemon;
            outside->daemons[outside->daemon_count++] = fileno(daemon);
        }
    }
    if (outside->daemon_count == 0 && forbidden)
        return fail(error, "only root and the members of a profile's control-group may bypass the "
                           "tunnel; try with sudo");
    return outside->daemon_count > 0;
}

bool command_bypass(struct arguments *arguments, struct error *error)
{
    struct bypass bypass = {
        .network = network, .exec = exec_program, .context = arguments->program};
    if (!calling_user_find(&bypass.user, error))
        return false;
    struct control_list list;
    FILE *connections[OUTSIDE_DAEMONS_MAX] = {0};
    bool admitted = control_find_all(arguments, CONTROL_HERE, &list, error) &&
                    ask_daemons(&list, connections, &bypass.outside, error);
    control_list_free(&list);
    if (!admitted) {
        orphaned_kill_switch_explain(&(struct orphaned_kill_switch){0}, error);
        error_prefix(error, "%s is not run", arguments->program[0]);
        return false;
    }
    bool done = bypass_run(&bypass, &arguments->exit_status, error);
    for (size_t i = 0; i < COUNT_OF(connections) && connections[i]; i++)
        fclose(connections[i]);
    return done;
}
