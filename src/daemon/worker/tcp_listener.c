/* Keeps a server's TCP connections, each for as long as a client uses it. */
#include "tcp_listener.h"

#include "streams.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

static const ev_tstamp check_seconds = 10;

/* Below this are the ids of the UDP sockets. */
enum { FIRST_STREAM_ID = 1 << 16 };

struct caller {
    struct watched_stream stream;
    ev_timer check;
};

struct tcp_listener {
    struct io_loop *io_loop;
    SSL_CTX *tls;
    ev_io sockets[2];
    size_t socket_count;
    uint32_t last_id;
};

static void end_caller(struct caller *caller)
{
    struct io_loop *io_loop = caller->stream.io_loop;
    if (io_loop->server && caller->stream.tcp) {
        struct flow flow = streams_flow(&caller->stream);
        server_stream_closed(io_loop->server, &flow);
    }
    ev_timer_stop(io_loop->runtime->loop, &caller->check);
    streams_remove(&caller->stream);
    free(caller);
}

static bool on_stream_event(struct watched_stream *stream, usec_t now)
{
    (void)now;
    if (tcp_stream_state(stream->tcp) != TCP_STREAM_CLOSED)
        return true;
    end_caller(stream->owner);
    return false;
}

static void on_check(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct caller *caller = timer->data;
    struct flow flow = streams_flow(&caller->stream);
    if (!server_uses_stream(caller->stream.io_loop->server, &flow, clock_now()))
        end_caller(caller);
}

static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct tcp_listener *listener = watcher->data;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = calloc(1, sizeof *caller);
    if (!caller) {
        close(fd);
        return;
    }
    listener->last_id = MAX(listener->last_id + 1, (uint32_t)FIRST_STREAM_ID);
    caller->stream = (struct watched_stream){.tcp = tcp_stream_accept(fd, listener->tls),
                                             .id = listener->last_id,
                                             .on_event = on_stream_event,
                                             .owner = caller};
    ev_timer_init(&caller->check, on_check, check_seconds, check_seconds);
    caller->check.data = caller;
    ev_timer_start(loop, &caller->check);
    if (!streams_add(listener->io_loop, &caller->stream, fd))
        end_caller(caller);
}

void tcp_listener_add_socket(struct tcp_listener *listener, int fd)
{
    assert(listener->socket_count < COUNT_OF(listener->sockets));
    ev_io *watcher = &listener->sockets[listener->socket_count++];
    ev_io_init(watcher, on_connection, fd, EV_READ);
    watcher->data = listener;
    ev_io_start(listener->io_loop->runtime->loop, watcher);
}

struct tcp_listener *tcp_listener_new(struct io_loop *io_loop, struct error *error)
{
    struct tcp_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    listener->io_loop = io_loop;
    listener->tls = tls_context_new(true, error);
    if (listener->tls)
        return listener;
    free(listener);
    return NULL;
}

void tcp_listener_free(struct tcp_listener *listener)
{
    if (!listener)
        return;
    while (listener->io_loop->streams)
        end_caller(listener->io_loop->streams->owner);
    for (size_t i = 0; i < listener->socket_count; i++) {
        ev_io_stop(listener->io_loop->runtime->loop, &listener->sockets[i]);
        close(listener->sockets[i].fd);
    }
    SSL_CTX_free(listener->tls);
    free(listener);
}
