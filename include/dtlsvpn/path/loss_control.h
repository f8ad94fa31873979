/* Tells a radio's loss from congestion, and limits the rate on a link that drops without a queue,
 * as a policer or a very shallow buffer does.
 *
 * Heavy loss that lasts is answered by sending less than what has arrived. If the loss stops, it
 * was congestion. If it stays the same through two such cuts, it is the radio's, and only repaired.
 */
#pragma once

#include "dtlsvpn/path/round.h"

/* Starts zeroed. */
struct loss_control {
    double radio_loss;     /* the share of packets that is lost at any rate */
    double confirmed_loss; /* as much as cuts have shown it to be */

    unsigned packets; /* since the last verdict */
    unsigned lost;
    usec_t tally_from;      /* of the first of those losses */
    uint8_t heavy_verdicts; /* a bit for each of the last eight, the newest lowest */
    usec_t heavy_since;
    usec_t heavy_at;
    double rate; /* that has arrived lately, or that would have if there had been more to send */

    double limit; /* bytes per second, just after the cut; 0 for none */
    usec_t cut_at;
    usec_t recovery_time;
    bool met_again; /* so it is likely to last */
    enum { CUT_JUDGED, CUT_TAKING_EFFECT, CUT_ON_TRIAL } cut;
    double loss_before_cut;
    unsigned futile_cuts;
};

/* Returns whether the round has lost more than the radio explains. Only loss from an empty
 * queue leads to a limit: with a queue, the window shrinks instead. */
bool loss_control_end_round(struct loss_control *control, const struct round *round,
                            bool queue_is_empty, usec_t now);

/* In bytes per second, or 0 for none. It rises again with time. */
double loss_control_limit(const struct loss_control *control, usec_t now);
