/* Takes a TCP stream through its states: the connection, the proxy, the TLS handshake, the end. */
#include "tcp_stream_state.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>

/* Bounds the life of a connection whose data nobody acknowledges, also once it is closed. */
enum { USER_TIMEOUT_MS = 30000 };

static struct tcp_stream *stream_new(int fd, SSL_CTX *tls)
{
    struct tcp_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        close(fd);
        return NULL;
    }
    *stream = (struct tcp_stream){.fd = fd, .ssl = SSL_new(tls), .flow.transport = TRANSPORT_TCP};
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, USER_TIMEOUT_MS);
    if (stream->ssl && SSL_set_fd(stream->ssl, fd))
        return stream;
    tcp_stream_free(stream);
    return NULL;
}

static bool find_ends(struct tcp_stream *stream)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    if (getpeername(stream->fd, (struct sockaddr *)&address, &size) < 0)
        return false;
    stream->flow.remote = endpoint_from_sockaddr((struct sockaddr *)&address);
    stream->flow.local = local_endpoint(stream->fd);
    return true;
}

struct tcp_stream *tcp_stream_accept(int fd, SSL_CTX *tls)
{
    struct tcp_stream *stream = stream_new(fd, tls);
    if (!stream)
        return NULL;
    SSL_set_accept_state(stream->ssl);
    stream->state = TCP_STREAM_HANDSHAKING;
    if (!find_ends(stream))
        tcp_stream_fail(stream, strerror(errno));
    return stream;
}

struct tcp_stream *tcp_stream_connect(int fd, SSL_CTX *tls, const char *sni,
                                      const struct http_connect *proxy)
{
    struct tcp_stream *stream = stream_new(fd, tls);
    if (!stream)
        return NULL;
    SSL_set_connect_state(stream->ssl);
    if (proxy)
        stream->proxy = *proxy;
    if (sni[0] == '\0' || SSL_set_tlsext_host_name(stream->ssl, sni))
        return stream;
    tcp_stream_free(stream);
    return NULL;
}

void tcp_stream_free(struct tcp_stream *stream)
{
    if (!stream)
        return;
    if (stream->state == TCP_STREAM_OPEN && stream->pending.size == 0)
        SSL_shutdown(stream->ssl);
    ERR_clear_error();
    SSL_free(stream->ssl);
    close(stream->fd);
    free(stream->received.data);
    free(stream->pending.data);
    free(stream);
}

void tcp_stream_reset_on_free(struct tcp_stream *stream)
{
    set_reset_on_close(stream->fd, true);
}

void tcp_stream_set_user_timeout(struct tcp_stream *stream, usec_t timeout)
{
    (void)!set_option(stream->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)(timeout / MILLISECOND));
}

enum tcp_stream_state tcp_stream_state(const struct tcp_stream *stream)
{
    return stream->state;
}

const char *tcp_stream_problem(const struct tcp_stream *stream)
{
    bool by_proxy = stream->proxy.port != 0;
    if (stream->state == TCP_STREAM_CONNECTING)
        return by_proxy ? "no answer from the proxy" : TCP_NO_ANSWER;
    if (stream->state == TCP_STREAM_ASKING_PROXY)
        return "the proxy does not answer the request to connect";
    return stream->state == TCP_STREAM_CLOSED ? stream->problem : TCP_NO_ANSWER_TO_TLS;
}

struct flow tcp_stream_flow(const struct tcp_stream *stream)
{
    return stream->flow;
}

bool tcp_stream_wants_write(const struct tcp_stream *stream)
{
    return stream->state == TCP_STREAM_CONNECTING || stream->tls_wants_write ||
           stream->awaits_room || stream->pending.size > 0;
}

void tcp_stream_fail(struct tcp_stream *stream, const char *problem)
{
    if (stream->state != TCP_STREAM_CLOSED)
        snprintf(stream->problem, sizeof stream->problem, "%s", problem);
    stream->state = TCP_STREAM_CLOSED;
}

void tcp_stream_check_tls(struct tcp_stream *stream, int result)
{
    int cause = errno;
    int error = SSL_get_error(stream->ssl, result);
    char problem[TCP_PROBLEM_SIZE];
    stream->tls_wants_write |= error == SSL_ERROR_WANT_WRITE;
    if (error == SSL_ERROR_SSL) {
        snprintf(problem, sizeof problem, "TLS has failed: %s",
                 ERR_reason_error_string(ERR_peek_error()) ?: "for no known reason");
        tcp_stream_fail(stream, problem);
    } else if (error == SSL_ERROR_SYSCALL && cause != 0) {
        tcp_stream_fail(stream, strerror(cause));
    } else if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
        tcp_stream_fail(stream, "the other end has closed the connection");
    }
    ERR_clear_error();
}

bool tcp_stream_append(struct tcp_stream *stream, struct span *buffer, struct bytes more)
{
    if (more.size == 0)
        return true;
    uint8_t *grown = realloc(buffer->data, buffer->size + more.size);
    if (!grown) {
        tcp_stream_fail(stream, "out of memory");
        return false;
    }
    memcpy(grown + buffer->size, more.data, more.size);
    *buffer = (struct span){grown, buffer->size + more.size};
    return true;
}

void tcp_stream_consume(struct span *buffer, size_t size)
{
    if (size < buffer->size) {
        buffer->size -= size;
        memmove(buffer->data, buffer->data + size, buffer->size);
    } else {
        free(buffer->data);
        *buffer = (struct span){0};
    }
}

/* A new connection's buffer takes the whole request. */
static void ask_proxy(struct tcp_stream *stream)
{
    char request[HTTP_CONNECT_SIZE_MAX];
    size_t size = http_connect_write(&stream->proxy, request);
    stream->state = TCP_STREAM_ASKING_PROXY;
    if (send(stream->fd, request, size, MSG_NOSIGNAL) != (ssize_t)size)
        tcp_stream_fail(stream, "the proxy has closed the connection");
    explicit_bzero(request, sizeof request);
}

static void finish_connecting(struct tcp_stream *stream)
{
    int cause = 0;
    socklen_t size = sizeof cause;
    getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    if (cause != 0) {
        char problem[TCP_PROBLEM_SIZE];
        snprintf(problem, sizeof problem, "%s%s", stream->proxy.port != 0 ? "the proxy: " : "",
                 strerror(cause));
        tcp_stream_fail(stream, problem);
    } else if (find_ends(stream)) {
        stream->state = TCP_STREAM_HANDSHAKING;
        if (stream->proxy.port != 0)
            ask_proxy(stream);
    }
}

/* Nothing follows the answer, since in TLS the client speaks first. */
static void read_proxy_answer(struct tcp_stream *stream)
{
    uint8_t more[PROXY_RESPONSE_MAX];
    ssize_t size = recv(stream->fd, more, sizeof more - stream->received.size, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        tcp_stream_fail(stream, "the proxy has closed the connection");
    if (size <= 0 ||
        !tcp_stream_append(stream, &stream->received, (struct bytes){more, (size_t)size}))
        return;
    enum http_connect_result result =
        http_connect_read(&stream->proxy, span_bytes(stream->received), stream->problem);
    if (result == HTTP_CONNECT_INCOMPLETE)
        return;
    tcp_stream_consume(&stream->received, stream->received.size);
    stream->state = result == HTTP_CONNECT_GRANTED ? TCP_STREAM_HANDSHAKING : TCP_STREAM_CLOSED;
}

static void shake_hands(struct tcp_stream *stream)
{
    ERR_clear_error();
    errno = 0;
    int result = SSL_do_handshake(stream->ssl);
    if (result == 1)
        stream->state = TCP_STREAM_OPEN;
    else
        tcp_stream_check_tls(stream, result);
}

void tcp_stream_advance(struct tcp_stream *stream)
{
    stream->tls_wants_write = stream->awaits_room = false;
    if (stream->state == TCP_STREAM_CONNECTING)
        finish_connecting(stream);
    if (stream->state == TCP_STREAM_ASKING_PROXY)
        read_proxy_answer(stream);
    if (stream->state == TCP_STREAM_HANDSHAKING)
        shake_hands(stream);
    if (stream->state == TCP_STREAM_OPEN)
        tcp_stream_flush(stream);
}
