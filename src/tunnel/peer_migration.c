/* Carries out path validation on a server: sends the challenges that path/path_validation.c asks
 * for, and moves the data to the address that wins. */
#include "peer.h"

#include "dtlsvpn/base/timers.h"

void peer_follow_validation(struct peer *peer, usec_t now)
{
    struct path_validation *validation = &peer->validation;
    struct path *from = peer->connection.path;
    struct path *to = &validation->active->path;
    bool forced = validation->forced && to->id == validation->chosen_path;
    bool within_bond = connection_is_bonded_on(&peer->connection, to);
    peer_update_bond(peer, now);
    const struct path *express = peer->connection.express;
    const struct client_address *holder =
        express ? path_validation_find(validation, &express->flow) : NULL;
    if (holder && (holder->closed || !holder->bound))
        connection_set_express(&peer->connection, NULL, now);
    if (from == to && !forced)
        return;
    bool rebound = from->id == to->id || from->id == 0;
    validation->forced &= !forced;
    to->misses = from->misses; /* a claim is no proof that it hears us there */
    peer_move(peer, forced || rebound, now);
    if (from == to || within_bond || !peer_is_tunnel(peer))
        return;

    struct path_view left = path_view_of(from, NULL, PATH_STANDBY);
    usec_t since = rebound ? validation->active->check.started_at : validation->switched_at;
    peer->account->state.counts.handovers++;
    peer_notify(peer, (struct event){.kind = EVENT_HANDOVER,
                                     .from = &left,
                                     .cause = rebound ? CAUSE_NEW_ADDRESS : CAUSE_CLIENT_CHOICE,
                                     .verification = now - since});
}

/* Starts new checks if the data does not seem to arrive. Returns when to look again. */
static usec_t check_delivery(struct peer *peer, usec_t now)
{
    const struct connection *connection = &peer->connection;
    if (!connection_has_acks(connection) && connection->tx_bytes != peer->rechecked_bytes) {
        peer->rechecked_bytes = connection->tx_bytes;
        path_validation_recheck_active(&peer->validation, now);
    }
    usec_t since = connection->liveness.unconfirmed_since;
    usec_t overdue_at =
        since == NEVER ? NEVER : since + ACK_DELAY + 2 * rtt_timeout(&connection->path->rtt);
    if (now < overdue_at && connection->path->misses == 0)
        return overdue_at;
    path_validation_retry_claims(&peer->validation, peer->validation.chosen_path, now);
    return NEVER;
}

/* The same for each path of a bond, where the others' acks hide it from the connection. */
static void check_bonded_delivery(struct peer *peer, usec_t now)
{
    const struct scheduler *scheduler = peer->connection.scheduler;
    for (size_t i = 0; peer->bond && scheduler && i < scheduler->selection.count; i++) {
        const struct subflow *each = scheduler->selection.subflows[i];
        if (each->probes > 0)
            path_validation_retry_claims(&peer->validation, each->path->id, now);
    }
}

usec_t peer_advance_validation(struct peer *peer, usec_t now)
{
    struct connection *connection = &peer->connection;
    usec_t deadline = check_delivery(peer, now);
    check_bonded_delivery(peer, now);
    for (;;) {
        uint64_t cookie;
        struct client_address *address = path_validation_next_challenge(
            &peer->validation, &connection->io->random, &cookie, now);
        if (!address)
            break;
        connection_send_routability(connection, &address->path, PATH_CHALLENGE, cookie);
    }
    peer_follow_validation(peer, now);
    return earlier(deadline, path_validation_deadline(&peer->validation));
}
