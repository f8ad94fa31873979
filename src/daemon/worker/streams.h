/* The worker's TCP streams: watches their sockets, and moves their datagrams to and from the
 * tunnel.
 */
#pragma once

#include "io_loop.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/host/io/tcp_stream.h"

/* Its owner, the dialler or the listener, has it in a struct of its own, and sets the first four.
 */
struct watched_stream {
    struct tcp_stream *tcp;
    uint32_t id; /* `socket` in its flow; no other socket has it */
    /* After each event, before the tunnel is given any datagram. It may remove the stream, and must
     * once that is closed. Returns false if it has, or has stopped `watcher` to read later. */
    bool (*on_event)(struct watched_stream *stream, usec_t now);
    void *owner;

    quota_set quotas;
    struct io_loop *io_loop;
    ev_io watcher;
    UT_hash_handle hh;
};

/* False without memory; the stream must be removed all the same. */
MUST_CHECK bool streams_add(struct io_loop *io_loop, struct watched_stream *stream, int fd);
/* Closes it, and does not tell the tunnel. */
void streams_remove(struct watched_stream *stream);

struct flow streams_flow(const struct watched_stream *stream);

/* For io_loop.c. The batches are of one TCP flow. Returns the number of datagrams dropped. */
size_t streams_send(struct io_loop *io_loop, const struct gso_batch *batches, size_t count);
/* For struct tunnel_io. */
size_t streams_room(struct io_loop *io_loop, const struct flow *flow);

/* NULL if this thread has none with that id. */
struct watched_stream *streams_find(const struct io_loop *io_loop, uint32_t id);
