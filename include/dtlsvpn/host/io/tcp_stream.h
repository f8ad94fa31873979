/* Datagrams over one TCP connection: through an HTTP proxy if there is one, inside TLS, and each in
 * a frame (packet/framing.h). No call blocks, or needs privilege.
 *
 * Whenever the socket is readable, or writable while tcp_stream_wants_write(), the caller calls
 * tcp_stream_advance(), and then tcp_stream_receive() if the stream is open. */
#pragma once

#include "dtlsvpn/base/outbox.h"
#include "dtlsvpn/base/time.h"
#include "dtlsvpn/dtls/tls_context.h"
#include "dtlsvpn/host/io/http_proxy.h"

enum tcp_stream_state {
    TCP_STREAM_CONNECTING,
    TCP_STREAM_ASKING_PROXY,
    TCP_STREAM_HANDSHAKING,
    TCP_STREAM_OPEN,
    TCP_STREAM_CLOSED,
};

struct tcp_stream;

/* Each takes over the descriptor, even when it fails for lack of memory. A client's is from
 * tcp_connect(). `sni` may be empty, and `proxy` NULL; its credentials outlive the stream. */
MUST_CHECK struct tcp_stream *tcp_stream_accept(int fd, SSL_CTX *tls);
MUST_CHECK struct tcp_stream *tcp_stream_connect(int fd, SSL_CTX *tls, const char *sni,
                                                 const struct http_connect *proxy);
/* Accepts NULL. */
void tcp_stream_free(struct tcp_stream *stream);
/* Makes that reset the connection, so that the kernel has nothing to retransmit afterwards. */
void tcp_stream_reset_on_free(struct tcp_stream *stream);
/* From now on it closes when what it has sent goes unacknowledged for so long. */
void tcp_stream_set_user_timeout(struct tcp_stream *stream, usec_t timeout);

enum tcp_stream_state tcp_stream_state(const struct tcp_stream *stream);
/* Why it has closed, or else what it is waiting for in vain. */
const char *tcp_stream_problem(const struct tcp_stream *stream);
/* Both ends of the socket, once it is connected. Its `socket` is 0. */
struct flow tcp_stream_flow(const struct tcp_stream *stream);

bool tcp_stream_wants_write(const struct tcp_stream *stream);
/* Goes on opening the stream, or sends what has been waiting. */
void tcp_stream_advance(struct tcp_stream *stream);

/* Memory for what one call receives, or sends. Any number of streams can share it. */
struct tcp_stream_memory {
    uint8_t in[128 * 1024];
    uint8_t out[64 * 1024];
};

/* Whole frames, for frame_read(). They are valid until the memory is used to receive again. */
struct span tcp_stream_receive(struct tcp_stream *stream, struct tcp_stream_memory *memory);

/* Sends in order. Returns the number of datagrams that were dropped, since too much is waiting. */
size_t tcp_stream_send(struct tcp_stream *stream, struct tcp_stream_memory *memory,
                       const struct gso_batch *batches, size_t count);

/* How many more bytes it takes to keep the connection busy. After a 0, the stream wants to write,
 * and there is room again when the socket is writable. */
size_t tcp_stream_room(struct tcp_stream *stream);

/* The bytes that TLS has read from the socket. */
uint64_t tcp_stream_bytes_read(const struct tcp_stream *stream);
/* The bytes of all the connection's IP packets, in both directions, since the last call. */
uint64_t tcp_stream_take_wire_bytes(struct tcp_stream *stream);
