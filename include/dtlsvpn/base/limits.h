/* The sizes of every table, queue and input. */
#pragma once

enum {
    /* Files */
    CONFIG_FILE_MAX = 1 << 20,
    PEER_NAME_MAX = 63,
    HOST_NAME_LENGTH_MAX = 253,
    ENDPOINTS_MAX = 8,
    HOSTS_MAX = 2 * ENDPOINTS_MAX + 1, /* while the server moves, and with a proxy */
    NETWORKS_MAX = 8,                  /* and so the tunnel addresses of one end */
    ROUTES_MAX = 1024,                 /* pushed to one client, and subnets behind one */
    LINK_PATTERNS_MAX = 16, /* in each of prefer, exclude, metered, unmetered and bypass */
    PROFILE_ROUTES_MAX = 256,
    BYPASS_NETWORKS_MAX = 256,
    INBOUND_PORTS_MAX = 64,
    QUOTAS_MAX = 16,
    DNS_SERVERS_MAX = 8,
    ALLOW_RULES_MAX = 256, /* of one client */
    CLIENTS_MAX = 65534,
    WORKERS_MAX = 64,
    NODE_MAX = 255,
    CRL_SIZE_MAX = CONFIG_FILE_MAX,
    CRLS_PER_LAYER_MAX = 16, /* that a server passes on to its clients */

    /* Packets */
    TUNNEL_MTU_MIN = 1280,
    BULK_PACKET_MIN = 1000, /* a smaller one is no sign of a transfer */
    TUNNEL_MTU_MAX = 9000,
    SUPER_PACKET_MAX = 65535 + 40, /* an offloaded IPv6 packet with its header */
    GSO_BATCH_DATAGRAMS_MAX = 64,  /* the kernel's limits on one UDP_SEGMENT send */
    GSO_BATCH_SIZE_MAX = 65507 - 20,
    OUTBOX_SIZE = 4 * GSO_BATCH_SIZE_MAX,
    OUTBOX_BATCHES_MAX = 64,
    SERVER_TUN_QUEUE_LENGTH = 8192, /* what a flood brings while a worker is not scheduled */

    /* Packets that are queued, in flight, or held for their order. One direction of one connection
     * gets at most half of what is left of its end's buffers. */
    CLIENT_BUFFERS_SIZE = 64 << 20,
    SERVER_BUFFERS_SIZE = 128 << 20, /* for all clients of one worker */
    BUFFERS_CACHED_MAX = 4 << 20,    /* free ones, kept for the next packets */
    QUEUE_SIZE_MAX = 16 << 20,       /* of one connection */
    QUEUE_FLOWS_MAX = 256,
    SPARSE_BYTES_PER_SECOND = 48000, /* of a sparse flow; above any call's audio */
    TRANSMISSIONS_MAX = 16,          /* of a packet that is lost while others arrive */
    PACKET_NUMBER_SIZE = 4,          /* before each inner packet: multipath/packet_number.h */
    DUPLICATE_WINDOW = 1 << 16,      /* packet ids that a receiver remembers */

    /* Flows that a server tracks, in each state */
    FLOWS_GUARANTEED = 16, /* to each client */
    FLOWS_PER_CLIENT_MAX = 4096,
    FLOWS_SHARED_MAX = 65536, /* beyond the guaranteed ones, for all clients together */

    /* Handshakes */
    HANDSHAKE_CERTIFICATES_MAX = 16 * 1024,
    HANDSHAKE_INPUT_MAX = 64 * 1024,  /* all that one handshake takes in, repeats included */
    HALF_OPEN_MAX = 512,              /* half-open handshakes on a server */
    HALF_OPEN_PER_NETWORK_MAX = 32,   /* of those, from one IPv4 /24 or IPv6 /48 */
    FIRST_HALF_OPEN_MAX = 256,        /* beyond those, for its addresses or /64s that have none */
    JOBS_PER_NETWORK_MAX = 64,        /* of one network's, waiting for the handshake thread */
    PING_SESSIONS_PER_CLIENT_MAX = 8, /* a client's connections that carry no packets */

    /* Connections */
    LAYERS_MAX = 4,
    KEY_GENERATIONS_MAX = 4,
    REPLAY_WINDOW_SIZE = 4096,
    NUMBER_SPACES_AHEAD = 8,           /* of the highest that has been heard */
    NUMBER_SPACES_BEHIND = 32,         /* likewise */
    NUMBER_SPACES_AHEAD_STALLED = 128, /* while the client is out of reach */
    REASSEMBLIES_MAX = 8,
    SETTINGS_SIZE_MAX = 48 * 1024,
    RETIRED_KEYS_MAX = 16, /* of its server, that a client remembers */

    /* Paths. An MTU is the size of the outer IP packet. */
    SERVER_ADDRESSES_MAX = 16,  /* of all endpoints together, once looked up */
    PATHS_MAX = 16,             /* of one client */
    OFFERS_MAX = 2 * PATHS_MAX, /* its UDP paths and its TCP routes */
    CLIENT_ADDRESSES_MAX = 24,  /* addresses that a server keeps for one client */
    PATH_MTU_MAX = 16384,

    /* TCP as a path */
    TCP_PROBLEM_SIZE = 160,       /* of the text that says why a connection has failed */
    TCP_PENDING_MAX = 256 * 1024, /* bytes that wait for one socket; more are dropped */
    PROXY_CREDENTIALS_MAX = 512,  /* USER:PASSWORD */
    PROXY_RESPONSE_MAX = 8192,    /* the head of a proxy's answer to CONNECT */

    /* A server's TCP connections. One is a stranger's until a client has proved to be behind it. */
    TCP_STRANGERS_MAX = 512,
    TCP_STRANGERS_PER_NETWORK_MAX = 256, /* a web server or a NAT may bring all from one address */
    TCP_STRANGER_INPUT_MAX = 256 * 1024, /* all that is read from one, before an authentic record */
    TCP_STRANGER_BACKLOG_MAX = 64 * 1024, /* what waits in its socket to be sent */
    TCP_STREAMS_PER_CLIENT_MAX = 32,      /* its paths, its pings, and some that it has given up */
    DESCRIPTORS_SPARE = 128,              /* not for connections, but for status and reloads */
};

_Static_assert(PATHS_MAX <= CLIENT_ADDRESSES_MAX, "a server can keep an address for each path");
_Static_assert(PATHS_MAX <= NUMBER_SPACES_BEHIND, "each path can keep its number space");
