/* Compares the subflows of a bond by their delay and their rate. */
#include "subflow_use.h"

#define LOSS_NEGLIGIBLE 0.005
/* Of a path that has never been full. Some senders look for more room only when they start. */
#define PRESUMED_SHARE 0.25

static bool is_silent(const struct subflow *subflow, usec_t now)
{
    return subflow->probes > 0 || now >= subflow_silent_at(subflow);
}

/* Whether it carries all the bulk traffic by itself, or has done so in copies. */
static bool suffices(const struct path_selection *selection, const struct subflow *subflow,
                     usec_t now)
{
    if (is_full(subflow, now) || subflow->usual_loss > LOSS_NEGLIGIBLE)
        return false;
    return is_rate_known(subflow, now)
               ? subflow->rate > 1.25 * selection->demand
               : subflow->rate > 0.8 * selection->demand && selection->demand > 0;
}

/* Every packet of a flow waits for the slowest path that the flow uses. So a path may lag only as
 * far as the rate is worth that it adds to the quicker ones, if those are needed at all. */
static bool is_worth_its_lag(const struct path_selection *selection, const struct subflow *subflow,
                             usec_t now)
{
    bool lossy = subflow->usual_loss > LOSS_NEGLIGIBLE; /* so its flows wait for repairs */
    usec_t delay = subflow->use.delay + (lossy ? subflow_least_rtt(subflow) + ACK_DELAY : 0);
    double quicker_rate = 0;
    usec_t quicker_delay = 0;
    bool comparable = true;
    for (size_t i = 0; i < selection->count; i++) {
        const struct subflow *other = selection->subflows[i];
        if (other == subflow && suffices(selection, subflow, now))
            break;
        if (other != subflow && other->use.delay < delay && other->use.lagging_since == 0) {
            quicker_rate += MAX(other->rate, 1);
            quicker_delay = later(quicker_delay, other->use.delay);
            comparable &= is_rate_known(other, now) || (other->rate > subflow->rate);
        }
    }
    if (quicker_rate == 0)
        return true;
    double share = comparable ? subflow->rate / (subflow->rate + quicker_rate) : PRESUMED_SHARE;
    if (!is_rate_known(subflow, now))
        share = MAX(share, PRESUMED_SHARE);
    return (double)(delay - quicker_delay) <=
           (double)LAG_FREE + (double)LAG_ALONE_MAX * share * share;
}

/* Acks return on the quickest path too, so all else of a round trip is the way out. */
void path_selection_survey(struct path_selection *selection, usec_t now)
{
    if (selection->surveyed_at == now)
        return;
    if (now - selection->demand_since >= DEMAND_INTERVAL) {
        selection->demand =
            (double)(selection->bulk_bytes * SECOND) / (double)(now - selection->demand_since);
        selection->bulk_bytes = 0;
        selection->demand_since = now;
    }
    usec_t way_back = NEVER;
    for (size_t i = 0; i < selection->count; i++)
        way_back = earlier(way_back, subflow_least_rtt(selection->subflows[i]) / 2);
    selection->quickest = NULL;
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        usec_t silence = is_silent(each, now) ? now - each->progress_at : 0;
        each->use.transit = subflow_least_rtt(each) - way_back + each->latest_queue + silence;
        each->use.delay =
            silence > 0 ? NEVER : subflow_least_rtt(each) - way_back + (usec_t)each->usual_queue;
        if (!selection->quickest || each->use.transit < selection->quickest->use.transit)
            selection->quickest = each;
    }
    for (size_t i = 0; i < selection->count; i++) {
        struct subflow *each = selection->subflows[i];
        bool lags = each->use.delay != NEVER && !is_worth_its_lag(selection, each, now);
        each->use.lagging_since = lags ? each->use.lagging_since ?: now : 0;
    }
    selection->surveyed_at = now;
}
