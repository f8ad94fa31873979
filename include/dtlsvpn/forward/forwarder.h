/* Forwards ports between the host's network and a tunnel's, on a libev loop.
 *
 * It runs on the host's side and is given the sockets of the other. Once its forwards are added it
 * opens no file, so it runs in a sandbox. It lasts until its process ends, and the connections that
 * are open then are reset. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/random.h"
#include "dtlsvpn/forward/spec.h"

struct ev_loop;
struct forwarder;

/* The arguments of socket(2). */
struct socket_kind {
    int family;
    int type;
    int protocol;
};

struct address_list {
    struct ip_address items[SERVER_ADDRESSES_MAX];
    size_t count;
};

/* What is to be found in the tunnel. */
struct tunnel_hosts {
    struct address_list server;
    struct address_list name_servers;
};

struct forwarder_options {
    struct ev_loop *loop;
    struct random_source random;
    /* socket(2) in the tunnel's network namespace. */
    int (*open_in_tunnel)(const struct socket_kind *kind);
    const struct tunnel_hosts *hosts; /* which the caller may change at any time */
};

/* Raises the process's limit on descriptors. NULL without memory. */
MUST_CHECK struct forwarder *forwarder_new(const struct forwarder_options *options);

/* Starts to listen. It may block, to look up the names that are meant on the host's side. `name` is
 * for the log, and must last. The error gives the cause alone. */
MUST_CHECK bool forwarder_add(struct forwarder *forwarder, const struct forward_spec *spec,
                              const char *name, struct error *error);
