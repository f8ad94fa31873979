/* The client's end of a tunnel. It connects, and reconnects, for ever. See io.h for how to run
 * it. */
#pragma once

#include "dtlsvpn/base/offload.h"
#include "dtlsvpn/tunnel/layer_stack.h"
#include "dtlsvpn/tunnel/rotation.h"
#include "dtlsvpn/tunnel/settings.h"

/* Added to a route's id, for a second connection over it: client_express.c. */
enum { ROUTE_EXPRESS = 1 << 16 };

struct tcp_dial {
    usec_t patience;      /* it fails after so long without progress */
    uint16_t node_choice; /* unless 0, its port is to end in this: tunnel/steering.h */
    bool small_segments;  /* in both directions, no larger than every path must carry */
};

struct client_options {
    struct layers layers;
    struct credentials server;
    const struct rotation *learned; /* as it was stored; it is copied. NULL for nothing. */
    usec_t keepalive;
    usec_t peer_timeout;
    usec_t rekey_interval;
    enum multipath_mode multipath;
    bool full_tunnel; /* any inner address may lie beyond the server */
    /* These get the context of `tunnel_io`. `configure` is called when the settings first come and
     * whenever they change, and may remove what it refuses. `refresh` asks for new sockets and a
     * new look-up, because nothing works. */
    void (*configure)(void *context, struct settings *settings);
    void (*refresh)(void *context);
    /* A CRL from the server, not yet verified, for a layer that has authorities. */
    void (*take_crl)(void *context, size_t layer, struct bytes der);
    /* `learn` is given all that is known of the server after a change, to be stored. `is_at` says
     * whether a flow leads to a location. Only a server that rotates has them called. */
    void (*learn)(void *context, const struct rotation *learned);
    bool (*is_at)(void *context, const struct location *location, const struct flow *flow);
    /* `dial` asks for a TCP connection over a route. Nothing more is heard of it after `hang_up`.
     */
    void (*dial)(void *context, const struct path_spec *route, const struct tcp_dial *how);
    void (*hang_up)(void *context, uint32_t route_id);
};

struct client;

/* `io` and the layers' contexts outlive it. It has no paths yet. NULL without memory. */
MUST_CHECK struct client *client_new(const struct tunnel_io *io,
                                     const struct client_options *options);
/* Tells the server. Accepts NULL. */
void client_free(struct client *client);
/* Replaces the networks beyond the server that it need not name. False without memory. */
MUST_CHECK bool client_set_routes(struct client *client, const struct prefix *routes, size_t count);

/* Tells the server and ends the connection, if there is one. The next begins as after any other. */
void client_close(struct client *client, const char *reason);

/* Ends the connection if the server's certificate is no longer trusted. */
void client_check_server(struct client *client);

/* What it has learned of this rotation is safely stored, and the server may be told so. */
void client_confirm_stored(struct client *client, uint32_t id);
const struct rotation *client_learned(const struct client *client, bool *stored);

/* Replaces the set of paths: up to PATHS_MAX for each transport, best first. A TCP one is only a
 * route, which the client has dialled when it needs it (multipath/tcp_fallback.h). */
void client_set_paths(struct client *client, const struct path_spec *specs, size_t count,
                      usec_t now);
/* What has come of a dial. The socket of `flow` is a new id for each connection. */
void client_tcp_opened(struct client *client, uint32_t route_id, const struct flow *flow,
                       usec_t now);
void client_tcp_closed(struct client *client, uint32_t route_id, const char *problem, usec_t now);

/* The link may open at any moment before `until`, so it is tried without back-off. */
void client_hurry(struct client *client, const char *link, usec_t until);

/* `ecn` is the field in the datagram's IP header. */
void client_receive(struct client *client, uint32_t socket, struct span datagram, uint8_t ecn,
                    usec_t now);
/* A packet from the TUN device. */
void client_send(struct client *client, struct bytes packet, const struct offload *offload,
                 usec_t now);
void client_finish_job(struct job *job, usec_t now);
usec_t client_advance(struct client *client, usec_t now);

/* What ICMP says. Anyone can forge it, so it only improves an error message or starts a check. */
void client_hint_refused(struct client *client, uint32_t socket);
void client_hint_mtu(struct client *client, uint32_t socket, uint16_t mtu, usec_t now);

void client_describe(const struct client *client, struct peer_view *view);
/* A client without UDP has paths only while it has connections. This adds its routes that have
 * failed to that view, as paths that are down. */
void client_add_failed_routes(const struct client *client, struct peer_view *view);
