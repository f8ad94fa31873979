/* Remembers which peer each of a server's TCP connections belongs to. */
#include "server_state.h"

#include <stdlib.h>
#include <utlist.h>

struct peer_stream {
    uint32_t socket;
    struct peer *peer;
    UT_hash_handle hh;
    struct peer_stream *next; /* among the peer's */
};

static struct peer_stream *find(const struct server_core *core, const struct flow *flow)
{
    struct peer_stream *stream;
    HASH_FIND(hh, core->streams, &flow->socket, sizeof flow->socket, stream);
    return stream;
}

static void forget(struct peer_stream *stream)
{
    HASH_DEL(stream->peer->core->streams, stream);
    LL_DELETE(stream->peer->streams, stream);
    free(stream);
}

void peer_claim_stream(struct peer *peer, const struct flow *flow)
{
    struct peer_stream *stream = find(peer->core, flow);
    if (stream && stream->peer == peer)
        return;
    if (stream)
        forget(stream);
    stream = calloc(1, sizeof *stream);
    if (!stream)
        return;
    *stream = (struct peer_stream){.socket = flow->socket, .peer = peer};
    HASH_ADD(hh, peer->core->streams, socket, sizeof stream->socket, stream);
    if (stream->hh.tbl)
        LL_PREPEND(peer->streams, stream);
    else
        free(stream);
}

void peer_forget_streams(struct peer *peer)
{
    while (peer->streams)
        forget(peer->streams);
}

bool server_uses_stream(const struct server *server, const struct flow *flow, usec_t now)
{
    const struct peer_stream *stream = find(&server->core, flow);
    const struct client_address *address =
        stream ? path_validation_find(&stream->peer->validation, flow) : NULL;
    return address && address->path.verified &&
           (address == stream->peer->validation.active ||
            now - address->path.heard_at < server->core.peer_timeout);
}

const char *server_stream_claimant(const struct server *server, const struct flow *flow)
{
    const struct peer_stream *stream = find(&server->core, flow);
    return stream ? stream->peer->account->name : NULL;
}

void server_stream_has_room(struct server *server, const struct flow *flow)
{
    const struct peer_stream *stream = find(&server->core, flow);
    if (stream)
        peer_wake(stream->peer);
}

void server_stream_closed(struct server *server, const struct flow *flow)
{
    struct peer_stream *stream = find(&server->core, flow);
    if (!stream)
        return;
    struct client_address *address = path_validation_find(&stream->peer->validation, flow);
    if (address)
        address->closed = true;
    forget(stream);
}
