/* Compares the subflows of a bond by their delay and their rate. */
#include "dtlsvpn/multipath/path_selection.h"

#include "dtlsvpn/base/timers.h"

/* While packets wait, copies get this share of a path's rate, or at least what two calls need. */
#define COPY_SHARE_MAX        0.25
#define COPY_BYTES_PER_SECOND 32000.0
enum { OUTER_HEADERS = 80 };

/* For how long its acks have been missing. */
static usec_t silence(const struct subflow *subflow, usec_t now)
{
    const struct kept_packet *oldest = subflow->flight.packets.first;
    usec_t overdue_at = oldest ? subflow_overdue_at(subflow, oldest) : NEVER;
    if (subflow->probes > 0)
        return later(now - earlier(overdue_at, now), LAG_PER_SHARE);
    return now > overdue_at ? now - oldest->sent_at - subflow_least_rtt(subflow) : 0;
}

static bool is_silent(const struct subflow *subflow, usec_t now)
{
    return silence(subflow, now) > 0;
}

/* Every packet of a flow waits for the slowest path that the flow uses, and for its repairs. So a
 * path may lag only in proportion to the rate that it adds to the quicker ones. */
static bool is_worth_its_lag(const struct path_selection *selection, const struct subflow *subflow,
                             usec_t now)
{
    double rate = subflow_rate(subflow, now), total = rate;
    for (size_t i = 0; i < selection->count; i++)
        if (selection->subflows[i]->use.transit < subflow->use.transit)
            total += subflow_rate(selection->subflows[i], now);
    usec_t lag = subflow->use.transit - selection->quickest->use.transit;
    if (now - subflow->lost_at < PATH_IN_USE_TIME)
        lag += subflow_least_rtt(subflow);
    return subflow == selection->quickest ||
           (!is_silent(subflow, now) &&
            (double)lag <= (double)LAG_FREE + (double)LAG_PER_SHARE * rate / total);
}

/* Acks return on the quickest path too, so all else of a round trip is the way out. */
void path_selection_survey(struct path_selection *selection, usec_t now)
{
    usec_t way_back = NEVER;
    for (size_t i = 0; i < selection->count; i++)
        way_back = earlier(way_back, subflow_least_rtt(selection->subflows[i]) / 2);
    selection->quickest = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        each->use.transit =
            subflow_least_rtt(each) - way_back + later(each->latest_queue, silence(each, now));
        if (!selection->quickest || each->use.transit < selection->quickest->use.transit)
            selection->quickest = each;
    }
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        each->use.lagging_since =
            is_worth_its_lag(selection, each, now) ? 0 : each->use.lagging_since ?: now;
    }
    selection->surveyed_at = now;
}

static bool is_full(const struct subflow *subflow, usec_t now)
{
    return now - subflow->use.full_at < FULL_GAP_MAX;
}

static bool takes(struct subflow *subflow, enum urgency urgency, usec_t *ready_at, usec_t now)
{
    usec_t at = subflow_ready_at(subflow, urgency, now);
    if (at <= now)
        return true;
    *ready_at = earlier(*ready_at, at);
    subflow->round.limited = true;
    if (!is_full(subflow, now))
        subflow->use.full_since = now;
    subflow->use.full_at = now;
    return false;
}

static struct subflow *choose_preferred(struct path_selection *selection, enum urgency urgency,
                                        usec_t *ready_at, usec_t now)
{
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        if (each->use.lagging_since > 0)
            continue;
        if (takes(each, urgency, ready_at, now))
            return each;
        if (now < each->use.full_since + SPILL_AFTER) {
            *ready_at = earlier(*ready_at, each->use.full_since + SPILL_AFTER);
            break;
        }
    }
    return NULL;
}

static struct subflow *choose_quickest(struct path_selection *selection,
                                       const struct send_request *request, usec_t *ready_at,
                                       usec_t now)
{
    bool is_repeat = request->class == CLASS_REPEAT;
    usec_t limit = selection->quickest->use.transit + LAG_REAL_TIME_MAX;
    struct subflow *chosen = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        bool too_late = is_repeat ? each->use.lagging_since > 0 : each->use.transit > limit;
        if (!too_late && (!chosen || each->use.transit < chosen->use.transit) &&
            takes(each, is_repeat ? URGENCY_SPARSE : request->urgency, ready_at, now))
            chosen = each;
    }
    return chosen;
}

struct subflow *path_selection_choose(struct path_selection *selection,
                                      const struct send_request *request, usec_t *ready_at,
                                      usec_t now)
{
    if (selection->count == 0)
        return NULL;
    if (selection->count == 1)
        return takes(selection->subflows[0], request->urgency, ready_at, now)
                   ? selection->subflows[0]
                   : NULL;
    if (selection->surveyed_at != now)
        path_selection_survey(selection, now);
    return request->class == CLASS_BULK || request->class == CLASS_TCP_ACK
               ? choose_preferred(selection, request->urgency, ready_at, now)
               : choose_quickest(selection, request, ready_at, now);
}

/* A copy takes only room that no waiting packet wants. A sparse flow's may also take a small share
 * of a full path, since a call beside a download needs it most. */
static bool has_room_for_copy(const struct subflow *subflow, const struct send_request *request,
                              usec_t now)
{
    bool overloaded = subflow->long_queue_since != NEVER &&
                      now - subflow->long_queue_since > COPY_QUEUE_TIME &&
                      subflow->flight.bytes > 0;
    if (overloaded)
        return false;
    if (request->urgency != URGENCY_SPARSE)
        return !request->backlogged && subflow_ready_at(subflow, URGENCY_FRESH, now) <= now;
    return subflow_ready_at(subflow, URGENCY_COPY, now) <= now &&
           (!request->backlogged || subflow->use.copies_until < now + SPARSE_BURST);
}

static void charge_copy(struct subflow *subflow, size_t size, usec_t now)
{
    double rate = MAX(COPY_SHARE_MAX * subflow_rate(subflow, now), COPY_BYTES_PER_SECOND);
    subflow->use.copies_until = between(now, subflow->use.copies_until, now + SPARSE_BURST) +
                                (usec_t)((double)((size + OUTER_HEADERS) * SECOND) / rate);
}

/* The acks of a transfer go on two paths only if the transfer comes by both. */
static bool wants_second_path(const struct subflow *subflow, enum packet_class class, usec_t now)
{
    if (class == CLASS_TCP_ACK)
        return now - subflow->path->data_heard_at < PATH_IN_USE_TIME;
    return class == CLASS_SPARSE || class == CLASS_REAL_TIME;
}

/* Copies find out what a path is worth that gets nothing else, and no flow has to wait for them. */
static bool wants_test(const struct path_selection *selection, struct subflow *subflow, usec_t now)
{
    if (subflow->may_probe)
        return true;
    usec_t since = subflow->use.lagging_since;
    if (since == 0 || is_silent(subflow, now) ||
        (subflow->congestion.mode != CONGESTION_STARTUP &&
         (now - since) % LAG_TEST_PERIOD >= LAG_TEST_TIME))
        return false;
    for (struct subflow *const *each = selection->subflows; *each != subflow; each++)
        if ((*each)->use.lagging_since == 0 &&
            !(is_full(*each, now) && now - (*each)->use.full_since >= SPILL_AFTER))
            return false;
    usec_t ready_at = NEVER;
    return takes(subflow, URGENCY_BACKLOG, &ready_at, now);
}

size_t path_selection_copiers(struct path_selection *selection, const struct send_request *request,
                              const struct subflow *chosen, struct subflow *copiers[PATHS_MAX],
                              usec_t now)
{
    size_t count = 0;
    struct subflow *second = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        if (each == chosen)
            continue;
        if ((selection->mode == MULTIPATH_REDUNDANT && has_room_for_copy(each, request, now)) ||
            wants_test(selection, each, now))
            copiers[count++] = each;
        else if (wants_second_path(each, request->class, now) &&
                 (!second || each->use.transit < second->use.transit) &&
                 has_room_for_copy(each, request, now))
            second = each;
    }
    if (second)
        copiers[count++] = second;
    for (size_t i = 0; i < count; i++)
        if (request->urgency == URGENCY_SPARSE)
            charge_copy(copiers[i], request->size, now);
    return count;
}

usec_t path_selection_reinject_at(const struct path_selection *selection,
                                  const struct subflow *subflow, usec_t now)
{
    const struct kept_packet *packet = subflow->flight.needed;
    if (!packet || selection->mode == MULTIPATH_FAILOVER)
        return NEVER;
    usec_t at = NEVER;
    for (size_t i = 0; i < selection->count; i++) {
        const struct subflow *other = selection->subflows[i];
        /* The longer a packet has been missing, the longer it is likely to stay so. */
        if (other != subflow && !is_silent(other, now))
            at = earlier(at, packet->sent_at + subflow_least_rtt(subflow) / 2 + other->use.transit);
    }
    return at == NEVER ? NEVER : later(at, subflow_overdue_at(subflow, packet));
}
