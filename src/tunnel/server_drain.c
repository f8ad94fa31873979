/* Empties a node of a cluster before it stops. A client stays until its handshake with another node
 * is done, so that its packets hardly pause. */
#include "server_state.h"

#include "dtlsvpn/base/timers.h"

/* NULL if it has no tunnel here, or knows nothing of nodes. */
static struct peer *tunnel_that_can_go(const struct account *account)
{
    struct peer *tunnel = account->state.tunnel;
    return tunnel && stack_node(tunnel->connection.keys.sending) != 0 ? tunnel : NULL;
}

/* Returns the time for the next client. */
static usec_t schedule(const struct server *server, bool busy, usec_t at)
{
    for (const struct account *each = server->core.registry->accounts; each; each = each->hh.next) {
        struct peer *tunnel = tunnel_that_can_go(each);
        if (!tunnel || (tunnel->connection.scheduler != NULL) != busy)
            continue;
        tunnel->send_away_at = at;
        peer_wake(tunnel);
        at += DRAIN_NODE_INTERVAL;
    }
    return at;
}

usec_t server_drain(struct server *server, usec_t now)
{
    for (size_t i = 0; i < steering_thread_count(server->core.threads.workers); i++) {
        struct server *each = server->shared->threads[i];
        each->listener.closed = each->core.draining = true;
    }
    usec_t last = schedule(server, false, schedule(server, true, now));
    return earlier(last - now + DRAIN_NODE_WAIT, DRAIN_NODE_MAX);
}

size_t server_undrained_count(const struct server *server)
{
    size_t count = 0;
    for (const struct account *each = server->core.registry->accounts; each; each = each->hh.next)
        count += tunnel_that_can_go(each) != NULL;
    return count;
}
