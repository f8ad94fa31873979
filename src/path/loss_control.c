/* Judges loss by how it answers to the sending rate. */
#include "dtlsvpn/path/loss_control.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

/* Loss is heavy if it is this much above the radio's. */
#define HEAVY_LOSS 0.025
/* What is believed of the radio without a cut to prove it, and with. */
#define RADIO_LOSS_PRESUMED_MAX 0.02
#define RADIO_LOSS_MAX          0.45
/* The limit, as a share of the rate that has arrived. */
#define CUT       0.9
#define LIMIT_MIN 4000.0 /* bytes per second */
/* After so many recovery times it is twelve times that rate, and is lifted. */
#define RECOVERY_TIMES_MAX 6.0

/* A verdict needs so many packets, or so many losses. */
enum { VERDICT_PACKETS = 100, VERDICT_LOSSES = 6 };

/* Whether chance explains so many losses no longer: they are three standard deviations too many. */
static bool is_significant(const struct loss_control *control, unsigned lost, unsigned packets)
{
    double expected = control->radio_loss * packets;
    double excess = lost - expected;
    return excess > 0 && excess * excess > 9 * expected;
}

static void cut(struct loss_control *control, const struct round *round, double loss, usec_t now)
{
    double limit = loss_control_limit(control, now);
    control->met_again = limit > 0 && limit < 2 * control->rate;
    control->recovery_time = later(RATE_RECOVERY_TIME, RATE_RECOVERY_RTTS * round->least_rtt) /
                             (control->met_again ? 1 : 4);
    control->limit = MAX(CUT * (limit > 0 ? MIN(limit, control->rate) : control->rate), LIMIT_MIN);
    control->cut_at = now;
    control->cut = CUT_TAKING_EFFECT;
    control->loss_before_cut = loss;
    control->heavy_verdicts = 0;
}

/* A radio loses in bursts too, but those are soon over, and do not wait for a certain rate. */
static bool is_lasting(const struct loss_control *control, usec_t now)
{
    double limit = loss_control_limit(control, now);
    return (control->met_again && limit * CUT > control->limit && limit < 2 * control->rate) ||
           (__builtin_popcount(control->heavy_verdicts) >= 3 &&
            now - control->heavy_since >= LOSS_BURST_MAX);
}

static void judge_cut(struct loss_control *control, const struct round *round, double loss,
                      bool heavy, usec_t now)
{
    bool unchanged = loss > control->loss_before_cut / 2 && loss < RADIO_LOSS_MAX;
    control->futile_cuts = heavy && unchanged ? control->futile_cuts + 1 : 0;
    control->cut = CUT_JUDGED;
    if (control->futile_cuts >= 2) {
        control->radio_loss = control->confirmed_loss = (loss + control->loss_before_cut) / 2;
        control->limit = 0;
        control->futile_cuts = 0;
    } else if (heavy) {
        cut(control, round, loss, now);
    } else {
        control->radio_loss = control->confirmed_loss =
            (control->radio_loss + MIN(loss, control->radio_loss + HEAVY_LOSS)) / 2;
        if (loss > control->loss_before_cut / 3) /* the cut has answered a run of bad luck */
            control->limit = 0;
    }
}

static void judge(struct loss_control *control, const struct round *round, bool queue_is_empty,
                  usec_t now)
{
    double loss = (double)control->lost / control->packets;
    bool heavy = queue_is_empty && loss > control->radio_loss + HEAVY_LOSS &&
                 is_significant(control, control->lost, control->packets);
    if (control->tally_from - control->heavy_at > later(2 * LOSS_BURST_MAX, 6 * round->least_rtt))
        control->heavy_verdicts = 0;
    if (control->heavy_verdicts == 0)
        control->heavy_since = now;
    if (heavy)
        control->heavy_at = now;
    control->heavy_verdicts = (uint8_t)(control->heavy_verdicts << 1 | heavy);
    if (control->cut == CUT_ON_TRIAL) {
        judge_cut(control, round, loss, heavy, now);
    } else if (heavy && is_lasting(control, now)) {
        cut(control, round, loss, now);
    } else if ((queue_is_empty && !heavy) || loss < control->radio_loss) {
        double most = MAX(control->confirmed_loss, RADIO_LOSS_PRESUMED_MAX);
        control->radio_loss = MIN(control->radio_loss + (loss - control->radio_loss) / 8, most);
    }
    control->packets = control->lost = 0;
}

bool loss_control_end_round(struct loss_control *control, const struct round *round,
                            bool queue_is_empty, usec_t now)
{
    bool excessive = is_significant(control, round->lost, round->acked + round->lost);
    double rate = round->limited ? round->rate : MAX(round->rate, round->peak_rate);
    control->rate += (rate - control->rate) / 3;
    if (control->cut == CUT_TAKING_EFFECT) {
        control->cut = CUT_ON_TRIAL;
        return false;
    }
    if (control->lost == 0)
        control->tally_from = now;
    control->packets += round->acked + round->lost;
    control->lost += round->lost;
    if (control->packets >= VERDICT_PACKETS || control->lost >= VERDICT_LOSSES)
        judge(control, round, queue_is_empty, now);
    return excessive;
}

double loss_control_limit(const struct loss_control *control, usec_t now)
{
    if (control->limit == 0 || control->cut != CUT_JUDGED)
        return control->limit;
    double since = (double)(now - control->cut_at) / (double)control->recovery_time;
    return since < RECOVERY_TIMES_MAX
               ? control->limit * (1 + 0.1 * since + 0.05 * since * since * since)
               : 0;
}
