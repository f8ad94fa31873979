/* The messages between `dtlsvpn run` or `dtlsvpn forward` and the daemon that it has started.
 *
 * The command owns a network namespace, and the daemon stays in the host's. Both are the same user,
 * so the bodies are plain structs. The daemon stops when the channel is closed. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/tun.h"

/* The daemon's option, whose value is its end of the channel. */
#define ROOTLESS_OPTION "rootless"

enum to_rootless_daemon {
    TO_DAEMON_BEGIN,   /* no body; the namespace is there, so it is worth opening the profile */
    TO_DAEMON_TUN,     /* struct tun; fd: the device. It answers TO_COMMAND_CREATE_TUN */
    TO_DAEMON_FORWARD, /* struct ipc_forward, for the status */
};

enum to_rootless_command {
    TO_COMMAND_CREATE_TUN, /* struct ipc_tun_request */
    TO_COMMAND_NETWORK,    /* struct ipc_network, once connected and after each change */
};

struct ipc_tun_request {
    char name[IFNAMSIZ];
    bool offloads;
};

/* What the namespace is to have. */
struct ipc_network {
    uint16_t mtu;
    bool full_tunnel;
    struct prefix addresses[NETWORKS_MAX];
    size_t address_count;
    struct prefix server_addresses[NETWORKS_MAX];
    size_t server_address_count;
    struct prefix routes[2 * ROUTES_MAX];
    size_t route_count;
    struct ip_address dns[DNS_SERVERS_MAX];
    size_t dns_count;
};

struct ipc_forward {
    char option[320];  /* as it was given */
    char problem[256]; /* empty if it listens */
};
