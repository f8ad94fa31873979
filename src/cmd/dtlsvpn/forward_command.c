/* `dtlsvpn forward`: forwards ports through a tunnel of its own, until it is stopped. */
#include "forward_process.h"
#include "help.h"
#include "namespace.h"
#include "private_tunnel.h"
#include "signal_relay.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

const char help_forward[] =
    "Usage: dtlsvpn forward PROFILE [-L SPEC]... [-R SPEC]... [-D [ADDRESS:]PORT] [OPTION]...\n"
    "Forwards ports through a tunnel of its own, until Ctrl-C. Needs no root.\n"
    "SPEC is [tcp/|udp/|sctp/][ADDRESS:]PORT:HOST:PORT, and an ADDRESS of * is any.\n\n"
    "  -L, --local SPEC        listen here, by default on loopback, and connect to HOST through\n"
    "                          the tunnel; localhost is the server's address in the tunnel\n"
    "  -R, --remote SPEC       listen on this client's address in the tunnel, by default for the\n"
    "                          server alone, and connect to HOST from here\n"
    "  -D, --socks [ADDRESS:]PORT\n"
    "                          serve SOCKS5 here, for TCP and UDP\n" HELP_PRIVATE_TUNNEL_OPTIONS
    "  -q, --quiet             log only warnings and errors\n"
    "\nExamples:\n"
    "  dtlsvpn forward laptop.conf -L 2222:localhost:22 -L udp/5353:192.168.1.1:53\n"
    "  dtlsvpn forward laptop.conf -D 1080 -R 8080:localhost:3000\n";

struct forwarding {
    const struct arguments *arguments;
    struct ev_loop *loop;
    struct forward_option *options;
    size_t option_count;
    struct forward_process process;
    struct private_tunnel tunnel;
};

/* 0 for another option. */
static int letter_of(const char *name)
{
    return strcmp(name, "local") == 0    ? FORWARD_LOCAL
           : strcmp(name, "remote") == 0 ? FORWARD_REMOTE
           : strcmp(name, "socks") == 0  ? FORWARD_SOCKS
                                         : 0;
}

static bool read_option(const struct entry *entry, struct forward_option *option)
{
    struct ipc_forward *report = &option->report;
    int letter = letter_of(entry->key);
    snprintf(report->option, sizeof report->option, "-%c %s", letter, entry->value);
    struct error error;
    if (forward_spec_parse((enum forward_kind)letter, entry->value, &option->spec, &error))
        return true;
    forward_option_reject(option, &error);
    return false;
}

/* A bad one is reported, and stands in the status. */
static bool read_options(struct forwarding *forwarding, struct error *error)
{
    const struct ini *given = &forwarding->arguments->repeated;
    forwarding->options = calloc(given->count + 1, sizeof *forwarding->options);
    if (!forwarding->options)
        return fail(error, "out of memory");
    size_t good = 0;
    for (size_t i = 0; i < given->count; i++)
        if (letter_of(given->entries[i].key) != 0)
            good +=
                read_option(&given->entries[i], &forwarding->options[forwarding->option_count++]);
    return good > 0 ||
           fail_usage(error, "forward needs a good -L, -R or -D; see 'dtlsvpn forward --help'");
}

static void tell_hosts(const struct forwarding *forwarding)
{
    const struct private_tunnel *tunnel = &forwarding->tunnel;
    struct tunnel_hosts hosts = {0};
    for (size_t i = 0; i < tunnel->network.server_address_count; i++)
        ip_list_add(hosts.server.items, &hosts.server.count, COUNT_OF(hosts.server.items),
                    &tunnel->network.server_addresses[i].ip);
    for (size_t i = 0; i < tunnel->name_servers.count; i++)
        ip_list_add(hosts.name_servers.items, &hosts.name_servers.count,
                    COUNT_OF(hosts.name_servers.items), &tunnel->name_servers.items[i]);
    forward_process_set_hosts(&forwarding->process, &hosts);
}

static bool run_until_stopped(struct forwarding *forwarding, struct error *error)
{
    const struct private_tunnel *tunnel = &forwarding->tunnel;
    const struct child *forwarder = &forwarding->process.child;
    const pid_t no_program = 0;
    struct signal_relay signals;
    if (!signal_relay_start(&signals, forwarding->loop, &no_program, error))
        return false;
    forwarding->process.daemon_channel = tunnel->daemon.channel;
    namespace_allow_all_ports();
    for (unsigned told = 0;
         signals.interruption == 0 && private_tunnel_runs(tunnel) && forwarder->pid != 0;) {
        if (told != tunnel->changes)
            tell_hosts(forwarding);
        told = tunnel->changes;
        ev_run(forwarding->loop, EVRUN_ONCE);
    }
    signal_relay_stop(&signals, forwarding->loop);
    if (forwarder->pid != 0)
        return true;
    return WIFSIGNALED(forwarder->status) ? fail(error, "the forwarding process has died: %s",
                                                 strsignal(WTERMSIG(forwarder->status)))
                                          : fail(error, "nothing is forwarded");
}

/* The forwarder ends first, so that its resets still go through the tunnel. */
static bool forward(struct forwarding *forwarding, struct error *error)
{
    struct ev_loop *loop = forwarding->loop;
    if (!forward_process_start(&forwarding->process, loop, forwarding->options,
                               forwarding->option_count, error))
        return false;
    bool started =
        private_tunnel_start(&forwarding->tunnel, loop, forwarding->arguments, getegid(), error);
    bool done = started && run_until_stopped(forwarding, error);
    forward_process_stop(&forwarding->process, loop);
    return started && private_tunnel_stop(&forwarding->tunnel, error) && done;
}

bool command_forward(struct arguments *arguments, struct error *error)
{
    if (arguments->quiet)
        log_only_warnings();
    struct forwarding forwarding = {arguments, .loop = ev_loop_new(EVFLAG_NOENV)};
    if (!forwarding.loop)
        return fail(error, "cannot make an event loop");
    bool done = read_options(&forwarding, error) && forward(&forwarding, error);
    free(forwarding.options);
    ev_loop_destroy(forwarding.loop);
    return done;
}
