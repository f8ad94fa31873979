/* Moves the bytes with splice(2), which copies none. A direction has a pipe only while its bytes
 * wait for room, because a user's pipes are limited. */
#include "tcp_relay.h"

#include "socket_pair.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum { PIPE_SIZE = 256 << 10 };

struct pipe {
    bool is_open;
    int fds[2];
    size_t size; /* of what it holds */
};

struct tcp_relay {
    struct socket_pair pair; /* first */
    struct forward *forward;
    struct pipe pipes[2]; /* of the pair's directions */
    bool has_failed;      /* a write has */
};

static struct pipe spare_pipe;

static bool take_pipe(struct pipe *pipe)
{
    *pipe = spare_pipe;
    spare_pipe.is_open = false;
    if (!pipe->is_open && pipe2(pipe->fds, O_NONBLOCK | O_CLOEXEC) == 0) {
        pipe->is_open = true;
        fcntl(pipe->fds[0], F_SETPIPE_SZ, PIPE_SIZE);
    }
    return pipe->is_open;
}

static void release_pipe(struct pipe *pipe)
{
    if (pipe->is_open && pipe->size == 0 && !spare_pipe.is_open) {
        spare_pipe = *pipe;
    } else if (pipe->is_open) {
        close(pipe->fds[0]);
        close(pipe->fds[1]);
    }
    *pipe = (struct pipe){.is_open = false};
}

/* Returns as read(2) does. splice(2) cannot get past an urgent byte, but recv(2) can. */
static ssize_t fill(const struct pipe *pipe, int fd)
{
    ssize_t size = splice(fd, NULL, pipe->fds[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (size > 0 || (size < 0 && errno != EAGAIN))
        return size;
    char byte;
    size = recv(fd, &byte, 1, 0);
    return size > 0 ? write(pipe->fds[1], &byte, 1) : size;
}

/* These return whether the relay goes on. */

/* That peer is gone. What it had sent is still passed on, as far as the other one takes it at once,
 * and then comes the reset. If it had ended its stream well, all of that is to arrive first. */
static bool fail_to_write(struct tcp_relay *relay, struct direction *direction)
{
    bool is_first = !relay->has_failed;
    relay->has_failed = true;
    if (direction->opposite->ended) {
        direction_await_input(direction);
        return true;
    }
    direction_stop(direction);
    return is_first && ev_is_active(&direction->opposite->input);
}

/* For the peer that is left, until it has acknowledged the end of the other's stream. */
static bool discard_input(struct direction *direction)
{
    char unwanted[16 << 10];
    ssize_t size = recv(direction->input.fd, unwanted, sizeof unwanted, 0);
    direction->ended = size == 0;
    struct tcp_info info = {0};
    getsockopt(direction->input.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return size > 0 ? info.tcpi_state == TCP_FIN_WAIT1 : size < 0 && errno == EAGAIN;
}

/* A write may have taken the error of a reset, which then reads like an end. */
static bool pass_end(struct tcp_relay *relay, struct direction *direction)
{
    if (!direction->opposite->ended && remote_endpoint(direction->input.fd).ip.version == 0)
        return false;
    if (shutdown(direction->room.fd, SHUT_WR) < 0)
        return fail_to_write(relay, direction);
    direction_stop(direction);
    direction->ended = true;
    return !direction->opposite->ended;
}

static bool drain(struct tcp_relay *relay, struct direction *direction, struct pipe *pipe)
{
    ssize_t size =
        splice(pipe->fds[0], NULL, direction->room.fd, NULL, pipe->size, SPLICE_F_NONBLOCK);
    if (size < 0 && errno != EAGAIN)
        return fail_to_write(relay, direction);
    pipe->size -= size > 0 ? (size_t)size : 0;
    if (pipe->size > 0) {
        direction_await_room(direction);
        return !relay->has_failed;
    }
    release_pipe(pipe);
    direction_await_input(direction);
    return true;
}

static bool advance(struct tcp_relay *relay, struct direction *direction)
{
    struct pipe *pipe = &relay->pipes[direction - relay->pair.directions];
    if (relay->has_failed && direction->opposite->ended)
        return discard_input(direction);
    if (pipe->size > 0)
        return drain(relay, direction, pipe);
    if (!take_pipe(pipe)) {
        forward_log(relay->forward, "a connection is reset: %m");
        return false;
    }
    ssize_t size = fill(pipe, direction->input.fd);
    if (size > 0) {
        pipe->size = (size_t)size;
        return drain(relay, direction, pipe);
    }
    bool would_block = size < 0 && errno == EAGAIN;
    release_pipe(pipe);
    return would_block || (size == 0 && pass_end(relay, direction));
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct direction *direction = watcher->data;
    struct tcp_relay *relay = (struct tcp_relay *)direction->pair;
    if (advance(relay, direction))
        return;
    socket_pair_close(&relay->pair);
    for (size_t i = 0; i < COUNT_OF(relay->pipes); i++)
        release_pipe(&relay->pipes[i]);
    free(relay);
}

bool tcp_relay_start(struct forward *forward, const int fds[2])
{
    struct tcp_relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return false;
    relay->forward = forward;
    socket_pair_start(&relay->pair, forward->loop, fds, on_ready);
    return true;
}
