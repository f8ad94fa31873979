/* What the two ends have in common: keys, and the flow of packets over whichever path is theirs.
 *
 * The owner, a client or a server's peer, holds the paths and says which one to use. */
#pragma once

#include "dtlsvpn/base/offload.h"
#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/multipath/retransmit_buffer.h"
#include "dtlsvpn/path/gso_blackhole.h"
#include "dtlsvpn/path/routability.h"
#include "dtlsvpn/tunnel/keyring.h"
#include "dtlsvpn/tunnel/message.h"

struct connection {
    const struct tunnel_io *io;
    struct features features;
    struct keyring keys;
    struct path *path;   /* NULL while there is none: the newest records are held */
    struct path *mirror; /* an address that cannot be verified; it gets copies within its credit */
    usec_t heard_at;
    uint64_t rx_bytes;
    uint64_t tx_bytes;

    struct acks acks;
    struct retransmit_buffer retransmit;
    usec_t burst_at; /* retransmission is paced in bursts that double */
    size_t burst_size;
    struct reassembly reassembly;
    uint32_t next_fragment_id;
    struct {
        uint64_t record_id;
        size_t size;
        bool overtaken;
    } large;                                /* the record whose arrival confirms the path's MTU */
    struct gso_blackhole gso_blackholes[2]; /* for those within the path's MTU, and beyond it */
};

/* Takes over the stack. `buffers` is for retransmission and reassembly, and may be NULL. */
void connection_init(struct connection *connection, const struct tunnel_io *io,
                     struct budget *buffers, struct stack *stack, usec_t now);
void connection_clear(struct connection *connection);

/* Whether the peer knows the tunnel's own messages and heartbeat payloads. */
static inline bool connection_is_ours(const struct connection *connection)
{
    return connection->features.tunnel_version > 0;
}

/* Sends on `path` from now on. After a `forced` move, first retransmits what may have been lost. */
void connection_move(struct connection *connection, struct path *path, bool forced, usec_t now);

/* Sends a due ack, retransmits, and frees what has expired. Returns when to call again. */
usec_t connection_advance(struct connection *connection, usec_t now);

/* Adds the layers and the byte counts. */
void connection_describe(const struct connection *connection, struct peer_view *view);

/* Sending: connection_send.c */

/* The largest packet that needs no fragments. */
size_t connection_room(const struct connection *connection);
/* `packet` has passed ip_read_ends(). */
void connection_send_packet(struct connection *connection, struct bytes packet,
                            const struct offload *offload, usec_t now);
void connection_send_settings(struct connection *connection, enum message_type type,
                              const struct chunk *chunk, usec_t now);
void connection_send_ack(struct connection *connection);
/* Tells a client of ours that another with its key has taken over. */
void connection_send_replaced(struct connection *connection);
/* Sends an encrypted record that lies outside the outbox, in fragments if need be. */
void connection_send_copy(struct connection *connection, struct bytes record);

/* Retransmission: connection_retransmit.c */

/* Queues every record that is not known to have arrived. New ones wait behind them. */
void connection_retransmit_start(struct connection *connection, usec_t now);
/* Sends waiting records now, until `budget` bytes are used up. */
void connection_retransmit(struct connection *connection, size_t budget, usec_t now);
/* Sends the next burst if it is due. Returns when to call again. */
usec_t connection_retransmit_advance(struct connection *connection, usec_t now);

/* Heartbeats, on any path: connection_heartbeat.c */

/* Sends a heartbeat. `fields` holds the client's part, or is zero. */
void connection_send_heartbeat(struct connection *connection, struct path *path,
                               struct heartbeat_payload fields, usec_t now);
/* Sends a heartbeat that is padded to make an outer packet of `size` bytes. */
void connection_send_mtu_probe(struct connection *connection, struct path *path,
                               struct heartbeat_payload fields, uint16_t size, usec_t now);
/* Sends the MTU search's next probe if one is due. Returns when to call again. */
usec_t connection_search_mtu(struct connection *connection, struct path *path,
                             struct heartbeat_payload fields, usec_t now);
void connection_answer_heartbeat(struct connection *connection, struct path *path,
                                 struct bytes payload);
/* Takes in a heartbeat response for `path`. Counts a drop if it answers nothing. */
bool connection_handle_answer(struct connection *connection, struct path *path,
                              const struct heartbeat_payload *echo, usec_t now);

/* Control records, on any path: connection_control.c */

/* Room for a control record's content. Gives NULL, and counts a drop, if the path is unverified and
 * its credit is too small. */
uint8_t *connection_begin_control(struct connection *connection, struct path *path,
                                  size_t content_size);
/* Encrypts that content and queues the record. */
void connection_finish_control(struct connection *connection, const struct path *path, uint8_t type,
                               struct span content);
void connection_send_routability(struct connection *connection, struct path *path, uint8_t type,
                                 uint64_t cookie);
/* Tells the peer that the connection ends. */
void connection_send_alert(struct connection *connection, enum alert alert);
/* Answers the alert that has ended it, if the peer expects that. */
void connection_answer_close(struct connection *connection, uint8_t alert);

/* Receiving: connection_receive.c */

enum arrival_kind {
    ARRIVAL_HANDLED, /* nothing is left for the owner to do */
    ARRIVAL_PACKET,
    ARRIVAL_SETTINGS,
    ARRIVAL_REQUEST, /* a heartbeat's */
    ARRIVAL_ANSWER,
    ARRIVAL_ROUTABILITY,
    ARRIVAL_CLOSE,
    ARRIVAL_REPLACED,
};

struct arrival {
    enum arrival_kind kind;
    bool newest;    /* no record so far was sent after it */
    bool new_keys;  /* it has made its keys the ones to send with */
    bool transient; /* the packet lies in a reassembly buffer */
    union {
        struct span packet; /* not yet checked */
        struct message message;
        struct bytes payload;
        struct heartbeat_payload echo;
        struct routability routability;
        uint8_t alert;
    };
};

/* Decrypts a record under one of the connection's stacks. `from` is the path that it came by, if
 * that is known. Returns false, and counts a drop, unless the record is authentic and new. */
MUST_CHECK bool connection_receive(struct connection *connection, struct stack *stack,
                                   const struct record *record, struct path *from,
                                   struct arrival *arrival, usec_t now);

/* Takes in a packet that the owner has checked, with the ECN field of its datagram. Returns false,
 * and counts a drop, if the ECN field requires that. */
MUST_CHECK bool connection_admit(struct connection *connection, struct span packet, uint8_t ecn);
