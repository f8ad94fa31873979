/* Says when a client opens a TCP connection to its server, and when it closes it again.
 *
 * A route is a link and an address that TCP could be tried on. It costs nothing until every better
 * path has failed. Its connection is then one more path, which failover.h treats like any other. */
#pragma once

#include "dtlsvpn/multipath/failover.h"

enum tcp_route_state { TCP_ROUTE_IDLE, TCP_ROUTE_DIALLING, TCP_ROUTE_OPEN };

struct tcp_route {
    struct path_spec spec; /* `flow.socket` is the route's id, and 0 in a vacant entry */
    enum tcp_route_state state;
    struct flow flow;               /* of the open connection; `socket` is its path's id */
    usec_t listed_at;               /* or when its link last got a carrier */
    usec_t changed_at;              /* its state */
    usec_t needed_at;               /* when it was last needed */
    bool needed;                    /* as of the last decision */
    usec_t tried_since;             /* when the present outage began */
    unsigned failures;              /* in a row */
    char problem[TCP_PROBLEM_SIZE]; /* of the last of those */
    unsigned breaks;   /* connections in a row that the server has accepted, and that have failed */
    bool seeks_node;   /* in a cluster, the latest dial was meant for the client's own */
    bool avoided_node; /* or for any other */
    unsigned misdirected; /* dials for its own in a row that have reached another */
    bool unwanted;        /* it is at the wrong node, and is to be dialled again */
};

/* Starts zeroed. */
struct tcp_fallback {
    struct tcp_route routes[PATHS_MAX];
};

/* What the client knows beside its failover. */
struct tcp_situation {
    const struct failover *failover;
    bool connected;
    bool busy;              /* an application is waiting */
    const char *hurry_link; /* which is tried without back-off; or NULL */
    usec_t connecting_since;
    usec_t silence_max; /* of a connection that has worked */
    /* For each of the failover's candidates, about its handshakes: */
    usec_t answered_at[PATHS_MAX];
    bool reaches_server[PATHS_MAX];
};

enum tcp_action {
    TCP_KEEP,
    TCP_DIAL,
    TCP_HANG_UP, /* it is not needed */
    TCP_GIVE_UP, /* nothing comes over it */
};

/* NULL if no route has this id. */
struct tcp_route *tcp_fallback_find(struct tcp_fallback *fallback, uint32_t id);

/* Adds a route, or updates the one with its id. There is room for it. */
void tcp_fallback_set_route(struct tcp_fallback *fallback, const struct path_spec *spec,
                            usec_t now);

/* What to do now; the caller then sets the route's state. Lowers `deadline` to when that may
 * change by itself. */
enum tcp_action tcp_route_decide(struct tcp_route *route, const struct tcp_situation *situation,
                                 usec_t *deadline, usec_t now);

/* How long a dial may make no progress. */
usec_t tcp_route_patience(const struct tcp_route *route, const struct tcp_situation *situation);

/* Whether the path may drop large segments and send no ICMP error, which by default stalls the
 * kernel's TCP for good. */
bool tcp_route_wants_small_segments(const struct tcp_route *route);

/* A dial or a connection has ended, with a problem or else NULL. Returns true if that is news. */
bool tcp_route_end(struct tcp_route *route, const char *problem, usec_t now);

/* Merges the open connections into `paths`, which are sorted by rank, and returns the new count.
 * Where there is no room for all, the worst of the others go. */
size_t tcp_fallback_add_paths(const struct tcp_fallback *fallback,
                              struct path_spec paths[PATHS_MAX], size_t count);
