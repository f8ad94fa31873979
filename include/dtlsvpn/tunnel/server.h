/* The server's end of all its tunnels. See io.h for how to run it.
 *
 * With several threads (steering.h), each runs a server of its own, with its own clients'
 * connections. They share only the list of clients, which is the first one's. */
#pragma once

#include "dtlsvpn/base/offload.h"
#include "dtlsvpn/packet/acl.h"
#include "dtlsvpn/tunnel/layer_stack.h"
#include "dtlsvpn/tunnel/rotation.h"

/* Whether a client has stored the rotation with that id. It gets the context of `tunnel_io`. */
typedef void rotation_callback(void *context, const char *client, uint32_t id, bool stored);

/* All zeros for a server with one thread. */
struct server_threads {
    size_t workers;
    uint8_t own;
    struct server *first; /* NULL for that one itself; it is freed first */
    cid_slot *slots;      /* CID_SLOT_COUNT of them, zeroed */
    /* For what has reached the wrong thread. They fail if the right one is too far behind. */
    bool (*pass_record)(void *context, uint8_t thread, const struct flow *flow, struct bytes record,
                        uint8_t ecn);
    bool (*pass_packet)(void *context, uint8_t thread, struct bytes packet,
                        const struct offload *offload);
    void *context;
};

struct server_options {
    struct layers layers;
    usec_t keepalive;
    usec_t peer_timeout;
    rotation_callback *note_rotation; /* called only during one */
    uint8_t node;                     /* in a cluster; else 0 */
    struct server_threads threads;
};

struct prefixes {
    const struct prefix *items;
    size_t count;
};

struct client_record {
    const char *name;
    struct credentials credentials;
    struct prefixes addresses; /* each with the length of its network */
    struct prefixes subnets;
    struct prefixes routes;
    struct allowance allow;
    uint64_t rate;   /* in each direction, in bytes of packets per second; 0 for any */
    bool expired;    /* it is listed, but not let in */
    int64_t expires; /* in Unix time, or 0; only for people to read */
};

/* A key of the outermost layer that a client has had. */
struct former_key {
    struct pin pin;
    char name[PEER_NAME_MAX + 1];
    bool replaced; /* else revoked */
};

/* Who may connect, and what they are told. Lists are within the limits. The clients are sorted by
 * name, each has an address, and no two share a key or an address. */
struct client_table {
    uint16_t mtu;
    struct prefixes addresses; /* the server's */
    struct prefixes routes;    /* for every client */
    struct prefixes dns;       /* likewise */
    bool client_to_client;
    const struct rotation *rotation; /* to announce, or NULL */
    const struct client_record *clients;
    size_t client_count;
    const struct former_key *former_keys; /* of two with one pin, the later counts */
    size_t former_key_count;
};

struct registry;
struct server;

/* `io` and the layers' contexts outlive it. It knows no clients yet. NULL without memory. */
MUST_CHECK struct server *server_new(const struct tunnel_io *io,
                                     const struct server_options *options);
/* The first thread's tells every client. Accepts NULL. */
void server_free(struct server *server);

/* `ecn` is the field in the datagram's IP header. */
void server_receive(struct server *server, const struct flow *flow, struct span datagram,
                    uint8_t ecn, usec_t now);
/* Whether this thread has a connection that the record may be of. */
bool server_knows_record(const struct server *server, const struct flow *flow, struct span record);
/* A packet from the TUN device. */
void server_send(struct server *server, struct bytes packet, const struct offload *offload,
                 usec_t now);
/* The same, but it only joins its client's queues, which is much quicker. */
void server_queue(struct server *server, struct bytes packet, const struct offload *offload,
                  usec_t now);
/* NULL, unless the job has completed a handshake with another thread's client. The first thread
 * then hands that to server_adopt(), and any other frees it. */
struct stack *server_finish_job(struct server *server, struct job *job, usec_t now);
/* ICMP says that a datagram was too big on its way to `remote`; `mtu` may be 0. */
void server_hint_mtu(struct server *server, const struct endpoint *remote, uint16_t mtu,
                     usec_t now);
usec_t server_advance(struct server *server, usec_t now);

/* The clients whose tunnel this thread carries. */
size_t server_tunnel_count(const struct server *server);

/* About TCP connections, each of which has a flow with a `socket` of its own. One is in use while a
 * client has proved to be behind it, and has not been silent there for long. */
bool server_uses_stream(const struct server *server, const struct flow *flow, usec_t now);
/* The name of the client whose authentic record has come over it, or NULL. That may be a copy. */
const char *server_stream_claimant(const struct server *server, const struct flow *flow);
void server_stream_has_room(struct server *server, const struct flow *flow);
void server_stream_closed(struct server *server, const struct flow *flow);

/* The thread that a stack from server_finish_job() is for. */
uint8_t server_thread_of(const struct server *first, const struct stack *stack);
/* Whether adopting it concerns the other threads too. */
bool server_adoption_concerns_all(const struct stack *stack);
/* While the threads that this concerns stand still. */
void server_adopt(struct server *first, struct stack *stack, usec_t now);

/* The slow part of server_set_clients(), during which the other threads may run. NULL without
 * memory. */
struct registry *server_prepare_clients(const struct server *first,
                                        const struct client_table *clients);

/* The rest is about all clients. It is for the first thread's server, while the others stand still.
 * They are to be advanced afterwards. */

/* Ends the connections of clients that are gone, pushes settings that have changed, and disturbs
 * nobody else. It takes over what has been prepared for those clients. */
void server_set_clients(struct server *server, const struct client_table *clients,
                        struct registry *prepared);

/* Ends each connection whose certificate is no longer trusted. */
void server_recheck_certificates(struct server *server);

/* Refuses new clients, and asks those that are here to go to another node, the busy ones first.
 * Returns how long that is worth waiting for. */
usec_t server_drain(struct server *server, usec_t now);
/* The clients that could go, and are still here. */
size_t server_undrained_count(const struct server *server);

typedef void peer_visitor(void *context, const struct peer_view *view);
/* Visits the registered clients whose names sort after `after`, but no more than `most`. */
void server_describe(const struct server *server, const char *after, size_t most,
                     peer_visitor *visit, void *context, usec_t now);

size_t server_client_count(const struct server *server);

/* The last two are as in struct peer_view. */
typedef void heard_visitor(void *context, const struct credentials *credentials, usec_t heard_at,
                           int64_t certificate_expires);
/* Visits each client that has been heard from at `since` or later. It is far quicker than
 * server_describe(). */
void server_visit_heard(const struct server *server, usec_t since, heard_visitor *visit,
                        void *context);
