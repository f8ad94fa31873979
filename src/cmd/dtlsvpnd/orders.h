/* What the daemon's two processes say to each other.
 *
 * The supervisor is privileged and never sees the network's input. The carrier moves the packets
 * and holds only what it is handed. Both are the same executable, so an order's body is a plain
 * struct. A request comes from a process that an attacker may have taken over, and is parsed and
 * checked. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/host/channel.h"
#include "dtlsvpn/host/tun.h"
#include "dtlsvpn/path/chooser.h"

/* The only argument of a carrier, and where it finds its end of the channel. */
#define CARRIER_ARGUMENT "--carrier"
enum { CARRIER_CHANNEL_FD = 3 };

enum order {
    ORDER_KEYLOG,     /* an open file; only at the very first */
    ORDER_LAYER,      /* struct layer_order, for each layer; only before ORDER_START */
    ORDER_START,      /* struct start_order, and the TUN device */
    ORDER_SOCKET,     /* its id as a uint32_t, and a UDP socket */
    ORDER_ENROL,      /* a file from enrolment_pack() */
    ORDER_PATHS,      /* an array of struct offer; sockets that it does not name are closed */
    ORDER_CONFIGURED, /* answers REQUEST_CONFIGURE */
    ORDER_STATUS,     /* a caller's connection to the control socket */
    ORDER_EVENTS,     /* likewise */
    ORDER_STOP,
};

enum request {
    REQUEST_CONFIGURE,     /* encoded settings */
    REQUEST_SERVERS,       /* for each address: its endpoint's index as a byte, then write_ip() */
    REQUEST_FRESH_SOCKETS, /* no body */
};

struct layer_order {
    bool server;
    bool prefer_chacha20;
    uint16_t suite; /* 0 for none, like the group */
    int group;
    char server_name[HOST_NAME_LENGTH_MAX + 1];
    char identity[14 * 1024]; /* PEM text, like the next */
    char authorities[32 * 1024];
};

/* Leaves `server` and `prefer_chacha20` to the caller. */
MUST_CHECK bool layer_order_pack(struct layer_order *order, const struct layer *layer,
                                 struct error *error);
/* `options` need only say where keys are logged. */
MUST_CHECK struct dtls_context *
layer_order_unpack(struct layer_order *order, struct dtls_options options, struct error *error);

struct start_order {
    enum role role;
    bool verbose;
    struct tun tun;
    bool udp_gso;
    bool udp_gro;
    usec_t keepalive;
    usec_t peer_timeout;
    usec_t renew_keys;
    struct credentials server;
    struct config_endpoint endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;
};

_Static_assert(sizeof(struct layer_order) <= CHANNEL_BODY_MAX &&
                   (size_t)SETTINGS_SIZE_MAX <= CHANNEL_BODY_MAX,
               "each message fits the channel");
