/* The worker's part in a rotation: it passes on what the tunnel has learned. */
#pragma once

#include "endpoint_resolver.h"
#include "tcp_dialler.h"

/* A client's */
struct rotation_relay {
    struct runtime *runtime;
    struct endpoint_resolver *resolver;
    struct tcp_dialler *dialler; /* or NULL */
    struct config_tcp tcp;
    unsigned transports;
};

/* Has the client send to the hosts that `learned` names. */
void rotation_relay_use(const struct rotation_relay *relay, const struct rotation *learned);

/* These are for struct client_options. */
void rotation_relay_learn(const struct rotation_relay *relay, const struct rotation *learned);
bool rotation_relay_is_at(const struct rotation_relay *relay, const struct location *location,
                          const struct flow *flow);

/* For struct server_options. */
void rotation_relay_receipt(struct runtime *runtime, const char *client, uint32_t id, bool stored);
