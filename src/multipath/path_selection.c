/* Chooses the subflow for a packet, and for one that is overdue on another. */
#include "subflow_use.h"

static void mark_full(struct subflow *subflow, usec_t now)
{
    if (!is_full(subflow, now))
        subflow->use.full_since = now;
    subflow->use.full_at = now;
}

static bool takes(struct subflow *subflow, enum urgency urgency, usec_t *ready_at, usec_t now)
{
    usec_t at = subflow_ready_at(subflow, urgency, now);
    if (at <= now)
        return true;
    *ready_at = earlier(*ready_at, at);
    subflow->round.limited = true;
    /* The pacer also holds back a mere burst. */
    if (at == NEVER || loss_control_limit(&subflow->loss_control, now) > 0)
        mark_full(subflow, now);
    return false;
}

bool path_takes_bulk(const struct path_selection *selection, struct subflow *subflow,
                     enum urgency urgency, usec_t *ready_at, usec_t now)
{
    if (now >= selection->call_until || subflow->may_probe ||
        (double)subflow->flight.bytes < subflow->call_window)
        return takes(subflow, urgency, ready_at, now);
    mark_full(subflow, now);
    return false;
}

/* Whether the next path should take over before this one's window is full. That interleaves the
 * paths evenly, and a sender that watches its delay, as BBR does, never fills a window. `carried`
 * is the rate of this path and the preferred ones. A queue at a lower demand is just a burst. */
static bool has_queue(const struct path_selection *selection, const struct subflow *subflow,
                      double carried, usec_t now)
{
    const struct congestion *congestion = &subflow->congestion;
    usec_t foreign = congestion_foreign_delay(congestion);
    usec_t allowed = earlier(congestion->target / 4, SPILL_QUEUE_MAX);
    bool stands =
        congestion->queue > foreign + allowed ||
        (congestion->mode == CONGESTION_STARTUP && subflow->latest_queue > congestion->target);
    return (stands || (selection->demand > 0.9 * carried && is_rate_known(subflow, now))) &&
           subflow_expected_queue(subflow, now) > allowed;
}

/* When a flow's packets begin to take a slower path, it gets no acks for the difference. Unless its
 * queue lasts that long, the quicker paths would fall idle. */
static bool would_starve_others(const struct path_selection *selection,
                                const struct subflow *subflow, size_t queued, usec_t now)
{
    if (now - subflow->use.bulk_at < subflow->use.delay) /* they are taking it already */
        return false;
    double needed = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const struct subflow *other = selection->subflows[i];
        if (is_fit_for_bulk(selection, other) && is_full(other, now) &&
            other->use.delay < subflow->use.delay &&
            subflow->use.delay - other->use.delay > LAG_UNNOTICED)
            needed += other->rate * (double)(subflow->use.delay - other->use.delay - LAG_UNNOTICED);
    }
    return (double)(queued * SECOND) < needed;
}

static void count_bulk(struct path_selection *selection, const struct send_request *request,
                       struct subflow *chosen, usec_t now)
{
    selection->bulk_bytes += request->size + OUTER_HEADERS;
    if (request->kind != CLASS_BULK)
        return;
    if (selection->latest && chosen != selection->latest)
        selection->switched_at = now;
    selection->latest = chosen;
    chosen->use.bulk_at = now;
}

/* The first path without a queue, or else the one with the shortest, among those that are needed.
 */
static struct subflow *choose_preferred(struct path_selection *selection,
                                        const struct send_request *request, usec_t *ready_at,
                                        usec_t now)
{
    enum urgency urgency = request->urgency;
    /* What has waited for a slower path is delivered at once, and TCP answers that with a burst. */
    if (urgency == URGENCY_FRESH && now - selection->switched_at < PATH_IN_USE_TIME)
        urgency = URGENCY_BACKLOG;
    struct subflow *chosen = NULL;
    double carried = 0;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        if (!is_fit_for_bulk(selection, each) ||
            would_starve_others(selection, each, request->queued, now))
            continue;
        carried += each->rate;
        if (path_takes_bulk(selection, each, urgency, ready_at, now)) {
            if (!has_queue(selection, each, carried, now)) {
                chosen = each;
                break;
            }
            mark_full(each, now);
            if (!chosen || subflow_expected_queue(each, now) < subflow_expected_queue(chosen, now))
                chosen = each;
        }
        if (overflows(each, now))
            continue;
        if (!chosen && is_full(each, now))
            *ready_at = earlier(*ready_at, each->use.full_since + SPILL_AFTER);
        break;
    }
    if (chosen)
        count_bulk(selection, request, chosen, now);
    return chosen;
}

static struct subflow *choose_quickest(struct path_selection *selection,
                                       const struct send_request *request, usec_t *ready_at,
                                       usec_t now)
{
    bool is_repeat = request->kind == CLASS_REPEAT;
    usec_t limit = selection->quickest->use.transit + LAG_REAL_TIME_MAX;
    struct subflow *chosen = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        bool too_late = is_repeat ? !is_fit_for_bulk(selection, each) : each->use.transit > limit;
        if (!too_late && (!chosen || each->use.transit < chosen->use.transit) &&
            takes(each, is_repeat ? URGENCY_SPARSE : request->urgency, ready_at, now))
            chosen = each;
    }
    return chosen;
}

/* While the first path is idle, it is as quick, and its traffic shows that it works. */
static bool goes_express(const struct path_selection *selection, const struct send_request *request,
                         usec_t now)
{
    if (selection->count < 2 || request->kind != CLASS_SPARSE)
        return false;
    const struct subflow *express = selection->subflows[1];
    return selection->subflows[0]->flight.bytes > BULK_PACKET_MIN &&
           now < subflow_silent_at(express) &&
           subflow_ready_at(express, URGENCY_SPARSE, now) <= now;
}

struct subflow *path_selection_choose(struct path_selection *selection,
                                      const struct send_request *request, usec_t *ready_at,
                                      usec_t now)
{
    if (selection->count == 0)
        return NULL;
    if (selection->mode == MULTIPATH_FAILOVER && goes_express(selection, request, now))
        return selection->subflows[1];
    if (selection->count == 1 || selection->mode == MULTIPATH_FAILOVER)
        return takes(selection->subflows[0], request->urgency, ready_at, now)
                   ? selection->subflows[0]
                   : NULL;
    path_selection_survey(selection, now);
    return request->kind == CLASS_BULK || request->kind == CLASS_TCP_ACK
               ? choose_preferred(selection, request, ready_at, now)
               : choose_quickest(selection, request, ready_at, now);
}

/* The longer a packet has been missing, the longer it is likely to stay so. While other packets
 * keep the helper busy, a second try would mostly waste its time. */
static usec_t reinject_at(const struct subflow *stuck, const struct subflow *helper, size_t queued)
{
    const struct kept_packet *packet = stuck->flight.needed;
    if (!packet || helper == stuck || helper->use.delay == NEVER)
        return NEVER;
    usec_t at = later(subflow_overdue_at(stuck, packet),
                      packet->sent_at + subflow_least_rtt(stuck) + helper->use.transit);
    return (double)queued > helper->congestion.window ? at + REINJECT_PATIENCE : at;
}

struct subflow *path_selection_helper(struct path_selection *selection, const struct subflow *stuck,
                                      size_t queued, usec_t *ready_at, usec_t now)
{
    path_selection_survey(selection, now);
    struct subflow *chosen = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        usec_t at = reinject_at(stuck, each, queued);
        if (at > now)
            *ready_at = earlier(*ready_at, at);
        else if ((!chosen || each->use.transit < chosen->use.transit) &&
                 path_takes_bulk(selection, each, URGENCY_FRESH, ready_at, now))
            chosen = each;
    }
    return chosen;
}
