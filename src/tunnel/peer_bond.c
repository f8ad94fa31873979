/* Follows a client's list of bonded paths. Data goes only to addresses that path validation has
 * bound, whatever the list says. */
#include "peer.h"

#include <stdlib.h>

void peer_handle_bond(struct peer *peer, struct client_address *from, const struct message *message)
{
    if (message->type != MESSAGE_BOND) {
        count_drop(peer->core->io, DROP_UNEXPECTED);
        return;
    }
    bool is_new = !peer->bond || (int16_t)(message->bond.serial - peer->bond->list.serial) > 0;
    if (!peer->bond && (peer->bond = calloc(1, sizeof *peer->bond)) == NULL)
        return; /* the client asks again */
    if (is_new)
        peer->bond->list = message->bond;
    struct message ack = {MESSAGE_BOND_ACK, .bond = {message->bond.serial, message->bond.mode}};
    if (from)
        connection_send_message(&peer->connection, &from->path, &ack);
}

static bool are_equal(const struct path_set *a, const struct path_set *b)
{
    bool equal = a->mode == b->mode && a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = a->paths[i] == b->paths[i];
    return equal;
}

void peer_update_bond(struct peer *peer, usec_t now)
{
    struct peer_bond *bond = peer->bond;
    if (!bond)
        return;
    struct path_set paths = {.mode = bond->list.mode};
    for (size_t i = 0; i < bond->list.count; i++) {
        struct client_address *bound = path_validation_bound(&peer->validation, bond->list.ids[i]);
        if (bound && !path_set_has(&paths, &bound->path))
            paths.paths[paths.count++] = &bound->path;
    }
    if (paths.count == 0)
        paths.paths[paths.count++] = &peer->validation.active->path;
    if (are_equal(&paths, &bond->paths))
        return;
    bond->paths = paths;
    connection_set_bond(&peer->connection, &bond->paths, now);
}
