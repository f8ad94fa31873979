/* Chooses the subflows that send copies of a packet: for its safety, or to be measured. */
#include "subflow_use.h"

/* While packets wait, copies get this share of a path's rate, or at least what two calls need. */
#define COPY_SHARE_MAX        0.25
#define COPY_BYTES_PER_SECOND 32000.0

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
    double rate = MAX(COPY_SHARE_MAX * subflow->rate, COPY_BYTES_PER_SECOND);
    subflow->use.copies_until = between(now, subflow->use.copies_until, now + SPARSE_BURST) +
                                (usec_t)((double)((size + OUTER_HEADERS) * SECOND) / rate);
}

/* The acks of a transfer go on two paths only if the transfer comes by both. */
static bool wants_second_path(const struct subflow *subflow, enum packet_class kind, usec_t now)
{
    if (kind == CLASS_TCP_ACK)
        return now - subflow->path->bulk_heard_at < PATH_IN_USE_TIME;
    return kind == CLASS_SPARSE || kind == CLASS_REAL_TIME;
}

/* Copies find out what a path is worth that gets nothing else, and no flow has to wait for them. */
static bool wants_test(const struct path_selection *selection, struct subflow *subflow, usec_t now)
{
    if (subflow->may_probe)
        return true;
    usec_t since = subflow->use.lagging_since;
    if (since == 0 || (subflow->congestion.mode != CONGESTION_STARTUP &&
                       (now - since) % LAG_TEST_PERIOD >= LAG_TEST_TIME))
        return false;
    for (struct subflow *const *each = selection->subflows; *each != subflow; each++)
        if (is_fit_for_bulk(selection, *each) && !overflows(*each, now))
            return false;
    usec_t ready_at = NEVER;
    return path_takes_bulk(selection, subflow, URGENCY_BACKLOG, &ready_at, now);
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
        else if (wants_second_path(each, request->kind, now) &&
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
