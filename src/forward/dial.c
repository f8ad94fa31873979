/* Races a target's addresses as RFC 8305 does: a tunnel often lacks a way beyond the server for one
 * IP version, and its `allow` drops packets without a word. */
#include "dial.h"

#include "sctp_relay.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/dns/resolver.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const ev_tstamp stagger_seconds = 0.25, timeout_seconds = 20;

struct dial {
    struct dial_request request;
    struct ev_loop *loop;

    struct lookup *lookup;
    const char *lookup_problem;
    struct address_list addresses;
    ev_io attempts[SERVER_ADDRESSES_MAX]; /* one for each address; active while it is under way */
    size_t tried;
    int cause; /* of the failure that says most */
    ev_timer next_attempt;
    ev_timer timeout;
};

static void add_address(struct dial *dial, const struct ip_address *ip)
{
    ip_list_add(dial->addresses.items, &dial->addresses.count, SERVER_ADDRESSES_MAX, ip);
}

/* UDP takes the first that has a route and never learns of a failure, so it has IPv4 first. */
static void add_addresses(struct dial *dial, const struct ip_address *items, size_t count)
{
    for (size_t i = 0; dial->request.protocol == FORWARD_UDP && i < count; i++)
        if (items[i].version == 4)
            add_address(dial, &items[i]);
    for (size_t i = 0; i < count; i++)
        add_address(dial, &items[i]);
}

static void schedule_attempt(struct dial *dial, ev_tstamp delay)
{
    ev_timer_stop(dial->loop, &dial->next_attempt);
    ev_timer_set(&dial->next_attempt, delay, 0);
    ev_timer_start(dial->loop, &dial->next_attempt);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    struct ev_loop *loop = dial->loop;
    for (ev_io *attempt = dial->attempts; attempt < dial->attempts + dial->tried; attempt++) {
        if (ev_is_active(attempt)) {
            ev_io_stop(loop, attempt);
            close(attempt->fd);
        }
    }
    lookup_cancel(dial->lookup);
    ev_timer_stop(loop, &dial->next_attempt);
    ev_timer_stop(loop, &dial->timeout);
    free(dial);
}

static void finish(struct dial *dial, int fd, int cause)
{
    dial_callback *callback = dial->request.callback;
    void *context = dial->request.context;
    dial_cancel(dial);
    callback(context, fd, cause);
}

static const char *advice(const struct dial *dial)
{
    if (forward_target_side(dial->request.forward) == SIDE_HOST)
        return "";
    if (dial->cause == ETIMEDOUT)
        return "; is the tunnel up, and does this client's `allow` on the server cover that?";
    if (dial->cause == ENETUNREACH || dial->cause == EADDRNOTAVAIL)
        return "; the tunnel has no route there, which `--set route=NETWORK` adds";
    return "";
}

static void give_up(struct dial *dial)
{
    const struct host_port *target = &dial->request.target;
    if (dial->addresses.count > 0) {
        forward_log(dial->request.forward, "cannot reach %s: %s%s",
                    host_port_text(target->host, target->port).text, strerror(dial->cause),
                    advice(dial));
        finish(dial, -1, dial->cause);
        return;
    }
    forward_log(dial->request.forward, "cannot look up %s through the tunnel: %s", target->host,
                dial->lookup_problem ?: "no answer");
    finish(dial, -1, EHOSTUNREACH);
}

static void note_failure(struct dial *dial, int cause)
{
    if (dial->cause != ECONNREFUSED && (dial->cause == 0 || cause != ENETUNREACH))
        dial->cause = cause;
    schedule_attempt(dial, 0);
}

static void on_attempt_end(struct ev_loop *loop, ev_io *attempt, int events)
{
    (void)events;
    int cause = 0;
    getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    ev_io_stop(loop, attempt);
    if (cause == 0) {
        finish(attempt->data, attempt->fd, 0);
        return;
    }
    close(attempt->fd);
    note_failure(attempt->data, cause);
}

/* Returns a socket that is connected or connecting, or -1. */
static int open_connection(const struct dial *dial, enum forward_protocol protocol,
                           const struct endpoint *remote)
{
    const struct forward *forward = dial->request.forward;
    int fd = forward_open_socket(forward, forward_target_side(forward), protocol, &remote->ip);
    if (fd >= 0 && protocol == FORWARD_SCTP)
        sctp_relay_match_streams(fd, dial->request.caller);
    return fd < 0 || connect_endpoint(fd, remote) || errno == EINPROGRESS ? fd
                                                                          : close_keeping_errno(fd);
}

static void start_attempt(struct dial *dial)
{
    ev_io *attempt = &dial->attempts[dial->tried];
    struct endpoint remote = {dial->addresses.items[dial->tried++], dial->request.target.port};
    int fd = open_connection(dial, dial->request.protocol, &remote);
    if (fd < 0) {
        note_failure(dial, errno);
        return;
    }
    ev_io_init(attempt, on_attempt_end, fd, EV_WRITE);
    attempt->data = dial;
    ev_io_start(dial->loop, attempt);
    schedule_attempt(dial, stagger_seconds);
}

static bool is_under_way(const struct dial *dial)
{
    for (size_t i = 0; i < dial->tried; i++)
        if (ev_is_active(&dial->attempts[i]))
            return true;
    return dial->lookup && dial->addresses.count == 0;
}

static void on_next_attempt(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct dial *dial = timer->data;
    if (dial->tried < dial->addresses.count)
        start_attempt(dial);
    else if (!is_under_way(dial))
        give_up(dial);
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    note_failure(timer->data, ETIMEDOUT);
    give_up(timer->data);
}

static void on_news(void *context, const struct lookup_news *news)
{
    struct dial *dial = context;
    if (news->last)
        dial->lookup = NULL;
    dial->lookup_problem = news->problem;
    add_addresses(dial, news->addresses, news->count);
    if (!ev_is_active(&dial->next_attempt))
        schedule_attempt(dial, 0);
}

static void look_up(struct dial *dial)
{
    const struct forwarder_options *options = &dial->request.forward->forwarder->options;
    const struct address_list *servers = &options->hosts->name_servers;
    if (servers->count == 0) {
        dial->lookup_problem = "the server names no name server; give one with --dns";
        return;
    }
    struct lookup_sockets sockets = {.count = 0};
    for (size_t i = 0; i < MIN(servers->count, COUNT_OF(sockets.items)); i++) {
        struct endpoint server = {servers->items[i], NS_DEFAULTPORT};
        sockets.items[sockets.count] = open_connection(dial, FORWARD_UDP, &server);
        sockets.count += sockets.items[sockets.count] >= 0;
    }
    struct search_names names = {.count = 1};
    snprintf(names.items[0], sizeof names.items[0], "%s", dial->request.target.host);
    dial->lookup = lookup_start(options->loop, &names, &sockets, options->random, on_news, dial);
}

static void find_addresses(struct dial *dial)
{
    const struct forward *forward = dial->request.forward;
    const struct address_list *server = &forward->forwarder->options.hosts->server;
    struct ip_address ip;
    bool is_address = ip_parse(dial->request.target.host, &ip);
    if (forward_target_side(forward) == SIDE_HOST)
        add_addresses(dial, forward->host_targets.items, forward->host_targets.count);
    else if (is_address ? ip_scope(&ip) == SCOPE_HOST
                        : strcasecmp(dial->request.target.host, "localhost") == 0)
        add_addresses(dial, server->items, server->count);
    else if (is_address)
        add_address(dial, &ip);
    else
        look_up(dial);
}

struct dial *dial_start(const struct dial_request *request)
{
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct dial){*request, .loop = request->forward->loop};
    ev_init(&dial->next_attempt, on_next_attempt);
    ev_timer_init(&dial->timeout, on_timeout, timeout_seconds, 0);
    dial->next_attempt.data = dial->timeout.data = dial;
    ev_timer_start(dial->loop, &dial->timeout);
    find_addresses(dial);
    schedule_attempt(dial, 0);
    return dial;
}
