/* The congestion controller. */
#include "dtlsvpn/path/congestion.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

#define PACKET 1500.0

/* Above the first windows of the flows inside, so that it does not delay their slow start. */
#define WINDOW_INITIAL (44 * PACKET)
#define WINDOW_MIN     (4 * PACKET)

/* Our share of a rival's queue is this much of what the others have there together. */
#define FAIR_SHARE 0.8

static double clamp(double least, double value, double most)
{
    return MAX(least, MIN(value, most));
}

void congestion_init(struct congestion *congestion, usec_t rtt)
{
    *congestion = (struct congestion){
        .window = WINDOW_INITIAL, .target = QUEUE_TARGET_MIN, .rtt = (double)(rtt ?: RTT_INITIAL)};
}

/* While the flows inside set the pace, the window stays well ahead of their own slow start. */
void congestion_acked(struct congestion *congestion, size_t bytes, size_t in_flight, bool limited)
{
    double grown = congestion->window + (limited ? 1 : 2) * (double)bytes;
    if (congestion->mode == CONGESTION_STARTUP)
        congestion->window = clamp(congestion->window, 4 * (double)in_flight, grown);
}

/* A queue must hold a few packets, and on a link whose rate swings enough to fill its peaks. */
static void update_target(struct congestion *congestion, const struct round *round)
{
    double spread = (double)earlier(round->most_rtt - round->least_rtt, QUEUE_TARGET_MAX);
    if (congestion->mode != CONGESTION_STARTUP && congestion->drain.paused_until == 0)
        congestion->swing += (spread - congestion->swing) / 8;
    double rate = MAX(round->in_flight, WINDOW_MIN) / round->rtt;
    double target = (double)QUEUE_TARGET_MIN + (double)(round->least_rtt - round->queue) / 16 +
                    MIN(2 * PACKET / rate, (double)QUEUE_TARGET_MAX / 4) + congestion->swing;
    congestion->target = earlier((usec_t)target, QUEUE_TARGET_MAX);
}

/* The window with which the round's packets would have found a standing delay of `wanted`. */
static double window_for(const struct round *round, usec_t queue, usec_t wanted)
{
    return round->in_flight * (round->rtt - (double)queue + (double)wanted) / round->rtt;
}

/* After the buffer has overflowed, the window grows as Reno's at first, and then ever faster. */
static double cautious_window(const struct congestion *congestion, usec_t now)
{
    double since = (double)(now - congestion->overflowed_at) /
                   MAX((double)OVERFLOW_CAUTION, OVERFLOW_CAUTION_RTTS * congestion->rtt);
    return congestion->window + MAX(PACKET, congestion->window * since * since * since);
}

static void grow(struct congestion *congestion, const struct round *round, usec_t queue, usec_t now)
{
    double window = window_for(round, queue, congestion->target);
    congestion->empty_rounds = queue < congestion->target / 4 ? congestion->empty_rounds + 1 : 0;
    if (congestion->empty_rounds > 1)
        window = MAX(window, congestion->window * MIN(1 + 0.125 * congestion->empty_rounds, 1.75));
    congestion->window = clamp(congestion->window, window,
                               MIN(2 * congestion->window, cautious_window(congestion, now)));
}

static void start_drain_test(struct congestion *congestion, usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    if (drain->high_rounds == 0)
        drain->window = congestion->window;
    drain->queue_before = congestion->queue;
    drain->paused_until = now + congestion->queue + congestion->queue / 8 + DRAIN_MARGIN;
}

/* A window that has shrunk for rounds on end, without effect on the queue, is not its cause. */
static void shrink(struct congestion *congestion, const struct round *round, usec_t queue,
                   usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    if (drain->high_rounds++ == 0)
        drain->window = MIN(congestion->window, round->in_flight);
    congestion->window = MIN(congestion->window, window_for(round, queue, congestion->target));
    congestion->empty_rounds = 0;
    if (drain->high_rounds >= DRAIN_AFTER_ROUNDS && congestion->window < 0.8 * drain->window)
        start_drain_test(congestion, now);
}

static void follow_delay(struct congestion *congestion, const struct round *round, bool limited,
                         usec_t now)
{
    usec_t queue = round->queue - congestion->foreign_delay;
    if (queue > congestion->target) {
        congestion->mode = CONGESTION_DELAY;
        shrink(congestion, round, queue, now);
        return;
    }
    congestion->drain.high_rounds = 0;
    if (congestion->mode == CONGESTION_DELAY && limited)
        grow(congestion, round, queue, now);
    else
        congestion->empty_rounds = 0;
}

/* The part of the queue that has drained was ours, which gives the others' window in our terms. */
static void compete(struct congestion *congestion, const struct round *round)
{
    const struct drain_test *drain = &congestion->drain;
    double ours = MAX((double)drain->queue_before - (double)round->queue, 1);
    double growth = clamp(0.5, FAIR_SHARE * (double)round->least_rtt / ours, 3);
    congestion->fair_window = MAX(drain->window, WINDOW_INITIAL / 2) * growth;
    congestion->window = MIN(drain->window, congestion->fair_window);
    congestion->foreign_delay = 0;
    congestion->mode = CONGESTION_COMPETING;
}

static void stop_competing(struct congestion *congestion, const struct round *round)
{
    double rtt = (double)(round->least_rtt - round->queue + congestion->foreign_delay);
    double own_queue = (double)congestion->drain.queue_before - (double)congestion->foreign_delay;
    congestion->window *= MIN(1, (rtt + (double)congestion->target) / (rtt + MAX(own_queue, 0)));
    congestion->mode = CONGESTION_DELAY;
}

/* A longer route adds a delay once, which then stays the same. A rival's queue keeps changing. */
static void finish_drain_test(struct congestion *congestion, const struct round *round, usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    usec_t foreign = round->queue - congestion->foreign_delay;
    usec_t change =
        later(round->queue, drain->queue_after) - earlier(round->queue, drain->queue_after);
    bool drained = foreign < congestion->target * 3 / 4;
    if (congestion->mode == CONGESTION_COMPETING && (drained || change < DRAIN_MARGIN)) {
        congestion->foreign_delay = drained ? 0 : round->queue;
        stop_competing(congestion, round);
    } else if (congestion->mode == CONGESTION_COMPETING ||
               (!drained && (foreign > ROUTE_CHANGE_MAX ||
                             now - congestion->foreign_delay_at < ROUTE_CHANGE_INTERVAL))) {
        compete(congestion, round);
    } else if (!drained) {
        congestion->foreign_delay = round->queue;
        congestion->foreign_delay_at = now;
        congestion->window = MAX(congestion->window, drain->window);
    }
    *drain = (struct drain_test){.due_at = drain->due_at, .queue_after = round->queue};
}

/* Takes our queue out of the buffer, which costs no throughput if the loss was the radio's after
 * all. */
static void back_off(struct congestion *congestion, const struct round *round, usec_t now)
{
    double window = MIN(congestion->window, round->in_flight);
    if (congestion->mode == CONGESTION_COMPETING) {
        congestion->window = 0.85 * window;
    } else {
        usec_t queue = round->queue - congestion->foreign_delay;
        double delivered = (double)round->acked / (round->acked + round->lost);
        congestion->window = MIN(window, MAX(0.5, delivered) * window_for(round, queue, 0));
        congestion->mode = CONGESTION_DELAY;
    }
    congestion->overflowed_at = now;
    congestion->empty_rounds = 0;
}

void congestion_end_round(struct congestion *congestion, const struct round *round, bool overflowed,
                          usec_t now)
{
    bool limited = round->limited || congestion->was_limited;
    congestion->was_limited = round->limited;
    congestion->rtt = (double)round->least_rtt;
    congestion->queue = round->queue;
    congestion->foreign_delay = earlier(congestion->foreign_delay, round->queue);
    update_target(congestion, round);

    usec_t queue = round->queue - congestion->foreign_delay;
    congestion->drain.needed &= queue > congestion->target / 3 && limited;
    if (congestion->drain.paused_until > 0) {
        finish_drain_test(congestion, round, now);
    } else if (congestion->mode != CONGESTION_COMPETING) {
        if (overflowed && queue > OVERFLOW_QUEUE_MIN)
            back_off(congestion, round, now);
        if (queue > congestion->target || congestion->overflowed_at != now)
            follow_delay(congestion, round, limited, now);
    } else if (queue < congestion->target / 2) {
        congestion->mode = CONGESTION_DELAY;
    } else if (overflowed) {
        back_off(congestion, round, now);
    } else if (limited) {
        congestion->window = MIN(1.25 * congestion->window, congestion->fair_window);
    }
    congestion->window = MAX(congestion->window, WINDOW_MIN);
}

void congestion_advance(struct congestion *congestion, uint32_t server_clock, usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    if (now < drain->due_at)
        return;
    bool wanted =
        congestion->mode == CONGESTION_COMPETING ? congestion->was_limited : drain->needed;
    if (wanted && drain->paused_until == 0)
        start_drain_test(congestion, now);
    drain->needed = congestion->mode != CONGESTION_STARTUP;
    drain->due_at = now + DRAIN_PERIOD - server_clock % DRAIN_PERIOD;
    if (drain->due_at - now < DRAIN_PERIOD / 2)
        drain->due_at += DRAIN_PERIOD;
}

double congestion_pacing_rate(const struct congestion *congestion)
{
    double gain = congestion->mode == CONGESTION_STARTUP ? 2.5 : 1.25;
    return gain * congestion->window * (double)SECOND / congestion->rtt;
}

bool congestion_is_settled(const struct congestion *congestion)
{
    return congestion->mode != CONGESTION_STARTUP && congestion->empty_rounds < 3 &&
           congestion->drain.high_rounds < 2 && congestion->drain.paused_until == 0 &&
           (congestion->mode != CONGESTION_COMPETING ||
            congestion->window > congestion->fair_window / 2);
}
