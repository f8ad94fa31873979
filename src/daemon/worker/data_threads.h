/* The main thread's side of a server with several workers. It shakes hands, and hands each
 * connection to the client's data thread: doc/architecture.md.
 *
 * With one worker there are no data threads. All functions but the next three accept NULL then. */
#pragma once

#include "io_loop.h"
#include "tcp_listener.h"

struct data_threads;

/* Takes over the descriptor of the kernel's CID slots. */
MUST_CHECK struct data_threads *data_threads_new(size_t workers, int slots_fd, struct error *error);
/* Takes over the next thread's queue of the TUN device. */
void data_threads_add_tun_queue(struct data_threads *threads, int fd);
/* Takes over a UDP socket of a thread from 1 on. Fails without memory. */
MUST_CHECK bool data_threads_add_socket(struct data_threads *threads, uint8_t number, uint32_t id,
                                        int fd);

/* For the main thread's server. */
struct server_threads data_threads_of_first(struct data_threads *threads);

/* `io_loop` runs the server that `io` and `options` have made. Their callbacks get the data
 * threads' events and receipts too. `listener` may be NULL. */
MUST_CHECK bool data_threads_start(struct data_threads *threads, const struct ipc_start *start,
                                   struct io_loop *io_loop, struct tcp_listener *listener,
                                   const struct tunnel_io *io, const struct server_options *options,
                                   struct error *error);

/* Between these two they all stand still. */
void data_threads_hold(struct data_threads *threads);
void data_threads_release(struct data_threads *threads);

/* Takes over what server_finish_job() has returned, which may be NULL. */
void data_threads_adopt(struct data_threads *threads, struct stack *stack, usec_t now);

struct worker_view {
    size_t clients; /* that are connected */
    usec_t cpu_time;
};

/* Adds their drops to `drops`, fills in a view for each, and returns their number. */
size_t data_threads_describe(struct data_threads *threads, struct drops *drops,
                             struct worker_view views[WORKERS_MAX]);

/* The first comes before the main thread's server is freed, and the second after. */
void data_threads_join(struct data_threads *threads);
void data_threads_free(struct data_threads *threads);
