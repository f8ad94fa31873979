/* The sizes of every table, queue and input. */
#pragma once

enum {
    /* Files */
    CONFIG_FILE_MAX = 1 << 20,
    PEER_NAME_MAX = 63,
    HOST_NAME_LENGTH_MAX = 253,
    ENDPOINTS_MAX = 8,
    NETWORKS_MAX = 8,       /* and so the tunnel addresses of one end */
    ROUTES_MAX = 1024,      /* pushed to one client, and subnets behind one */
    LINK_PATTERNS_MAX = 16, /* in each of prefer, exclude, metered and unmetered */
    CLIENTS_MAX = 65534,

    /* Packets */
    TUNNEL_MTU_MIN = 1280,
    TUNNEL_MTU_MAX = 9000,
    SUPER_PACKET_MAX = 65535 + 40, /* an offloaded IPv6 packet with its header */
    TRAIN_DATAGRAMS_MAX = 64,      /* the kernel's limits on one UDP_SEGMENT send */
    TRAIN_SIZE_MAX = 65507 - 20,
    OUTBOX_SIZE = 128 * 1024,
    OUTBOX_TRAINS_MAX = 64,

    /* Connections */
    LAYERS_MAX = 4,
    SERVER_ADDRESSES_MAX = 16, /* of all endpoints together, once looked up */
    PATHS_MAX = 16,            /* of one client */
};
