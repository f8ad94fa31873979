/* Matches heartbeat responses to requests, and keeps a path's RTT, loss and count of misses. */
#include "dtlsvpn/path/path.h"

#include "dtlsvpn/base/timers.h"

#define LOSS_WEIGHT (1.0 / 16)

void path_init(struct path *path, const struct flow *flow, uint16_t id, uint16_t link_mtu)
{
    *path = (struct path){.flow = *flow, .id = id, .queue = NEVER, .answer_due = NEVER};
    mtu_search_init(&path->mtu, flow, link_mtu);
}

void path_prepare_request(struct path *path, struct heartbeat_payload *fields, uint16_t probe_size,
                          usec_t timeout, usec_t now)
{
    struct request_times *times = probe_size > 0 ? &path->mtu_probes : &path->heartbeats;
    if (times->requested_at == 0)
        times->answered_up_to = now - 1;
    times->requested_at = now;
    if (probe_size == 0)
        path->answer_due = now + timeout;
    fields->path = path->id;
    fields->stamp = (uint32_t)now;
    fields->probe_size = probe_size;
}

bool path_answered(struct path *path, const struct heartbeat_payload *fields, usec_t now)
{
    /* The heartbeat payload says when it left, so an answer is understood however late it is. */
    struct request_times *times = fields->probe_size > 0 ? &path->mtu_probes : &path->heartbeats;
    usec_t age = (uint32_t)((uint32_t)now - fields->stamp);
    usec_t sent_at = now - age;
    if (fields->path != path->id || sent_at > times->requested_at ||
        sent_at <= times->answered_up_to)
        return false;
    times->answered_up_to = sent_at;
    if (fields->probe_size > 0) {
        mtu_search_answered(&path->mtu, fields->probe_size, now);
        return true;
    }

    /* Neither an answer that is merely late nor an outage is loss. */
    bool lost_before = sent_at == times->requested_at && path->misses < PATH_MISSES_MAX;
    for (unsigned i = 0; lost_before && i < path->misses; i++)
        path->loss += LOSS_WEIGHT * (1 - path->loss);
    path->loss -= LOSS_WEIGHT * path->loss;
    if (now - path->confirmed_at > RTT_LIFETIME && age < path->rtt.smoothed / 2)
        path->rtt = (struct rtt){0}; /* it dates from a queue that has long drained */
    rtt_add_sample(&path->rtt, age);
    path->streak++;
    path->answer_due = NEVER;
    path_confirm(path, now);
    return true;
}

void path_confirm(struct path *path, usec_t now)
{
    path->confirmed_at = now;
    path->misses = 0;
}

void path_acked(struct path *path, const struct kept_packet *packet)
{
    if (packet->batch != BATCH_NONE)
        path->gso_blackholes[packet->batch == BATCH_BEYOND_MTU] = (struct gso_blackhole){0};
    if (path->unconfirmed_size > 0 && packet->largest_datagram >= path->unconfirmed_size) {
        mtu_search_confirmed(&path->mtu);
        path->unconfirmed_size = 0;
    }
}

bool path_lost(struct path *path, const struct kept_packet *packet, usec_t now)
{
    if (packet->largest_datagram > path->mtu.mtu)
        return true;
    if (packet->batch == BATCH_NONE)
        return false;
    struct gso_blackhole *detector = &path->gso_blackholes[packet->batch == BATCH_BEYOND_MTU];
    if (gso_blackhole_lost(detector, now) && path->gso == GSO_WORKS)
        path->gso = GSO_BLACKHOLED;
    return gso_blackhole_is_suspected(detector, now);
}

void path_sent_large(struct path *path, size_t size, usec_t now)
{
    if (path->mtu.confirm_by != NEVER && size <= path->unconfirmed_size)
        return;
    path->unconfirmed_size = (uint16_t)size;
    mtu_search_used(&path->mtu, now + MTU_CONFIRM_TIME + 2 * rtt_timeout(&path->rtt));
}

void path_expire(struct path *path, usec_t now)
{
    if (now < path->answer_due)
        return;
    path->answer_due = NEVER;
    path->streak = 0;
    if (path->confirmed_at > path->heartbeats.requested_at)
        return;
    if (path->misses++ == 0)
        path->missing_since = path->heartbeats.requested_at;
}

enum path_state path_standby_state(const struct path *path)
{
    if (path->misses >= PATH_MISSES_MAX)
        return PATH_DOWN;
    return path->confirmed_at > 0 ? PATH_STANDBY : PATH_PROBING;
}

double path_loss(const struct path *path)
{
    double loss = -1;
    for (const struct quality *each = path->quality; each < path->quality + PATH_DIRECTIONS; each++)
        if (each->reported_at > 0 &&
            path->heartbeats.requested_at < each->reported_at + LOSS_LIFETIME)
            loss = MAX(loss, each->loss);
    return loss < 0 ? path->loss : loss;
}
