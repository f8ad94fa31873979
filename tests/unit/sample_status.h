/* Statuses as a daemon gives them, and a history that is fed with them. */
#pragma once

#include "cmd/dtlsvpn/history.h"
#include "suite.h"

/* `link` is NULL on a server. The path has received a tenth of what it has sent. */
static inline json_t *sample_path(const char *link, const char *remote, const char *state,
                                  json_int_t tx_bytes)
{
    return json_pack("{ss? ss ss ss sI sI sf sf}", "interface", link, "local", "192.0.2.1:4000",
                     "remote", remote, "state", state, "tx_bytes", tx_bytes, "rx_bytes",
                     tx_bytes / 10, "rtt_ms", 40.0, "loss", 0.0);
}

static inline json_t *sample_status(const char *role)
{
    return json_pack("{ss ss s[]}", "role", role, "interface", "dtlsvpn0", "peers");
}

/* Returns the peer, which has no paths yet. */
static inline json_t *add_peer(json_t *status, const char *name, const char *state,
                               json_int_t tx_bytes)
{
    json_t *peer = json_pack("{ss ss sI sI s[]}", "name", name, "state", state, "tx_bytes",
                             tx_bytes, "rx_bytes", (json_int_t)0, "paths");
    json_array_append_new(json_object_get(status, "peers"), peer);
    return peer;
}

/* Returns the path. */
static inline json_t *add_path(json_t *peer, json_t *path)
{
    json_array_append_new(json_object_get(peer, "paths"), path);
    return path;
}

/* Takes the status over. It may be NULL. */
static inline void feed(struct history *history, json_t *status, usec_t after)
{
    ck_assert(history_add(history, status, history->sampled_at + after));
    json_decref(status);
}
