/* Sets the DNS filter, and has one child at a time deal with the host's DNS manager.
 *
 * A child that has added a record to resolvconf stays, and deletes it when its pipe is closed: for
 * new servers, at a stop, or by a crash. */
#include "dns_setup.h"

#include "dns_listener.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/doctor/dns_findings.h"
#include "dtlsvpn/host/dns/dns_manager.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* For one run of resolvconf that hangs, and the next. */
#define STOP_TIMEOUT (25 * SECOND)

struct dns_setup {
    struct ev_loop *loop;
    unsigned tunnel_index;
    const bool *stopping;
    struct prefix servers[DNS_SERVERS_MAX]; /* as they were put in force */
    size_t server_count;
    bool host_is_server;
    struct dns_filter filter;
    struct dns_listener listener;

    struct child child;    /* its result is a struct dns */
    int exit_pipe;         /* the pipe to it, or -1 */
    bool outdated;         /* it was started for other servers */
    bool failed;           /* so the next settings are reason to try again */
    enum dns_manager told; /* by the last child */
};

static void log_outcome(const struct dns_setup *setup, const struct dns *dns)
{
    struct address_text server = ip_text(&setup->servers[0].ip);
    if (setup->filter.session)
        log_line("names are looked up at %s", server.text);
    else if (dns->manager != DNS_MANAGER_NONE)
        log_line("the host's DNS manager has been given the name server %s", server.text);
    else
        log_line("warning: cannot use the name server %s: this host has neither systemd-resolved "
                 "running nor resolvconf; install one, or edit /etc/resolv.conf",
                 server.text);
}

static int tell_manager(void *context, void *result)
{
    const struct dns_setup *setup = context;
    struct dns *dns = result;
    struct error error;
    dns_sweep();
    dns->manager = setup->told;
    bool done = dns_set(dns, setup->tunnel_index, setup->servers, setup->server_count, &error);
    if (!done)
        log_line("warning: cannot update the host's DNS manager: %s%s", error.message,
                 setup->filter.session ? "; queries are redirected to the tunnel all the same"
                                       : "");
    else if (setup->server_count > 0)
        log_outcome(setup, dns);
    if (done && dns->record)
        (void)!read(CHILD_FIRST_FD, &(char){0}, 1);
    dns_stop(dns);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void close_exit_pipe(struct dns_setup *setup)
{
    if (setup->exit_pipe >= 0)
        close(setup->exit_pipe);
    setup->exit_pipe = -1;
}

static void on_child_end(void *context);

static void start_child(struct dns_setup *setup)
{
    assert(setup->child.pid == 0);
    struct error error;
    int ends[2];
    setup->outdated = false;
    setup->failed = pipe2(ends, O_CLOEXEC) < 0 && !fail(&error, "cannot make a pipe: %m");
    if (!setup->failed) {
        struct child_job job = {.name = "dtlsvpn-dns",
                                .run = tell_manager,
                                .done = on_child_end,
                                .context = setup,
                                .result_size = sizeof(struct dns),
                                .fds = {ends[0]},
                                .fd_count = 1,
                                .outlives_parent = true};
        close_exit_pipe(setup);
        setup->exit_pipe = ends[1];
        setup->failed = !child_start(&setup->child, setup->loop, &job, &error);
        close(ends[0]);
    }
    if (setup->failed)
        log_line("warning: cannot update the host's DNS manager: %s", error.message);
}

static void on_child_end(void *context)
{
    struct dns_setup *setup = context;
    close_exit_pipe(setup);
    setup->told = ((const struct dns *)setup->child.result)->manager;
    setup->failed = setup->child.status != 0;
    if (setup->outdated && !*setup->stopping)
        start_child(setup);
}

static bool redirect(struct dns_setup *setup, struct dns_filter_plan plan, struct error *error)
{
    if (!dns_listener_set(&setup->listener, setup->servers, setup->server_count, error))
        return false;
    plan.udp_port = setup->listener.udp_port;
    plan.tcp_port = setup->listener.tcp_port;
    return dns_filter_set(&setup->filter, &plan, error);
}

static void set_filter(struct dns_setup *setup, const struct dns_filter_plan *plan)
{
    struct error error;
    if (plan->host_is_server)
        log_line("this host is a name server of the tunnel's, so its queries are not redirected");
    else if (setup->server_count > 0 && redirect(setup, *plan, &error))
        return;
    else if (setup->server_count > 0)
        dns_report_not_redirected(error.message);
    dns_filter_clear(&setup->filter);
    dns_listener_close(&setup->listener);
}

void dns_setup_update(struct dns_setup *setup, const struct dns_filter_plan *plan,
                      bool new_settings)
{
    if (!new_settings && plan->host_is_server == setup->host_is_server)
        return;
    size_t size = plan->servers.count * sizeof *setup->servers;
    bool new_servers = plan->servers.count != setup->server_count ||
                       memcmp(setup->servers, plan->servers.items, size) != 0;
    assert(size <= sizeof setup->servers);
    memcpy(setup->servers, plan->servers.items, size);
    setup->server_count = plan->servers.count;
    setup->host_is_server = plan->host_is_server;
    set_filter(setup, plan);
    if (!new_servers && !setup->failed)
        return;
    setup->outdated = true;
    if (setup->child.pid == 0)
        start_child(setup);
    else
        close_exit_pipe(setup);
}

struct dns_setup *dns_setup_start(struct ev_loop *loop, unsigned tunnel_index, const bool *stopping)
{
    struct dns_setup *setup = calloc(1, sizeof *setup);
    if (!setup)
        return NULL;
    setup->loop = setup->listener.loop = loop;
    setup->tunnel_index = tunnel_index;
    setup->stopping = stopping;
    setup->exit_pipe = -1;
    start_child(setup);
    return setup;
}

void dns_setup_stop(struct dns_setup *setup)
{
    if (!setup)
        return;
    close_exit_pipe(setup);
    const struct dns *dns = setup->child.result;
    if (dns && dns->manager == DNS_MANAGER_RESOLVED) /* which forgets by itself */
        child_kill(&setup->child);
    if (child_wait(&setup->child, STOP_TIMEOUT) && WIFSIGNALED(setup->child.status))
        dns_sweep();
    child_release(&setup->child);
    dns_filter_clear(&setup->filter);
    dns_listener_close(&setup->listener);
    free(setup);
}
