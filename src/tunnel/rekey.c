/* When keys are renewed, and how each end takes the new ones into its connection. */
#include "rekey.h"

#include "client_state.h"
#include "peer.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>

bool rekey_is_possible(const struct connection *connection, const struct features *features)
{
    return connection_is_ours(connection) &&
           features->tunnel_version == connection->features.tunnel_version;
}

usec_t rekey_client_due_at(const struct client *client)
{
    return client->keyed_at + client->options.rekey_interval;
}

bool rekey_client_is_due(const struct client *client, usec_t now)
{
    return now >= rekey_client_due_at(client) || client->server_changed_keys ||
           stack_key_usage(client->connection.keys.sending) != KEY_USAGE_LOW;
}

usec_t rekey_client_deadline(const struct client *client)
{
    return rekey_client_due_at(client) + REKEY_GRACE;
}

void rekey_client_add_keys(struct connection *connection, struct stack *stack, usec_t now)
{
    keyring_add(&connection->keys, stack, now);
    keyring_send_with(&connection->keys, stack);
    connection->heard_at = now;
}

/* A client that has been at another node since has begun a new connection there. */
bool rekey_server_matches(const struct stack *stack, const struct peer *tunnel)
{
    struct features features = stack_features(stack);
    return tunnel && rekey_is_possible(&tunnel->connection, &features) &&
           features.instance == tunnel->connection.features.instance &&
           features.former_node == stack_node(stack);
}

void rekey_server_add_keys(struct peer *peer, struct stack *stack, usec_t now)
{
    assert(peer_is_tunnel(peer));
    peer->serial = ++peer->core->handshakes;
    stack->owner = peer;
    keyring_add(&peer->connection.keys, stack, now);
    peer->connection.heard_at = now;
    peer_wake(peer);
}

void rekey_server_complete(struct peer *peer)
{
    peer->account->state.newest_tunnel_serial = peer->serial;
    peer->account->state.counts.handshakes++;
    peer_notify(peer, (struct event){.kind = EVENT_KEYS_RENEWED});
}
