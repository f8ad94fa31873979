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
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

enum { BIND_ATTEMPTS_MAX = 64, SESSIONS_MAX = 64 };

/* In use while its watcher is active. */
struct session {
    ev_io connection;
    struct bypass_sockets *sockets;
    uid_t user;
    bool login;
    struct uplink link; /* of a login, or of the latest detour; else its index is 0 */
};

struct bypass_sockets {
    struct worker_process *worker;
    const struct uplink_policy *policy;
    const struct settings *settings;
    struct session sessions[SESSIONS_MAX];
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

static bool is_login(const struct session *session)
{
    return ev_is_active(&session->connection) && session->login;
}

static size_t list_logins(const struct bypass_sockets *sockets, struct ipc_login *logins)
{
    size_t count = 0;
    for (size_t i = 0; i < SESSIONS_MAX; i++)
        if (is_login(&sockets->sessions[i]))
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
    for (struct session *each = sockets->sessions; each < sockets->sessions + SESSIONS_MAX;
         each++) {
        struct uplink link;
        struct error ignored; /* the link is changing, and another review follows */
        if (ev_is_active(&each->connection) && each->link.index != 0 &&
            find_link(sockets->policy, each->link.name, &link) && bypass_route_set(&link, &ignored))
            each->link = link;
    }
}

static void end_session(struct session *session)
{
    ev_io_stop(session->sockets->worker->loop, &session->connection);
    close(session->connection.fd);
    if (session->link.index != 0)
        bypass_route_sweep();
    if (session->login)
        log_line("the program of `dtlsvpn portal` can no longer use %s", session->link.name);
    else
        log_line("a program of `dtlsvpn bypass` can no longer leave outside the tunnel");
}

static bool bind_in_range(int fd, const struct ip_address *source)
{
    uint16_t draws[BIND_ATTEMPTS_MAX];
    if (getrandom(draws, sizeof draws, GRND_NONBLOCK) != (ssize_t)sizeof draws)
        return false;
    for (size_t i = 0; i < COUNT_OF(draws); i++) {
        int port = BYPASS_PORT_FIRST + draws[i] % (BYPASS_PORT_LAST - BYPASS_PORT_FIRST + 1);
        if (bind_endpoint(fd, &(struct endpoint){*source, (uint16_t)port}))
            return true;
    }
    return false;
}

/* The socket is the caller's, or a firewall that goes by user would take it for root's. */
static int open_as(uid_t user, int family, int type, int protocol)
{
    int dumpable = prctl(PR_GET_DUMPABLE); /* which a change of user resets */
    uid_t own = (uid_t)setfsuid(user);
    int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);
    setfsuid(own);
    prctl(PR_SET_DUMPABLE, dumpable);
    return fd;
}

/* A raw socket can forge any packet, so only root gets one. */
static int open_ping_socket(uid_t user, int family)
{
    int protocol = family == AF_INET6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
    int fd = open_as(user, family, SOCK_DGRAM, protocol);
    return fd < 0 && user == 0 ? open_as(user, family, SOCK_RAW, protocol) : fd;
}

/* The index of the link that a socket must be tied to, or 0. */
static bool choose_link(struct session *session, const struct ip_address *destination,
                        unsigned *index)
{
    *index = session->link.index;
    if (session->login)
        return true;
    struct uplink detour;
    struct error ignored; /* only a strict reverse-path filter needs that route */
    if (!bypass_route_find_detour(destination, session->sockets->policy->mark, &detour))
        return false;
    *index = detour.index;
    if (detour.index != 0 && bypass_route_set(&detour, &ignored))
        session->link = detour;
    return true;
}

/* Returns -1 on failure. */
static int open_socket(struct session *session, struct control_item_request request)
{
    unsigned index = 0;
    if (request.item == CONTROL_PING ? session->login
                                     : !choose_link(session, &request.destination, &index))
        return -1;
    struct ip_address source = {.version = request.destination.version};
    if (session->link.needs_source && session->link.local.version == source.version)
        source = session->link.local;
    int family = ip_family(&request.destination);
    int type = request.item == CONTROL_TCP ? SOCK_STREAM : SOCK_DGRAM;
    int fd = request.item == CONTROL_PING ? open_ping_socket(session->user, family)
                                          : open_as(session->user, family, type, 0);
    if (fd < 0 || ((index == 0 || bind_in_range(fd, &source)) &&
                   tie_to_uplink(fd, index, session->sockets->policy->mark)))
        return fd;
    close(fd);
    return -1;
}

static bool send_ping_link(const struct session *session, const struct ip_address *destination)
{
    struct uplink detour;
    bool found = bypass_route_find_detour(destination, session->sockets->policy->mark, &detour);
    uint32_t index = detour.index;
    return channel_send(session->connection.fd, 0, &index, found ? sizeof index : 0, -1);
}

static bool send_dns_view(const struct session *session)
{
    const struct settings *settings = session->sockets->settings;
    struct control_dns_view view = {.pushed_count = (uint16_t)settings->dns_count};
    memcpy(view.pushed, settings->dns, settings->dns_count * sizeof *view.pushed);
    struct uplink link;
    if (find_link(session->sockets->policy, "", &link)) {
        view.gateway = link.gateway;
        view.link_index = link.index;
    }
    return channel_send(session->connection.fd, 0, &view, sizeof view, -1);
}

static bool serve(struct session *session, struct control_item_request request)
{
    if (request.item == CONTROL_DNS_VIEW)
        return send_dns_view(session);
    uint16_t version = request.destination.version;
    if (request.item > CONTROL_PING_LINK || (version != 4 && version != 6))
        return false;
    if (request.item == CONTROL_PING_LINK)
        return send_ping_link(session, &request.destination);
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
    struct control_item_request request;
    ssize_t size = read(watcher->fd, &request, sizeof request);
    if (size < 0 ? errno == EAGAIN : size == sizeof request && serve(session, request))
        return;
    end_session(session);
    bypass_sockets_review(session->sockets);
    if (session->login)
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

static bool prepare_login(const struct bypass_sockets *sockets, const char *name,
                          struct uplink *link, struct error *error)
{
    struct ipc_login logins[LOGINS_MAX];
    if (list_logins(sockets, logins) == LOGINS_MAX)
        return fail(error, "`dtlsvpn portal` runs %d programs already; end one", LOGINS_MAX);
    if (!find_link(sockets->policy, name, link))
        return name[0] == '\0'
                   ? fail(error, "no link has a default route; join a network first")
                   : fail(error, "%s has no default route, or the profile excludes it", name);
    return bypass_route_set(link, error);
}

static bool open_session(struct bypass_sockets *sockets, struct session *session, const char *link,
                         int connection, struct error *error)
{
    if (session == sockets->sessions + SESSIONS_MAX)
        return fail(error, "%d programs run outside the tunnel already; end one", SESSIONS_MAX);
    *session = (struct session){.sockets = sockets, .login = link != NULL};
    if (link && !prepare_login(sockets, link, &session->link, error))
        return false;
    struct ucred caller;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof caller}) < 0)
        return fail(error, "the daemon cannot tell who calls: %m");
    int fd = fcntl(connection, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return fail(error, "the daemon cannot keep the connection: %m");
    session->user = caller.uid;
    ev_io_init(&session->connection, on_request, fd, EV_READ);
    session->connection.data = session;
    ev_io_start(sockets->worker->loop, &session->connection);
    return true;
}

json_t *bypass_sockets_admit(struct bypass_sockets *sockets, const char *link, int connection,
                             struct error *error)
{
    struct session *session = sockets->sessions;
    while (session < sockets->sessions + SESSIONS_MAX && ev_is_active(&session->connection))
        session++;
    if (!open_session(sockets, session, link, connection, error))
        return NULL;
    if (link) {
        log_line("`dtlsvpn portal` lets one program use %s outside the tunnel", session->link.name);
        tell_worker(sockets);
    } else {
        log_line("`dtlsvpn bypass` lets one program leave outside the tunnel, for user %u",
                 session->user);
    }
    json_t *answer = link ? describe(sockets, &session->link) : json_pack("{sb}", "ok", true);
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
    for (size_t i = 0; sockets && i < SESSIONS_MAX; i++)
        if (ev_is_active(&sockets->sessions[i].connection))
            end_session(&sockets->sessions[i]);
    free(sockets);
}
