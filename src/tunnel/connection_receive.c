/* The way in: opens a record in place, deals with what both ends treat alike, and sorts the rest
 * for the owner. Nothing here answers the peer, but for a repeat of the handshake's last flight. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/packet/ecn.h"

/* One record on its way through. */
struct intake {
    struct connection *connection;
    struct stack *stack;
    struct path *from;
    struct arrival *arrival;
    usec_t now;
    struct span reassembled;
};

static void reject(const struct intake *intake, enum drop reason)
{
    intake->arrival->kind = ARRIVAL_HANDLED;
    host_drop(intake->connection->host, reason);
}

static void check_large_record(struct connection *connection, const struct report *report)
{
    if (!connection->path || connection->large.size == 0 || connection->large.mark >= report->end)
        return;
    uint64_t age = report->end - 1 - connection->large.mark;
    connection->large.overtaken = true;
    if (age < 64 && report->latest >> age & 1) {
        mtu_search_confirmed(&connection->path->mtu);
        connection->large.size = 0;
    }
}

static void take_report(const struct intake *intake, struct report *report)
{
    struct connection *connection = intake->connection;
    if (report->end > intake->stack->sessions[0]->next_sequence) {
        reject(intake, DROP_BAD_MESSAGE);
        return;
    }
    report->end += intake->stack->first_mark;
    resend_log_confirm(&connection->log, report->end, report->latest, intake->now);
    check_large_record(connection, report);
    for (size_t i = 0; i < COUNT_OF(connection->train_watches); i++)
        train_watch_report(&connection->train_watches[i], report);
    if (delivery_read_report(&connection->delivery, report, intake->now) && intake->from &&
        intake->from == connection->path)
        path_proved(intake->from, intake->now);
}

static void take_message(struct intake *intake, const struct opened *opened)
{
    struct connection *connection = intake->connection;
    struct arrival *arrival = intake->arrival;
    struct message *message = &arrival->message;
    if (!connection_is_ours(connection) ||
        !message_read(span_bytes(opened->plaintext.content), message)) {
        reject(intake, DROP_BAD_MESSAGE);
    } else if (message->type == MESSAGE_REPORT) {
        take_report(intake, &message->report);
    } else if (message->type == MESSAGE_PIECE) {
        if (arrival->fleeting || !reassembly_add(&connection->reassembly, &message->piece,
                                                 &intake->reassembled, intake->now))
            reject(intake, DROP_BAD_MESSAGE);
    } else if (opened->depth < intake->stack->depth) {
        reject(intake, DROP_UNEXPECTED);
    } else if (message->type == MESSAGE_REPLACED) {
        arrival->kind = ARRIVAL_REPLACED;
    } else {
        arrival->kind = ARRIVAL_SETTINGS;
        delivery_arrived(&connection->delivery, intake->now);
    }
}

static void take_data(struct intake *intake, const struct opened *opened)
{
    struct span content = opened->plaintext.content;
    if (content.size > 0 && content.data[0] >> 4 == DATA_MESSAGE) {
        take_message(intake, opened);
    } else if (opened->depth < intake->stack->depth) {
        reject(intake, DROP_UNEXPECTED); /* it lacks the protection of the inner layers */
    } else {
        intake->arrival->kind = ARRIVAL_PACKET;
        intake->arrival->packet = content;
        if (connection_is_ours(intake->connection))
            delivery_arrived(&intake->connection->delivery, intake->now);
    }
}

static void take_heartbeat(const struct intake *intake, struct bytes content)
{
    struct arrival *arrival = intake->arrival;
    struct heartbeat heartbeat;
    if (!heartbeat_read(content, &heartbeat)) {
        reject(intake, DROP_BAD_MESSAGE);
    } else if (heartbeat.type == HEARTBEAT_REQUEST) {
        arrival->kind = ARRIVAL_REQUEST;
        arrival->payload = heartbeat.payload;
    } else if (heartbeat.payload.size == NOTE_SIZE &&
               note_read(heartbeat.payload, &arrival->echo)) {
        arrival->kind = ARRIVAL_ANSWER;
    } else {
        reject(intake, DROP_UNEXPECTED);
    }
}

static void take_control(const struct intake *intake, const struct opened *opened)
{
    struct connection *connection = intake->connection;
    struct arrival *arrival = intake->arrival;
    struct bytes content = span_bytes(opened->plaintext.content);
    uint8_t type = opened->plaintext.type;
    if (type == CONTENT_HEARTBEAT) {
        take_heartbeat(intake, content);
    } else if (type == CONTENT_ROUTABILITY && routability_read(content, &arrival->routability)) {
        arrival->kind = ARRIVAL_ROUTABILITY;
    } else if (type == CONTENT_ALERT && content.size == ALERT_SIZE) {
        arrival->alert = content.data[1];
        if (content.data[0] != ALERT_WARNING || arrival->alert == ALERT_CLOSE_NOTIFY)
            arrival->kind = ARRIVAL_CLOSE;
    } else if (type == CONTENT_HANDSHAKE &&
               intake->stack->sessions[opened->depth - 1]->last_flight.records.size > 0) {
        stack_send_last_flight(intake->stack, opened->depth, connection->host,
                               &intake->stack->flow);
    } else {
        reject(intake, type == CONTENT_HANDSHAKE ? DROP_UNEXPECTED : DROP_BAD_MESSAGE);
    }
}

static bool take_record(struct intake *intake, const struct record *record)
{
    struct connection *connection = intake->connection;
    struct opened opened;
    enum drop reason;
    if (!stack_open(intake->stack, record, &opened, &reason)) {
        reject(intake, reason);
        return false;
    }
    /* A repeated Finished shows that the peer does not have these keys yet. */
    if (opened.plaintext.type != CONTENT_HANDSHAKE &&
        keyring_heard(&connection->keys, intake->stack, intake->now))
        intake->arrival->new_keys = true;
    if (opened.plaintext.type == CONTENT_DATA)
        take_data(intake, &opened);
    else if (!intake->arrival->fleeting)
        take_control(intake, &opened);
    else
        reject(intake, DROP_UNEXPECTED);
    return true;
}

static void take_reassembled(struct intake *intake)
{
    struct record record;
    size_t cid_size = intake->stack->sessions[0]->receiving.cid.size;
    intake->arrival->fleeting = true;
    intake->stack = record_read(&intake->reassembled, cid_size, &record)
                        ? keyring_find(&intake->connection->keys, record.header.cid)
                        : NULL;
    if (intake->stack)
        take_record(intake, &record);
    else
        reject(intake, DROP_BAD_MESSAGE);
}

bool connection_receive(struct connection *connection, struct stack *stack,
                        const struct record *record, struct path *from, struct arrival *arrival,
                        usec_t now)
{
    *arrival = (struct arrival){.kind = ARRIVAL_HANDLED};
    struct intake intake = {connection, stack, from, arrival, now, {0}};
    if (!take_record(&intake, record))
        return false;
    connection->heard_at = now;
    arrival->newest = stack == connection->keys.sending &&
                      record->header.sequence + 1 == stack->sessions[0]->received_end;
    if (intake.reassembled.size > 0)
        take_reassembled(&intake);
    return true;
}

bool connection_admit(struct connection *connection, struct span packet, uint8_t ecn)
{
    if (!ecn_carry_in(packet.data, ecn)) {
        host_drop(connection->host, DROP_CONGESTION);
        return false;
    }
    connection->rx_bytes += packet.size;
    return true;
}
