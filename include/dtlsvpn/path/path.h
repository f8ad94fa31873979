/* What one end knows about one path to its peer, from the heartbeats and packets that it sends. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/path/gso_blackhole.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/keepalive.h"
#include "dtlsvpn/path/kept_packet.h"
#include "dtlsvpn/path/mtu_search.h"
#include "dtlsvpn/path/quality.h"
#include "dtlsvpn/path/rtt.h"

enum path_state { PATH_ACTIVE, PATH_STANDBY, PATH_PROBING, PATH_DOWN };

enum path_direction { PATH_OUTBOUND, PATH_INBOUND, PATH_DIRECTIONS };

struct path_counts {
    uint64_t bytes[PATH_DIRECTIONS]; /* of outer IP packets */
    uint64_t retransmitted;          /* packets that were sent here, and not for the first time */
    uint64_t copies;                 /* of packets that were sent on another path too */
};

/* Of heartbeats, or of MTU probes. The times are 0 until the first request. */
struct request_times {
    usec_t requested_at;
    usec_t answered_up_to; /* only an answer to a later request counts */
};

struct path {
    struct flow flow;
    uint16_t id;     /* chosen by the client */
    bool verified;   /* the peer is known to receive there */
    uint64_t credit; /* until then, the bytes that may still be sent */
    struct path_space {
        uint32_t generation; /* of the keys that `index` belongs to; 0 for none */
        uint8_t index;
    } space; /* its number space: tunnel/number_space.h */

    struct rtt rtt;
    usec_t queue; /* the standing delay that our packets have last found there; NEVER if none */
    usec_t late_ack_at; /* when an ack last came, if it had waited long on its way back; else 0 */
    struct quality quality[PATH_DIRECTIONS];
    struct path_counts counts;

    /* Over TCP */
    size_t room;       /* the bytes that its socket takes before it must be asked again */
    usec_t blocked_at; /* when that last had none */

    struct request_times heartbeats;
    usec_t answer_due;    /* NEVER with no request in flight */
    usec_t missing_since; /* when the first of `misses` was sent */
    unsigned misses;
    unsigned streak;      /* answers since the last miss */
    double loss;          /* of heartbeats, there and back */
    usec_t confirmed_at;  /* when it last worked in both directions; 0 if never */
    usec_t heard_at;      /* when a record last came from it */
    usec_t data_heard_at; /* and a numbered packet */
    usec_t data_sent_at;
    usec_t bulk_heard_at; /* one that was large */

    struct keepalive keepalive; /* on a client */
    usec_t nat_probe_after;     /* on a server: the silence that the client has asked for, or 0 */

    struct request_times mtu_probes;
    struct mtu_search mtu;
    uint16_t unconfirmed_size; /* the largest datagram that was sent since one as large arrived */
    enum { GSO_WORKS, GSO_BLACKHOLED, GSO_BLACKHOLED_REPORTED } gso;
    struct gso_blackhole
        gso_blackholes[2]; /* for batches within the MTU, and for those beyond it */
};

void path_init(struct path *path, const struct flow *flow, uint16_t id, uint16_t link_mtu);

static inline bool path_is_tcp(const struct path *path)
{
    return path->flow.transport == TRANSPORT_TCP;
}

/* The size of the IP and UDP headers. TCP and TLS add about as much to each datagram. */
static inline size_t path_header_size(const struct path *path)
{
    return udp_header_size(path->flow.remote.ip.version);
}

/* An authentic record of `size` bytes came from the path. */
static inline void path_heard(struct path *path, size_t size, usec_t now)
{
    path->heard_at = now;
    path->counts.bytes[PATH_INBOUND] += size + path_header_size(path);
    path->credit += 3 * size; /* RFC 9853, 2: the anti-amplification limit */
}

/* Since when nothing has passed, but for the acks and answers that follow what is heard. */
static inline usec_t path_quiet_since(const struct path *path)
{
    return later(later(path->heard_at, path->confirmed_at),
                 later(path->data_sent_at, path->mtu_probes.requested_at));
}

/* Whether `size` bytes may be sent; if so, they are charged. TCP's source is never forged. */
MUST_CHECK static inline bool path_spend(struct path *path, size_t size)
{
    if (path->verified || path_is_tcp(path))
        return true;
    if (size > path->credit)
        return false;
    path->credit -= size;
    return true;
}

/* Whether the peer's rate reports wait in so long a queue that they are out of date. */
static inline bool path_reports_are_late(const struct path *path, usec_t now)
{
    return path->late_ack_at > 0 && now - path->late_ack_at < RATE_LIFETIME;
}

/* True once, after a GSO black hole has been detected. */
static inline bool path_take_gso_event(struct path *path)
{
    if (path->gso != GSO_BLACKHOLED)
        return false;
    path->gso = GSO_BLACKHOLED_REPORTED;
    return true;
}

/* Fills in the path's part of the heartbeat payload for a request that leaves now: an MTU probe, or
 * with a `probe_size` of 0, a heartbeat that is missing after `timeout`. */
void path_prepare_request(struct path *path, struct heartbeat_payload *fields, uint16_t probe_size,
                          usec_t timeout, usec_t now);

/* Takes in an echoed heartbeat payload. False if it answers no open request. */
MUST_CHECK bool path_answered(struct path *path, const struct heartbeat_payload *fields,
                              usec_t now);

/* Other evidence than a heartbeat shows that the path works in both directions. */
void path_confirm(struct path *path, usec_t now);

/* A datagram above the base size, `size` with its headers, was sent. Unless one as large is soon
 * acknowledged, the MTU is checked. */
void path_sent_large(struct path *path, size_t size, usec_t now);

/* A packet has arrived, or later ones have without it. That tests the MTU and the offload. The
 * second returns true if either of those is the likely cause. */
void path_acked(struct path *path, const struct kept_packet *packet);
bool path_lost(struct path *path, const struct kept_packet *packet, usec_t now);

/* Counts a miss if the answer is overdue. */
void path_expire(struct path *path, usec_t now);

/* The state of a path that is not the active one. */
enum path_state path_standby_state(const struct path *path);

/* The loss in the worse direction: of packets if there have been any lately, else of heartbeats. */
double path_loss(const struct path *path);
