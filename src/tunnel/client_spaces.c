/* Gives each of a client's paths its number space, and keeps the server's window ahead of them.
 *
 * Sockets that get no answer use up spaces which the server never hears of. So it is told of them
 * over a path that works. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"

static bool works(const struct candidate *candidate)
{
    return candidate && candidate->present && candidate->spec.carrier &&
           candidate->path.misses == 0 && candidate->path.confirmed_at > 0;
}

static struct candidate *working_path(struct failover *failover)
{
    if (works(failover->active))
        return failover->active;
    struct candidate *best = NULL;
    for (struct candidate *each = failover->candidates; each < failover->candidates + PATHS_MAX;
         each++)
        if (works(each) && (!best || each->order < best->order))
            best = each;
    return best;
}

static usec_t announce(struct client *client, usec_t now)
{
    struct client_spaces *told = &client->spaces;
    const struct stack *stack = client->connection.keys.sending;
    const struct number_spaces *pool = &stack->spaces;
    if (pool->highest - pool->highest_heard < NUMBER_SPACES_AHEAD / 2) {
        *told = (struct client_spaces){0};
        return NEVER;
    }
    struct candidate *via = working_path(&client->failover);
    if (!via || via->path.space.generation != stack->generation)
        return NEVER;
    if (told->highest != pool->highest || told->path != via->path.id)
        *told = (struct client_spaces){.highest = pool->highest, .path = via->path.id};
    if (now >= told->send_at) {
        connection_send_message(&client->connection, &via->path,
                                &(struct message){MESSAGE_SPACES, .highest_space = pool->highest});
        told->send_at =
            now + backoff(rtt_timeout(&via->path.rtt), told->sent++, client->options.keepalive);
    }
    return told->send_at;
}

/* A standby gets its space before it has anything to send, for by then the active path may be dead.
 */
usec_t client_advance_spaces(struct client *client, usec_t now)
{
    struct failover *failover = &client->failover;
    if (!connection_has_acks(&client->connection))
        return NEVER;
    for (struct candidate *each = failover->candidates; each < failover->candidates + PATHS_MAX;
         each++)
        if (each->present && each->spec.carrier)
            connection_assign_space(&client->connection, &each->path);
    return announce(client, now);
}

void client_handle_spaces_ack(struct client *client, struct number_spaces *pool,
                              const struct message *message)
{
    if (message->type == MESSAGE_SPACES_ACK && message->highest_space <= pool->highest)
        number_spaces_advance(pool, message->highest_space);
    else
        count_drop(client->io, DROP_UNEXPECTED);
}
