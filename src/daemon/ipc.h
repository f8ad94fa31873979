/* What the daemon's two processes say to each other.
 *
 * The supervisor is privileged and never sees the network's input. The worker moves the packets
 * and holds only what it is handed. Both are the same executable, so an order's body is a plain
 * struct. A request comes from a process that an attacker may have taken over, and is parsed and
 * checked. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/ipc_channel.h"
#include "dtlsvpn/host/io/tun.h"
#include "dtlsvpn/multipath/failover.h"
#include "dtlsvpn/tunnel/settings.h"

/* The only argument of a worker, and where it finds its end of the channel. */
#define WORKER_ARGUMENT "--worker"
enum { WORKER_CHANNEL_FD = 3 };

enum order {
    ORDER_KEYLOG,  /* an open file; only at the very first */
    ORDER_SIGNER,  /* likewise a channel, which answers each digest with a signature or nothing */
    ORDER_LAYER,   /* struct layer_order, for each layer; only before ORDER_START */
    ORDER_START,   /* struct start_order, and the TUN device */
    ORDER_SOCKET,  /* its id as a uint32_t, and a UDP socket */
    ORDER_CLIENTS, /* a file from client_table_pack() */
    ORDER_PATHS,   /* an array of struct offer; sockets that it does not name are closed */
    ORDER_CONFIGURED,  /* answers REQUEST_CONFIGURE */
    ORDER_LOOKUP,      /* answers REQUEST_LOOKUP */
    ORDER_KEYS,        /* news about whom to trust */
    ORDER_KEPT_CRL,    /* a layer's index as a uint32_t, and a file from REQUEST_KEEP_CRL */
    ORDER_STATUS,      /* a caller's connection to the control socket */
    ORDER_EVENTS,      /* likewise */
    ORDER_PING,        /* to be answered by REQUEST_PONG */
    ORDER_KILL_SWITCH, /* the enum kill_switch that is in force, for the status */
    ORDER_STOP,
};

enum request {
    REQUEST_CONFIGURE,     /* encoded settings */
    REQUEST_SERVERS,       /* for each address: its endpoint's index as a byte, then write_ip() */
    REQUEST_FRESH_SOCKETS, /* no body */
    REQUEST_LOOKUP,        /* the means to look an endpoint up */
    REQUEST_HOOK_EVENT,    /* from hook_event_write() */
    REQUEST_KEEP_CRL, /* a layer's index as a byte, the CA's pin, and a part; none at the end */
    REQUEST_PONG,     /* no body; all earlier orders have been carried out */
};

struct start_order {
    enum role role;
    bool verbose;
    struct tun tun;
    bool udp_gso;
    bool udp_gro;
    usec_t keepalive;
    usec_t peer_timeout;
    usec_t renew_keys;
    bool full_tunnel;
    unsigned accepted;
    struct credentials server;
    struct config_endpoint endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;
};

_Static_assert((size_t)SETTINGS_SIZE_MAX <= CHANNEL_BODY_MAX, "settings fit the channel");

/* Leaves only the kinds that the profile's ACCEPT_ bits allow. Each process does it for itself. */
static inline void settings_strike_out(struct settings *settings, unsigned accepted)
{
    if (!(accepted & ACCEPT_ROUTES))
        settings->route_count = 0;
    if (!(accepted & ACCEPT_DNS))
        settings->dns_count = 0;
    if (!(accepted & ACCEPT_SUBNETS))
        settings->subnet_count = 0;
}
