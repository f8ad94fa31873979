/* The sockets have the daemon's own mark, so the firewall does not change, and nothing has to be
 * closed again after a crash. */
#include "bypass_sockets.h"

#include "daemon/ipc_portal.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/netlink/bypass_route.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { BIND_ATTEMPTS_MAX = 64 };

/* In use while its watcher is active. */
struct session {
    ev_io connection;
    struct bypass_sockets *sockets;
    struct uplink link;
};

struct bypass_sockets {
    struct worker_process *worker;
    const struct uplink_policy *policy;
    const struct settings *settings;
    struct session sessions[LOGINS_MAX];
};

/* Prefers the link's route in IPv4, which is all that most login pages have. */
static bool find_link(const struct uplink_policy *policy, const char *name, struct uplink *found)
{
    struct uplink_list list;
    uplinks_find_default(policy, &list);
    bool any = false;
    for (const struct uplink *each = list.items; each < list.items + list.count; each++) {
        if (name[0] == '\0' && each->carrier)
            name = each->name;
        if (strcmp(each->name, name) == 0 && (!any || each->local.version == 4)) {
            *found = *each;
            any = true;
        }
    }
    return any;
}

static size_t list_logins(const struct bypass_sockets *sockets, struct ipc_login *logins)
{
    size_t count = 0;
    for (size_t i = 0; i < LOGINS_MAX; i++)
        if (ev_is_active(&sockets->sessions[i].connection))
            memcpy(logins[count++].link, sockets->sessions[i].link.name, IFNAMSIZ);
    return count;
}

static void tell_worker(const struct bypass_sockets *sockets)
{
    struct ipc_login logins[LOGINS_MAX];
    size_t count = list_logins(sockets, logins);
    worker_process_send(sockets->worker, TO_WORKER_LOGINS, logins, count * sizeof *logins, -1);
}

bool bypass_sockets_are_in_use(const struct bypass_sockets *sockets)
{
    struct ipc_login logins[LOGINS_MAX];
    return list_logins(sockets, logins) > 0;
}

void bypass_sockets_review(struct bypass_sockets *sockets)
{
    for (struct session *each = sockets->sessions; each < sockets->sessions + LOGINS_MAX; each++) {
        struct uplink link;
        struct error ignored; /* the link is changing, and another review follows */
        if (ev_is_active(&each->connection) && find_link(sockets->policy, each->link.name, &link) &&
            bypass_route_set(&link, &ignored))
            each->link = link;
    }
}

static void end_session(struct session *session)
{
    ev_io_stop(session->sockets->worker->loop, &session->connection);
    close(session->connection.fd);
    bypass_route_sweep();
    log_line("the program of `dtlsvpn portal` can no longer use %s", session->link.name);
}

static bool bind_in_range(int fd, const struct ip_address *source)
{
    uint16_t draws[BIND_ATTEMPTS_MAX];
    if (getrandom(draws, sizeof draws, GRND_NONBLOCK) != (ssize_t)sizeof draws)
        return false;
    for (size_t i = 0; i < COUNT_OF(draws); i++) {
        int port = BYPASS_PORT_FIRST + draws[i] % (BYPASS_PORT_LAST - BYPASS_PORT_FIRST + 1);
        struct endpoint local = {*source, (uint16_t)port};
        struct sockaddr_storage address;
        socklen_t size = endpoint_to_sockaddr(&local, &address);
        if (bind(fd, (struct sockaddr *)&address, size) == 0)
            return true;
    }
    return false;
}

/* Returns -1 on failure. */
static int open_socket(const struct session *session, struct control_socket_request request)
{
    struct ip_address source = {.version = request.ip_version};
    if (session->link.needs_source && session->link.local.version == source.version)
        source = session->link.local;
    uint32_t mark = session->sockets->policy->mark;
    unsigned index = session->link.index;
    int fd = socket(ip_family(&source), request.type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (bind_in_range(fd, &source) && tie_to_uplink(fd, index, mark)))
        return fd;
    close(fd);
    return -1;
}

static bool serve(const struct session *session, struct control_socket_request request)
{
    if ((request.type != SOCK_STREAM && request.type != SOCK_DGRAM) ||
        (request.ip_version != 4 && request.ip_version != 6))
        return false;
    int fd = open_socket(session, request);
    bool sent = channel_send(session->connection.fd, 0, NULL, 0, fd);
    if (fd >= 0)
        close(fd);
    return sent;
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct session *session = watcher->data;
    struct control_socket_request request;
    ssize_t size = read(watcher->fd, &request, sizeof request);
    if (size < 0 ? errno == EAGAIN : size == sizeof request && serve(session, request))
        return;
    end_session(session);
    bypass_sockets_review(session->sockets);
    tell_worker(session->sockets);
}

static json_t *describe(const struct bypass_sockets *sockets, const struct uplink *link)
{
    json_t *pushed = json_array();
    for (size_t i = 0; i < sockets->settings->dns_count; i++)
        json_array_append_new(pushed, json_string(ip_text(&sockets->settings->dns[i].ip).text));
    return json_pack("{sI ss ss? so}", "index", (json_int_t)link->index, "local",
                     ip_text(&link->local).text, "gateway",
                     link->gateway.version != 0 ? ip_text(&link->gateway).text : NULL, "tunnel_dns",
                     pushed);
}

static bool open_session(struct bypass_sockets *sockets, struct session *session, const char *link,
                         int connection, struct error *error)
{
    if (session == sockets->sessions + LOGINS_MAX)
        return fail(error, "`dtlsvpn portal` runs %d programs already; end one", LOGINS_MAX);
    if (!find_link(sockets->policy, link, &session->link))
        return link[0] == '\0'
                   ? fail(error, "no link has a default route; join a network first")
                   : fail(error, "%s has no default route, or the profile excludes it", link);
    if (!bypass_route_set(&session->link, error))
        return false;
    int fd = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail(error, "the daemon cannot keep the connection: %m");
    session->sockets = sockets;
    ev_io_init(&session->connection, on_request, fd, EV_READ);
    session->connection.data = session;
    ev_io_start(sockets->worker->loop, &session->connection);
    return true;
}

json_t *bypass_sockets_admit(struct bypass_sockets *sockets, const char *link, int connection,
                             struct error *error)
{
    struct session *session = sockets->sessions;
    while (session < sockets->sessions + LOGINS_MAX && ev_is_active(&session->connection))
        session++;
    if (!open_session(sockets, session, link, connection, error))
        return NULL;
    log_line("`dtlsvpn portal` lets one program use %s outside the tunnel", session->link.name);
    tell_worker(sockets);
    json_t *answer = describe(sockets, &session->link);
    if (!answer)
        error_set(error, EXIT_FAILURE, "out of memory");
    return answer;
}

struct bypass_sockets *bypass_sockets_start(struct worker_process *worker,
                                            const struct uplink_policy *policy,
                                            const struct settings *settings)
{
    bypass_route_sweep();
    struct bypass_sockets *sockets = malloc(sizeof *sockets);
    if (sockets)
        *sockets =
            (struct bypass_sockets){.worker = worker, .policy = policy, .settings = settings};
    return sockets;
}

void bypass_sockets_stop(struct bypass_sockets *sockets)
{
    for (size_t i = 0; sockets && i < LOGINS_MAX; i++)
        if (ev_is_active(&sockets->sessions[i].connection))
            end_session(&sockets->sessions[i]);
    free(sockets);
}
