/* Renews a connection's keys without losing a packet.
 *
 *   1. When a rekey is due, the client's connector runs a new handshake on the active path.
 *   2. The server recognises the client's instance, and adds the keys to the existing connection.
 *   3. The client sends under the new keys at once, and the server once it has seen them in use.
 *   4. Each end's keyring keeps the old keys for OLD_KEYS_LIFETIME, to decrypt late records. */
#pragma once

#include "dtlsvpn/tunnel/connection.h"

struct client;
struct peer;

/* Whether keys with these features can continue the connection. Only our own ends can rekey. */
bool rekey_is_possible(const struct connection *connection, const struct features *features);

/* The client's half, while it is connected */

/* When `renew-keys` runs out. */
usec_t rekey_client_due_at(const struct client *client);
/* True from then on, and once the keys have reached half of their usage limit. */
bool rekey_client_is_due(const struct client *client, usec_t now);
/* When the client disconnects, if it has not rekeyed. */
usec_t rekey_client_deadline(const struct client *client);
/* Takes over the stack, and sends with it. */
void rekey_client_add_keys(struct connection *connection, struct stack *stack, usec_t now);

/* The server's half */

/* Whether a finished handshake is from the same run of the client as `tunnel`, which may be NULL.
 */
bool rekey_server_matches(const struct stack *stack, const struct peer *tunnel);
/* Takes over the stack, but goes on sending with the old keys. */
void rekey_server_add_keys(struct peer *peer, struct stack *stack, usec_t now);
/* The client has used the new keys. Counts and reports the rekey. */
void rekey_server_complete(struct peer *peer);
