/* What the client's files share. */
#pragma once

#include "connector.h"
#include "crl_transfer.h"
#include "settings_client.h"

#include "dtlsvpn/multipath/tcp_fallback.h"
#include "dtlsvpn/packet/prefix_table.h"
#include "dtlsvpn/tunnel/client.h"

/* What has been said about a path in events. */
struct reported_path {
    enum path_state state;
    uint16_t mtu;
    usec_t keepalive; /* 0 unless it is shortened */
};

struct client_bond {
    struct path_set paths;
    struct bond_list list;
    usec_t send_at; /* NEVER once the server has the list */
    unsigned sent;
};

/* The latest message about number spaces. */
struct client_spaces {
    uint8_t highest;
    uint16_t path;
    usec_t send_at;
    unsigned sent;
};

struct client_express {
    struct tcp_route route;
    struct candidate candidate; /* present while that is open */
    uint32_t beside;            /* the id of the path that it serves */
};

struct client {
    const struct tunnel_io *io;
    struct client_options options;
    struct path_spec udp_paths[PATHS_MAX];
    size_t udp_path_count;
    struct tcp_fallback tcp;
    struct failover failover; /* among those and the open TCP connections */
    struct client_express express;
    struct client_bond bond;
    struct client_spaces spaces;
    struct reported_path reported[PATHS_MAX];
    struct connector connector;
    usec_t refresh_at; /* 0 while a path works */
    unsigned refreshes;
    unsigned futile_handshakes; /* in a row, that had to be repeated before the tunnel came up */
    usec_t last_packet_at;      /* when the TUN device last had a packet for the server */

    bool connected; /* there are keys */
    enum peer_state state;
    struct connection connection;
    usec_t keyed_at;
    usec_t heard_at; /* on the last connection that has ended */
    unsigned early_disconnects;
    unsigned replacements; /* by another client with the same key, in a row */
    usec_t replaced_at;
    struct peer_counts counts; /* the bytes of ended connections only */
    uint64_t rate;             /* from the settings */

    struct buffer_pool buffers;
    struct packet_ids ids; /* where the last connection has left off */

    struct settings_client fetch;
    struct rotation learned;
    bool server_changed_keys; /* since the latest handshake */
    struct crl_fetch crl_fetch;
    struct prefix_table *remote_networks; /* NULL until there are settings */
    struct prefix_table *own_routes;      /* or NULL */
    struct ip_address server_addresses[NETWORKS_MAX];
    size_t server_address_count;
};

/* Whether an inner address lies beyond the server. */
static inline bool client_reaches(const struct client *client, const struct ip_address *ip)
{
    if (!client->remote_networks)
        return false;
    const void *owner = prefix_table_find(client->remote_networks, ip);
    return owner ? owner == client
                 : client->own_routes && prefix_table_find(client->own_routes, ip);
}

/* client.c */

/* Completes the event with the peer and, unless it has one, the active path, and reports it. */
void client_notify(const struct client *client, struct event event);
void client_mark_up(struct client *client);
/* Whether an application is presumably waiting for the tunnel. */
bool client_is_awaited(const struct client *client, usec_t now);
void client_disconnect(struct client *client, const char *reason);
/* Another client with the same key has taken over. Disconnects, and pauses before the next
 * attempt. */
void client_back_off(struct client *client, usec_t now);

/* client_receive.c */

packet_handler client_handle_packet;

/* client_rotation.c */

void client_follow_handshake(struct client *client);
/* For whole settings that the server has sent or confirmed. False if they are malformed. */
MUST_CHECK bool client_follow_announcement(struct client *client, bool is_new);

/* client_node.c */

/* The server has asked for that. */
void client_leave_node(struct client *client);
/* The server has closed the connection, which is about to end. */
void client_give_up_node(struct client *client);
/* A handshake has ended there. */
void client_take_node(struct client *client, uint8_t node);
/* For a TCP connection that is about to be dialled: tunnel/steering.h. */
uint16_t client_choose_node(const struct client *client, struct tcp_route *route, usec_t now);
/* Another node has answered on this TCP path. */
void client_handle_node_notice(struct client *client, const struct candidate *from);

/* client_bond.c */

/* After each handshake, since the server may have forgotten the bond. */
void client_start_bond(struct client *client);
/* Points the connection at the paths that belong to the bond now. */
void client_update_bond(struct client *client, usec_t now);
/* Tells the server of them. Returns when to call again. */
usec_t client_announce_bond(struct client *client, usec_t now);
/* One of them has begun to answer, so a list that has been lost need not wait for its back-off. */
void client_hurry_bond(struct client *client, usec_t now);
void client_handle_bond_ack(struct client *client, const struct message *message);

/* client_spaces.c */

/* Returns when to call again. */
usec_t client_advance_spaces(struct client *client, usec_t now);
/* `pool` is that of the message's record. */
void client_handle_spaces_ack(struct client *client, struct number_spaces *pool,
                              const struct message *message);

/* client_express.c */

/* The express path or one of the failover's, or NULL. */
struct candidate *client_find_path(struct client *client, uint32_t id);
void client_express_opened(struct client *client, const struct flow *flow, usec_t now);
void client_express_answered(struct client *client, usec_t now);
void client_express_closed(struct client *client, const char *problem, usec_t now);
/* Dials, hangs up and sends heartbeats. Returns the next deadline. */
usec_t client_advance_express(struct client *client, usec_t now);

/* client_paths.c */

/* After the UDP paths or the TCP connections have changed. */
void client_update_paths(struct client *client, usec_t now);
/* Points the connection at the path of the latest move. */
void client_follow_move(struct client *client, usec_t now);
/* Fails over if need be, and sends the heartbeats that are due. Returns the next deadline. */
usec_t client_advance_paths(struct client *client, usec_t now);
void client_handle_answer(struct client *client, const struct heartbeat_payload *echo, usec_t now);
void client_handle_capacity_answer(struct client *client, struct candidate *from,
                                   const struct capacity_probe *answer, usec_t now);
struct path_view client_view_path(const struct client *client, const struct candidate *candidate);

/* client_tcp.c */

/* Takes the TCP ones among `specs`. */
void client_set_tcp_routes(struct client *client, const struct path_spec *specs, size_t count,
                           usec_t now);
/* Dials and hangs up. Returns the next deadline. */
usec_t client_advance_tcp(struct client *client, usec_t now);
/* Why the best route that has been tried has failed, or NULL. */
const char *client_tcp_problem(const struct client *client);
