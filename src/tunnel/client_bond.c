/* Keeps a client's bond up to date, and the server's copy of it. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"

void client_start_bond(struct client *client)
{
    client->failover.bonding =
        client->options.multipath != MULTIPATH_FAILOVER && connection_has_acks(&client->connection);
    client->bond.paths.mode = client->options.multipath;
    client->bond.list.mode = MULTIPATH_FAILOVER; /* so the next update counts as a change */
}

void client_update_bond(struct client *client, usec_t now)
{
    struct client_bond *bond = &client->bond;
    if (client->options.multipath == MULTIPATH_FAILOVER)
        return;
    bond_select(&client->failover, &bond->paths, now);
    if (!client->failover.bonding || !bond_list_update(&bond->list, &bond->paths))
        return;
    connection_set_bond(&client->connection, &bond->paths, now);
    bond->send_at = now;
    bond->sent = 0;
}

/* On every path, since the one that has changed may be the active one. */
usec_t client_announce_bond(struct client *client, usec_t now)
{
    struct client_bond *bond = &client->bond;
    if (!client->failover.bonding || bond->paths.count == 0)
        return NEVER;
    if (now < bond->send_at)
        return bond->send_at;
    usec_t timeout = NEVER;
    for (size_t i = 0; i < bond->paths.count; i++) {
        connection_send_message(&client->connection, bond->paths.paths[i],
                                &(struct message){MESSAGE_BOND, .bond = bond->list});
        timeout = earlier(timeout, rtt_timeout(&bond->paths.paths[i]->rtt));
    }
    return bond->send_at = now + backoff(timeout, bond->sent++, BOND_RETRY_MAX);
}

void client_hurry_bond(struct client *client, usec_t now)
{
    struct client_bond *bond = &client->bond;
    if (bond->send_at != NEVER && bond->sent > 1) {
        bond->send_at = now;
        bond->sent = 0;
    }
}

void client_handle_bond_ack(struct client *client, const struct message *message)
{
    if (message->type != MESSAGE_BOND_ACK)
        count_drop(client->io, DROP_UNEXPECTED);
    else if (message->bond.serial == client->bond.list.serial)
        client->bond.send_at = NEVER;
}
