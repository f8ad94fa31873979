/* Moves packets between the TUN device, the tunnel and the UDP sockets, and runs the tunnel's
 * timer. streams.h adds TCP. */
#pragma once

#include "quota_meter.h"
#include "runtime.h"

#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/tunnel/client.h"
#include "dtlsvpn/tunnel/server.h"

/* An answer that is waiting must be seen before the timer declares it missing. */
enum { SOCKET_PRIORITY = 1 };

typedef void too_big_callback(void *context, const struct udp_too_big *hint);

/* Starts zeroed. */
struct io_loop {
    /* These three are for struct tunnel_io. The rest is for the parts that move data. */
    struct drops drops;
    struct outbox outbox;
    struct coalescer *coalescer;

    struct runtime *runtime;
    struct server *server; /* at most one of these two */
    struct client *client;
    struct quota_meter *quota_meter;
    too_big_callback *share_too_big; /* on a server with several threads */
    void *share_context;
    bool udp_gso;
    bool udp_gro;
    struct tun tun;
    ev_io tun_watcher;
    usec_t tun_backlog_since; /* 0 if its last turn has emptied it */
    struct clock_timer timer;
    ev_io timer_watcher;
    struct watched_socket *sockets;
    struct udp_inbox *inbox;
    struct watched_stream *streams;          /* a hash table */
    struct tcp_stream_memory *stream_memory; /* NULL before the first of them */
    uint8_t tun_buffer[TUN_BUFFER_SIZE];
};

/* Sets errno on failure. */
MUST_CHECK bool io_loop_start(struct io_loop *io_loop, struct runtime *runtime,
                              const struct tun *tun, bool udp_gso, bool udp_gro);
/* Also for one that has not started. */
void io_loop_stop(struct io_loop *io_loop);

/* Says which tunnel gets the packets. Both may be NULL only while the event loop is not running. */
void io_loop_set_tunnel(struct io_loop *io_loop, struct server *server, struct client *client);

/* Has ICMP messages about the MTU go there, and not to the tunnel. */
void io_loop_share_too_big(struct io_loop *io_loop, too_big_callback *share, void *context);

/* Takes over the descriptor. Fails without memory. */
MUST_CHECK bool io_loop_add_socket(struct io_loop *io_loop, uint32_t id, int fd);
void io_loop_close_sockets_except(struct io_loop *io_loop, const struct path_spec *offers,
                                  size_t count);

/* From now on, counts what each of these sockets carries against the quotas of its link. */
void io_loop_meter_sockets(struct io_loop *io_loop, struct quota_meter *quota_meter,
                           const struct path_spec *offers, size_t count);

/* For a socket's turn: its datagrams, and then its end. `drained` says that it has no more. */
void io_loop_receive(struct io_loop *io_loop, const struct flow *flow, struct span datagram,
                     uint8_t ecn, usec_t now);
void io_loop_end_turn(struct io_loop *io_loop, bool drained, usec_t now);

/* After anything that has touched the tunnel: runs its timers and sends its datagrams. */
void io_loop_advance(struct io_loop *io_loop, usec_t now);
