/* What the files of a TCP stream share. */
#pragma once

#include "dtlsvpn/host/io/tcp_stream.h"

struct tcp_stream {
    int fd;
    SSL *ssl;
    enum tcp_stream_state state;
    struct flow flow;
    char problem[TCP_PROBLEM_SIZE];
    struct http_connect proxy; /* its port is 0 for none */

    /* These two are on the heap, and NULL while empty. */
    struct span received; /* the start of a frame, or of the proxy's answer */
    struct span pending;  /* frames that TLS has yet to take */
    bool tls_wants_write;
    bool awaits_room;
    int backlog_max; /* the socket's TCP_NOTSENT_LOWAT */
    uint64_t wire_bytes;
};

/* Only the first problem counts. */
void tcp_stream_fail(struct tcp_stream *stream, const char *problem);
/* After a call of libssl's has returned `result` without success. Closes the stream, unless that
 * call only has to be repeated. */
void tcp_stream_check_tls(struct tcp_stream *stream, int result);
/* Adds to `received` or `pending`. Closes the stream without memory. */
bool tcp_stream_append(struct tcp_stream *stream, struct span *buffer, struct bytes more);
/* Drops that many bytes from the start of either. */
void tcp_stream_consume(struct span *buffer, size_t size);
void tcp_stream_flush(struct tcp_stream *stream);
