/* Callers that hold TCP connections and get nowhere. Each calls again when it is hung up on. */
#include "tcp_strangers.h"

#include "dtlsvpn/packet/framing.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { HELLO_MAX = 4096, WRITES_PER_STEP = 64 };

struct caller {
    int fd;
    SSL *ssl;
    size_t sent;
};

struct tcp_mob {
    enum tcp_kind kind;
    struct endpoint server;
    SSL_CTX *tls;
    uint8_t hello[HELLO_MAX];
    size_t hello_size;
    uint8_t frame[FRAME_SIZE_MAX];
    size_t frame_size;
    uint64_t connections, handshakes;
    size_t count, last;
    struct caller callers[];
};

struct tcp_mob *tcp_mob_new(enum tcp_kind kind, size_t count, const struct endpoint *server,
                            struct bytes datagram)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
    SSL *model = tls ? SSL_new(tls) : NULL;
    struct tcp_mob *mob = model ? calloc(1, sizeof *mob + count * sizeof *mob->callers) : NULL;
    if (!mob)
        return NULL;
    *mob = (struct tcp_mob){kind, *server, tls, .count = count};
    SSL_set_bio(model, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_connect(model);
    BIO_read_ex(SSL_get_wbio(model), mob->hello, sizeof mob->hello, &mob->hello_size);
    SSL_free(model);
    struct writer writer = writer_of(mob->frame, sizeof mob->frame);
    frame_write(&writer, datagram);
    mob->frame_size = writer.size;
    for (size_t i = 0; i < count; i++)
        mob->callers[i].fd = -1;
    signal(SIGPIPE, SIG_IGN);
    return mob;
}

static void hang_up(struct caller *caller)
{
    SSL_free(caller->ssl);
    if (caller->fd >= 0)
        close(caller->fd);
    *caller = (struct caller){.fd = -1};
}

static void send_hello(const struct tcp_mob *mob, struct caller *caller, size_t size)
{
    ssize_t sent = size > 0 ? send(caller->fd, mob->hello + caller->sent, size, 0) : 0;
    caller->sent += (size_t)MAX(sent, 0);
}

static void speak_tls(struct tcp_mob *mob, struct caller *caller)
{
    if (!caller->ssl) {
        caller->ssl = SSL_new(mob->tls);
        SSL_set_fd(caller->ssl, caller->fd);
    }
    if (!SSL_is_init_finished(caller->ssl)) {
        mob->handshakes += SSL_connect(caller->ssl) == 1;
        return;
    }
    /* Bytes of 1 make frames of 257 bytes. */
    struct bytes unit = mob->kind == TCP_CRUMBS ? (struct bytes){(const uint8_t *)"\1", 1}
                                                : (struct bytes){mob->frame, mob->frame_size};
    for (size_t i = 0; mob->kind != TCP_MUTE && i < WRITES_PER_STEP; i++)
        if (SSL_write(caller->ssl, unit.data, (int)unit.size) <= 0)
            break;
}

int tcp_mob_step(struct tcp_mob *mob)
{
    mob->last = (mob->last + 1) % mob->count;
    struct caller *caller = &mob->callers[mob->last];
    struct pollfd state = {caller->fd, POLLIN | POLLRDHUP, 0};
    poll(&state, 1, 0);
    bool answered = mob->kind == TCP_HELLOS && (state.revents & POLLIN) &&
                    recv(caller->fd, &(char){0}, 1, 0) == 1;
    mob->handshakes += answered;
    if (answered || caller->fd < 0 || (state.revents & ~POLLIN)) {
        hang_up(caller);
        return socket(ip_family(&mob->server.ip), SOCK_STREAM | SOCK_NONBLOCK, 0);
    }
    size_t left = mob->hello_size - caller->sent;
    if (mob->kind == TCP_SLOW)
        send_hello(mob, caller, left > 1);
    else if (mob->kind == TCP_HELLOS)
        send_hello(mob, caller, left);
    else if (mob->kind != TCP_IDLE)
        speak_tls(mob, caller);
    return -1;
}

void tcp_mob_dial(struct tcp_mob *mob, int fd)
{
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_sockaddr(&mob->server, &name);
    /* A reset leaves no port in TIME-WAIT. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    mob->callers[mob->last].fd = fd;
    mob->connections += connect(fd, (struct sockaddr *)&name, size) == 0 || errno == EINPROGRESS;
}

void tcp_mob_end(struct tcp_mob *mob)
{
    printf("{\"connections\":%" PRIu64 ",\"handshakes\":%" PRIu64 "}\n", mob->connections,
           mob->handshakes);
    for (size_t i = 0; i < mob->count; i++)
        hang_up(&mob->callers[i]);
    SSL_CTX_free(mob->tls);
    free(mob);
}
