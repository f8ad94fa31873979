/* A path's congestion window, which follows the standing delay of its queue: doc/links.md.
 *
 * It starts from Copa (Arun and Balakrishnan, NSDI 2018): the signal is the least queueing delay of
 * a round, and a queue that will not drain means a rival. The step toward the target is FAST TCP's,
 * and the answer to a full buffer is Westwood's. */
#pragma once

#include "dtlsvpn/path/round.h"

enum congestion_mode {
    CONGESTION_STARTUP,   /* doubles the window each round, until a queue stands */
    CONGESTION_DELAY,     /* keeps the queue at its target */
    CONGESTION_COMPETING, /* keeps a fair share of a queue that others fill */
};

struct congestion {
    enum congestion_mode mode;
    double window;  /* in bytes */
    usec_t target;  /* for the standing delay */
    usec_t queue;   /* the latest standing delay */
    double rtt;     /* over which the window is paced */
    double swing;   /* the usual spread of a round's delays, in microseconds */
    double reserve; /* more queue, for a link that has been found idle as its rate rose */
    bool was_limited;
    unsigned empty_rounds; /* in a row, in which the window held packets back from an idle link */
    usec_t overflowed_at;  /* when the link's buffer last dropped packets; 0 if never */

    /* A standing delay that is not our queue, as after a change of route. */
    usec_t foreign_delay;
    usec_t foreign_delay_at;
    double fair_window; /* while competing */

    /* A drain test pauses until our own packets have left the queue. Any delay that remains is
     * somebody else's. */
    struct drain_test {
        usec_t due_at;
        usec_t paused_until;  /* 0 unless a test is under way */
        bool needed;          /* the queue has not been nearly empty since the last */
        unsigned high_rounds; /* in a row, with a queue above the target */
        double window;        /* before those */
        usec_t queue_before;
        usec_t started_at;
        bool spoiled;       /* our queue has outlasted the pause */
        usec_t queue_after; /* of the last test */
    } drain;
};

/* `rtt` is 0 if unknown. */
void congestion_init(struct congestion *congestion, usec_t rtt);

/* Packets of so many bytes have arrived. `in_flight` is what was under way when they were sent. */
void congestion_acked(struct congestion *congestion, size_t bytes, size_t in_flight, bool limited);

/* Takes in the queueing delay of one packet. False if the round is to leave it out. */
bool congestion_sample(struct congestion *congestion, usec_t sent_at, usec_t queue);

/* Whether the round's packets have found no standing queue. */
bool congestion_queue_is_empty(const struct congestion *congestion, const struct round *round);

/* `overflowed` says that the round has lost more than the radio usually does. */
void congestion_end_round(struct congestion *congestion, const struct round *round, bool overflowed,
                          usec_t now);

/* Starts a periodic drain test if one is due. All of a server's tunnels test at the same moments,
 * by its clock, so that those which share a link do not take each other for rivals. */
void congestion_advance(struct congestion *congestion, uint32_t server_clock, usec_t now);

/* Another path of the connection has just begun a drain test. If this one finds the same queue,
 * they may share a bottleneck, so it pauses too. Together they then take one flow's share. */
void congestion_join_drain_test(struct congestion *congestion, const struct congestion *other,
                                usec_t now);

/* The part of the standing delay that a rival or a longer route has been found to cause. */
static inline usec_t congestion_foreign_delay(const struct congestion *congestion)
{
    return congestion->mode == CONGESTION_COMPETING ? congestion->queue : congestion->foreign_delay;
}

/* Whether the link's buffer has overflowed so lately that no burst should reach it. */
bool congestion_is_cautious(const struct congestion *congestion, usec_t now);

/* In bytes per second. */
double congestion_pacing_rate(const struct congestion *congestion, usec_t now);

/* Whether the window is what the link carries, and not still on its way there. */
bool congestion_is_settled(const struct congestion *congestion);
