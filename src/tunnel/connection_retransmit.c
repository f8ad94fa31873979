/* Sends lost records again, in paced bursts, from the connection's retransmit buffer.
 *
 * That happens only after a forced move: a failover, a new address, or a fall of the path's MTU.
 * Ordinary loss on a working path is left to the protocols inside the tunnel. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"

enum { FIRST_BURST_SIZE = 4096 };

void connection_retransmit_start(struct connection *connection, usec_t now)
{
    retransmit_buffer_rewind(&connection->retransmit);
    connection->burst_at = now;
    connection->burst_size = FIRST_BURST_SIZE;
}

void connection_retransmit(struct connection *connection, size_t budget, usec_t now)
{
    for (size_t sent = 0; sent < budget;) {
        struct bytes record = retransmit_buffer_next(&connection->retransmit, now);
        if (record.size == 0)
            return;
        connection_send_copy(connection, record);
        sent += record.size;
    }
}

usec_t connection_retransmit_advance(struct connection *connection, usec_t now)
{
    if (!connection->path || !retransmit_buffer_has_waiting(&connection->retransmit))
        return NEVER;
    if (now >= connection->burst_at) {
        connection_retransmit(connection, connection->burst_size, now);
        connection->burst_size = MIN(2 * connection->burst_size, (size_t)RETRANSMIT_BYTES_MAX);
        connection->burst_at =
            now + later(connection->path->rtt.smoothed / RETRANSMIT_BURSTS_PER_RTT,
                        RETRANSMIT_BURST_INTERVAL_MIN);
    }
    return retransmit_buffer_has_waiting(&connection->retransmit) ? connection->burst_at : NEVER;
}
