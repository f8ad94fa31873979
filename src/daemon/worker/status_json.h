/* Status and events as JSON: doc/status.md. */
#pragma once

#include "data_threads.h"
#include "health.h"
#include "path_offers.h"
#include "portal_watch.h"

#include "daemon/client_table.h"
#include "daemon/ipc_nat64.h"

#include "dtlsvpn/base/kill_switch.h"
#include "dtlsvpn/tunnel/client.h"
#include "dtlsvpn/tunnel/server.h"

#include <jansson.h>

/* All that a status is made from. */
struct status_source {
    const struct server *server; /* one of these two */
    const struct client *client;
    const char *profile;
    const char *interface;
    const struct drops *drops;
    uint64_t tun_overflows;
    struct data_threads *threads; /* a server's, or NULL */
    uint8_t node;
    bool draining;
    const struct packed_clients *clients; /* with what earlier runs of a server have seen */
    const struct health *health;

    /* What a client's tunnel does not know about its host */
    const char *problem; /* if not NULL, replaces the tunnel's own */
    const struct quota_meter *quotas;
    const struct path_offers *offers;
    const struct nat64_views *nat64;
    const struct portal_watch *portals;
    bool full_tunnel;
    enum kill_switch kill_switch;
    json_t *host;     /* as the supervisor describes it, or NULL */
    bool configuring; /* the supervisor is applying the server's settings */
    bool configured;  /* it has finished doing so at least once */
};

/* How far a status has been written. Starts zeroed. */
struct status_cursor {
    char last_peer[PEER_NAME_MAX + 1];
    bool ended;
};

/* Both return text to free, or NULL without memory. */

/* The status line comes in parts, since that of thousands of clients would hold up their data. */
char *status_json_next_part(const struct status_source *source, struct status_cursor *cursor,
                            usec_t now);
/* Without a newline. */
char *status_json_event(const struct event *event);
