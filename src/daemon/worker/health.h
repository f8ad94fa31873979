/* What the status says of the daemon itself: its version, reloads, refusals and certificates. */
#pragma once

#include "layer_contexts.h"

#include "daemon/ipc.h"

#include "dtlsvpn/tunnel/status.h"

#include <jansson.h>

struct health {
    enum role role;
    const struct layer_contexts *contexts;
    int64_t started_at; /* in Unix time */
    uint64_t failed_handshakes;
    bool reload_failed;
    bool restart_needed;
};

/* `contexts` outlives it. */
void health_start(struct health *health, enum role role, const struct layer_contexts *contexts);

void health_take_event(struct health *health, const struct event *event);
void health_take_reload(struct health *health, const struct ipc_reloaded *reload);

void health_add_to_status(const struct health *health, json_t *status);
