/* Starts the data threads, and passes things between them. Only the main thread ever holds another,
 * so no two can wait for each other. */
#include "data_threads.h"

#include "data_thread.h"
#include "streams.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct data_threads {
    size_t count;
    cid_slot *slots;
    int tun_queues[WORKERS_MAX];
    size_t tun_queue_count;

    /* The main thread's */
    struct io_loop *io_loop;
    struct tcp_listener *listener;
    const struct tunnel_io *io;
    rotation_callback *note_rotation;
    struct thread_queue queue;
    bool held[WORKERS_MAX]; /* while it takes a batch from that */

    struct data_thread items[]; /* thread 1 is the first */
};

static struct data_thread *thread_at(struct data_threads *threads, size_t number)
{
    assert(number >= 1 && number <= threads->count);
    return &threads->items[number - 1];
}

void data_threads_hold(struct data_threads *threads)
{
    for (size_t i = 0; threads && i < threads->count; i++)
        if (threads->items[i].running) /* a start may have failed half way */
            data_thread_hold(&threads->items[i]);
}

void data_threads_release(struct data_threads *threads)
{
    for (size_t i = 0; threads && i < threads->count; i++)
        if (threads->items[i].running)
            data_thread_release(&threads->items[i]);
}

/* On any thread */

/* A TCP connection has to move first, and not in the middle of its own turn. */
static bool pass_record(void *context, uint8_t number, const struct flow *flow, struct bytes record,
                        uint8_t ecn)
{
    struct data_threads *threads = context;
    return thread_message_send(
        flow->transport == TRANSPORT_TCP ? &threads->queue : &thread_at(threads, number)->queue,
        &(struct thread_message){THREAD_RECORD, .record = {*flow, ecn, number}}, record);
}

static bool pass_packet(void *context, uint8_t number, struct bytes packet,
                        const struct offload *offload)
{
    return thread_message_send(&thread_at(context, number)->queue,
                               &(struct thread_message){THREAD_PACKET, .offload = *offload},
                               packet);
}

/* The kernel gives an ICMP message to any one of the sockets. */
static void share_too_big(void *context, const struct udp_too_big *hint)
{
    struct data_threads *threads = context;
    for (size_t i = 0; i < threads->count; i++)
        thread_message_send(&threads->items[i].queue,
                            &(struct thread_message){THREAD_TOO_BIG, .too_big = *hint},
                            (struct bytes){0});
}

/* On the main thread */

/* The thread is held. */
static void move_stream(const struct data_threads *threads, const struct flow *flow,
                        const struct data_thread *thread)
{
    if (flow->transport != TRANSPORT_TCP)
        return;
    outbox_flush(&threads->io_loop->outbox);
    tcp_listener_move(threads->listener, flow->socket, thread->listener);
}

void data_threads_adopt(struct data_threads *threads, struct stack *stack, usec_t now)
{
    if (!stack)
        return;
    struct server *first = threads->io_loop->server;
    struct data_thread *thread = thread_at(threads, server_thread_of(first, stack));
    bool concerns_all = server_adoption_concerns_all(stack);
    if (concerns_all)
        data_threads_hold(threads);
    else
        data_thread_hold(thread);
    move_stream(threads, &stack->flow, thread);
    server_adopt(first, stack, now);
    if (concerns_all)
        data_threads_release(threads);
    else
        data_thread_release(thread);
}

/* A stranger can send thousands of these at once, so a thread is held until the batch ends. */
static void take_stream_record(struct data_threads *threads, const struct thread_message *message,
                               struct span record)
{
    const struct flow *flow = &message->record.flow;
    struct data_thread *thread = thread_at(threads, message->record.thread);
    bool *held = &threads->held[thread - threads->items];
    if (!*held)
        data_thread_hold(thread);
    *held = true;
    if (server_knows_record(thread->server, flow, record))
        move_stream(threads, flow, thread);
    if (streams_find(&thread->io_loop, flow->socket))
        server_receive(thread->server, flow, record, 0, clock_now());
    else
        count_drop(threads->io, DROP_UNKNOWN_CONNECTION);
}

static void take_event(const struct data_threads *threads, struct bytes data)
{
    struct event_copy copy;
    memcpy(&copy, data.data, sizeof copy);
    struct event *event = &copy.event;
    event->path = event->path ? &copy.path : NULL;
    event->from = event->from ? &copy.from : NULL;
    event->peer = event->peer ? copy.peer : NULL;
    event->reason = event->reason ? copy.reason : NULL;
    threads->io->notify(threads->io->context, event);
}

static void take_message(void *context, void *head, struct span data)
{
    struct data_threads *threads = context;
    const struct thread_message *message = head;
    if (message->kind == THREAD_EVENT)
        take_event(threads, span_bytes(data));
    else if (message->kind == THREAD_RECEIPT)
        threads->note_rotation(threads->io->context, (const char *)data.data, message->receipt.id,
                               message->receipt.stored);
    else if (threads->io_loop->server)
        take_stream_record(threads, message, data);
}

static void finish_messages(void *context)
{
    struct data_threads *threads = context;
    for (size_t i = 0; i < threads->count; i++) {
        if (!threads->held[i])
            continue;
        coalescer_flush(threads->items[i].io_loop.coalescer);
        data_thread_release(&threads->items[i]);
        threads->held[i] = false;
    }
    io_loop_advance(threads->io_loop, clock_now());
}

size_t data_threads_describe(struct data_threads *threads, struct drops *drops,
                             struct worker_view views[WORKERS_MAX])
{
    for (size_t i = 0; threads && i < threads->count; i++) {
        struct data_thread *thread = &threads->items[i];
        data_thread_hold(thread);
        for (enum drop reason = 0; reason < DROP_REASON_COUNT; reason++)
            drops->count[reason] += thread->io_loop.drops.count[reason];
        views[i] =
            (struct worker_view){server_tunnel_count(thread->server), data_thread_cpu_time(thread)};
        data_thread_release(thread);
    }
    return threads ? threads->count : 0;
}

/* Starting and stopping */

struct data_threads *data_threads_new(size_t workers, int slots_fd, struct error *error)
{
    void *slots = mmap(NULL, CID_SLOT_COUNT, PROT_READ | PROT_WRITE, MAP_SHARED, slots_fd, 0);
    struct data_threads *threads =
        slots != MAP_FAILED ? calloc(1, sizeof *threads + workers * sizeof *threads->items) : NULL;
    if (threads) {
        threads->count = workers;
        threads->slots = slots;
    } else {
        error_set(error, EXIT_FAILURE, "cannot start the workers: %m");
    }
    close(slots_fd);
    return threads;
}

void data_threads_add_tun_queue(struct data_threads *threads, int fd)
{
    assert(threads->tun_queue_count < threads->count);
    threads->tun_queues[threads->tun_queue_count++] = fd;
}

bool data_threads_add_socket(struct data_threads *threads, uint8_t number, uint32_t id, int fd)
{
    struct data_thread *thread = thread_at(threads, number);
    data_thread_hold(thread);
    bool added = io_loop_add_socket(&thread->io_loop, id, fd);
    data_thread_release(thread);
    return added;
}

struct server_threads data_threads_of_first(struct data_threads *threads)
{
    return threads ? (struct server_threads){.workers = threads->count,
                                             .slots = threads->slots,
                                             .pass_record = pass_record,
                                             .pass_packet = pass_packet,
                                             .context = threads}
                   : (struct server_threads){0};
}

static void name_thread(const struct data_thread *thread, uint8_t number)
{
    char name[16];
    snprintf(name, sizeof name, "worker-%u", number);
    pthread_setname_np(thread->id, name);
}

bool data_threads_start(struct data_threads *threads, const struct ipc_start *start,
                        struct io_loop *io_loop, struct tcp_listener *listener,
                        const struct tunnel_io *io, const struct server_options *options,
                        struct error *error)
{
    if (!threads)
        return true;
    threads->io_loop = io_loop;
    threads->listener = listener;
    threads->io = io;
    threads->note_rotation = options->note_rotation;
    thread_queue_start(&threads->queue, io_loop->runtime->loop,
                       (struct thread_queue_receiver){take_message, finish_messages, threads});
    io_loop_share_too_big(io_loop, share_too_big, threads);
    struct server_options own = *options;
    own.threads.first = io_loop->server;
    for (size_t i = 0; i < threads->count; i++) {
        struct tun queue = start->tun;
        queue.fd = threads->tun_queues[i];
        own.threads.own = (uint8_t)(i + 1);
        if (!data_thread_init(&threads->items[i], start, &queue, own, &threads->queue, error))
            return false;
        io_loop_share_too_big(&threads->items[i].io_loop, share_too_big, threads);
    }
    for (size_t i = 0; i < threads->count; i++) {
        if (!data_thread_run(&threads->items[i], error))
            return false;
        name_thread(&threads->items[i], (uint8_t)(i + 1));
    }
    return true;
}

void data_threads_join(struct data_threads *threads)
{
    for (size_t i = 0; threads && i < threads->count; i++)
        data_thread_join(&threads->items[i]);
}

void data_threads_free(struct data_threads *threads)
{
    if (!threads)
        return;
    for (size_t i = 0; i < threads->count; i++)
        data_thread_clear(&threads->items[i]);
    if (threads->io_loop)
        thread_queue_drain(&threads->queue);
    thread_queue_stop(&threads->queue);
    munmap((void *)threads->slots, CID_SLOT_COUNT);
    free(threads);
}
