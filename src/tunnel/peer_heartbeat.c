/* When a server sends heartbeats and probes to a client, and when it calls it stalled. */
#include "peer.h"

#include "dtlsvpn/base/timers.h"

/* The client's keep-alives serve both ends, so the server waits a quarter longer. */
static usec_t next_heartbeat(const struct peer *peer, const struct path *path, usec_t now)
{
    const struct connection *connection = &peer->connection;
    usec_t keepalive = peer->core->keepalive;
    usec_t requested_at = path->heartbeats.requested_at;
    if (path->answer_due != NEVER)
        return path->answer_due;
    if (path->misses > 0) {
        bool gone = path->misses >= PATH_MISSES_MAX && connection->heard_at <= requested_at;
        return requested_at +
               backoff(SERVER_HEARTBEAT_RETRY, gone ? path->misses - 1 : 0, keepalive);
    }
    if (peer->stalled || (peer_is_tunnel(peer) && path->rtt.smoothed == 0 && requested_at == 0))
        return now;
    usec_t at =
        connection->heard_at + earlier(keepalive + keepalive / 4, peer->core->peer_timeout / 2);
    /* Without acks, nothing else shows that the client hears us. */
    if (peer_is_tunnel(peer) && !connection_is_ours(connection))
        return earlier(at, later(path->confirmed_at, requested_at) + keepalive + keepalive / 4);
    if (liveness_wants_sample(&connection->liveness))
        at = earlier(at, requested_at + SERVER_RTT_SAMPLE_INTERVAL);
    usec_t suspect_at = liveness_suspect_at(&connection->liveness, rtt_timeout(&path->rtt));
    return suspect_at == NEVER
               ? at
               : earlier(at, later(suspect_at, requested_at) + SERVER_HEARTBEAT_RETRY);
}

/* Only an answer ends a stall. The way to the client may be dead while its records still come, and
 * its acks may be of data from before. */
static void update_stalled(struct peer *peer, const struct path *path)
{
    bool stalled = path->misses >= PATH_MISSES_MAX || (peer->stalled && path->streak == 0);
    if (stalled != peer->stalled)
        peer_notify(peer, (struct event){.kind = stalled ? EVENT_STALLED : EVENT_RESUMED});
    peer->stalled = stalled;
}

/* A path has its ceiling once a heartbeat has told its id and link MTU. */
static usec_t search_mtus(struct connection *connection, usec_t now)
{
    struct path_set set = connection_data_paths(connection);
    usec_t deadline = NEVER;
    for (size_t i = 0; i < set.count; i++)
        if (set.paths[i]->id != 0)
            deadline = earlier(deadline, connection_search_mtu(connection, set.paths[i],
                                                               (struct heartbeat_payload){0}, now));
    return deadline;
}

/* The loss of a NAT probe is no miss: the client is waiting for it, and speaks up by itself. */
static usec_t send_nat_probes(struct connection *connection, usec_t now)
{
    struct path_set set = connection_data_paths(connection);
    usec_t deadline = NEVER;
    for (size_t i = 0; i < set.count; i++) {
        struct path *path = set.paths[i];
        if (path->nat_probe_after == 0 || path->answer_due != NEVER)
            continue;
        usec_t at = path_quiet_since(path) + path->nat_probe_after;
        if (now < at) {
            deadline = earlier(deadline, at);
            continue;
        }
        connection_send_heartbeat(connection, path,
                                  (struct heartbeat_payload){.nat_silence = path->nat_probe_after},
                                  now);
        path->answer_due = NEVER;
        path->nat_probe_after = 0;
    }
    return deadline;
}

usec_t peer_advance_heartbeats(struct peer *peer, usec_t now)
{
    struct connection *connection = &peer->connection;
    struct path *path = connection->path;
    if (!connection->features.peer_answers)
        return NEVER;
    path_expire(path, now);
    update_stalled(peer, path);
    if (now >= next_heartbeat(peer, path, now))
        connection_send_heartbeat(connection, path, (struct heartbeat_payload){0}, now);
    usec_t deadline = next_heartbeat(peer, path, now);

    if (peer_is_tunnel(peer) && !peer->stalled)
        deadline = earlier(deadline, search_mtus(connection, now));
    deadline = earlier(deadline, send_nat_probes(connection, now));
    if (path->mtu.settled && path->mtu.mtu != peer->reported_mtu) {
        peer->reported_mtu = path->mtu.mtu;
        peer_notify(peer, (struct event){.kind = EVENT_PATH_MTU});
    }
    if (path_take_gso_event(path))
        peer_notify(peer, (struct event){.kind = EVENT_OFFLOAD_OFF});
    return deadline;
}
