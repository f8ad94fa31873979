/* Follows each dial from the request to the supervisor until its stream is open, and then closed.
 */
#include "tcp_dialler.h"

#include "streams.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

enum { DIALS_MAX = PATHS_MAX + 1 }; /* with the express one */

struct dial {
    struct tcp_dialler *dialler;
    struct path_spec route; /* `flow.socket` is 0 in a vacant entry */
    struct watched_stream stream;
    enum tcp_stream_state reached;
    size_t endpoint; /* that it asks a proxy for */
    bool small_segments;
    ev_timer patience;
};

struct tcp_dialler {
    struct io_loop *io_loop;
    SSL_CTX *tls;
    struct config_tcp settings;
    const struct endpoint_resolver *resolver;
    struct config_host endpoints[HOSTS_MAX]; /* those with a TCP port */
    size_t endpoint_count;
    size_t next_endpoint; /* to ask a proxy for */
    struct dial dials[DIALS_MAX];
};

static struct dial *find(struct tcp_dialler *dialler, uint32_t route_id)
{
    for (size_t i = 0; i < DIALS_MAX; i++)
        if (dialler->dials[i].route.flow.socket == route_id)
            return &dialler->dials[i];
    return NULL;
}

static void end_dial(struct dial *dial)
{
    ev_timer_stop(dial->dialler->io_loop->runtime->loop, &dial->patience);
    if (dial->stream.io_loop)
        streams_remove(&dial->stream);
    *dial = (struct dial){0};
}

/* The link may soon be on another network, where the connection's port and sequence numbers would
 * tie that to this one. */
static void abort_dial(struct dial *dial)
{
    if (dial->stream.tcp)
        tcp_stream_reset_on_free(dial->stream.tcp);
    end_dial(dial);
}

static void fail_dial(struct dial *dial, const char *problem, usec_t now)
{
    struct tcp_dialler *dialler = dial->dialler;
    uint32_t route_id = dial->route.flow.socket;
    char copy[TCP_PROBLEM_SIZE];
    snprintf(copy, sizeof copy, "%s", problem);
    if (dial->reached != TCP_STREAM_CONNECTING && dial->reached != TCP_STREAM_OPEN &&
        !(route_id & ROUTE_EXPRESS))
        dialler->next_endpoint =
            dial->endpoint + 1 < dialler->endpoint_count ? dial->endpoint + 1 : 0;
    abort_dial(dial);
    client_tcp_closed(dialler->io_loop->client, route_id, copy, now);
}

static void on_patience(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct dial *dial = timer->data;
    struct io_loop *io_loop = dial->dialler->io_loop;
    usec_t now = clock_now();
    fail_dial(dial, dial->stream.tcp ? tcp_stream_problem(dial->stream.tcp) : "no socket", now);
    io_loop_advance(io_loop, now);
}

static bool on_stream_event(struct watched_stream *stream, usec_t now)
{
    struct dial *dial = stream->owner;
    struct io_loop *io_loop = stream->io_loop;
    enum tcp_stream_state state = tcp_stream_state(stream->tcp);
    if (state == TCP_STREAM_CLOSED) {
        fail_dial(dial, tcp_stream_problem(stream->tcp), now);
        return false;
    }
    if (state == dial->reached)
        return true;
    dial->reached = state;
    ev_timer_again(io_loop->runtime->loop, &dial->patience);
    if (state == TCP_STREAM_OPEN) {
        struct flow flow = streams_flow(stream);
        ev_timer_stop(io_loop->runtime->loop, &dial->patience);
        tcp_stream_set_user_timeout(stream->tcp, TCP_UNACKED_MAX);
        if (dial->small_segments && !(dial->route.flow.socket & ROUTE_EXPRESS))
            log_line("TCP over %s keeps breaking off, so this connection has small segments",
                     dial->route.link);
        client_tcp_opened(io_loop->client, dial->route.flow.socket, &flow, now);
    }
    return true;
}

void tcp_dialler_dial(struct tcp_dialler *dialler, const struct path_spec *route,
                      const struct tcp_dial *how)
{
    struct runtime *runtime = dialler->io_loop->runtime;
    struct dial *dial = find(dialler, 0);
    assert(dial);
    *dial =
        (struct dial){.dialler = dialler, .route = *route, .small_segments = how->small_segments};
    ev_timer_init(&dial->patience, on_patience, 0, (double)how->patience / (double)SECOND);
    dial->patience.data = dial;
    ev_timer_again(runtime->loop, &dial->patience);
    if (runtime->verbose)
        log_at(LOG_DEBUG, "dialling %s over %s", endpoint_text(&route->flow.remote).text,
               route->link);

    uint8_t memory[sizeof(uint32_t) + sizeof how->node_choice + 1];
    struct writer writer = writer_of(memory, sizeof memory);
    write_number(&writer, route->flow.socket, sizeof(uint32_t));
    write_number(&writer, how->node_choice, sizeof how->node_choice);
    write_number(&writer, how->small_segments, 1);
    runtime_send(runtime, TO_SUPERVISOR_DIAL, writer_bytes(&writer));
}

void tcp_dialler_hang_up(struct tcp_dialler *dialler, uint32_t route_id)
{
    abort_dial(find(dialler, route_id));
}

/* The endpoint that a direct connection leads to. Behind NAT64, the first must do. */
static size_t endpoint_at(const struct tcp_dialler *dialler, const struct endpoint *remote)
{
    for (size_t i = 0; i < dialler->endpoint_count; i++)
        if (dialler->endpoints[i].ports[TRANSPORT_TCP] == remote->port &&
            endpoint_resolver_has(dialler->resolver, dialler->endpoints[i].name, &remote->ip))
            return i;
    return 0;
}

static struct tcp_stream *open_stream(const struct tcp_dialler *dialler, struct dial *dial, int fd)
{
    const struct config_tcp *settings = &dialler->settings;
    bool by_proxy = settings->proxy.port != 0;
    dial->endpoint =
        by_proxy ? dialler->next_endpoint : endpoint_at(dialler, &dial->route.flow.remote);
    const struct config_host *server = &dialler->endpoints[dial->endpoint];
    struct http_connect request = {.port = server->ports[TRANSPORT_TCP],
                                   .credentials = settings->proxy_credentials};
    memcpy(request.host, server->name, sizeof request.host);
    return tcp_stream_connect(fd, dialler->tls, server->sni, by_proxy ? &request : NULL);
}

void tcp_dialler_receive(struct tcp_dialler *dialler, const struct channel_message *message)
{
    const struct ipc_dialled *dialled = (const struct ipc_dialled *)message->body;
    struct dial *dial = find(dialler, dialled->route_id);
    if (!dial || dial->stream.io_loop) { /* it answers a dial that has been given up */
        if (message->fd >= 0)
            close(message->fd);
        return;
    }
    if (message->fd < 0) {
        fail_dial(dial, strerror(dialled->error), clock_now());
        return;
    }
    dial->stream = (struct watched_stream){.tcp = open_stream(dialler, dial, message->fd),
                                           .id = dialled->socket_id,
                                           .on_event = on_stream_event,
                                           .owner = dial};
    if (streams_add(dialler->io_loop, &dial->stream, message->fd))
        tcp_dialler_match_quotas(dialler);
    else
        fail_dial(dial, "out of memory", clock_now());
}

void tcp_dialler_match_quotas(struct tcp_dialler *dialler)
{
    for (size_t i = 0; dialler && i < DIALS_MAX; i++) {
        struct dial *dial = &dialler->dials[i];
        if (!dial->stream.tcp)
            continue;
        quota_set quotas = quota_meter_match(dialler->io_loop->quota_meter, dial->route.link);
        if (dial->stream.quotas == 0 && dial->reached == TCP_STREAM_OPEN)
            tcp_stream_take_wire_bytes(dial->stream.tcp); /* those came before any quota */
        dial->stream.quotas = quotas;
    }
}

void tcp_dialler_set_servers(struct tcp_dialler *dialler, const struct rotation *learned)
{
    if (!dialler)
        return;
    size_t count = config_list_servers(learned, &dialler->settings, dialler->endpoints);
    dialler->endpoint_count = dialler->next_endpoint = 0;
    for (size_t i = 0; i < count; i++)
        if (dialler->endpoints[i].ports[TRANSPORT_TCP] != 0)
            dialler->endpoints[dialler->endpoint_count++] = dialler->endpoints[i];
}

struct tcp_dialler *tcp_dialler_new(struct io_loop *io_loop, const struct config_tcp *settings,
                                    const struct endpoint_resolver *resolver, struct error *error)
{
    struct tcp_dialler *dialler = calloc(1, sizeof *dialler);
    if (!dialler) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    dialler->io_loop = io_loop;
    dialler->settings = *settings;
    dialler->resolver = resolver;
    dialler->tls = tls_context_new(false, error);
    if (dialler->tls)
        return dialler;
    tcp_dialler_free(dialler);
    return NULL;
}

void tcp_dialler_free(struct tcp_dialler *dialler)
{
    if (!dialler)
        return;
    for (size_t i = 0; i < DIALS_MAX; i++)
        if (dialler->dials[i].dialler)
            end_dial(&dialler->dials[i]);
    SSL_CTX_free(dialler->tls);
    explicit_bzero(&dialler->settings, sizeof dialler->settings);
    free(dialler);
}
