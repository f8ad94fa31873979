/* Two channels, so that the answer to a request for a socket is the next message on its own. */
#include "forward_process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/io/ipc_channel.h"
#include "dtlsvpn/host/process/privilege.h"
#include "dtlsvpn/host/process/sandbox.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The child's ends. The first brings struct tunnel_hosts, and takes struct ipc_forward. The second
 * takes struct socket_kind, and brings a socket or an errno. No message has a type. */
enum { REPORT_CHANNEL = CHILD_FIRST_FD, SOCKET_CHANNEL };

struct option_list {
    struct forward_option *items;
    size_t count;
};

void forward_option_reject(struct forward_option *option, const struct error *error)
{
    struct ipc_forward *report = &option->report;
    log_at(LOG_ERR, "%s: %s", report->option, error->message);
    snprintf(report->problem, sizeof report->problem, "%.*s", (int)sizeof report->problem - 1,
             error->message);
}

/* The child */

static int open_in_tunnel(const struct socket_kind *kind)
{
    struct channel_message answer;
    if (!channel_send(SOCKET_CHANNEL, 0, kind, sizeof *kind, -1))
        return -1;
    /* The kernel leaves out a descriptor for which this process has no room. */
    if (channel_receive(SOCKET_CHANNEL, &answer, true) != CHANNEL_MESSAGE) {
        errno = EMFILE;
        return -1;
    }
    memcpy(&errno, answer.body, sizeof errno);
    return answer.fd;
}

static void receive_hosts(struct tunnel_hosts *hosts)
{
    struct channel_message message;
    if (channel_receive(REPORT_CHANNEL, &message, true) != CHANNEL_MESSAGE)
        _exit(EXIT_SUCCESS);
    memcpy(hosts, message.body, sizeof *hosts);
}

static void on_hosts(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    receive_hosts(watcher->data);
}

static bool listen_for(struct forwarder *forwarder, struct forward_option *option)
{
    struct ipc_forward *report = &option->report;
    struct error error;
    if (report->problem[0] == '\0' &&
        !forwarder_add(forwarder, &option->spec, report->option, &error))
        forward_option_reject(option, &error);
    (void)!channel_send(REPORT_CHANNEL, 0, report, sizeof *report, -1);
    return report->problem[0] == '\0';
}

static bool start_forwarder(const struct forwarder_options *options, const struct option_list *list,
                            struct error *error)
{
    struct forwarder *forwarder = options->loop ? forwarder_new(options) : NULL;
    if (!forwarder)
        return fail(error, "out of memory");
    size_t listening = 0;
    for (size_t i = 0; i < list->count; i++)
        listening += listen_for(forwarder, &list->items[i]);
    if (listening == 0)
        _exit(EXIT_FAILURE);                      /* each has been reported */
    random_fill(&options->random, &(char){0}, 1); /* its library reads files at first */
    if (!privilege_drop(error) || !sandbox_enter_for_forwarding(error))
        return false;
    log_line("%zu of %zu forwards are listening", listening, list->count);
    return true;
}

static int be_forwarder(void *context, void *result)
{
    (void)result;
    struct tunnel_hosts hosts;
    receive_hosts(&hosts);
    log_never_wait();
    struct forwarder_options options = {ev_loop_new(EVFLAG_NOENV), entropy_source(), open_in_tunnel,
                                        &hosts};
    struct error error;
    if (!start_forwarder(&options, context, &error))
        return error_report(&error);
    ev_io changes;
    ev_io_init(&changes, on_hosts, REPORT_CHANNEL, EV_READ);
    changes.data = &hosts;
    ev_io_start(options.loop, &changes);
    ev_run(options.loop, 0);
    return EXIT_FAILURE;
}

/* The parent, which trusts nothing that the child sends */

static bool receive(struct ev_loop *loop, ev_io *watcher, void *body, size_t size)
{
    struct channel_message message;
    enum channel_result result = channel_receive(watcher->fd, &message, false);
    if (result == CHANNEL_CLOSED)
        ev_io_stop(loop, watcher);
    if (result != CHANNEL_MESSAGE)
        return false;
    if (message.fd >= 0)
        close(message.fd);
    memcpy(body, message.body, MIN(size, message.size));
    return message.size == size;
}

static void on_report(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    const struct forward_process *process = watcher->data;
    struct ipc_forward report;
    if (!receive(loop, watcher, &report, sizeof report))
        return;
    report.option[sizeof report.option - 1] = report.problem[sizeof report.problem - 1] = '\0';
    (void)!channel_send(process->daemon_channel, TO_DAEMON_FORWARD, &report, sizeof report, -1);
}

static bool is_ordinary(const struct socket_kind *kind)
{
    int type = kind->type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
    return (kind->family == AF_INET || kind->family == AF_INET6) &&
           (type == SOCK_STREAM || type == SOCK_DGRAM) &&
           (kind->protocol == 0 || kind->protocol == IPPROTO_SCTP);
}

static void on_socket_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct socket_kind kind;
    if (!receive(loop, watcher, &kind, sizeof kind))
        return;
    errno = EINVAL;
    int fd = is_ordinary(&kind) ? socket(kind.family, kind.type, kind.protocol) : -1;
    int cause = errno;
    (void)!channel_send(watcher->fd, 0, &cause, sizeof cause, fd);
    if (fd >= 0)
        close(fd);
}

bool forward_process_start(struct forward_process *process, struct ev_loop *loop,
                           struct forward_option *options, size_t count, struct error *error)
{
    int reports[2] = {-1, -1}, sockets[2] = {-1, -1};
    bool done = (channel_open(reports) && channel_open(sockets)) ||
                fail(error, "cannot make a channel: %m");
    *process = (struct forward_process){.daemon_channel = -1};
    ev_io_init(&process->reports, on_report, reports[0], EV_READ);
    ev_io_init(&process->socket_requests, on_socket_request, sockets[0], EV_READ);
    process->reports.data = process;
    struct child_job job = {.name = "dtlsvpn-forward",
                            .run = be_forwarder,
                            .context = &(struct option_list){options, count},
                            .fds = {reports[1], sockets[1]},
                            .fd_count = 2};
    done = done && child_start(&process->child, loop, &job, error);
    close(reports[1]);
    close(sockets[1]);
    if (done) {
        ev_io_start(loop, &process->reports);
        ev_io_start(loop, &process->socket_requests);
    } else {
        forward_process_stop(process, loop);
    }
    return done;
}

void forward_process_set_hosts(const struct forward_process *process,
                               const struct tunnel_hosts *hosts)
{
    (void)!channel_send(process->reports.fd, 0, hosts, sizeof *hosts, -1);
}

void forward_process_stop(struct forward_process *process, struct ev_loop *loop)
{
    child_release(&process->child);
    ev_io_stop(loop, &process->reports);
    ev_io_stop(loop, &process->socket_requests);
    close(process->reports.fd);
    close(process->socket_requests.fd);
}
