/* The messages between the daemon's two processes.
 *
 * The supervisor is privileged and never sees the network's input. The worker moves the packets
 * and holds only what it is handed. Both are the same executable, so the body of a message to the
 * worker is a plain struct. A message to the supervisor comes from a process that an attacker may
 * have taken over, so it is parsed and checked. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/control_folder.h"
#include "dtlsvpn/host/io/ipc_channel.h"
#include "dtlsvpn/host/io/tun.h"
#include "dtlsvpn/multipath/failover.h"
#include "dtlsvpn/tunnel/settings.h"

/* The only argument of a worker, and where it finds its end of the channel. */
#define WORKER_ARGUMENT "--worker"
enum { WORKER_CHANNEL_FD = 3 };

enum { IPC_SOCKET_THREAD_SHIFT = 16 };

/* "fd" is the descriptor that comes with the message. */
enum to_worker {
    /* These six come only while the worker starts, and TO_WORKER_START last. */
    TO_WORKER_KEYLOG, /* fd: the key log, if there is one */
    TO_WORKER_SIGNER, /* fd: a channel that answers each digest with a signature, or with nothing */
    TO_WORKER_LAYER,  /* struct ipc_layer, once for each layer */
    TO_WORKER_CID_SLOTS, /* a server's workers as a size_t, if several; fd: the slots' map */
    TO_WORKER_TUN_QUEUE, /* fd: that of each of those in turn */
    TO_WORKER_START,     /* struct ipc_start; fd: the TUN device */

    TO_WORKER_SOCKET,   /* its id, and above that its thread, as a uint32_t; fd: a UDP socket */
    TO_WORKER_LISTENER, /* fd: a server's TCP socket */
    TO_WORKER_DIALLED,  /* struct ipc_dialled; fd: a TCP socket that is connecting, if it has one */
    TO_WORKER_CLIENTS,  /* fd: a file from client_table_pack() */
    TO_WORKER_PATHS,    /* an array of struct path_spec; sockets that it does not name are closed */
    TO_WORKER_CONFIGURED, /* answers TO_SUPERVISOR_CONFIGURE */
    TO_WORKER_LOOKUP,     /* struct ipc_lookup; answers TO_SUPERVISOR_LOOKUP */
    TO_WORKER_TRUST,      /* struct ipc_trust; the worker checks its peers' certificates again */
    TO_WORKER_STORED_CRL, /* a layer's index as a uint32_t; fd: a CRL that was stored earlier */
    TO_WORKER_IDENTITY,   /* struct ipc_layer: a server's new key */
    TO_WORKER_STORED_ROTATION, /* its id as a uint32_t; answers TO_SUPERVISOR_LEARNED */
    /* the TUN device's drops as a uint64_t; fd: a control connection that wants the status */
    TO_WORKER_STATUS,
    TO_WORKER_EVENTS,      /* fd: one that wants the events */
    TO_WORKER_PING,        /* to be answered by TO_SUPERVISOR_PONG */
    TO_WORKER_KILL_SWITCH, /* the enum kill_switch that is in force, for the status */
    TO_WORKER_ROUTES,      /* an array of struct prefix: the profile's own */
    TO_WORKER_HOST,        /* the status's object "host", as JSON */
    TO_WORKER_RELOADED,    /* struct ipc_reloaded */
    TO_WORKER_QUOTAS,      /* an array of struct ipc_quota; first before any socket */
    TO_WORKER_NAT64,       /* struct ipc_nat64 */
    TO_WORKER_GATEWAYS,    /* an array of struct ipc_gateway, the best link's first */
    TO_WORKER_LOGINS,      /* an array of struct ipc_login */
    /* IFNAMSIZ bytes: a link that `exclude` keeps from being the only path, or an empty name */
    TO_WORKER_EXCLUDED_LINK,
    TO_WORKER_STOP,
};

enum to_supervisor {
    TO_SUPERVISOR_CONFIGURE,     /* the server's settings, from settings_write() */
    TO_SUPERVISOR_SERVERS,       /* for each address: its host's index as a byte, write_ip() */
    TO_SUPERVISOR_FRESH_SOCKETS, /* no body; no path works, so replace the UDP sockets */
    /* a TCP route's id (4), a node choice (2), 1 for small segments or else 0; asks for a socket */
    TO_SUPERVISOR_DIAL,
    TO_SUPERVISOR_LOOKUP,     /* a host's index as a byte; asks for sockets to name servers */
    TO_SUPERVISOR_HOOK_EVENT, /* from hook_event_write() */
    TO_SUPERVISOR_STORE_CRL,  /* a layer's index as a byte, the CA's pin, and a part of the CRL */
    /* from rotation_write(); from this message on, hosts are numbered as it has them */
    TO_SUPERVISOR_LEARNED,
    /* a rotation's id in four bytes, 1 if it is stored or else 0, and a client's name */
    TO_SUPERVISOR_RECEIPT,
    TO_SUPERVISOR_USAGE,         /* from usage_report_write(); also while the worker stops */
    TO_SUPERVISOR_NAT64,         /* from nat64_report_write() */
    TO_SUPERVISOR_PROBE_GATEWAY, /* a link's name in IFNAMSIZ bytes */
    TO_SUPERVISOR_TUNNEL_UP,     /* no body; a client has connected or resumed */
    TO_SUPERVISOR_TUNNEL_DOWN,   /* no body; it has disconnected or stalled */
    TO_SUPERVISOR_PONG,          /* no body; all earlier messages have been handled */
    TO_SUPERVISOR_LAST_SEEN,     /* ipc_last_seen.h; also while the worker stops */
};

struct ipc_start {
    enum role role;
    bool verbose;
    bool quiet;
    struct profile_name profile;
    struct tun tun;
    size_t workers;
    uint8_t node;
    bool udp_gso;
    bool udp_gro;
    bool names_suites; /* and so the library of each */
    usec_t keepalive;
    usec_t peer_timeout;
    usec_t rekey_interval;
    enum multipath_mode multipath;
    bool full_tunnel;
    unsigned accepted;
    struct credentials server;
    struct rotation learned;
    unsigned transports;
    bool uses_tcp;
    struct config_tcp tcp;
};

struct ipc_reloaded {
    bool failed;
    bool restart_needed; /* unknown after a failure */
    struct error error;
};

struct ipc_dialled {
    uint32_t route_id;
    uint16_t socket_id;
    int error; /* why there is no socket */
};

_Static_assert((size_t)SETTINGS_SIZE_MAX <= CHANNEL_BODY_MAX, "settings fit the channel");

/* Leaves only the kinds that the profile's ACCEPT_ bits allow. Each process does it for itself. */
static inline void settings_keep_accepted(struct settings *settings, unsigned accepted)
{
    if (!(accepted & ACCEPT_ROUTES))
        settings->route_count = 0;
    if (!(accepted & ACCEPT_DNS))
        settings->dns_count = 0;
    if (!(accepted & ACCEPT_SUBNETS))
        settings->subnet_count = 0;
}
