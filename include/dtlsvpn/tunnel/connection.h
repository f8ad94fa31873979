/* What the two ends have in common: keys, and the flow of packets over whichever path is theirs.
 *
 * The owner, a client or a server's peer, holds the paths and says which one to use. */
#pragma once

#include "dtlsvpn/base/offload.h"
#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/multipath/reorder.h"
#include "dtlsvpn/multipath/scheduler.h"
#include "dtlsvpn/path/liveness.h"
#include "dtlsvpn/path/routability.h"
#include "dtlsvpn/tunnel/keyring.h"
#include "dtlsvpn/tunnel/message.h"

struct connection {
    const struct tunnel_io *io;
    struct features features;
    struct keyring keys;
    struct path *path;   /* NULL while there is none: packets wait */
    struct path *mirror; /* an address that cannot be verified; it gets copies within its credit */
    const struct path_set *bond; /* if set, the packets go on these, and `path` gets the rest */
    struct path *express;        /* beside a TCP `path`, another one for sparse flows; or NULL */
    usec_t began_at;
    usec_t heard_at;
    uint64_t rx_bytes;
    uint64_t tx_bytes;
    struct liveness liveness;

    struct scheduler *scheduler; /* NULL while idle */
    uint32_t next_id;            /* of a numbered packet, while there is no scheduler */
    uint32_t flow_secret;
    uint64_t rate; /* the most that it sends, in bytes of packets per second; 0 for any */
    uint32_t next_fragment_id;

    usec_t ack_due; /* of any number space */
    struct reorder reorder;
    bool holds_nothing; /* a client can have many connections, but only its tunnel gets memory */
    struct reassembly reassembly;
};

/* Takes over the stack. `ids` are those of the first numbered packets. */
void connection_init(struct connection *connection, const struct tunnel_io *io,
                     struct buffer_pool *buffers, struct stack *stack, struct packet_ids ids,
                     usec_t now);
void connection_clear(struct connection *connection);

static inline enum post_quantum connection_post_quantum(const struct connection *connection)
{
    return connection->keys.sending->sessions[0]->post_quantum;
}

/* Whether the peer knows the tunnel's own messages and heartbeat payloads. */
static inline bool connection_is_ours(const struct connection *connection)
{
    return connection->features.tunnel_version > 0;
}

/* Whether it also knows number spaces, numbered packets and acks. */
static inline bool connection_has_acks(const struct connection *connection)
{
    return connection->features.tunnel_version >= TUNNEL_VERSION_PATHS;
}

/* Whether a client's heartbeat may ask for a NAT probe. */
static inline bool connection_has_nat_probes(const struct connection *connection)
{
    return connection->features.tunnel_version >= TUNNEL_VERSION_NAT_PROBES;
}

static inline bool connection_is_client(const struct connection *connection)
{
    return connection->keys.sending->sessions[0]->self == SENT_BY_CLIENT;
}

/* The ids that a client would use next. */
struct packet_ids connection_next_ids(const struct connection *connection);

/* Sends on `path` from now on. After a `forced` move, first retransmits what may have been lost. */
void connection_move(struct connection *connection, struct path *path, bool forced, usec_t now);

/* NULL for none. It ends by itself when the data moves, or when it stalls. */
void connection_set_express(struct connection *connection, struct path *express, usec_t now);
/* Sends packets on the paths of `bond` from now on. Call it again whenever those change. */
void connection_set_bond(struct connection *connection, const struct path_set *bond, usec_t now);

/* The paths that carry its packets. */
struct path_set connection_data_paths(const struct connection *connection);
/* Gives those to its scheduler, if it has one. */
void connection_update_scheduler(struct connection *connection, bool forced, usec_t now);

static inline bool connection_is_bonded_on(const struct connection *connection,
                                           const struct path *path)
{
    return connection->bond && path_set_has(connection->bond, path);
}

/* The bonded or express path whose records come in this number space, or NULL. */
struct path *connection_bonded_path_of(const struct connection *connection,
                                       const struct number_space *space);

/* Sends the acks and packets that are due, and frees what has expired. Returns when to call again.
 * Then call connection_deliver_released(). */
usec_t connection_advance(struct connection *connection, usec_t now);

/* Adds the layers and the byte counts. */
void connection_describe(const struct connection *connection, struct peer_view *view);

/* Number spaces: connection_space.c */

/* Gives the path a space under the newest keys, if it needs one and this end can choose it. */
void connection_assign_space(struct connection *connection, struct path *path);
/* The space in which the path's next record leaves, or NULL if it has none. */
struct number_space *connection_space_for(struct connection *connection, struct path *path);
/* On a server: the client's socket at the end of this path has sent in that space. */
void connection_follow_space(const struct connection *connection, struct path *path,
                             const struct number_space *space);
bool connection_path_is_in(const struct path *path, const struct number_space *space);
/* On a server: drops the old spaces of paths that carry no data. */
void connection_trim_spaces(struct connection *connection);

/* Records, on any path: connection_record.c */

/* How a record has left. All zero if it has not. */
struct departure {
    const struct number_space *space;
    uint64_t sequence;
    size_t wire_size;        /* of its outer IP packets */
    size_t largest_datagram; /* likewise */
    size_t batch_size;       /* of the GSO batch that it has joined, or 0 */
};

/* Encrypts `content` under `depth` layers and queues the record, in fragments if the path needs
 * that. Overwrites the byte after `content`. Counts a drop if the path has no number space, or is
 * unverified and its credit is too small. */
struct departure connection_send_record(struct connection *connection, struct path *path,
                                        size_t depth, uint8_t type, struct span content,
                                        struct send_options send_options);

/* The most content that a record of all layers has on this path without fragments. `path` may be
 * NULL. */
size_t connection_room(const struct connection *connection, const struct path *path);
/* The most that the peer takes at all. */
size_t connection_content_max(const struct connection *connection);

/* Packets: connection_send.c */

/* `packet` has passed ip_read_ends(). */
void connection_send_packet(struct connection *connection, struct bytes packet,
                            const struct offload *offload, usec_t now);
/* The same, but it leaves no sooner than at the next connection_advance(). False if it is dropped.
 */
bool connection_queue_packet(struct connection *connection, struct bytes packet,
                             const struct offload *offload, usec_t now);
/* Sends what the scheduler allows by now. Returns when to call again. */
usec_t connection_send_waiting(struct connection *connection, usec_t now);

/* Acks: connection_ack.c */

/* A record with a numbered packet has arrived. False without memory. */
MUST_CHECK bool connection_owe_ack(struct connection *connection, struct number_space *space,
                                   uint64_t sequence, bool in_order, usec_t now);
/* Sends all acks that are owed, and with `again` one for each space that has had packets lately. */
void connection_send_acks(struct connection *connection, bool again, usec_t now);
void connection_repeat_acks_on(struct connection *connection, struct path *path, usec_t now);
/* False if it is for a record that was never sent. */
MUST_CHECK bool connection_handle_ack(struct connection *connection, const struct ack *ack,
                                      struct path *from, usec_t now);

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
/* Answers a request that has just been heard, and notes what it says of NAT probes. */
void connection_answer_heartbeat(struct connection *connection, struct path *path,
                                 struct bytes payload);
/* Takes in a heartbeat response for `path`. Counts a drop if it answers nothing. */
bool connection_handle_answer(struct connection *connection, struct path *path,
                              const struct heartbeat_payload *echo, usec_t now);

/* Messages and control records, which are never retransmitted: connection_control.c */

/* A message about paths, in the outermost layer. */
void connection_send_message(struct connection *connection, struct path *path,
                             const struct message *message);
/* Settings or a CRL, in the innermost. */
void connection_send_settings(struct connection *connection, enum message_type type,
                              const struct chunk *chunk);
/* Tells a client of ours that another with its key has taken over. */
/* One of the messages that say nothing but their type. */
void connection_send_notice(struct connection *connection, enum message_type type);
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
    ARRIVAL_CAPACITY, /* a probe or its answer */
    ARRIVAL_BOND,     /* a list of paths, or its ack */
    ARRIVAL_SPACES,   /* the highest number space in use, or its ack */
    ARRIVAL_REQUEST,  /* a heartbeat's */
    ARRIVAL_ANSWER,
    ARRIVAL_ROUTABILITY,
    ARRIVAL_CLOSE,
    ARRIVAL_REPLACED,
    ARRIVAL_LEAVE, /* the node is stopping */
};

struct arrival {
    enum arrival_kind kind;
    bool newest;    /* no record so far in its number space was sent after it */
    bool new_keys;  /* it has made its keys the ones to send with */
    bool transient; /* the packet lies in a reassembly buffer, and needs a flush */
    union {
        struct span packet; /* not yet checked */
        struct message message;
        struct bytes payload;
        struct heartbeat_payload echo;
        struct routability routability;
        uint8_t alert;
    };
};

/* Decrypts a record in the number space of its CID. `from` is the path that it came by, if that is
 * known. Returns false, and counts a drop, unless the record is authentic and new. After handling
 * the arrival, call connection_deliver_released(). */
MUST_CHECK bool connection_receive(struct connection *connection, struct number_space *space,
                                   const struct record *record, struct path *from, uint8_t ecn,
                                   struct arrival *arrival, usec_t now);

typedef void packet_handler(void *owner, struct span packet, uint8_t ecn, usec_t now);

/* Hands over the packets that have waited for their turn, and have it now. */
void connection_deliver_released(struct connection *connection, packet_handler *handle, void *owner,
                                 usec_t now);

/* Takes in a packet that the owner has checked, with the ECN field of its datagram. Returns false,
 * and counts a drop, if the ECN field requires that. */
MUST_CHECK bool connection_admit(struct connection *connection, struct span packet, uint8_t ecn);
