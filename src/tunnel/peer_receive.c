/* What a guest does with each record, and with the address that it came from. */
#include "guest.h"

#include "access.h"
#include "crl_transfer.h"

#include "dtlsvpn/packet/ip.h"

/* If the old client has merely restarted, nobody is there to hear this. */
static void replace(struct guest *old, const struct guest *successor)
{
    struct connection *connection = &old->connection;
    if (!connection_is_ours(connection))
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
    else if (connection->features.instance != successor->connection.features.instance)
        connection_send_replaced(connection);
    guest_end(old, "a newer connection with the same key takes its place");
}

/* A later handshake replaces an earlier one, never the reverse. */
static bool adopt(struct guest *guest)
{
    struct standing *standing = &guest->member->standing;
    if (standing->tunnel == guest)
        return true;
    if (guest->serial < standing->newest_adopted) {
        host_drop(guest->house->host, DROP_UNEXPECTED);
        guest->outdated = true;
        return false;
    }
    if (standing->tunnel)
        replace(standing->tunnel, guest);
    standing->tunnel = guest;
    standing->newest_adopted = guest->serial;
    standing->counts.handshakes++;
    guest_notify(guest, (struct event){.kind = EVENT_CONNECTED});
    return true;
}

/* Between clients the server is a switch, so the setting holds whether or not its host forwards. */
static void pass_on(const struct guest *guest, const struct arrival *arrival,
                    const struct ip_address *destination, usec_t now)
{
    const struct house *house = guest->house;
    struct member *to = roster_owner(&house->roster, destination);
    if (!to)
        house->host->deliver(house->host->context, arrival->packet, arrival->fleeting);
    else if (to == guest->member) /* it could go round for ever */
        host_drop(house->host, DROP_NO_ROUTE);
    else if (house->roster.client_to_client)
        house_send(house, to, span_bytes(arrival->packet), &(struct offload){0}, now);
    else
        host_drop(house->host, DROP_CLIENT_TO_CLIENT);
}

static void take_packet(struct guest *guest, const struct arrival *arrival, uint8_t ecn, usec_t now)
{
    struct ip_ends ends;
    if (!ip_read_ends(span_bytes(arrival->packet), &ends))
        host_drop(guest->house->host, DROP_BAD_PACKET);
    else if (roster_owner(&guest->house->roster, &ends.source) != guest->member)
        host_drop(guest->house->host, DROP_SPOOFED_SOURCE);
    else if (adopt(guest) && connection_admit(&guest->connection, arrival->packet, ecn) &&
             access_admit(guest, span_bytes(arrival->packet), now))
        pass_on(guest, arrival, &ends.destination, now);
}

static void take_settings_request(struct guest *guest, const struct message *message, usec_t now)
{
    if (!adopt(guest))
        return;
    const struct member *member = guest->member;
    const struct chunk *had = &message->chunk;
    bool current =
        had->generation == member->standing.generation && had->offset <= member->settings.size;
    guest->has_settings = true;
    guest->generation = current && had->offset == member->settings.size
                            ? had->generation
                            : member->standing.generation - 1;
    guest->pushes = 0;
    guest_send_settings(guest, current ? had->offset : 0, now);
    if (guest->generation == member->standing.generation)
        guest->push_at = 0;
}

static void take_message(struct guest *guest, const struct message *message, usec_t now)
{
    if (message->type == MESSAGE_SETTINGS_WANTED)
        take_settings_request(guest, message, now);
    else if (message->type != MESSAGE_CRL_WANTED ||
             !crl_send_chunk(&guest->connection, &guest->house->layers, &message->chunk, now))
        host_drop(guest->house->host, DROP_UNEXPECTED);
}

static bool read_note(const struct guest *guest, const struct arrival *arrival, struct note *note)
{
    return arrival->kind == ARRIVAL_REQUEST && connection_is_ours(&guest->connection) &&
           note_read(arrival->payload, note) && note->path != 0;
}

/* If this was a raced copy, the real request has been dropped as a replay. So the path's own
 * address gets the answer too. */
static void answer_request(struct guest *guest, struct binding *from, const struct arrival *arrival)
{
    struct note note;
    bool named = read_note(guest, arrival, &note);
    if (!named || bindings_may_answer(&guest->bindings, from, &note))
        connection_answer(&guest->connection, &from->path, arrival->payload);
    struct binding *bound = named ? bindings_bound(&guest->bindings, note.path) : NULL;
    if (bound && bound != from)
        connection_answer(&guest->connection, &bound->path, arrival->payload);
}

/* A challenge that others have overtaken claims no path, but is still owed its response. */
static void answer_challenge(struct guest *guest, struct binding *from, const struct flow *flow,
                             const struct record *record, uint64_t cookie, usec_t now)
{
    struct path unknown = {.flow = *flow};
    path_heard(&unknown, record->whole.size, now);
    connection_send_routability(&guest->connection, from ? &from->path : &unknown, PATH_RESPONSE,
                                cookie);
}

/* Finds or makes the binding for the record's address, if the record may speak for one. */
static struct binding *locate(struct guest *guest, struct binding *known, const struct flow *flow,
                              const struct arrival *arrival, usec_t now)
{
    struct note note;
    bool named = read_note(guest, arrival, &note);
    bool answers =
        arrival->kind == ARRIVAL_ROUTABILITY && arrival->routability.type != PATH_CHALLENGE;
    if (!named && (!arrival->newest || answers))
        return known;

    struct binding *binding = known;
    if (named || known != guest->bindings.active)
        binding = bindings_claim(&guest->bindings, flow, named ? &note : NULL, now);
    else if (arrival->kind != ARRIVAL_ANSWER)
        guest->bindings.latest = known;
    if (!guest->bindings.can_verify)
        guest->connection.mirror =
            binding && binding != guest->bindings.active ? &binding->path : NULL;
    return binding;
}

void guest_follow(struct guest *guest, usec_t now)
{
    struct bindings *bindings = &guest->bindings;
    struct path *from = guest->connection.path;
    struct path *to = &bindings->active->path;
    bool forced = bindings->forced && to->id == bindings->wanted;
    if (from == to && !forced)
        return;
    bool rebound = from->id == to->id || from->id == 0;
    bindings->forced &= !forced;
    if (!connection_is_ours(&guest->connection)) /* no reports: presume that the rest arrived */
        resend_log_forget(&guest->connection.log,
                          bindings->active->check.started_at - rtt_timeout(&from->rtt));
    to->misses = from->misses; /* the client's word is no proof that it hears us there */
    guest_move(guest, forced || rebound, now);
    if (from == to || !guest_is_tunnel(guest))
        return;

    struct path_view left = path_view_of(from, NULL, PATH_STANDBY);
    usec_t since = rebound ? bindings->active->check.started_at : bindings->switched_at;
    guest->member->standing.counts.handovers++;
    guest_notify(guest, (struct event){.kind = EVENT_HANDOVER,
                                       .from = &left,
                                       .cause = rebound ? CAUSE_NEW_ADDRESS : CAUSE_CLIENT_CHOICE,
                                       .verification = now - since});
}

void guest_receive(struct guest *guest, struct stack *stack, const struct flow *flow,
                   const struct record *record, uint8_t ecn, usec_t now)
{
    struct connection *connection = &guest->connection;
    struct binding *from = bindings_find(&guest->bindings, flow);
    struct arrival arrival;
    if (!connection_receive(connection, stack, record, from ? &from->path : NULL, &arrival, now))
        return;
    if (arrival.kind == ARRIVAL_CLOSE) {
        connection_answer_close(connection, arrival.alert);
        guest_end(guest, "the client has closed the connection");
        return;
    }
    if (arrival.new_keys) {
        guest->member->standing.newest_adopted = guest->serial;
        guest->member->standing.counts.handshakes++;
        guest_notify(guest, (struct event){.kind = EVENT_KEYS_RENEWED});
    }
    from = locate(guest, from, flow, &arrival, now);
    if (from)
        path_heard(&from->path, record->whole.size, now);

    if (arrival.kind == ARRIVAL_PACKET)
        take_packet(guest, &arrival, ecn, now);
    else if (arrival.kind == ARRIVAL_SETTINGS)
        take_message(guest, &arrival.message, now);
    else if (arrival.kind == ARRIVAL_REQUEST && from)
        answer_request(guest, from, &arrival);
    else if (arrival.kind == ARRIVAL_ANSWER)
        connection_take_answer(connection, connection->path, &arrival.echo, now);
    else if (arrival.kind == ARRIVAL_ROUTABILITY && arrival.routability.type == PATH_CHALLENGE)
        answer_challenge(guest, from, flow, record, arrival.routability.cookie, now);
    else if (arrival.kind == ARRIVAL_REPLACED ||
             (arrival.kind == ARRIVAL_ROUTABILITY &&
              !bindings_answer(&guest->bindings, &arrival.routability, now)))
        host_drop(guest->house->host, DROP_UNEXPECTED);
    guest_follow(guest, now);
    guest_wake(guest);
}
