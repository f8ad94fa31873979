/* The protocol's timetable: every interval and timeout, with the counts that go with them.
 *
 * A pair X_FIRST and X_MAX is an exponential back-off. "RTO" is a path's rtt_timeout(). The user
 * sets three more intervals: `keepalive`, `peer-timeout` and `renew-keys`. Sizes are in
 * limits.h. */
#pragma once

#include "dtlsvpn/base/time.h"

/* ---- Handshake: dtls/cookie.c, tunnel/layered_handshake.c, listener.c, admission.c ---- */

/* A cookie is valid for one to two periods. */
#define COOKIE_PERIOD (30 * SECOND)

/* RFC 6347 starts at a second. Flights are small, and a roaming client cannot wait that long. */
#define FLIGHT_RETRANSMIT_FIRST (250 * MILLISECOND)
#define FLIGHT_RETRANSMIT_MAX   (2 * SECOND)

/* A server drops a handshake that makes no progress for this long. */
#define HALF_OPEN_TIMEOUT (8 * SECOND)
/* A full server may evict it sooner. This allows for a slow path, or a flight lost three times. */
#define HALF_OPEN_EVICTABLE_AFTER (2 * SECOND)

_Static_assert((1 + 2 + 4) * FLIGHT_RETRANSMIT_FIRST < HALF_OPEN_EVICTABLE_AFTER,
               "a flight is retransmitted three times before its handshake can be evicted");
_Static_assert(HALF_OPEN_EVICTABLE_AFTER < HALF_OPEN_TIMEOUT, "eviction comes before the timeout");

/* ---- Connecting and reconnecting: tunnel/connector.c, client.c ---- */

/* The head start of each path over the next, as in RFC 8305. */
#define CONNECT_STAGGER (200 * MILLISECOND)

/* How long an attempt may make no progress. A server ignores a handshake whose address has changed
 * midway, so the first attempt is brief. Later ones allow for very slow paths. */
#define CONNECT_TIMEOUT_FIRST (1750 * MILLISECOND)
#define CONNECT_TIMEOUT_MAX   (7 * SECOND)
enum { CONNECT_TIMEOUT_RTTS = 3 }; /* the least, on a path whose round trip is known */

/* The pause between attempts on one path. */
#define CONNECT_PAUSE_FIRST (500 * MILLISECOND)
#define CONNECT_PAUSE_MAX   (30 * SECOND)
/* For this long after a packet from the TUN device, an application is presumably waiting. The pause
 * is then at most the length of the outage over the divisor. */
#define CONNECT_BUSY_TIME (10 * SECOND)
enum { CONNECT_BUSY_DIVISOR = 128 };

/* The longest pause on a link that is expected to open at any moment, as during a portal's login.
 */
#define HURRY_INTERVAL (250 * MILLISECOND)

/* While nothing answers, the client asks for new sockets and a new look-up of the server. */
#define SOCKET_REFRESH_FIRST (3 * SECOND)
#define SOCKET_REFRESH_MAX   (30 * SECOND)
/* It also asks after so many handshakes that succeeded, and still had to be repeated. */
enum { SOCKET_REFRESH_HANDSHAKES = 2 };

/* The pause after another machine has connected with the same key. That machine may go away, so the
 * client does try again. Two that take turns replace each other within two pauses, so the back-off
 * starts again only after three. */
#define REPLACED_PAUSE_FIRST (30 * SECOND)
#define REPLACED_PAUSE_MAX   (16 * MINUTE)
#define REPLACED_PAUSE_RESET (3 * REPLACED_PAUSE_MAX)

_Static_assert(CONNECT_TIMEOUT_MAX < HALF_OPEN_TIMEOUT, "a client gives up before its server does");
_Static_assert(CONNECT_TIMEOUT_FIRST < SOCKET_REFRESH_FIRST, "an attempt ends before its socket");

/* ---- Settings and CRLs: tunnel/settings_client.c, peer.c, crl_transfer.c ---- */

/* The client repeats a request after this, or after the RTO if that is longer. The tunnel waits for
 * its settings, but not for a CRL. */
#define SETTINGS_RETRY_FIRST (100 * MILLISECOND)
#define SETTINGS_RETRY_MAX   (4 * SECOND)
#define CRL_RETRY_FIRST      (200 * MILLISECOND)
#define CRL_RETRY_MAX        (30 * SECOND)

/* The server repeats changed settings until the client acknowledges them. */
#define SETTINGS_PUSH_FIRST (500 * MILLISECOND)
#define SETTINGS_PUSH_MAX   (30 * SECOND)

/* ---- Round-trip time: path/rtt.c, path.c, multipath/failover.c ---- */

/* What is presumed of an unmeasured path, and the least that a sample is taken to be. */
#define RTT_INITIAL    (100 * MILLISECOND)
#define RTT_SAMPLE_MIN (MILLISECOND / 20)

/* Before the first sample. If it is too short, that costs one small request: late answers count. */
#define RTO_INITIAL (300 * MILLISECOND)
/* The least margin over the round trip: what a busy host may add to a perfectly steady path. */
#define RTO_MARGIN_MIN (15 * MILLISECOND)
#define RTO_MAX        (3 * SECOND)

/* A much shorter sample replaces an estimate this old, which dates from a queue that has
 * drained. */
#define RTT_LIFETIME (2 * SECOND)

/* How long a longer round trip must last to count as the path's own, and not as a queue. With heavy
 * loss a queue is far more likely. */
#define MIN_RTT_WINDOW       (5 * SECOND)
#define MIN_RTT_WINDOW_LOSSY MINUTE

_Static_assert(RTO_MARGIN_MIN < RTO_INITIAL && RTO_INITIAL < RTO_MAX, "the RTO starts in bounds");

/* ---- Heartbeats: multipath/heartbeat_schedule.c, tunnel/peer_heartbeat.c ---- */

/* A heartbeat is missed after one RTO. After so many misses in a row, the path is down. */
enum { PATH_MISSES_MAX = 3 };

/* With other implementations, DTLS's own timer applies instead (RFC 6520, 3). */
#define STANDARD_HEARTBEAT_FIRST SECOND
#define STANDARD_HEARTBEAT_MAX   MINUTE

/* The active path's round trip is sampled again after so many packets, but no more often than this.
 * The server makes no failover decisions, and so needs fewer samples. */
enum { RTT_SAMPLE_PACKETS = 32 };
#define CLIENT_RTT_SAMPLE_INTERVAL SECOND
#define SERVER_RTT_SAMPLE_INTERVAL (2 * SECOND)

/* The keep-alive of a standby that is metered, or that shares its link with a better path. */
#define COLD_STANDBY_INTERVAL (30 * MINUTE)

/* A path that is down gets its next heartbeat after the length of its silence over a divisor, so
 * the delay in noticing its return is small beside the outage. The fast one applies where its
 * return would change the choice of path. */
enum { DOWN_DIVISOR_FAST = 32, DOWN_DIVISOR_SLOW = 4 };
/* For this long after the last packet, the tunnel is busy: an application is presumably waiting. */
#define HEARTBEAT_BUSY_TIME (5 * SECOND)
/* The bounds of that interval. */
#define DOWN_INTERVAL_MIN           SECOND        /* while the active path works */
#define DOWN_INTERVAL_MAX_PREFERRED (3 * SECOND)  /* for a better path of a busy tunnel */
#define DOWN_INTERVAL_MAX_OUTAGE    SECOND        /* while a busy tunnel has no working path */
#define DOWN_INTERVAL_MAX_OVER_TCP  (10 * SECOND) /* for a better path, while TCP stands in */

/* The server's pause after a miss. While the client is silent too, it doubles up to `keepalive`. */
#define SERVER_HEARTBEAT_RETRY SECOND

/* ---- Keep-alives behind a NAT: path/keepalive.c ---- */

/* Most NATs remember a flow for 30 s or more, so the search starts here, or at `keepalive` if that
 * is less. It starts from the shortest instead if that first trial fails, or has no result in time.
 */
#define KEEPALIVE_PRESUMED   (28 * SECOND)
#define KEEPALIVE_SHORTEST   (2 * SECOND)
#define NAT_PRESUMPTION_TIME MINUTE

/* A NAT probe is overdue this long after its silence and the RTO. */
#define NAT_PROBE_MARGIN (500 * MILLISECOND)
/* So many must be lost in a row to rule out a longer interval, and the one that has worked. */
enum { NAT_TRIES_TO_RAISE = 2, NAT_TRIES_TO_KEEP = 3 };

/* The interval is tested again so often. A longer one is too, with pauses that double. */
#define NAT_CHECK_INTERVAL  (5 * MINUTE)
#define NAT_RAISE_PAUSE_MAX HOUR

_Static_assert(KEEPALIVE_PRESUMED + RTO_MAX + NAT_PROBE_MARGIN < NAT_PRESUMPTION_TIME,
               "an idle path has time for its first trial");

/* ---- Failover: multipath/failover.c, heartbeat_schedule.c, tunnel/client.c ---- */

/* While records still come in, the missed answers may only be queued behind them. So such a path
 * fails only this long after its first miss. */
#define FAILOVER_ONE_WAY_TIMEOUT (750 * MILLISECOND)
/* A silent path fails after this, even if bufferbloat has made three RTOs much longer. */
#define FAILOVER_SILENCE_MAX (3 * SECOND)
/* A record counts as the start of the reported detection time only if it is this recent. */
#define FAILOVER_DETECTION_LOOKBACK SECOND

/* The heartbeat that announces a move to an unmeasured path is repeated early: data is waiting. */
#define ANNOUNCE_EARLY_REPEAT (60 * MILLISECOND)

/* A shorter outage ends in a handover or by itself, and is not worth a handshake or an event. */
#define STALL_TIME SECOND
enum {
    /* Then a path gets a handshake. A heartbeat needs one round trip, and a handshake three. */
    STALL_MISSES_TO_RECONNECT = 2,
    /* So many unanswered requests for settings are a stall too: 1.5 s on a quick path. */
    STALL_SETTINGS_REQUESTS = 5,
};

_Static_assert(FAILOVER_ONE_WAY_TIMEOUT < STALL_TIME, "failover comes before a new handshake");
_Static_assert(FAILOVER_SILENCE_MAX < STALL_TIME + SOCKET_REFRESH_FIRST,
               "a silent path is left before its socket is replaced");
_Static_assert(ANNOUNCE_EARLY_REPEAT < RTO_INITIAL, "or the repeat would not be early");

/* ---- Failback, the move to a better path: multipath/failover.c, heartbeat_schedule.c ---- */

/* The better path must have answered so many heartbeats in a row, the last of them this
 * recently. */
enum { FAILBACK_ANSWERS = 10 };
#define FAILBACK_ANSWER_AGE_MAX SECOND

/* It must also have been up for a hold-down time, which doubles with each flap. */
#define HOLD_DOWN_FIRST (2 * SECOND)
#define HOLD_DOWN_MAX   (2 * MINUTE)
/* A path flaps if it fails this soon after a failback. */
#define FLAP_TIME MINUTE
/* A lossy path can seem steady by luck, so it starts as if it had flapped so often. */
enum { FLAPS_FOR_LOSS = 3 };

/* The interval of the heartbeats that evaluate the better path. */
#define EVALUATION_INTERVAL        (200 * MILLISECOND)
#define EVALUATION_INTERVAL_URGENT (20 * MILLISECOND) /* while the active path loses data */
#define EVALUATION_INTERVAL_SLOW   SECOND             /* if it is still lossy after: */
#define EVALUATION_TIME            (30 * SECOND)

_Static_assert(EVALUATION_INTERVAL <= HOLD_DOWN_FIRST / FAILBACK_ANSWERS,
               "the answers are in by the end of the first hold-down");

/* ---- TCP as a path: multipath/tcp_fallback.c, tunnel/client_express.c, path/subflow.c ---- */

/* TCP is dialled once UDP has had this head start, or has missed so many heartbeats of a busy
 * tunnel. That is before the path is down, so the two waits overlap. With a long RTO, one miss is
 * enough. */
#define TCP_DIAL_HEAD_START (300 * MILLISECOND)
#define TCP_DIAL_LONG_RTO   (200 * MILLISECOND)
enum { TCP_DIAL_MISSES = 2 };

/* How long a dial, and then the first exchange over it, may make no progress. The kernel repeats a
 * SYN after 1, 3 and 7 s. */
#define TCP_PATIENCE_FIRST   (3500 * MILLISECOND)
#define TCP_PATIENCE_MAX     (7500 * MILLISECOND)
#define TCP_PATIENCE_HURRIED (1250 * MILLISECOND)

/* Dials pause as handshakes do. Each costs more, so the pause of a busy tunnel grows sooner. */
enum { TCP_DIAL_BUSY_DIVISOR = 16 };
/* A connection that has lasted this long is replaced without a pause. */
#define TCP_STEADY_TIME (10 * SECOND)

/* A connection that has worked is given up after this silence. */
#define TCP_SILENCE_MAX (5 * SECOND)
/* And after this if it still receives, but gets nothing of its own through. */
#define TCP_UNACKED_MAX (8 * SECOND)
/* So many in a row that break off sooner than this suggest a path that drops large segments. */
#define TCP_PROVEN_TIME (60 * SECOND)
enum { TCP_BREAKS_MAX = 2 };
/* One that is no longer needed stays this long, for what is still under way. */
#define TCP_LINGER (3 * SECOND)

/* TCP repairs its own losses, so an ack that is merely this late says nothing. */
#define TCP_REPAIR_TIME (2 * SECOND)

/* An express path stays this long after the load has ended, with a heartbeat so often. */
#define EXPRESS_LINGER             (20 * SECOND)
#define EXPRESS_HEARTBEAT_INTERVAL (4 * SECOND)
/* A proxy may allow only one connection. */
#define EXPRESS_PAUSE_FIRST (2 * SECOND)
#define EXPRESS_PAUSE_MAX   (10 * MINUTE)

_Static_assert((int)TCP_DIAL_MISSES <= (int)PATH_MISSES_MAX, "a path that is down has TCP dialled");
_Static_assert(TCP_PATIENCE_MAX < TCP_STEADY_TIME, "a silent connection counts as a failure");

/* ---- A server's TCP connections: daemon/worker/tcp_listener.c, tcp_admission.c ---- */

/* A connection is checked this often, and closed unless a client uses it. The first time allows
 * for TLS and four layers' handshakes over a satellite. */
#define TCP_STRANGER_TIMEOUT (15 * SECOND)
/* A full server may evict a stranger's sooner, even if it has sent the right things so far. */
#define TCP_STRANGER_EVICTABLE_AFTER (2 * SECOND)

/* Strangers get the data thread's time over the divisor, and can save up their part of this much.
 */
enum { TCP_STRANGER_TIME_DIVISOR = 4 };
#define TCP_STRANGER_TIME_SAVED (4 * MILLISECOND)
/* A turn that would call for a longer pause was not at work all that time. */
#define TCP_STRANGER_PAUSE_MAX (50 * MILLISECOND)

/* After accept() has failed for lack of descriptors or memory. */
#define TCP_ACCEPT_PAUSE (100 * MILLISECOND)

/* ---- Path validation (RFC 9853): path/path_validation.c ---- */

/* Challenges back off from the RTO to this, or stay at the RTO if that is longer. */
#define CHALLENGE_INTERVAL_MAX SECOND
enum {
    CHALLENGES_MAX = 7,            /* to an address that claims a path */
    CHALLENGES_TO_OLD_ADDRESS = 3, /* to the one that has it */
};
/* A check lasts this long at least, as the new path may be much slower than the old. It is also the
 * least time between checks that the server starts by itself. */
#define VALIDATION_TIME_MIN SECOND

/* How long an address is ignored after it has lost its claim to the old one. */
#define CLAIM_BACKOFF_FIRST SECOND
#define CLAIM_BACKOFF_MAX   (30 * SECOND)

_Static_assert(CHALLENGES_TO_OLD_ADDRESS <= CHALLENGES_MAX, "both use one array of cookies");

/* ---- Acks and liveness: path/ack.c, liveness.c ---- */

/* A packet is acknowledged within this time. After so many packets, or a gap, the ack goes sooner,
 * but no more often than the last two allow. So acks grow rarer, for each packet, as the rate
 * rises. */
#define ACK_DELAY (20 * MILLISECOND)
enum { ACK_PACKETS = 4, ACKS_PER_RTT = 8 };
#define ACK_INTERVAL_MIN MILLISECOND
/* After so many it goes at once, which keeps a fast sender's packets in its cache. */
enum { ACK_PACKETS_MAX = 128 };

/* A flow is steady if its usual gap is below this. It has stopped after so many such gaps. */
#define STEADY_FLOW_GAP_MAX (2 * SECOND)
enum { STEADY_FLOW_GAPS_MISSED = 4 };

/* ---- Retransmission and order: path/in_flight.c, subflow.c, multipath/reorder.c ---- */

/* How much later than its successors a packet may arrive, on a path that has never reordered. */
#define REORDERING_WINDOW_MIN MILLISECOND

/* Without acks, one packet is sent again after ACK_DELAY and the RTO, and then ever more rarely. So
 * many of those in a row mean an outage. */
#define PROBE_INTERVAL_MAX SECOND
enum { PROBES_OF_OUTAGE = 2 };

/* TCP's longest timer. Until then, a retransmitted packet is the quickest way to wake it. */
#define PACKET_LIFETIME (2 * MINUTE)

/* A packet waits for its predecessor for so many round trips, within these bounds. */
enum { REORDER_WAIT_RTTS = 4 };
#define REORDER_WAIT_MIN (250 * MILLISECOND)
#define REORDER_WAIT_MAX (2 * SECOND)

_Static_assert(FAILOVER_SILENCE_MAX < PACKET_LIFETIME, "packets outlast a failover");

/* ---- Congestion control: path/congestion.c, loss_control.c, subflow.c ---- */

/* A round lasts a round trip, but long enough that a busy host does not look like a queue. */
#define ROUND_MIN (20 * MILLISECOND)

/* The bounds of the standing delay that the window aims at. */
#define QUEUE_TARGET_MIN (8 * MILLISECOND)
#define QUEUE_TARGET_MAX (100 * MILLISECOND)
/* A queue counts as empty up to this, and the time to send one packet, as far as the second. */
#define QUEUE_EMPTY_MAX MILLISECOND
#define PACKET_TIME_MAX (25 * MILLISECOND)

/* The time in which the reserve for a link's swings decays to about a third. */
#define RESERVE_LIFETIME (8 * SECOND)

/* A drain test comes after so many rounds above the target, and otherwise once a period, which
 * divides the 32-bit clock. It pauses for the standing delay and a margin, and then samples. */
enum { DRAIN_AFTER_ROUNDS = 3 };
#define DRAIN_PERIOD   ((usec_t)1 << 22)
#define DRAIN_MARGIN   (2 * MILLISECOND)
#define DRAIN_SAMPLING (20 * MILLISECOND)

/* A delay that will not drain is a rival's queue if it is longer than this, or if it has grown
 * twice within the interval. */
#define ROUTE_CHANGE_MAX      (60 * MILLISECOND)
#define ROUTE_CHANGE_INTERVAL (8 * SECOND)
/* The rival has gone after so many rounds with no queue at all. */
enum { RIVAL_GONE_ROUNDS = 4 };

/* After the link's buffer has overflowed, the window's growth is held back for about the longer of
 * these. */
#define OVERFLOW_CAUTION (8 * SECOND)
enum { OVERFLOW_CAUTION_RTTS = 40 };

/* Heavy loss that is over sooner than this is a radio's burst. */
#define LOSS_BURST_MAX (150 * MILLISECOND)

/* A rate limit is back at the rate that caused it after the longer of these. */
#define RATE_RECOVERY_TIME (1500 * MILLISECOND)
enum { RATE_RECOVERY_RTTS = 12 };

/* The pacer sends at once what is due in the first time, and falls behind by at most the second. */
#define PACING_BURST    MILLISECOND
#define PACING_DEBT_MAX (5 * MILLISECOND)

/* ---- Queueing and scheduling: multipath/fq_codel.c, codel.c, scheduler.c ---- */

/* CoDel's target is the round trip, and its interval so many of them, but no less than these. */
#define CODEL_TARGET_MIN   (20 * MILLISECOND)
#define CODEL_INTERVAL_MIN (100 * MILLISECOND)
enum { CODEL_INTERVAL_RTTS = 3 };
/* A TCP path stops for 200 ms at a timeout, or whenever BBR measures its round trip. */
#define CODEL_INTERVAL_MIN_TCP (600 * MILLISECOND)
/* What has queued up during a failover is no sign of congestion. */
#define CODEL_PAUSE_AFTER_MOVE (3 * SECOND)
/* On a link that is full, a packet that has waited this long beyond the target is of no use. */
#define QUEUE_WAIT_MAX (3 * SECOND)

/* A flow is sparse while it is no more than this ahead of a sparse flow's rate. */
#define SPARSE_BURST (125 * MILLISECOND)
/* One that was faster is treated so until it has paused for this long. */
#define BULK_PAUSE_MAX SECOND

/* ---- Bonding: multipath/bond.c, path_*.c, path/subflow_estimate.c ---- */

/* A path leaves the bond after this long without an answer. */
#define BOND_SILENCE_MAX (3 * SECOND)
/* One that carries data gets a heartbeat when nothing has confirmed it for this long. */
#define BOND_HEARTBEAT_INTERVAL SECOND
/* The list of a bond's paths is repeated after the RTO, doubling to this. */
#define BOND_RETRY_MAX (4 * SECOND)
/* A path counts as in use for this long after its last bulk packet. */
#define PATH_IN_USE_TIME SECOND

/* A path is full once it has a quarter of the queue that it aims at, or this much. */
#define SPILL_QUEUE_MAX (10 * MILLISECOND)
/* It stays full while that happens at least so often. */
#define FULL_GAP_MAX (250 * MILLISECOND)
/* Traffic spills over to the next path once it has been full for this long. */
#define SPILL_AFTER (20 * MILLISECOND)

/* A path may lag behind the quicker ones by LAG_FREE + LAG_ALONE_MAX * (its share of the rate)^2.
 */
#define LAG_FREE      (10 * MILLISECOND)
#define LAG_ALONE_MAX (1200 * MILLISECOND)
/* The limit for real-time flows. */
#define LAG_REAL_TIME_MAX (150 * MILLISECOND)
/* TCP keeps its rate when its delay rises by this much. */
#define LAG_UNNOTICED (80 * MILLISECOND)
/* A path that lags too far is tested with copies for so long in each period. */
#define LAG_TEST_TIME   (2 * SECOND)
#define LAG_TEST_PERIOD (20 * SECOND)

/* A packet is overdue this long after its ack was to be expected. */
#define OVERDUE_MARGIN (10 * MILLISECOND)
/* It is then sent on another path too, but this much later if that has enough else to send. */
#define REINJECT_PATIENCE (300 * MILLISECOND)

/* A flow is a call once it has sent for CALL_TIME_MIN with no longer gap than CALL_GAP_MAX. */
#define CALL_TIME_MIN (300 * MILLISECOND)
#define CALL_GAP_MAX  (70 * MILLISECOND)
/* Transfers make room for it until it has been silent for this long. */
#define CALL_SILENCE_MAX (5 * SECOND)
/* They keep each path's queue below this. */
#define CALL_QUEUE_MAX (70 * MILLISECOND)
/* After a fade, their window nearly triples in this time. */
#define CALL_WINDOW_RECOVERY SECOND

/* A path gets no copies once its queue has exceeded COPY_QUEUE_MAX for COPY_QUEUE_TIME. */
#define COPY_QUEUE_MAX  (100 * MILLISECOND)
#define COPY_QUEUE_TIME (300 * MILLISECOND)

/* ---- A path's quality: path/quality.c, multipath/failover.c, capacity_probe.c ---- */

/* The rate is measured and reported so often, and believed for so long. */
#define RATE_INTERVAL (250 * MILLISECOND)
#define RATE_LIFETIME (2 * SECOND)
/* If a queue delays the peer's reports by more than this, the client goes by what arrives. */
#define REPORT_DELAY_MAX SECOND

/* Loss is measured over intervals of at least this much time and so many packets. */
#define LOSS_INTERVAL_MIN SECOND
enum {
    LOSS_INTERVAL_PACKETS_MIN = 20,
    LOSSY_INTERVALS = 2, /* bad ones in a row make a path lossy */
};
/* The measurement is forgotten once no data has flowed for this long. */
#define LOSS_LIFETIME (10 * SECOND)

/* With this much of our own queue, a link carries all that it can, even if no packets wait. */
#define FADE_QUEUE (500 * MILLISECOND)
/* A faded link is left once it has held traffic back for this long. */
#define FADE_TIME (2 * SECOND)
/* The traffic that a link would have to take over is measured over this time. */
#define DEMAND_INTERVAL SECOND
/* A standby that might take over is measured so often, unless it is metered. */
#define CAPACITY_PROBE_INTERVAL (1500 * MILLISECOND)
#define CAPACITY_PROBE_SPAN_MIN MILLISECOND
/* How long a standby's capacity is believed. A metered one is measured only by moving there. */
#define CAPACITY_LIFETIME         MINUTE
#define CAPACITY_LIFETIME_METERED (30 * MINUTE)

/* ---- MTU search (RFC 8899): path/mtu_search.c, tunnel/connection_heartbeat.c ---- */

/* A probe is lost after 1.5 RTOs, but no sooner than this. Other implementations get the RFC's
 * second: STANDARD_HEARTBEAT_FIRST. */
#define MTU_PROBE_TIMEOUT_MIN (50 * MILLISECOND)
/* While even the base size is lost, probes back off to this. */
#define MTU_PROBE_INTERVAL_MAX MINUTE
enum {
    /* Of one byte more than the MTU. With 10% loss each way, that is wrong once in 100,000
     * times. */
    MTU_LOSSES_TO_SETTLE = 7,
    /* Of the MTU itself: a black hole. The search starts again from the base size. */
    MTU_LOSSES_TO_RESTART = 4,
    /* Of the base size. Only a ping session gives up. */
    MTU_LOSSES_TO_GIVE_UP = 5,
};

/* When to look for a larger MTU again, on a path that is in use. */
#define MTU_RAISE_FIRST (30 * SECOND)
#define MTU_RAISE_MAX   (10 * MINUTE)

/* The MTU is probed again if no ack confirms a large record within this and two RTOs. */
#define MTU_CONFIRM_TIME (250 * MILLISECOND)
/* Or this long after an ICMP "too big". The delay bounds what a stream of forged ones can cause. */
#define MTU_HINT_DELAY (50 * MILLISECOND)

_Static_assert(ACK_DELAY < MTU_CONFIRM_TIME, "a delayed ack must not look like a black hole");
_Static_assert(MTU_LOSSES_TO_RESTART < MTU_LOSSES_TO_GIVE_UP, "the base size gets its turn");

/* ---- GSO black holes: path/gso_blackhole.h ---- */

/* GSO is turned off when so many batches are lost, each this long after the one before, and none
 * has arrived meanwhile. */
#define GSO_SAMPLE_INTERVAL (250 * MILLISECOND)
enum { GSO_SAMPLES_MAX = 6 };
/* After this much of that time, what is lost in a batch is sent again singly. */
#define GSO_SUSPICION_TIME (50 * MILLISECOND)

_Static_assert(MTU_CONFIRM_TIME + MTU_LOSSES_TO_RESTART * MTU_PROBE_TIMEOUT_MIN <
                   (GSO_SAMPLES_MAX - 1) * GSO_SAMPLE_INTERVAL,
               "an MTU black hole looks the same at first, and must be found sooner");

/* ---- Rekeying: tunnel/rekey.c, keyring.c ---- */

/* A client disconnects if a rekey is this long overdue. Otherwise an attacker who drops handshakes
 * could keep old keys in use for ever. */
#define REKEY_GRACE (2 * HOUR)
/* New keys are discarded if the client has not used them within this time. */
#define UNUSED_KEYS_LIFETIME (30 * SECOND)
/* Old keys still decrypt late records for this long after the peer has used newer ones. */
#define OLD_KEYS_LIFETIME (15 * SECOND)

_Static_assert(CONNECT_TIMEOUT_MAX < UNUSED_KEYS_LIFETIME, "new keys outlast a slow last flight");

/* ---- A server's TUN device: daemon/worker/io_loop.c ---- */

/* Once it has not been empty for the first time, it is read without sending for at most the second.
 * With less, the sending in between leaves too little for the reading. */
#define TUN_BACKLOG_TIME  (5 * MILLISECOND)
#define TUN_CATCH_UP_TIME (20 * MILLISECOND)

/* ---- A client's `rate`: multipath/scheduler.c, tunnel/access_control.c ---- */

/* A sender may be this far ahead of it. */
#define RATE_LIMIT_BURST (20 * MILLISECOND)
/* What a server receives may be further ahead, since it has waited for its order. */
#define RATE_LIMIT_TOLERANCE (REORDER_WAIT_MAX + RATE_LIMIT_BURST)

/* ---- A cluster: tunnel/client_node.c, server_drain.c ---- */

/* After this long without an answer, it may be the node that has failed, and not the link. */
#define NODE_PATIENCE (2 * SECOND)
/* So many TCP connections in a row may reach other nodes, before the client makes do with one. */
enum { NODE_SEARCH_DIALS_MAX = 48 };

/* A node that stops sends one client away in each interval, which others' handshakes keep up with.
 * It asks again so often, and waits so long after asking the last, but not beyond the most. */
#define DRAIN_NODE_INTERVAL MILLISECOND
#define DRAIN_NODE_REPEAT   (250 * MILLISECOND)
#define DRAIN_NODE_WAIT     (3 * SECOND)
#define DRAIN_NODE_MAX      (8 * SECOND)

/* ---- Idle and expiry ---- */

/* A silent peer is dropped after `peer-timeout`. Its default is the longer of these two. */
#define PEER_TIMEOUT_DEFAULT (120 * SECOND)
enum { PEER_TIMEOUT_KEEPALIVES = 4 };

/* Buffers are freed after so long without use. Incomplete records go with the last. */
#define BUFFERS_IDLE_TIME (5 * SECOND)
#define REASSEMBLY_TIME   (2 * SECOND)

/* A server tracks an idle flow as long as Linux's own conntrack does, or a little longer. */
#define CONNTRACK_TIMEOUT             (3 * MINUTE)
#define CONNTRACK_TIMEOUT_ESTABLISHED (120 * HOUR)
#define CONNTRACK_TIMEOUT_FRAGMENTS   (30 * SECOND)
/* Look-ups ignore expired flows, so the sweep only frees memory. */
#define CONNTRACK_SWEEP_INTERVAL MINUTE

/* Between two `access_denied` events for one client, which can be refused a million times a
 * second. */
#define ACCESS_DENIED_EVENT_INTERVAL MINUTE
