/* Runs a data thread's loop, and gives its tunnel the callbacks. */
#include "data_thread.h"

#include "streams.h"

#include "daemon/process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/entropy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The tunnel's callbacks */

static void deliver(void *context, struct span packet)
{
    const struct data_thread *thread = context;
    coalescer_add(thread->io_loop.coalescer, packet);
}

static void flush(void *context)
{
    const struct data_thread *thread = context;
    coalescer_flush(thread->io_loop.coalescer);
}

static void tell_main(const struct data_thread *thread, const struct thread_message *message,
                      const void *data, size_t size)
{
    if (!thread_message_send(thread->main_queue, message, (struct bytes){data, size}))
        log_at(LOG_ERR, "out of memory for an event");
}

static void notify(void *context, const struct event *event)
{
    struct event_copy copy = {.event = *event};
    if (event->path)
        copy.path = *event->path;
    if (event->from)
        copy.from = *event->from;
    snprintf(copy.peer, sizeof copy.peer, "%s", event->peer ?: "");
    snprintf(copy.reason, sizeof copy.reason, "%s", event->reason ?: "");
    tell_main(context, &(struct thread_message){.kind = THREAD_EVENT}, &copy, sizeof copy);
}

static void note_rotation(void *context, const char *client, uint32_t id, bool stored)
{
    tell_main(context, &(struct thread_message){THREAD_RECEIPT, .receipt = {id, stored}}, client,
              strlen(client) + 1);
}

static void submit(void *context, struct job *job)
{
    const struct data_thread *thread = context;
    handshake_threads_submit(thread->handshakes, job);
}

static size_t room(void *context, const struct flow *flow)
{
    struct data_thread *thread = context;
    return streams_room(&thread->io_loop, flow);
}

/* If the client is another thread's by now, it has to call the main thread again. */
static void finish_job(void *context, struct job *job)
{
    struct data_thread *thread = context;
    usec_t now = clock_now();
    if (!thread->server) {
        job_discard(job);
        return;
    }
    struct stack *foreign = server_finish_job(thread->server, job, now);
    if (foreign)
        tcp_listener_hang_up(thread->listener, foreign->flow.socket);
    stack_free(foreign);
    io_loop_advance(&thread->io_loop, now);
}

/* Its queue */

static void take_message(void *context, void *head, struct span data)
{
    const struct data_thread *thread = context;
    const struct thread_message *message = head;
    usec_t now = clock_now();
    if (message->kind == THREAD_RECORD)
        server_receive(thread->server, &message->record.flow, data, message->record.ecn, now);
    else if (message->kind == THREAD_PACKET)
        server_send(thread->server, span_bytes(data), &message->offload, now);
    else
        server_hint_mtu(thread->server, &message->too_big.remote, message->too_big.mtu, now);
}

static void finish_messages(void *context)
{
    struct data_thread *thread = context;
    io_loop_end_turn(&thread->io_loop, false, clock_now());
    if (thread->stopping)
        ev_break(thread->runtime.loop, EVBREAK_ALL);
}

/* Its lock */

static void lock(struct data_thread *thread)
{
    pthread_mutex_lock(&thread->turnstile);
    pthread_mutex_lock(&thread->lock);
    pthread_mutex_unlock(&thread->turnstile);
}

static void before_waiting(struct ev_loop *loop)
{
    struct data_thread *thread = ev_userdata(loop);
    pthread_mutex_unlock(&thread->lock);
}

static void after_waiting(struct ev_loop *loop)
{
    lock(ev_userdata(loop));
}

void data_thread_hold(struct data_thread *thread)
{
    lock(thread);
    ev_now_update(thread->runtime.loop); /* for timers that the holder starts */
}

void data_thread_release(struct data_thread *thread)
{
    pthread_mutex_unlock(&thread->lock);
    thread_queue_wake(&thread->queue);
}

/* Starting and stopping */

static void *run(void *argument)
{
    struct data_thread *thread = argument;
    lock(thread);
    ev_run(thread->runtime.loop, 0);
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

bool data_thread_init(struct data_thread *thread, const struct ipc_start *start,
                      const struct tun *tun, struct server_options options,
                      struct thread_queue *main_queue, struct error *error)
{
    struct ev_loop *loop = process_new_loop(0);
    /* The main thread sees a deleted interface too, and reports it. */
    thread->runtime = (struct runtime){loop, start->verbose, EXIT_FAILURE};
    thread->main_queue = main_queue;
    thread->lock = thread->turnstile = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    thread->io = (struct tunnel_io){
        .context = thread,
        .outbox = &thread->io_loop.outbox,
        .drops = &thread->io_loop.drops,
        .random = entropy_source_of(dtls_context_library(options.layers.contexts[0])),
        .deliver = deliver,
        .notify = notify,
        .submit = submit,
        .room = room,
        .flush = flush};
    options.note_rotation = note_rotation;
    if (!loop ||
        !io_loop_start(&thread->io_loop, &thread->runtime, tun, start->udp_gso, start->udp_gro) ||
        !(thread->server = server_new(&thread->io, &options)) ||
        (start->uses_tcp &&
         !(thread->handshakes = handshake_threads_start(loop, 1, finish_job, thread))))
        return fail(error, "cannot start a worker: %m");
    io_loop_set_tunnel(&thread->io_loop, thread->server, NULL);
    thread_queue_start(&thread->queue, loop,
                       (struct thread_queue_receiver){take_message, finish_messages, thread});
    ev_set_userdata(loop, thread);
    ev_set_loop_release_cb(loop, before_waiting, after_waiting);
    return !start->uses_tcp ||
           (thread->listener = tcp_listener_new(&thread->io_loop, start->workers, error));
}

bool data_thread_run(struct data_thread *thread, struct error *error)
{
    errno = pthread_create(&thread->id, NULL, run, thread);
    thread->running = errno == 0;
    return thread->running || fail(error, "cannot start a worker: %m");
}

usec_t data_thread_cpu_time(const struct data_thread *thread)
{
    return clock_cpu_time(thread->id);
}

void data_thread_join(struct data_thread *thread)
{
    if (!thread->running)
        return;
    data_thread_hold(thread);
    thread->stopping = true;
    data_thread_release(thread);
    pthread_join(thread->id, NULL);
    thread->running = false;
}

void data_thread_clear(struct data_thread *thread)
{
    io_loop_set_tunnel(&thread->io_loop, NULL, NULL);
    server_free(thread->server);
    thread->server = NULL;
    handshake_threads_stop(thread->handshakes);
    outbox_flush(&thread->io_loop.outbox);
    tcp_listener_free(thread->listener);
    thread_queue_stop(&thread->queue);
    io_loop_stop(&thread->io_loop);
    if (thread->runtime.loop)
        ev_loop_destroy(thread->runtime.loop);
}
