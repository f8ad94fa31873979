/* One connection on a server.
 *
 * A peer counts as a ping session until it carries a packet or asks for its settings. Then it is
 * promoted to its client's tunnel, in place of any earlier one. */
#pragma once

#include "registry.h"

#include "dtlsvpn/base/timer_heap.h"
#include "dtlsvpn/path/path_validation.h"
#include "dtlsvpn/tunnel/connection.h"

/* What all peers of one of a server's threads share. */
struct server_core {
    const struct tunnel_io *io;
    struct layers layers;
    usec_t keepalive;
    usec_t peer_timeout;
    rotation_callback *note_rotation;
    uint8_t node;
    struct server_threads threads;
    struct registry *registry; /* the first thread's */
    struct prefix_cache owners;
    struct timer_heap timers;
    struct buffer_pool buffers;
    struct conntrack_pool flows;
    struct peer *by_address;     /* a hash table, to find whom an ICMP message is about */
    struct peer_stream *streams; /* another, of the TCP connections that belong to peers */
    uint64_t handshakes;
    size_t tunnels;
    bool draining;
    bool only_queues; /* during server_queue() */
};

/* Whose inner address this is, or NULL. The account may be another thread's. */
static inline struct account *server_core_owner(struct server_core *core,
                                                const struct ip_address *ip)
{
    return registry_owner(core->registry, &core->owners, ip);
}

/* The paths that the client has asked for, and those of them that are verified. */
struct peer_bond {
    struct bond_list list;
    struct path_set paths;
};

struct peer {
    struct server_core *core;
    struct account *account;
    uint64_t serial; /* of its newest handshake, among all of the server's */
    struct connection connection;
    struct path_validation validation;
    struct peer_bond *bond; /* NULL unless the client bonds its links */
    struct peer_stream *streams;
    struct heap_timer timer;
    struct endpoint address;
    UT_hash_handle hh;
    bool outdated; /* it tried to become the tunnel after a later handshake had */
    bool stalled;
    uint64_t rechecked_bytes; /* sent to a client without acks, at the last check */
    uint16_t reported_mtu;
    bool has_settings;
    uint32_t generation; /* of those that it has acknowledged */
    usec_t push_at;
    unsigned pushes;
    usec_t send_away_at; /* 0 unless the node is being drained */
    struct peer *next;   /* among the account's */
    struct peer *prev;
};

/* Takes over the stack, even when it fails for lack of memory. */
struct peer *peer_new(struct server_core *core, struct account *account, struct stack *stack,
                      usec_t now);

/* `reason` is for the event. The peer is not told. */
void peer_end(struct peer *peer, const char *reason);

/* Has peer_advance() called soon. */
static inline void peer_wake(struct peer *peer)
{
    timer_heap_move(&peer->core->timers, &peer->timer, 0);
}

/* Sends a packet through a client's tunnel, on whichever thread, or counts a drop if it has none.
 */
void account_send(const struct server_core *core, struct account *to, struct bytes packet,
                  const struct offload *offload, usec_t now);

/* These two may end the peer. */
void peer_receive(struct peer *peer, struct number_space *space, const struct flow *flow,
                  const struct record *record, uint8_t ecn, usec_t now);
void peer_advance(struct peer *peer, usec_t now);

void peer_describe(const struct peer *peer, struct peer_view *view, usec_t now);

/* For the peer's own files */
bool peer_is_tunnel(const struct peer *peer);
/* Completes the event and reports it, unless the peer is only a ping session. */
void peer_notify(const struct peer *peer, struct event event);
/* Sends the data to the active address from now on. */
void peer_move(struct peer *peer, bool forced, usec_t now);
void peer_send_settings(struct peer *peer, size_t offset, usec_t now);
packet_handler peer_handle_packet;

/* peer_migration.c */

/* Moves the data if path validation has changed the active address, and reports the handover. */
void peer_follow_validation(struct peer *peer, usec_t now);
/* Sends the challenges that are due. Returns when to call again. */
usec_t peer_advance_validation(struct peer *peer, usec_t now);

/* peer_bond.c */

void peer_handle_bond(struct peer *peer, struct client_address *from,
                      const struct message *message);
/* Points the connection at the addresses that the bond's paths have now. */
void peer_update_bond(struct peer *peer, usec_t now);

/* peer_streams.c */

/* An authentic record of the peer's has come over this TCP flow. */
void peer_claim_stream(struct peer *peer, const struct flow *flow);
void peer_forget_streams(struct peer *peer);

/* peer_heartbeat.c */

/* Sends the heartbeat and the MTU probe that are due. Returns when to call again. */
usec_t peer_advance_heartbeats(struct peer *peer, usec_t now);
