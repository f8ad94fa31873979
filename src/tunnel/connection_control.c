/* Sends the tunnel's own messages, path validation messages and alerts. None waits in a queue or is
 * retransmitted: whoever needs an answer asks again. Each buffer has a byte for the record's type.
 */
#include "dtlsvpn/tunnel/connection.h"

#include <assert.h>

static void send_message(struct connection *connection, struct path *path, size_t depth,
                         const struct message *message)
{
    uint8_t memory[MESSAGE_SIZE_MAX + 1];
    struct writer writer = writer_of(memory, MESSAGE_SIZE_MAX);
    message_write(&writer, message);
    assert(!writer.failed);
    connection_send_record(connection, path, depth, CONTENT_DATA,
                           (struct span){memory, writer.size}, (struct send_options){0});
}

void connection_send_message(struct connection *connection, struct path *path,
                             const struct message *message)
{
    send_message(connection, path, 1, message);
}

void connection_send_settings(struct connection *connection, enum message_type type,
                              const struct chunk *chunk)
{
    send_message(connection, connection->path, connection->keys.sending->depth,
                 &(struct message){.type = (uint8_t)type, .chunk = *chunk});
}

void connection_send_notice(struct connection *connection, enum message_type type)
{
    send_message(connection, connection->path, connection->keys.sending->depth,
                 &(struct message){.type = (uint8_t)type});
}

void connection_send_routability(struct connection *connection, struct path *path, uint8_t type,
                                 uint64_t cookie)
{
    uint8_t memory[ROUTABILITY_SIZE + 1];
    struct writer writer = writer_of(memory, ROUTABILITY_SIZE);
    routability_write(&writer, &(struct routability){type, cookie});
    connection_send_record(connection, path, 1, CONTENT_ROUTABILITY,
                           (struct span){memory, writer.size}, (struct send_options){0});
}

void connection_send_alert(struct connection *connection, enum alert alert)
{
    uint8_t memory[ALERT_SIZE + 1] = {alert == ALERT_CLOSE_NOTIFY ? ALERT_WARNING : ALERT_FATAL,
                                      (uint8_t)alert};
    if (connection->path)
        connection_send_record(connection, connection->path, 1, CONTENT_ALERT,
                               (struct span){memory, ALERT_SIZE}, (struct send_options){0});
}

/* RFC 5246, 7.2.1. Our own ends do not stay to listen. */
void connection_answer_close(struct connection *connection, uint8_t alert)
{
    if (alert == ALERT_CLOSE_NOTIFY && !connection_is_ours(connection))
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
}
