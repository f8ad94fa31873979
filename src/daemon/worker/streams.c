/* The data path's loop for TCP. Like io_loop.c, it takes a bounded batch in each turn. */
#include "streams.h"

#include "dtlsvpn/packet/framing.h"

#include <stdlib.h>

struct watched_stream *streams_find(const struct io_loop *io_loop, uint32_t id)
{
    struct watched_stream *stream;
    HASH_FIND(hh, io_loop->streams, &id, sizeof id, stream);
    return stream;
}

static void meter(struct watched_stream *stream)
{
    if (stream->quotas != 0)
        quota_meter_add(stream->io_loop->quota_meter, stream->quotas,
                        tcp_stream_take_wire_bytes(stream->tcp));
}

/* The tunnel must not be called back, so a stream that it has found closed gets an event. */
static void watch(struct watched_stream *stream)
{
    struct ev_loop *loop = stream->io_loop->runtime->loop;
    int events = EV_READ | (tcp_stream_wants_write(stream->tcp) ? EV_WRITE : 0);
    if (events != (stream->watcher.events & (EV_READ | EV_WRITE))) {
        ev_io_stop(loop, &stream->watcher);
        ev_io_modify(&stream->watcher, events);
        ev_io_start(loop, &stream->watcher);
    }
    if (tcp_stream_state(stream->tcp) == TCP_STREAM_CLOSED)
        ev_feed_event(loop, &stream->watcher, EV_READ);
}

struct flow streams_flow(const struct watched_stream *stream)
{
    struct flow flow = tcp_stream_flow(stream->tcp);
    flow.socket = stream->id;
    return flow;
}

/* What has come ahead of the end still counts, such as the alert that says why. */
static void receive(struct watched_stream *stream, usec_t now)
{
    struct io_loop *io_loop = stream->io_loop;
    struct flow flow = streams_flow(stream);
    struct span frames = tcp_stream_receive(stream->tcp, io_loop->stream_memory), datagram;
    while (frame_read(&frames, &datagram) == FRAME_WHOLE)
        io_loop_receive(io_loop, &flow, datagram, 0, now);
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    struct watched_stream *stream = watcher->data;
    struct io_loop *io_loop = stream->io_loop;
    struct flow flow = streams_flow(stream);
    bool wanted_write = tcp_stream_wants_write(stream->tcp);
    tcp_stream_advance(stream->tcp);
    usec_t now = clock_now();
    if (stream->on_event(stream, now)) {
        if ((events & EV_READ) && tcp_stream_state(stream->tcp) == TCP_STREAM_OPEN)
            receive(stream, now);
        if (wanted_write && io_loop->server)
            server_stream_has_room(io_loop->server, &flow);
        meter(stream);
        watch(stream);
    }
    io_loop_end_turn(io_loop, true, now);
}

bool streams_add(struct io_loop *io_loop, struct watched_stream *stream, int fd)
{
    stream->io_loop = io_loop;
    ev_io_init(&stream->watcher, on_socket, fd, 0);
    stream->watcher.data = stream;
    ev_set_priority(&stream->watcher, SOCKET_PRIORITY);
    io_loop->stream_memory = io_loop->stream_memory ?: malloc(sizeof *io_loop->stream_memory);
    if (!stream->tcp || !io_loop->stream_memory)
        return false;
    HASH_ADD(hh, io_loop->streams, id, sizeof stream->id, stream);
    if (stream->hh.tbl)
        watch(stream);
    return stream->hh.tbl != NULL;
}

void streams_remove(struct watched_stream *stream)
{
    struct io_loop *io_loop = stream->io_loop;
    if (stream->hh.tbl) {
        meter(stream);
        HASH_DEL(io_loop->streams, stream);
        ev_io_stop(io_loop->runtime->loop, &stream->watcher);
    }
    tcp_stream_free(stream->tcp);
    stream->tcp = NULL;
    stream->hh.tbl = NULL;
}

size_t streams_send(struct io_loop *io_loop, const struct gso_batch *batches, size_t count)
{
    struct watched_stream *stream = streams_find(io_loop, batches->flow.socket);
    if (!stream)
        return count;
    size_t dropped = tcp_stream_send(stream->tcp, io_loop->stream_memory, batches, count);
    meter(stream);
    watch(stream);
    return dropped;
}

size_t streams_room(struct io_loop *io_loop, const struct flow *flow)
{
    struct watched_stream *stream = streams_find(io_loop, flow->socket);
    if (!stream)
        return 0;
    size_t room = tcp_stream_room(stream->tcp);
    watch(stream);
    return room;
}
