/* Targets for what comes over TCP: frames inside TLS, and a proxy's answer. */
#include "fuzz.h"

#include "dtlsvpn/host/io/tcp_stream.h"
#include "dtlsvpn/packet/framing.h"

#include <ctype.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SENT_MAX = 512 * 1024, READS_NOW = 0x80, REPEATS = 0x3f };

/* A server's stream, and a caller at the other end of a socket pair. */
struct conversation {
    struct tcp_stream *stream;
    int stream_fd;
    SSL *caller;
    uint8_t sent[SENT_MAX];
    size_t sent_size;
    size_t delivered; /* bytes of `sent`, in whole frames */
};

static void open_conversation(struct conversation *talk)
{
    static SSL_CTX *server, *client;
    struct error error;
    server = server ?: tls_context_new(true, &error);
    client = client ?: tls_context_new(false, &error);
    int fds[2];
    ck_assert(server && client && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    talk->stream = tcp_stream_accept(fds[0], server);
    talk->stream_fd = fds[0];
    talk->caller = SSL_new(client);
    talk->sent_size = talk->delivered = 0;
    SSL_set_fd(talk->caller, fds[1]);
    while (tcp_stream_state(talk->stream) == TCP_STREAM_HANDSHAKING) {
        SSL_connect(talk->caller);
        tcp_stream_advance(talk->stream);
    }
    ck_assert(tcp_stream_state(talk->stream) == TCP_STREAM_OPEN);
}

/* The length that the first frame not yet delivered claims, without frame_read(). */
static size_t next_length(const struct conversation *talk)
{
    return (size_t)talk->sent[talk->delivered] << 8 | talk->sent[talk->delivered + 1];
}

/* As the event loop does: only while the socket is readable. */
static void read_all(struct conversation *talk)
{
    static struct tcp_stream_memory memory;
    int unread = 0;
    while (tcp_stream_state(talk->stream) == TCP_STREAM_OPEN &&
           ioctl(talk->stream_fd, FIONREAD, &unread) == 0 && unread > 0) {
        struct span all = tcp_stream_receive(talk->stream, &memory), frames = all, datagram;
        while (frame_read(&frames, &datagram) == FRAME_WHOLE) {
            struct bytes wanted = {talk->sent + talk->delivered + 2, next_length(talk)};
            talk->delivered += 2 + wanted.size;
            quick_assert(talk->delivered <= talk->sent_size && wanted.size > 0 &&
                         wanted.size <= PATH_MTU_MAX && same_bytes(span_bytes(datagram), wanted));
        }
        quick_assert(frames.size == 0);
        memset(all.data, 0xaa, all.size); /* another stream may use the memory now */
    }
}

static void write_all(struct conversation *talk, struct bytes bytes)
{
    if (bytes.size == 0 || bytes.size > SENT_MAX - talk->sent_size)
        return;
    size_t end = talk->sent_size + bytes.size, size;
    memcpy(talk->sent + talk->sent_size, bytes.data, bytes.size);
    while (talk->sent_size < end && tcp_stream_state(talk->stream) == TCP_STREAM_OPEN) {
        if (SSL_write_ex(talk->caller, talk->sent + talk->sent_size, end - talk->sent_size, &size))
            talk->sent_size += size;
        else
            read_all(talk);
    }
}

/* Writes, each with a byte that says how often it is repeated and whether the server then reads.
 * Every frame up to the first bad length must arrive, and only that length closes the stream. */
bool fuzz_stream(struct reader *input)
{
    static struct conversation talk;
    open_conversation(&talk);
    while (input->left > 0) {
        uint8_t choice = read_u8(input);
        struct bytes bytes = take_part(input);
        for (int i = 0; i <= (choice & REPEATS); i++)
            write_all(&talk, bytes);
        if (choice & READS_NOW)
            read_all(&talk);
    }
    read_all(&talk);

    size_t left = talk.sent_size - talk.delivered;
    bool malformed = left >= 2 && (next_length(&talk) == 0 || next_length(&talk) > PATH_MTU_MAX);
    ck_assert(malformed == (tcp_stream_state(talk.stream) == TCP_STREAM_CLOSED));
    ck_assert(malformed || left < 2 || left < 2 + next_length(&talk));
    tcp_stream_free(talk.stream);
    close(SSL_get_fd(talk.caller));
    SSL_free(talk.caller);
    return talk.delivered > 0 && !malformed;
}

static enum http_connect_result read_answer(const struct http_connect *request, struct bytes answer)
{
    struct span copy = exact_copy(answer);
    char problem[TCP_PROBLEM_SIZE] = "";
    enum http_connect_result result = http_connect_read(request, span_bytes(copy), problem);
    free(copy.data);
    ck_assert((result == HTTP_CONNECT_REFUSED) == (problem[0] != '\0'));
    ck_assert(!strstr(problem, "secret"));
    for (const char *each = problem; *each; each++)
        quick_assert(isprint((uint8_t)*each));
    return result;
}

/* Whether there is a password, the part of the answer that comes first, and the rest. A verdict on
 * that part must also be the one on the whole. */
bool fuzz_proxy_answer(struct reader *input)
{
    struct http_connect request = {"vpn.example", 4433, read_u8(input) & 1 ? "user:secret" : ""};
    size_t first = read_u16(input);
    struct bytes answer = take_rest(input);
    answer.size = MIN(answer.size, (size_t)PROXY_RESPONSE_MAX);
    enum http_connect_result early =
        read_answer(&request, (struct bytes){answer.data, MIN(first, answer.size)});
    enum http_connect_result result = read_answer(&request, answer);
    ck_assert(early == HTTP_CONNECT_INCOMPLETE || early == result);
    ck_assert(result != HTTP_CONNECT_INCOMPLETE || answer.size < PROXY_RESPONSE_MAX);
    ck_assert(result != HTTP_CONNECT_GRANTED || answer.data[strlen("HTTP/1.1 ")] == '2');
    return result == HTTP_CONNECT_GRANTED;
}
