/* Builds control records, and sends path validation messages and alerts. Control records belong to
 * the outermost layer, can go to any path, and are never retransmitted. */
#include "dtlsvpn/tunnel/connection.h"

uint8_t *connection_begin_control(struct connection *connection, struct path *path,
                                  size_t content_size)
{
    const struct stack *stack = connection->keys.sending;
    size_t size = content_size + stack_overhead(stack, 1);
    if (path_spend(path, size))
        return outbox_reserve(connection->io->outbox, size) + stack_headroom(stack, 1);
    count_drop(connection->io, DROP_UNVERIFIED_ADDRESS);
    return NULL;
}

void connection_finish_control(struct connection *connection, const struct path *path, uint8_t type,
                               struct span content)
{
    struct stack *stack = connection->keys.sending;
    size_t size =
        stack_encrypt(stack, 1, type, content.data - stack_headroom(stack, 1), content.size);
    if (size > 0)
        outbox_commit(connection->io->outbox, &path->flow, size, (struct send_options){0});
}

void connection_send_routability(struct connection *connection, struct path *path, uint8_t type,
                                 uint64_t cookie)
{
    struct span content = {connection_begin_control(connection, path, ROUTABILITY_SIZE),
                           ROUTABILITY_SIZE};
    if (!content.data)
        return;
    struct writer writer = writer_of(content.data, content.size);
    routability_write(&writer, &(struct routability){type, cookie});
    connection_finish_control(connection, path, CONTENT_ROUTABILITY, content);
}

void connection_send_alert(struct connection *connection, enum alert alert)
{
    const uint8_t content[ALERT_SIZE] = {alert == ALERT_CLOSE_NOTIFY ? ALERT_WARNING : ALERT_FATAL,
                                         (uint8_t)alert};
    if (connection->path)
        stack_send(connection->keys.sending, 1, CONTENT_ALERT,
                   (struct bytes){content, sizeof content}, connection->io,
                   &connection->path->flow);
}

/* RFC 5246, 7.2.1. Our own ends do not stay to listen. */
void connection_answer_close(struct connection *connection, uint8_t alert)
{
    if (alert == ALERT_CLOSE_NOTIFY && !connection_is_ours(connection))
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
}
