/* What the daemon's two processes say to each other.
 *
 * The supervisor is privileged and never sees the network's input. The carrier moves the packets
 * and holds only what it is handed. Both are the same executable, so an order's body is a plain
 * struct. A request comes from a process that an attacker may have taken over, and is parsed and
 * checked. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/channel.h"
#include "dtlsvpn/host/tun.h"
#include "dtlsvpn/path/chooser.h"

/* The only argument of a carrier, and where it finds its end of the channel. */
#define CARRIER_ARGUMENT "--carrier"
enum { CARRIER_CHANNEL_FD = 3 };

enum order {
    ORDER_KEYLOG,     /* an open file; only before ORDER_START */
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

enum { IDENTITY_PEM_MAX = 16 * 1024 };

struct start_order {
    enum role role;
    bool verbose;
    struct tun tun;
    bool udp_gso;
    bool udp_gro;
    bool prefer_chacha20;
    usec_t keepalive;
    usec_t peer_timeout;
    usec_t renew_keys;
    struct pin server_pin;
    struct config_endpoint endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;
    char identity_pem[IDENTITY_PEM_MAX];
};

_Static_assert(sizeof(struct start_order) <= CHANNEL_BODY_MAX &&
                   (size_t)SETTINGS_SIZE_MAX <= CHANNEL_BODY_MAX,
               "each message fits the channel");
