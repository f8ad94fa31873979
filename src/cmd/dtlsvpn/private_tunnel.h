/* A tunnel whose TUN device is the only link of this process's own network namespace, while its
 * daemon's sockets are the host's. It takes no privilege, and changes nothing on the host. */
#pragma once

#include "rootless_daemon.h"

#include "daemon/ipc_rootless.h"

#include "dtlsvpn/host/dns/name_sources.h"

/* It does its work while the loop runs. The caller looks at the first fields after each turn. */
struct private_tunnel {
    unsigned link_index; /* of the device; 0 until the profile has been opened */
    unsigned changes;    /* how often the next two have been set; 0 until it has connected */
    struct ipc_network network;
    struct name_servers name_servers;
    struct rootless_daemon daemon;

    struct ev_loop *loop;
    ev_io channel;
    struct name_servers given_servers; /* by --dns */
    struct name_servers host_servers;  /* those that the internet can reach */
    struct error failure;              /* its exit status is 0 if there is none */
};

/* Moves this process into the namespace. Children that it has started before stay outside. */
MUST_CHECK bool private_tunnel_start(struct private_tunnel *tunnel, struct ev_loop *loop,
                                     const struct arguments *arguments, gid_t ping_group,
                                     struct error *error);

bool private_tunnel_runs(const struct private_tunnel *tunnel);

/* Fails if the tunnel had ended by itself, unless `dtlsvpn down` was the cause. */
MUST_CHECK bool private_tunnel_stop(struct private_tunnel *tunnel, struct error *error);
