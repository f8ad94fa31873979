/* Chooses which of a client's paths carries the data.
 *
 * The caller lists and ranks the paths, but only what a path delivers counts as evidence that it
 * works. This module says when to move, and tunnel/client_paths.c carries that out. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/metered.h"
#include "dtlsvpn/multipath/capacity_probe.h"
#include "dtlsvpn/multipath/link_speed.h"

enum { LINK_NAME_SIZE = 16 };

/* One socket, from one link to one of the server's addresses. */
struct path_spec {
    char link[LINK_NAME_SIZE];
    struct flow flow; /* `socket`, from 1 to 65535, is the path's id: new for each new socket */
    unsigned rank;    /* lower is better */
    uint16_t link_mtu;
    bool carrier;
    bool on_link; /* no gateway lies between */
    enum metered metered;
    bool has_quota;
};

static inline bool path_spec_may_bond(const struct path_spec *spec)
{
    return !spec->metered || spec->has_quota;
}

/* A link and a server address. It outlives the sockets and local addresses that serve it. */
struct candidate {
    bool present;
    bool bonded;  /* multipath/bond.h */
    size_t order; /* in the caller's list, which breaks ties */
    struct path_spec spec;
    struct path path;
    usec_t up_since;    /* NEVER while it is not known to work */
    usec_t returned_at; /* when it was last taken for being better; 0 if never */
    unsigned flaps;     /* times that it failed soon after that */
    struct capacity_train trains[PATH_DIRECTIONS];
};

enum cause {
    CAUSE_NONE, /* no handover: the same path again */
    CAUSE_NO_ANSWER,
    CAUSE_NO_CARRIER,
    CAUSE_LINK_GONE,
    CAUSE_TCP_CLOSED,
    CAUSE_NEW_ADDRESS,
    CAUSE_LOSS,
    CAUSE_TOO_SLOW,
    CAUSE_BETTER_PATH,
    CAUSE_CLIENT_CHOICE, /* as a server sees any of the above */
};

struct move {
    enum cause cause;
    bool forced;      /* what was sent lately may be lost */
    bool confirmed;   /* by the server */
    bool within_bond; /* to a path that was carrying data already */
    struct path_spec from;
    usec_t at;
    usec_t detection; /* from the last record received, or from the start of the loss or the fade */
};

/* What the server is able to do. */
enum peer_kind {
    PEER_NO_HEARTBEATS, /* answers no heartbeats */
    PEER_STANDARD,      /* answers them, one at a time, and would follow one to another path */
    PEER_OURS,
};

/* Starts zeroed. */
struct failover {
    enum peer_kind peer;
    bool bonding; /* the data goes on all bonded paths, and the active one just leads them */
    struct candidate candidates[PATHS_MAX];
    struct candidate *active; /* NULL when its link is gone */
    struct path_spec in_use;  /* the active path's, as the server was told */
    uint16_t switches;
    struct move move;     /* the latest */
    usec_t suspect_since; /* 0 while the active path answers */
    usec_t last_heard_at; /* on the active path, before it became suspect */
    bool failed;          /* it was suspect for long enough to lose data */
    struct demand demand;
};

/* Replaces the set of paths, best first. A pointer to a candidate stays valid, but it may no longer
 * be present. */
void failover_set_paths(struct failover *failover, const struct path_spec *specs, size_t count);

/* NULL if no path has this id. */
struct candidate *failover_find(struct failover *failover, uint32_t id);

/* A handshake has just succeeded on `candidate`, without a connection that worked. Moves there and
 * forgets what is known of the others, since the server may have forgotten them too. */
void failover_start(struct failover *failover, struct candidate *candidate, enum peer_kind peer,
                    usec_t now);

/* Decides whether to move. Returns true after a move, which `active` and `move` describe. */
MUST_CHECK bool failover_decide(struct failover *failover, usec_t now);

/* Whether the server has yet to confirm the latest move. */
bool failover_is_announcing(const struct failover *failover);
/* Takes in an answered heartbeat payload. Returns true if it is the first to confirm the latest
 * move. */
MUST_CHECK bool failover_confirm(struct failover *failover, const struct heartbeat_payload *echo);

/* Whether the client would move to `candidate` once that has proved steady. */
bool failover_is_evaluating(const struct failover *failover, const struct candidate *candidate,
                            usec_t now);

/* Since when the active path has been losing too much, unless that is congestion; else NEVER. */
usec_t failover_lossy_since(const struct failover *failover, usec_t now);

enum path_state failover_state(const struct failover *failover, const struct candidate *candidate);

/* As it stands in events. Scripts depend on these. */
const char *cause_name(enum cause cause);
