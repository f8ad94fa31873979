/* The two connected sockets of a TCP or SCTP relay, and whose turn it is.
 *
 * Each direction waits either for input or for room, so it holds one piece of data at most, and a
 * slow reader slows its sender and nobody else. Unless both directions have ended well, closing
 * resets both sockets: a stream that is cut short must not seem complete. */
#pragma once

#include <ev.h>
#include <stdbool.h>

struct direction {
    struct socket_pair *pair;
    struct direction *opposite;
    ev_io input;
    ev_io room;
    bool ended;
};

struct socket_pair {
    struct ev_loop *loop;
    struct direction directions[2];
};

/* For a direction that has input or room, whichever it waits for. `watcher->data` is that. */
typedef void direction_callback(struct ev_loop *loop, ev_io *watcher, int events);

/* Takes over the sockets. Both directions wait for input. */
void socket_pair_start(struct socket_pair *pair, struct ev_loop *loop, const int fds[2],
                       direction_callback *callback);
void socket_pair_close(struct socket_pair *pair);

void direction_await_input(struct direction *direction);
void direction_await_room(struct direction *direction);
void direction_stop(struct direction *direction);
