/* CoDel, with two additions: it spares a queue that is draining, as after an outage, and it bounds
 * the queue of a flow that does not answer its signals. */
#include "dtlsvpn/multipath/codel.h"

#include "dtlsvpn/base/timers.h"

enum { SIGNALS_IGNORED = 6 };

/* The interval over the square root of `count`, by Heron's method. */
static usec_t signal_spacing(usec_t interval, unsigned count)
{
    usec_t square = interval * interval / count;
    usec_t root = interval;
    while (root * root > square)
        root = (root + square / root) / 2;
    return root;
}

/* Goes on at the rate that worked last time, if that was not long ago. */
static void start_dropping(struct codel *codel, usec_t interval, usec_t now)
{
    unsigned needed = codel->count - codel->last_count;
    codel->count = needed > 1 && now < codel->signal_at + 16 * interval ? needed : 1;
    codel->last_count = codel->count;
    codel->signal_at = now;
    codel->dropping = true;
}

enum codel_verdict codel_judge(struct codel *codel, const struct codel_settings *settings,
                               usec_t wait, usec_t now)
{
    if (wait < settings->target) {
        codel->late_from = 0;
        codel->dropping = false;
        return CODEL_PASS;
    }
    if (wait > QUEUE_WAIT_MAX + settings->target)
        return CODEL_DROP;
    bool draining = wait + settings->interval / 32 < codel->first_wait;
    if (codel->late_from == 0 || (!codel->dropping && now >= codel->late_from && draining)) {
        codel->late_from = now + settings->interval;
        codel->first_wait = wait;
    }
    if (now < (codel->dropping ? codel->signal_at : codel->late_from))
        return codel->dropping && codel->count >= SIGNALS_IGNORED && wait > 2 * settings->target
                   ? CODEL_DROP
                   : CODEL_PASS;
    if (codel->dropping)
        codel->count++;
    else
        start_dropping(codel, settings->interval, now);
    codel->signal_at += signal_spacing(settings->interval, codel->count);
    return CODEL_SIGNAL;
}
