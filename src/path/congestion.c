/* The congestion controller. */
#include "dtlsvpn/path/congestion.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

#define PACKET 1500.0

/* Above the first windows of the flows inside, so that it does not delay their slow start. */
#define WINDOW_INITIAL (44 * PACKET)
#define WINDOW_MIN     (3 * PACKET)

/* Our share of a rival's queue is this much of what the others have there together. */
#define FAIR_SHARE 0.8
/* With more loss than this in a round, we have taken too much. */
#define OVERSHOOT_LOSS 0.02
/* While competing, the window's steps in one round: toward the fair share, and after loss. */
#define COMPETING_GROWTH   1.4
#define COMPETING_BACK_OFF 0.8

/* The pacing rate, in windows per round trip. */
#define PACING_GAIN_STARTUP  2.5
#define PACING_GAIN          1.25
#define PACING_GAIN_CAUTIOUS 1.03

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

/* On a slow link, a full packet takes noticeably longer than the small one with the least delay. */
static double packet_time(const struct round *round)
{
    return MIN(PACKET * round->rtt / MAX(round->in_flight, WINDOW_MIN), (double)PACKET_TIME_MAX);
}

bool congestion_queue_is_empty(const struct congestion *congestion, const struct round *round)
{
    return round->queue <= congestion->foreign_delay + QUEUE_EMPTY_MAX + (usec_t)packet_time(round);
}

bool congestion_sample(struct congestion *congestion, usec_t sent_at, usec_t queue)
{
    struct drain_test *drain = &congestion->drain;
    if (drain->paused_until > 0 && sent_at <= drain->started_at)
        drain->spoiled |= sent_at + queue > drain->paused_until;
    return sent_at >= drain->paused_until;
}

/* A queue must hold a few packets, and on a link whose rate swings enough to fill its peaks. */
static void update_target(struct congestion *congestion, const struct round *round, usec_t now)
{
    congestion->reserve /= 1 + (double)(now - round->started_at) / (double)RESERVE_LIFETIME;
    if (congestion->empty_rounds > 0 && congestion->empty_rounds < 4 &&
        !congestion_is_cautious(congestion, now))
        congestion->reserve += (double)congestion->target / 8;
    double spread = (double)earlier(round->detoured ? round->most_queue - round->queue
                                                    : round->most_rtt - round->least_rtt,
                                    QUEUE_TARGET_MAX);
    if (congestion->mode != CONGESTION_STARTUP && congestion->drain.paused_until == 0)
        congestion->swing += (spread - congestion->swing) / 8;
    double target = (double)QUEUE_TARGET_MIN + (double)(round->least_rtt - round->queue) / 16 +
                    2 * packet_time(round) + congestion->swing + congestion->reserve;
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
    return congestion->window + MAX(PACKET / 2, congestion->window * since * since * since);
}

/* A link that stays idle for rounds on end has become faster, and the steps grow ever larger. */
static void grow(struct congestion *congestion, const struct round *round, usec_t queue, usec_t now)
{
    double window = window_for(round, queue, congestion->target);
    congestion->empty_rounds = queue < congestion->target / 4 ? congestion->empty_rounds + 1 : 0;
    if (congestion->empty_rounds > 1)
        window = MAX(window, congestion->window * MIN(1 + 0.125 * congestion->empty_rounds, 1.75));
    congestion->window = clamp(
        congestion->window, window,
        MIN(2 * (double)round->most_in_flight + WINDOW_MIN, cautious_window(congestion, now)));
}

static void start_drain_test(struct congestion *congestion, usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    if (drain->high_rounds == 0)
        drain->window = congestion->window;
    drain->queue_before = congestion->queue;
    drain->started_at = now;
    drain->paused_until = now + congestion->queue + congestion->target / 2 + congestion->queue / 8;
}

/* A window that has shrunk for rounds on end, without effect on the queue, is not its cause. */
static void shrink(struct congestion *congestion, const struct round *round, usec_t queue,
                   usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    if (drain->high_rounds++ == 0) {
        drain->window = MIN(congestion->window, round->in_flight);
        drain->queue_before = round->queue;
    }
    congestion->window = MIN(congestion->window, window_for(round, queue, congestion->target));
    congestion->empty_rounds = 0;
    bool beyond_rounding = (double)(queue - congestion->target) > packet_time(round);
    if (drain->high_rounds >= DRAIN_AFTER_ROUNDS && beyond_rounding &&
        (round->queue > drain->queue_before + DRAIN_MARGIN ||
         congestion->window < 0.8 * drain->window))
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

/* While we paused, the queue fell by our share of the link. */
static void compete(struct congestion *congestion, const struct round *round)
{
    const struct drain_test *drain = &congestion->drain;
    double share = ((double)drain->queue_before - (double)round->queue) /
                   (double)(drain->paused_until - drain->started_at);
    share = clamp(0.1, share, 0.9);
    double growth = clamp(0.7, FAIR_SHARE * (1 - share) / share, 4);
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
static void judge_remaining_delay(struct congestion *congestion, const struct round *round,
                                  bool drained, usec_t now)
{
    const struct drain_test *drain = &congestion->drain;
    usec_t change =
        later(round->queue, drain->queue_after) - earlier(round->queue, drain->queue_after);
    if (congestion->mode == CONGESTION_COMPETING && (drained || change < DRAIN_MARGIN) &&
        drain->queue_before > round->queue + congestion->target) {
        congestion->foreign_delay = drained ? 0 : round->queue;
        stop_competing(congestion, round);
    } else if (congestion->mode == CONGESTION_COMPETING ||
               (!drained && (round->queue > ROUTE_CHANGE_MAX ||
                             now - congestion->foreign_delay_at < ROUTE_CHANGE_INTERVAL))) {
        compete(congestion, round);
    } else if (!drained) {
        congestion->foreign_delay = round->queue;
        congestion->foreign_delay_at = now;
        congestion->window = MAX(congestion->window, drain->window);
    }
}

/* If the link has slowed down during the pause, a delay that remains proves nothing. */
static void finish_drain_test(struct congestion *congestion, const struct round *round, usec_t now)
{
    struct drain_test *drain = &congestion->drain;
    usec_t foreign = round->queue - congestion->foreign_delay;
    usec_t noise = QUEUE_TARGET_MIN * 3 / 4 + (usec_t)congestion->swing / 4;
    bool drained = foreign < noise || (congestion->mode != CONGESTION_COMPETING &&
                                       round->queue + foreign < drain->queue_before);
    if (drained || !drain->spoiled)
        judge_remaining_delay(congestion, round, drained, now);
    *drain = (struct drain_test){.due_at = drain->due_at, .queue_after = round->queue};
}

/* A burst can overflow a buffer that is empty at other times in the round. */
static bool has_queued(const struct congestion *congestion, const struct round *round)
{
    return !congestion_queue_is_empty(congestion, round) ||
           round->mean_queue > (double)(congestion->foreign_delay + congestion->target);
}

/* The round after that still loses packets that were sent before. */
static bool has_just_backed_off(const struct congestion *congestion, const struct round *round)
{
    return congestion->overflowed_at >= round->started_at;
}

/* Takes our queue out of the buffer, which costs no throughput if the loss was the radio's after
 * all. */
static void back_off(struct congestion *congestion, const struct round *round, usec_t now)
{
    double rtt = round->rtt - round->mean_queue + (double)congestion->foreign_delay;
    double rate = MAX(round->rate, round->peak_rate) / (double)SECOND;
    double unacked =
        MAX(rate * MIN(rtt / ACKS_PER_RTT, (double)ACK_DELAY) / 2, (ACK_PACKETS - 1) * PACKET);
    congestion->window = clamp(MIN(congestion->window, round->in_flight) / 2, rate * rtt + unacked,
                               congestion->window);
    congestion->mode = CONGESTION_DELAY;
    congestion->overflowed_at = now;
    congestion->empty_rounds = 0;
}

static void keep_share(struct congestion *congestion, const struct round *round, bool overflowed,
                       bool limited, usec_t now)
{
    congestion->empty_rounds =
        round->queue < QUEUE_TARGET_MIN / 2 ? congestion->empty_rounds + 1 : 0;
    if (congestion->empty_rounds >= RIVAL_GONE_ROUNDS) {
        congestion->mode = CONGESTION_DELAY;
    } else if (overflowed) {
        if (has_just_backed_off(congestion, round))
            return;
        if (round->lost > OVERSHOOT_LOSS * round->acked)
            congestion->fair_window = MIN(congestion->fair_window, congestion->window);
        congestion->window *= COMPETING_BACK_OFF;
        congestion->overflowed_at = now;
    } else if (limited) {
        double most = MAX(congestion->window, 2 * (double)round->most_in_flight);
        congestion->window =
            MIN(MIN(COMPETING_GROWTH * congestion->window, most), congestion->fair_window);
    }
}

void congestion_end_round(struct congestion *congestion, const struct round *round, bool overflowed,
                          usec_t now)
{
    bool limited = round->limited || congestion->was_limited;
    congestion->was_limited = round->limited;
    congestion->rtt = (double)round->least_rtt;
    congestion->queue = round->queue;
    congestion->foreign_delay = earlier(congestion->foreign_delay, round->queue);
    update_target(congestion, round, now);

    usec_t queue = round->queue - congestion->foreign_delay;
    congestion->drain.needed &= queue > congestion->target / 3 && limited;
    if (congestion->drain.paused_until > 0) {
        finish_drain_test(congestion, round, now);
    } else if (congestion->mode != CONGESTION_COMPETING) {
        if (overflowed && has_queued(congestion, round) && !has_just_backed_off(congestion, round))
            back_off(congestion, round, now);
        if (queue > congestion->target || congestion->overflowed_at != now)
            follow_delay(congestion, round, limited, now);
    } else {
        keep_share(congestion, round, overflowed, limited, now);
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

void congestion_join_drain_test(struct congestion *congestion, const struct congestion *other,
                                usec_t now)
{
    usec_t longer = later(congestion->queue, other->queue);
    if (congestion->drain.paused_until == 0 && congestion->was_limited &&
        longer - earlier(congestion->queue, other->queue) < longer / 4 + DRAIN_MARGIN)
        start_drain_test(congestion, now);
}

bool congestion_is_cautious(const struct congestion *congestion, usec_t now)
{
    return congestion->overflowed_at > 0 && now - congestion->overflowed_at < OVERFLOW_CAUTION / 2;
}

double congestion_pacing_rate(const struct congestion *congestion, usec_t now)
{
    double gain = congestion->mode == CONGESTION_STARTUP    ? PACING_GAIN_STARTUP
                  : congestion_is_cautious(congestion, now) ? PACING_GAIN_CAUTIOUS
                                                            : PACING_GAIN;
    return gain * congestion->window * (double)SECOND / congestion->rtt;
}

bool congestion_is_settled(const struct congestion *congestion)
{
    return congestion->mode != CONGESTION_STARTUP && congestion->empty_rounds < 3 &&
           congestion->drain.high_rounds < 2 && congestion->drain.paused_until == 0 &&
           (congestion->mode != CONGESTION_COMPETING ||
            congestion->window > congestion->fair_window / 2);
}
