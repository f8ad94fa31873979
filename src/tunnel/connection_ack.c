/* Sends the acks of all number spaces, and takes in the peer's. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"

bool connection_owe_ack(struct connection *connection, struct number_space *space,
                        uint64_t sequence, bool in_order, usec_t now)
{
    if (!space->acks && (space->acks = calloc(1, sizeof *space->acks)) == NULL)
        return false;
    ack_tracker_add(space->acks, sequence, in_order, now);
    usec_t rtt = connection->path ? connection->path->rtt.least : 0;
    connection->ack_due = earlier(connection->ack_due, ack_tracker_due(space->acks, rtt));
    return true;
}

/* A link's way back often stalls while its way out works. So an ack also takes the quickest other
 * path that is in use anyway. */
static struct path *second_path(const struct path_set *bond, const struct path *first, usec_t now)
{
    struct path *found = NULL;
    for (size_t i = 0; bond && i < bond->count; i++) {
        struct path *each = bond->paths[i];
        if (each != first && now - each->bulk_heard_at < PATH_IN_USE_TIME &&
            (!found || each->rtt.smoothed < found->rtt.smoothed))
            found = each;
    }
    return found;
}

/* With NULL for `only`, on the paths that carry the data. */
static void send_ack(struct connection *connection, struct number_space *space, struct path *only,
                     usec_t now)
{
    struct message message = {MESSAGE_ACK, .ack.space = number_space_receiving_name(space)};
    ack_tracker_write(space->acks, space->window, &message.ack, now);
    struct path *first = only ?: connection_bonded_path_of(connection, space) ?: connection->path;
    struct path *second = only ? NULL : second_path(connection->bond, first, now);
    if (first)
        connection_send_message(connection, first, &message);
    if (second)
        connection_send_message(connection, second, &message);
}

/* The oldest keys go first, or the last packets under them would seem to have been overtaken. */
static void send_acks(struct connection *connection, bool again, struct path *only, usec_t now)
{
    connection->ack_due = NEVER;
    for (size_t i = 0; i < connection->keys.count; i++) {
        struct number_space *space = &connection->keys.stacks[i]->spaces.first;
        for (; space; space = space->next) {
            const struct ack_tracker *acks = space->acks;
            if (acks &&
                (acks->waiting > 0 || (again && now - acks->largest_at < BUFFERS_IDLE_TIME)))
                send_ack(connection, space, only, now);
        }
    }
}

void connection_send_acks(struct connection *connection, bool again, usec_t now)
{
    send_acks(connection, again, NULL, now);
}

void connection_repeat_acks_on(struct connection *connection, struct path *path, usec_t now)
{
    send_acks(connection, true, path, now);
}

/* An ack for a space that has expired is merely late. */
static bool is_plausible(const struct keyring *keys, const struct ack *ack)
{
    for (size_t i = 0; i < keys->count; i++)
        for (const struct number_space *each = &keys->stacks[i]->spaces.first; each;
             each = each->next)
            if (number_space_sending_name(each) == ack->space)
                return ack->largest < number_space_sent_end(each);
    return true;
}

bool connection_handle_ack(struct connection *connection, const struct ack *ack, struct path *from,
                           usec_t now)
{
    if (!is_plausible(&connection->keys, ack))
        return false;
    const struct subflow *subflow =
        connection->scheduler ? scheduler_ack(connection->scheduler, ack, from, now) : NULL;
    if (subflow && subflow->path) {
        if (subflow->path != connection->express)
            liveness_acked(&connection->liveness, subflow->flight.bytes > 0, now);
        if (from == subflow->path)
            path_confirm(from, now);
    }
    return true;
}
