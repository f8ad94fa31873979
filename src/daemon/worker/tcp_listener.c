/* Takes a server's TCP connections from the accept to the close, within tcp_admission.h's limits.
 *
 * A stranger's socket is read only in its turn. It becomes one of the worker's streams when TLS is
 * done, and needs no more turns once a client's authentic record has come over it. */
#include "tcp_listener.h"

#include "streams.h"
#include "tcp_admission.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Below this are the ids of the UDP sockets. */
enum { FIRST_STREAM_ID = 1 << 16 };
/* So that the ids wrap in every test, and not first after years. */
#define STARTING_STREAM_ID (UINT32_MAX - 2)

enum { ACCEPTS_PER_TURN = 16 };

enum stage {
    STAGE_TLS,
    STAGE_STREAM,
    /* What it sends is discarded until the deadline, so the close tells nothing about the junk. */
    STAGE_IGNORED,
};

struct caller {
    struct tcp_listener *listener;
    struct tcp_slot slot;
    enum stage stage;
    struct tcp_stream *tcp;       /* NULL until its first turn; then it owns the socket */
    struct watched_stream stream; /* in STAGE_STREAM */
    ev_io socket;                 /* in the other stages */
    ev_timer check;
    uint64_t discarded;
    struct caller *next;
    struct caller *prev;
};

struct tcp_listener {
    struct io_loop *io_loop;
    struct ev_loop *loop;
    SSL_CTX *tls;
    ev_io sockets[2];
    size_t socket_count;
    ev_timer accept_pause;
    struct tcp_admission admission;
    struct caller *callers;
    ev_timer turns;
    struct caller *serving; /* whose turn it is; NULL once that one has ended */
    uint32_t last_id;
    bool warned_of_descriptors;
};

static ev_tstamp seconds(usec_t duration)
{
    return (ev_tstamp)duration / (ev_tstamp)SECOND;
}

/* A caller's end */

/* Keeps the socket open. */
static void leave_streams(struct caller *caller)
{
    struct server *server = caller->listener->io_loop->server;
    struct flow flow = streams_flow(&caller->stream);
    if (server)
        server_stream_closed(server, &flow);
    caller->stream.tcp = NULL;
    streams_remove(&caller->stream);
}

static void end_caller(struct caller *caller)
{
    struct tcp_listener *listener = caller->listener;
    if (caller->stage == STAGE_STREAM)
        leave_streams(caller);
    ev_io_stop(listener->loop, &caller->socket);
    ev_timer_stop(listener->loop, &caller->check);
    if (caller->tcp)
        tcp_stream_free(caller->tcp);
    else if (caller->socket.fd >= 0)
        close(caller->socket.fd);
    tcp_admission_leave(&listener->admission, &caller->slot);
    DL_DELETE(listener->callers, caller);
    if (listener->serving == caller)
        listener->serving = NULL;
    free(caller);
}

static void drop_caller(struct caller *caller, enum drop reason)
{
    caller->listener->io_loop->drops.count[reason]++;
    end_caller(caller);
}

/* Who is behind a connection */

/* The client whose authentic record has come over it, or NULL. */
static const char *claimant_of(const struct caller *caller)
{
    if (caller->stage != STAGE_STREAM)
        return NULL;
    struct flow flow = streams_flow(&caller->stream);
    return server_stream_claimant(caller->listener->io_loop->server, &flow);
}

static bool is_in_use(const struct caller *caller, usec_t now)
{
    if (caller->stage != STAGE_STREAM)
        return false;
    struct flow flow = streams_flow(&caller->stream);
    return server_uses_stream(caller->listener->io_loop->server, &flow, now);
}

/* For a stranger's that is in use. False if it has ended. */
static bool promote(struct caller *caller, usec_t now)
{
    ev_io_start(caller->listener->loop, &caller->stream.watcher); /* it may be awaiting a turn */
    struct tcp_slot *surplus = tcp_admission_promote(&caller->listener->admission, &caller->slot,
                                                     claimant_of(caller), now);
    bool stays = surplus != &caller->slot;
    if (surplus)
        drop_caller(surplus->owner, DROP_TCP_LIMIT);
    return stays;
}

static void on_check(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct caller *caller = timer->data;
    usec_t now = clock_now();
    if (!is_in_use(caller, now))
        drop_caller(caller, DROP_TCP_TIMEOUT);
    else if (!caller->slot.holder)
        promote(caller, now);
}

/* Strangers' turns */

static void schedule_turns(struct tcp_listener *listener, usec_t now)
{
    if (ev_is_active(&listener->turns) || ev_is_pending(&listener->turns))
        return;
    ev_timer_set(&listener->turns, seconds(later(listener->admission.next_turn_at, now) - now), 0);
    ev_timer_start(listener->loop, &listener->turns);
}

static void await_turn(struct caller *caller, ev_io *watcher, usec_t now)
{
    ev_io_stop(caller->listener->loop, watcher);
    caller->slot.wants_turn = true;
    caller->slot.promising = caller->stage != STAGE_IGNORED;
    schedule_turns(caller->listener, now);
}

static void on_stranger_socket(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    await_turn(watcher->data, watcher, clock_now());
}

static void watch_socket(struct caller *caller, int events)
{
    ev_io_modify(&caller->socket, events);
    ev_io_start(caller->listener->loop, &caller->socket);
}

static void ignore(struct caller *caller)
{
    if (caller->stage == STAGE_STREAM)
        leave_streams(caller);
    caller->stage = STAGE_IGNORED;
    caller->slot.promising = false;
    watch_socket(caller, EV_READ);
}

static bool on_stream_event(struct watched_stream *stream, usec_t now)
{
    struct caller *caller = stream->owner;
    if (!caller->slot.holder && !claimant_of(caller)) {
        if (caller->listener->serving == caller)
            return true;
        await_turn(caller, &stream->watcher, now);
        return false;
    }
    if (tcp_stream_state(stream->tcp) == TCP_STREAM_CLOSED) {
        end_caller(caller);
        return false;
    }
    caller->slot.heard_at = now;
    return caller->slot.holder || !is_in_use(caller, now) || promote(caller, now);
}

static uint32_t free_stream_id(struct tcp_listener *listener)
{
    do
        listener->last_id = MAX(listener->last_id + 1, (uint32_t)FIRST_STREAM_ID);
    while (streams_find(listener->io_loop, listener->last_id));
    return listener->last_id;
}

/* False without memory. */
static bool join_streams(struct caller *caller, uint32_t id)
{
    caller->stage = STAGE_STREAM;
    caller->stream = (struct watched_stream){
        .tcp = caller->tcp, .id = id, .on_event = on_stream_event, .owner = caller};
    return streams_add(caller->listener->io_loop, &caller->stream, caller->socket.fd);
}

/* The backlog holds until the tunnel sets its own. */
static bool begin_tls(struct caller *caller)
{
    setsockopt(caller->socket.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){TCP_STRANGER_BACKLOG_MAX},
               sizeof(int));
    caller->tcp = tcp_stream_accept(caller->socket.fd, caller->listener->tls);
    if (!caller->tcp)
        caller->socket.fd = -1;
    return caller->tcp != NULL;
}

static void advance_tls(struct caller *caller)
{
    if (!caller->tcp && !begin_tls(caller)) {
        drop_caller(caller, DROP_TCP_LIMIT);
        return;
    }
    tcp_stream_advance(caller->tcp);
    if (tcp_stream_state(caller->tcp) == TCP_STREAM_HANDSHAKING)
        watch_socket(caller, tcp_stream_wants_write(caller->tcp) ? EV_WRITE : EV_READ);
    else if (tcp_stream_state(caller->tcp) == TCP_STREAM_OPEN &&
             !join_streams(caller, free_stream_id(caller->listener)))
        drop_caller(caller, DROP_TCP_LIMIT);
}

static void discard_input(struct caller *caller)
{
    ssize_t size = recv(caller->socket.fd, NULL, TCP_STRANGER_INPUT_MAX, MSG_TRUNC);
    if (size == 0 || (size < 0 && errno != EAGAIN)) {
        drop_caller(caller, DROP_TCP_STRANGER);
        return;
    }
    caller->discarded += (uint64_t)MAX(size, 0);
    watch_socket(caller, EV_READ);
}

/* A client may send a whole window before its new path is verified, so a claim lifts the bounds on
 * bytes. The deadline stays. */
static void review_stranger(struct caller *caller)
{
    if (caller->slot.holder || claimant_of(caller))
        return;
    bool closed = tcp_stream_state(caller->tcp) == TCP_STREAM_CLOSED;
    bool reads_nothing =
        caller->stage == STAGE_STREAM && !closed && tcp_stream_wants_write(caller->tcp);
    if (reads_nothing ||
        tcp_stream_bytes_read(caller->tcp) + caller->discarded > TCP_STRANGER_INPUT_MAX)
        drop_caller(caller, DROP_TCP_EXCESS);
    else if (closed && caller->stage != STAGE_IGNORED)
        ignore(caller);
}

static void serve(struct tcp_listener *listener, struct caller *caller)
{
    listener->serving = caller;
    if (caller->stage == STAGE_TLS) {
        advance_tls(caller);
    } else if (caller->stage == STAGE_STREAM) {
        ev_io_start(listener->loop, &caller->stream.watcher);
        ev_invoke(listener->loop, &caller->stream.watcher, EV_READ);
    } else {
        discard_input(caller);
    }
    if (listener->serving)
        review_stranger(listener->serving);
    listener->serving = NULL;
}

static void on_turns(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct tcp_listener *listener = timer->data;
    struct tcp_admission *admission = &listener->admission;
    usec_t now = clock_now();
    while (now >= admission->next_turn_at) {
        struct tcp_slot *next = tcp_admission_take_turn(admission);
        if (!next)
            return;
        usec_t began = now;
        serve(listener, next->owner);
        now = clock_now();
        tcp_admission_charge(admission, began, now);
    }
    schedule_turns(listener, now);
}

/* Accepting */

static void warn_of_descriptors(struct tcp_listener *listener)
{
    if (!listener->warned_of_descriptors)
        log_line("warning: out of file descriptors at %zu TCP connections; raise the hard limit "
                 "(`ulimit -Hn`, or LimitNOFILE= in the unit), and restart",
                 listener->admission.count);
    listener->warned_of_descriptors = true;
}

/* A client may have proved itself since its connection's last event. */
static bool make_room(struct tcp_listener *listener, const struct ip_address *ip, usec_t now)
{
    struct tcp_slot *evicted;
    if (listener->admission.count >= listener->admission.capacity)
        warn_of_descriptors(listener);
    while (tcp_admission_find(&listener->admission, ip, &evicted, now)) {
        if (!evicted)
            return true;
        if (is_in_use(evicted->owner, now))
            promote(evicted->owner, now);
        else
            drop_caller(evicted->owner, DROP_TCP_LIMIT);
    }
    return false;
}

/* NULL if there is no room. The socket is not watched yet. */
static struct caller *admit(struct tcp_listener *listener, int fd, const struct ip_address *ip,
                            usec_t now)
{
    struct caller *caller = make_room(listener, ip, now) ? calloc(1, sizeof *caller) : NULL;
    if (!caller || !tcp_admission_take(&listener->admission, &caller->slot, ip, now)) {
        listener->io_loop->drops.count[DROP_TCP_LIMIT]++;
        free(caller);
        return NULL;
    }
    caller->listener = listener;
    caller->slot.owner = caller->socket.data = caller->check.data = caller;
    DL_APPEND(listener->callers, caller);
    ev_io_init(&caller->socket, on_stranger_socket, fd, EV_READ);
    ev_timer_init(&caller->check, on_check, seconds(TCP_STRANGER_TIMEOUT),
                  seconds(TCP_STRANGER_TIMEOUT));
    ev_timer_start(listener->loop, &caller->check);
    return caller;
}

void tcp_listener_hang_up(struct tcp_listener *listener, uint32_t id)
{
    const struct watched_stream *stream = streams_find(listener->io_loop, id);
    if (stream)
        end_caller(stream->owner);
}

/* It arrives as a stranger's, and the record that has caused the move soon makes it a client's. */
void tcp_listener_move(struct tcp_listener *from, uint32_t id, struct tcp_listener *to)
{
    const struct watched_stream *stream = streams_find(from->io_loop, id);
    if (!stream)
        return;
    struct caller *old = stream->owner;
    struct flow flow = streams_flow(stream);
    struct caller *moved = streams_find(to->io_loop, id)
                               ? NULL
                               : admit(to, old->socket.fd, &flow.remote.ip, clock_now());
    if (moved) {
        moved->tcp = old->tcp;
        old->tcp = NULL;
        old->socket.fd = -1;
    }
    end_caller(old);
    if (moved && !join_streams(moved, id))
        drop_caller(moved, DROP_TCP_LIMIT);
}

/* The connection stays in the kernel's queue, so the socket would be readable again at once. */
static void pause_accepting(struct tcp_listener *listener)
{
    for (size_t i = 0; i < listener->socket_count; i++)
        ev_io_stop(listener->loop, &listener->sockets[i]);
    ev_timer_again(listener->loop, &listener->accept_pause);
}

static void on_accept_pause(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct tcp_listener *listener = timer->data;
    ev_timer_stop(loop, timer);
    for (size_t i = 0; i < listener->socket_count; i++)
        ev_io_start(loop, &listener->sockets[i]);
}

static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct tcp_listener *listener = watcher->data;
    for (size_t count = 0; count < ACCEPTS_PER_TURN; count++) {
        struct sockaddr_storage address = {0};
        socklen_t size = sizeof address;
        int fd =
            accept4(watcher->fd, (struct sockaddr *)&address, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            int cause = errno;
            if (cause == EMFILE)
                warn_of_descriptors(listener);
            if (cause != EAGAIN && cause != ECONNABORTED)
                pause_accepting(listener);
            return;
        }
        struct endpoint remote = endpoint_from_sockaddr((struct sockaddr *)&address);
        struct caller *caller = admit(listener, fd, &remote.ip, clock_now());
        if (caller)
            ev_io_start(listener->loop, &caller->socket);
        else
            close(fd);
    }
}

void tcp_listener_add_socket(struct tcp_listener *listener, int fd)
{
    assert(listener->socket_count < COUNT_OF(listener->sockets));
    ev_io *watcher = &listener->sockets[listener->socket_count++];
    ev_io_init(watcher, on_connection, fd, EV_READ);
    watcher->data = listener;
    ev_io_start(listener->loop, watcher);
}

void tcp_listener_close_sockets(struct tcp_listener *listener)
{
    while (listener && listener->socket_count > 0) {
        ev_io *socket = &listener->sockets[--listener->socket_count];
        ev_io_stop(listener->loop, socket);
        close(socket->fd);
    }
}

struct tcp_listener *tcp_listener_new(struct io_loop *io_loop, size_t workers, struct error *error)
{
    struct tcp_listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    listener->io_loop = io_loop;
    listener->loop = io_loop->runtime->loop;
    listener->last_id = STARTING_STREAM_ID;
    listener->admission.capacity =
        tcp_admission_capacity(raise_file_limit() / steering_thread_count(workers));
    ev_init(&listener->turns, on_turns);
    ev_timer_init(&listener->accept_pause, on_accept_pause, 0, seconds(TCP_ACCEPT_PAUSE));
    listener->turns.data = listener->accept_pause.data = listener;
    listener->tls = tls_context_new(true, error);
    if (listener->tls)
        return listener;
    free(listener);
    return NULL;
}

void tcp_listener_free(struct tcp_listener *listener)
{
    if (!listener)
        return;
    for (struct caller *each = listener->callers, *next; each; each = next) {
        next = each->next;
        end_caller(each);
    }
    tcp_listener_close_sockets(listener);
    ev_timer_stop(listener->loop, &listener->turns);
    ev_timer_stop(listener->loop, &listener->accept_pause);
    SSL_CTX_free(listener->tls);
    free(listener);
}
