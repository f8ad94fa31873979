/* Moves frames through an open TCP stream, and keeps the socket's backlog short. */
#include "tcp_stream_state.h"

#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/packet/framing.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/err.h>

enum {
    /* What waits in the socket holds up every later packet, however urgent. So that is only what
     * TCP sends in this part of a second, within these bounds. */
    BACKLOG_PER_SECOND = 500,
    BACKLOG_MIN = 4 * 1024,
    BACKLOG_MAX = 128 * 1024,

    /* Or records of one byte each could hold up the thread. */
    RECORDS_PER_RECEIVE = 128,

    /* With timestamps. */
    TCP_BEYOND_UDP_HEADER = 32 - 8,
};

/* A read leaves nothing in libssl if there is room for a whole record. */
struct span tcp_stream_receive(struct tcp_stream *stream, struct tcp_stream_memory *memory)
{
    struct span all = {memory->in, stream->received.size};
    if (all.size > 0)
        memcpy(all.data, stream->received.data, all.size);
    ERR_clear_error();
    for (size_t size, count = 0; stream->state == TCP_STREAM_OPEN && count < RECORDS_PER_RECEIVE &&
                                 sizeof memory->in - all.size >= SSL3_RT_MAX_PLAIN_LENGTH;
         all.size += size, count++) {
        errno = 0;
        if (!SSL_read_ex(stream->ssl, all.data + all.size, sizeof memory->in - all.size, &size)) {
            tcp_stream_check_tls(stream, 0);
            break;
        }
    }

    struct span rest = all, datagram;
    enum frame_result result;
    while ((result = frame_read(&rest, &datagram)) == FRAME_WHOLE)
        continue;
    tcp_stream_consume(&stream->received, stream->received.size);
    if (result == FRAME_MALFORMED) {
        stream->state = TCP_STREAM_OPEN; /* this says more than a close that has followed it */
        tcp_stream_fail(stream, "what comes inside TLS is not from dtlsvpnd");
    } else {
        tcp_stream_append(stream, &stream->received, span_bytes(rest));
    }
    return (struct span){all.data, all.size - rest.size};
}

/* Returns how many bytes TLS has taken. It must be offered the others again. */
static size_t write_tls(struct tcp_stream *stream, struct bytes bytes)
{
    size_t taken = 0;
    ERR_clear_error();
    for (size_t size; taken < bytes.size && stream->state == TCP_STREAM_OPEN; taken += size) {
        errno = 0;
        if (!SSL_write_ex(stream->ssl, bytes.data + taken, bytes.size - taken, &size)) {
            tcp_stream_check_tls(stream, 0);
            break;
        }
    }
    return taken;
}

void tcp_stream_flush(struct tcp_stream *stream)
{
    if (stream->pending.size > 0)
        tcp_stream_consume(&stream->pending, write_tls(stream, span_bytes(stream->pending)));
}

static void send_frames(struct tcp_stream *stream, struct bytes frames)
{
    size_t taken = stream->pending.size == 0 ? write_tls(stream, frames) : 0;
    tcp_stream_append(stream, &stream->pending,
                      (struct bytes){frames.data + taken, frames.size - taken});
}

size_t tcp_stream_send(struct tcp_stream *stream, struct tcp_stream_memory *memory,
                       const struct gso_batch *batches, size_t count)
{
    size_t dropped = 0;
    struct writer writer = writer_of(memory->out, sizeof memory->out);
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        for (size_t i = 0, length = gso_batch_length(batch); i < length; i++) {
            if (sizeof memory->out - writer.size < FRAME_SIZE_MAX) {
                send_frames(stream, writer_bytes(&writer));
                writer = writer_of(memory->out, sizeof memory->out);
            }
            struct span datagram = gso_batch_datagram(batch, i);
            if (stream->state == TCP_STREAM_OPEN && datagram.size <= PATH_MTU_MAX &&
                stream->pending.size + writer.size + datagram.size < TCP_PENDING_MAX)
                frame_write(&writer, span_bytes(datagram));
            else
                dropped++;
        }
    }
    send_frames(stream, writer_bytes(&writer));
    return dropped;
}

static struct tcp_info info_of(const struct tcp_stream *stream)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

/* TCP_NOTSENT_LOWAT makes the socket writable when less than half of it is left. It does not bound
 * a write, which may fill a buffer of 64 KiB first. */
size_t tcp_stream_room(struct tcp_stream *stream)
{
    struct tcp_info info = info_of(stream);
    uint64_t wanted = info.tcpi_pacing_rate / BACKLOG_PER_SECOND;
    int most = (int)MAX(BACKLOG_MIN, MIN(wanted, BACKLOG_MAX));
    if (most > 2 * stream->backlog_max || 2 * most <= stream->backlog_max) {
        stream->backlog_max = most;
        set_option(stream->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, most);
    }
    size_t backlog_max = (size_t)stream->backlog_max;
    stream->awaits_room = stream->state != TCP_STREAM_OPEN || stream->pending.size > 0 ||
                          2 * (size_t)info.tcpi_notsent_bytes >= backlog_max;
    return stream->awaits_room ? 0 : backlog_max - info.tcpi_notsent_bytes;
}

uint64_t tcp_stream_bytes_read(const struct tcp_stream *stream)
{
    return BIO_number_read(SSL_get_rbio(stream->ssl));
}

uint64_t tcp_stream_take_wire_bytes(struct tcp_stream *stream)
{
    struct tcp_info info = info_of(stream);
    uint64_t segments = (uint64_t)info.tcpi_segs_in + info.tcpi_segs_out;
    uint64_t total =
        info.tcpi_bytes_sent + info.tcpi_bytes_received +
        segments * (udp_header_size(stream->flow.remote.ip.version) + TCP_BEYOND_UDP_HEADER);
    uint64_t fresh = total - MIN(stream->wire_bytes, total);
    stream->wire_bytes = total;
    return fresh;
}
