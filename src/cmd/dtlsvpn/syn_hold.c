/* Reads the ports of a SYN, and nothing else. */
#include "syn_hold.h"

#include "inner_packet.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

enum { TCP_HEADER_MIN = 20, TCP_HEADER_MAX = 60, VERDICTS = SYN_UNREACHABLE };

/* For the program to finish its handshake. It may have given up meanwhile. */
static const ev_tstamp accept_seconds = 10;
static const ev_tstamp displace_seconds = 0.9; /* just before a SYN is first repeated */

/* In use while one of its watchers is active. */
struct held_syn {
    struct syn_hold *hold;
    struct endpoint source, destination;
    uint8_t header[TCP_HEADER_MAX];
    size_t size;
    ev_tstamp sent_at; /* by the program, most recently */
    ev_io connecting;
    ev_timer unclaimed;
};

struct syn_hold {
    struct ev_loop *loop;
    struct outside *outside;
    ev_io receiver;
    int senders[IP_VERSIONS][VERDICTS];
    struct held_syn syns[SYN_HOLD_MAX];
};

static bool is_in_use(const struct held_syn *syn)
{
    return ev_is_active(&syn->connecting) || ev_is_active(&syn->unclaimed);
}

/* Returns its socket. */
static int forget(struct held_syn *syn)
{
    ev_io_stop(syn->hold->loop, &syn->connecting);
    ev_timer_stop(syn->hold->loop, &syn->unclaimed);
    return syn->connecting.fd;
}

/* `cause` is an errno, or 0. */
static void release(struct held_syn *syn, int cause)
{
    enum syn_verdict verdict = cause == 0              ? SYN_CONNECTED
                               : cause == ECONNREFUSED ? SYN_REFUSED
                                                       : SYN_UNREACHABLE;
    struct inner_packet packet = {syn->source.ip, syn->destination.ip, {syn->header, syn->size}};
    inner_packet_send(syn->hold->senders[index_of_version(packet.source.version)][verdict - 1],
                      IPPROTO_TCP, &packet);
}

static void on_connected(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct held_syn *syn = watcher->data;
    int cause = 0;
    getsockopt(watcher->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    ev_io_stop(loop, watcher);
    if (cause == 0)
        ev_timer_again(loop, &syn->unclaimed);
    else
        close(watcher->fd);
    release(syn, cause);
}

static void on_unclaimed(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    close(forget(timer->data));
}

static struct held_syn *find(struct syn_hold *hold, const struct endpoint *source,
                             const struct endpoint *destination)
{
    for (struct held_syn *each = hold->syns; each < hold->syns + SYN_HOLD_MAX; each++)
        if (is_in_use(each) && endpoint_equal(&each->source, source) &&
            endpoint_equal(&each->destination, destination))
            return each;
    return NULL;
}

static void connect_outside(struct held_syn *syn)
{
    int fd = outside_connect(syn->hold->outside, CONTROL_TCP, syn->destination);
    if (fd < 0) {
        release(syn, errno);
        return;
    }
    ev_io_init(&syn->connecting, on_connected, fd, EV_WRITE);
    ev_timer_init(&syn->unclaimed, on_unclaimed, 0, accept_seconds);
    syn->connecting.data = syn->unclaimed.data = syn;
    ev_io_start(syn->hold->loop, &syn->connecting);
}

/* Calls that meet silence must not keep others waiting for minutes. Returns NULL if there is none.
 */
static struct held_syn *make_room(struct syn_hold *hold)
{
    struct held_syn *oldest = hold->syns;
    for (struct held_syn *each = hold->syns; each < hold->syns + SYN_HOLD_MAX; each++) {
        if (!is_in_use(each))
            return each;
        if (each->sent_at < oldest->sent_at)
            oldest = each;
    }
    if (ev_now(hold->loop) < oldest->sent_at + displace_seconds)
        return NULL;
    close(forget(oldest));
    return oldest;
}

static void on_syn(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct syn_hold *hold = watcher->data;
    _Alignas(uint32_t) uint8_t room[INNER_PACKET_OVERHEAD + TCP_HEADER_MAX];
    struct inner_packet packet;
    if (!inner_packet_receive(watcher->fd, (struct span){room, sizeof room}, &packet) ||
        packet.payload.size < TCP_HEADER_MIN || packet.payload.size > TCP_HEADER_MAX)
        return;
    uint16_t ports[2];
    memcpy(ports, packet.payload.data, sizeof ports);
    struct endpoint source = {packet.source, ntohs(ports[0])};
    struct endpoint destination = {packet.destination, ntohs(ports[1])};
    struct held_syn *syn = find(hold, &source, &destination) ?: make_room(hold);
    if (!syn)
        return;
    syn->hold = hold;
    syn->sent_at = ev_now(hold->loop);
    syn->source = source;
    syn->destination = destination;
    syn->size = packet.payload.size;
    memcpy(syn->header, packet.payload.data, syn->size);
    if (!is_in_use(syn))
        connect_outside(syn);
    else if (ev_is_active(&syn->unclaimed))
        release(syn, 0);
}

int syn_hold_take(struct syn_hold *hold, const struct endpoint *source,
                  const struct endpoint *destination)
{
    struct held_syn *syn = find(hold, source, destination);
    return syn ? forget(syn) : -1;
}

void syn_hold_clear(struct syn_hold *hold)
{
    for (struct held_syn *each = hold->syns; each < hold->syns + SYN_HOLD_MAX; each++)
        if (is_in_use(each))
            close(forget(each));
}

struct syn_hold *syn_hold_start(struct ev_loop *loop, struct outside *outside)
{
    struct syn_hold *hold = calloc(1, sizeof *hold);
    if (!hold)
        return NULL;
    hold->loop = loop;
    hold->outside = outside;
    ev_init(&hold->receiver, on_syn);
    hold->receiver.data = hold;
    bool done = inner_packet_watch(loop, &hold->receiver, INNER_GROUP_SYN);
    for (size_t i = 0; i < IP_VERSIONS; i++) {
        for (int verdict = 1; verdict <= VERDICTS; verdict++) {
            int *sender = &hold->senders[i][verdict - 1];
            *sender = -1;
            done = done && inner_packet_open_sender(version_at_index(i), verdict, sender);
        }
    }
    if (done)
        return hold;
    int cause = errno;
    syn_hold_stop(hold);
    errno = cause;
    return NULL;
}

void syn_hold_stop(struct syn_hold *hold)
{
    if (!hold)
        return;
    syn_hold_clear(hold);
    inner_packet_close(hold->loop, &hold->receiver);
    for (size_t i = 0; i < IP_VERSIONS; i++)
        for (size_t j = 0; j < VERDICTS; j++)
            if (hold->senders[i][j] >= 0)
                close(hold->senders[i][j]);
    free(hold);
}
