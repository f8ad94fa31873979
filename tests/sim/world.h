/* A client and a server in one process, with a seeded network between them and time of its own.
 *
 *              +--- link 0 --- NAT ---+
 *     client --+--- link 1 --- NAT ---+--- server
 *              +--- link 2 --- NAT ---+
 *
 * Whatever a test does, the world fails it if a packet is delivered twice or changed, if an address
 * that has never received anything is sent more than three times what came from it, or if an end
 * goes on saying that it is up while a steady stream does not arrive. */
#pragma once

#include "../link/link_model.h"
#include "../unit/suite.h"
#include "tcp_path.h"

#include "dtlsvpn/base/timer_heap.h"
#include "dtlsvpn/tunnel/client.h"
#include "dtlsvpn/tunnel/server.h"

#include <stdio.h>
#include <stdlib.h>

enum { CABLE, WIFI, CELL, LINK_COUNT };
enum direction { UP, DOWN }; /* UP is toward the server */

static inline enum sender sender_of(enum direction direction)
{
    return direction == UP ? SENT_BY_CLIENT : SENT_BY_SERVER;
}

enum { STREAM_PACKETS_MAX = 1 << 20, ADDRESSES_MAX = 4096 };

/* What can happen to a single datagram. A late one takes a round trip longer, and is overtaken. */
enum fault {
    DATAGRAM_DELIVERED,
    DATAGRAM_LOST,
    DATAGRAM_DUPLICATED,
    DATAGRAM_LATE,
    DATAGRAM_FAULT_COUNT
};

struct link_direction {
    bool dead;
    double loss;
    size_t mtu;     /* larger packets vanish */
    usec_t backlog; /* added to the delay, as by a queue */
    usec_t last_arrival;
    bool loses_batches;
    uint64_t bytes_per_second; /* if not 0, the sender's own host holds what exceeds it */
    usec_t busy_until;
    uint64_t bytes; /* offered to it, with IP and UDP headers */
};

struct link {
    /* As the client's host sees it. Call world_update_paths() after a change. */
    bool present;
    bool carrier;
    bool metered;
    bool has_quota;
    unsigned rank;
    uint16_t version;
    uint16_t link_mtu;

    usec_t delay;  /* each way */
    usec_t jitter; /* reorders */
    double duplication;
    struct link_direction directions[2];
    usec_t nat_timeout;
    bool blocks_udp;
    bool blocks_tcp;
    struct tcp_path tcp;
    struct tcp_path express;
    bool shaped; /* by world_shape(): the models then take the place of `delay` */
    struct link_model models[2];
    bool behind_cable; /* its datagrams pass the cable's models in place of its own */

    uint16_t socket;
    uint16_t mapping;   /* the public port; 0 for none */
    uint16_t lingering; /* an earlier one that still lets datagrams in */
    usec_t mapping_used_at;
};

/* Numbered packets in one direction. */
struct stream {
    usec_t interval; /* 0 while it is off */
    size_t size;
    usec_t next_at;
    uint32_t sent;
    uint32_t counted_from;
    uint32_t delivered; /* of those from `counted_from` on */
    usec_t delivered_at;
    usec_t longest_gap;
    usec_t falsely_up[2]; /* since the last delivery, by the direction in which that end sends */
    uint8_t seen[STREAM_PACKETS_MAX / 8];
};

struct world;
struct traffic;

/* What one end runs on: its callbacks, its jobs and what it has reported. */
struct end {
    struct world *world;
    struct tunnel_io io;
    struct outbox outbox;
    struct drops drops;
    struct job *jobs;
    usec_t job_done_at; /* of the first of them; 0 until it has begun */
    usec_t deadline;
    unsigned events[EVENT_PATH_MTU + 1];
    enum cause last_cause;
    char last_reason[512];
};

struct world_layer {
    const char *suite;
    const char *group;
};

/* What a layer uses by default: the `modern` of the first release, all on OpenSSL. */
struct world_layer world_modern_layer(size_t layer);

struct world_options {
    uint64_t seed;
    size_t layers;                         /* 1 */
    size_t client_layers;                  /* the same */
    const char *suites[LAYERS_MAX];        /* world_modern_layer()'s */
    const char *groups[LAYERS_MAX];        /* those that go with them */
    const char *client_groups[LAYERS_MAX]; /* as the server */
    const char *client_suites[LAYERS_MAX]; /* the same */
    usec_t keepalive;                      /* 25 s */
    usec_t server_keepalive;               /* the same */
    usec_t peer_timeout;                   /* 2 minutes, or four keepalives if that is more */
    usec_t rekey_interval;                 /* an hour */
    usec_t server_job_time;                /* none; jobs that take time run in turn */
    int64_t server_clock_offset;           /* none; in microseconds, above minus an hour */
    double server_clock_ppm;               /* none; by how much it runs faster than the client's */
    uint64_t rate;                         /* the client's limit */
    enum multipath_mode multipath;
    uint16_t mtu; /* the largest */
    uint8_t node;
    bool tcp;             /* the server has a TCP port */
    bool plain_handshake; /* the client does not offer the key exchange */
    bool has_secret;      /* both ends store one for the key exchange */
    bool client_prefers_chacha20;
    bool server_prefers_chacha20;
    bool client_is_stranger; /* its innermost key is not registered */
    bool server_is_impostor; /* its innermost key is not the pinned one */
};

struct address_account {
    struct endpoint address;
    uint64_t from;
    uint64_t to;
    bool reached;
};

struct world {
    struct world_options options;
    usec_t now; /* also the client's clock */
    uint64_t random_state;
    struct link links[LINK_COUNT];
    struct stream streams[2];
    struct traffic *traffic; /* the flows of traffic.h */
    struct end client_end;
    struct end server_end;
    struct client *client;
    struct server *server;    /* NULL while it is not running */
    struct settings settings; /* as the client has applied them */
    unsigned configurations;
    unsigned refreshes;

    /* Sees each datagram as it enters a link, and may take it away by returning false. */
    bool (*tap)(struct world *world, size_t link, enum direction direction, struct bytes datagram);
    /* Sees all that an end sends, over UDP or inside TCP, with the flow as that end knows it. */
    void (*observe)(struct world *world, enum direction direction, const struct flow *flow,
                    struct bytes datagram);
    /* Decides the fate of each datagram that would otherwise cross its link. */
    enum fault (*fault)(struct world *world, size_t link, enum direction direction,
                        struct bytes datagram);
    /* Gets what the server sends to an address that is no link's. */
    void (*stray)(struct world *world, const struct endpoint *to, struct bytes datagram);
    void *test_data;
    bool overlooks_status; /* an end may say that it is up while nothing arrives */
    FILE *keylog;          /* if set, gets the secret of each of the client's handshakes */

    struct timer_heap in_flight;
    bool sending_batch;
    uint16_t last_number; /* of sockets and ports */
    bool paths_changed;
    bool wants_fresh_sockets;
    struct dtls_context *contexts[2][LAYERS_MAX];
    struct address_account accounts[ADDRESSES_MAX];
    size_t account_count;
};

/* Only the cable is present, and nothing has happened yet. Fields left 0 take the values shown. */
struct world *world_new(struct world_options options);
void world_free(struct world *world);

/* A world with all three links, in which the client is up and its standbys are verified. */
struct world *world_with_three_links(struct world_options options);

void world_run(struct world *world, usec_t duration);
/* Runs until the client is up. False if that takes longer than `most`. */
bool world_await_up(struct world *world, usec_t most);

/* What the server's clock shows. */
usec_t world_server_now(const struct world *world);

/* In [0, bound). */
uint64_t world_random(struct world *world, uint64_t bound);

void world_update_paths(struct world *world);
/* The link's NAT forgets its mapping. */
void world_rebind(struct world *world, size_t link);
/* The client gets another address on the link, and so another socket. */
void world_readdress(struct world *world, size_t link);
void world_cut(struct world *world, size_t link, bool dead);
void world_set_loss(struct world *world, size_t link, double loss);
void world_set_mtu(struct world *world, size_t link, size_t mtu);
/* Gives the link a model, or changes it: "rate=20 delay=20 up-buffer=1000000". The settings are
 * those of tests/link/link_settings.c. The link's seed is the world's, unless they name one. */
void world_shape(struct world *world, size_t link, const char *settings);

/* Without telling the peer. */
void world_kill_server(struct world *world);
void world_start_server(struct world *world);
void world_kill_and_start_client(struct world *world);
/* Registers the client with these routes, or nobody. */
void world_register(struct world *world, bool client, struct prefixes routes);

/* Hands a datagram to the server at once, as if from `from`. */
void world_inject(struct world *world, const struct endpoint *from, struct bytes datagram);
/* Hands one to the client, as if it had come by the link. */
void world_inject_down(struct world *world, size_t link, struct bytes datagram);
const struct address_account *world_account(struct world *world, const struct endpoint *address);

/* Takes the client's random and the master secret from a line of a key log, if it has that label.
 */
bool key_log_read(const char *line, const char *label, struct key_source *source);

/* To change how an end's libssl behaves. */
SSL_CTX *world_libssl(const struct world *world, enum direction sending, size_t layer);

/* The client's layers and the server's pins, for a test that plays a client itself. */
struct layers world_client_layers(const struct world *world);
struct credentials world_server_pins(const struct world *world);

/* streams.c */

/* Packets of `size` bytes in both directions. */
void world_stream(struct world *world, usec_t interval, size_t size);
/* Stops sending, lets the rest arrive, and returns how many are missing. */
uint32_t world_drain(struct world *world);
/* Forgets gaps and losses so far. */
void world_restart_count(struct world *world);
usec_t world_longest_gap(const struct world *world);

/* An IPv4 packet between the tunnel's two addresses. */
struct bytes stream_packet(uint8_t *memory, enum direction direction, uint32_t number, size_t size);
/* The next packet of a steady stream. */
void stream_tick(struct world *world, enum direction direction);
/* So many at once. */
void stream_send(struct world *world, enum direction direction, size_t count);
void stream_receive(struct world *world, enum direction direction, struct bytes packet);

/* Status */

struct peer_view world_client_view(const struct world *world);
struct peer_view world_server_view(const struct world *world);
/* The link of the client's active path, or LINK_COUNT. */
size_t world_active_link(const struct world *world);
/* The active path in a view, which must have one. */
struct path_view active_path(struct peer_view view);
/* The bytes that this process has allocated. */
size_t heap_in_use(void);
/* By how much that may differ although nothing has grown. */
size_t heap_margin(void);

/* network.c */
void network_send_up(void *end, const struct gso_batch *batches, size_t count);
void network_send_down(void *end, const struct gso_batch *batches, size_t count);
/* An IP packet of `size` bytes that is not the tunnel's, on a shaped link. Only `head` travels. */
void network_send_outside(struct world *world, size_t link, enum direction direction,
                          struct bytes head, size_t size);
/* Delivers the next datagram that is due. False if there is none. */
bool network_deliver(struct world *world);
void network_clear(struct world *world);
struct flow network_server_flow(const struct endpoint *remote);
/* Runs an end's jobs and timers, and sends its outbox. */
void world_settle(struct end *end);
