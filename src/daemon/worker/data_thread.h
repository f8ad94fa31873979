/* One of a server's `workers`: a thread with its own event loop, sockets, TUN queue and clients. */
#pragma once

#include "handshake_threads.h"
#include "io_loop.h"
#include "tcp_listener.h"
#include "thread_message.h"

/* Starts zeroed. The main thread may touch it only while it holds it, or before it runs. */
struct data_thread {
    struct runtime runtime;
    struct io_loop io_loop;
    struct tunnel_io io;
    struct server *server;
    struct thread_queue queue; /* any thread may put */
    struct thread_queue *main_queue;
    /* Without TCP, both are NULL. A client that is connected so renews its keys here. */
    struct tcp_listener *listener;
    struct handshake_threads *handshakes;

    pthread_t id;
    bool running;
    bool stopping;
    pthread_mutex_t lock;      /* its own, except while it waits for events */
    pthread_mutex_t turnstile; /* which keeps it from taking the lock back at once */
};

/* `options` lacks only `note_rotation`. Takes over `tun`'s descriptor. */
MUST_CHECK bool data_thread_init(struct data_thread *thread, const struct ipc_start *start,
                                 const struct tun *tun, struct server_options options,
                                 struct thread_queue *main_queue, struct error *error);
MUST_CHECK bool data_thread_run(struct data_thread *thread, struct error *error);

/* Waits until it is between two turns, and keeps it there. */
void data_thread_hold(struct data_thread *thread);
/* It then runs its timers, and sends what has been put in its outbox. */
void data_thread_release(struct data_thread *thread);

usec_t data_thread_cpu_time(const struct data_thread *thread);

/* Ends the thread, and leaves its connections. */
void data_thread_join(struct data_thread *thread);
/* After the first thread's server has been freed. Also after a failure of data_thread_init(). */
void data_thread_clear(struct data_thread *thread);
