/* Sends heartbeats and MTU probes, which are padded heartbeats, and handles their answers.
 *
 * multipath/heartbeat_schedule.c says when a client sends one, and peer_heartbeat.c when a server
 * does. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>

static void send_heartbeat(struct connection *connection, struct path *path,
                           const struct heartbeat *heartbeat, size_t least_size)
{
    uint8_t memory[RECORD_CONTENT_MAX + 1];
    struct span content = {memory, MAX(heartbeat->payload.size + HEARTBEAT_OVERHEAD, least_size)};
    assert(content.size < sizeof memory);
    heartbeat_write(content, heartbeat, &connection->io->random);
    connection_send_record(connection, path, 1, CONTENT_HEARTBEAT, content,
                           (struct send_options){0});
}

static void send_request(struct connection *connection, struct path *path,
                         const struct heartbeat_payload *fields, size_t least_size)
{
    uint8_t memory[HEARTBEAT_PAYLOAD_SIZE];
    struct writer payload = writer_of(memory, sizeof memory);
    heartbeat_payload_write(&payload, fields);
    send_heartbeat(connection, path, &(struct heartbeat){HEARTBEAT_REQUEST, writer_bytes(&payload)},
                   least_size);
}

void connection_send_heartbeat(struct connection *connection, struct path *path,
                               struct heartbeat_payload fields, usec_t now)
{
    usec_t timeout = rtt_timeout(&path->rtt);
    if (!connection_is_ours(connection))
        timeout =
            backoff(later(timeout, STANDARD_HEARTBEAT_FIRST), path->misses, STANDARD_HEARTBEAT_MAX);
    path_prepare_request(path, &fields, 0, timeout, now);
    send_request(connection, path, &fields, 0);
    if (path == connection->path)
        connection->liveness.packets = 0;
}

void connection_send_mtu_probe(struct connection *connection, struct path *path,
                               struct heartbeat_payload fields, uint16_t size, usec_t now)
{
    path_prepare_request(path, &fields, size, 0, now);
    send_request(connection, path, &fields,
                 size - path_header_size(path) - stack_overhead(connection->keys.sending, 1));
}

usec_t connection_search_mtu(struct connection *connection, struct path *path,
                             struct heartbeat_payload fields, usec_t now)
{
    usec_t least =
        connection_is_ours(connection) ? MTU_PROBE_TIMEOUT_MIN : STANDARD_HEARTBEAT_FIRST;
    usec_t timeout = later(rtt_timeout(&path->rtt) * 3 / 2, least);
    uint16_t before = path->mtu.mtu;
    uint16_t size = mtu_search_advance(&path->mtu, timeout, now);
    if (size > 0)
        connection_send_mtu_probe(connection, path, fields, size, now);
    if (path->mtu.mtu < before && path == connection->path)
        connection_move(connection, path, true, now); /* what the black hole took now fits */
    return mtu_search_deadline(&path->mtu);
}

/* Each of a client's heartbeats says anew whether it wants a NAT probe. */
static void note_nat_probe(const struct connection *connection, struct path *path,
                           struct bytes payload)
{
    struct heartbeat_payload fields;
    if (!connection_has_nat_probes(connection) || !heartbeat_payload_read(payload, &fields) ||
        fields.probe_size > 0)
        return;
    if (connection_is_client(connection))
        keepalive_probed(&path->keepalive, fields.nat_silence, path->heard_at);
    else
        path->nat_probe_after = fields.nat_silence;
}

void connection_answer_heartbeat(struct connection *connection, struct path *path,
                                 struct bytes payload)
{
    note_nat_probe(connection, path, payload);
    send_heartbeat(connection, path, &(struct heartbeat){HEARTBEAT_RESPONSE, payload}, 0);
}

bool connection_handle_answer(struct connection *connection, struct path *path,
                              const struct heartbeat_payload *echo, usec_t now)
{
    if (!path || !path_answered(path, echo, now)) {
        count_drop(connection->io, DROP_UNEXPECTED);
        return false;
    }
    if (echo->probe_size > 0)
        return true;
    keepalive_answered(&path->keepalive, echo->nat_silence, now);
    if (path == connection->path)
        liveness_heartbeat_answered(&connection->liveness, path->heartbeats.answered_up_to, now);
    return true;
}
