/* What a tunnel tells about itself: snapshots for status, and events. */
#pragma once

#include "dtlsvpn/dtls/post_quantum.h"
#include "dtlsvpn/multipath/failover.h"
#include "dtlsvpn/multipath/multipath_mode.h"

/* What has come of the latest handshake on a client's path, while it needs one. */
enum outcome { OUTCOME_NONE, OUTCOME_SILENCE, OUTCOME_REFUSED, OUTCOME_ANSWERED };

struct path_view {
    char link[LINK_NAME_SIZE]; /* empty on a server */
    struct flow flow;
    enum path_state state;
    usec_t rtt;   /* 0 if unknown */
    uint16_t mtu; /* likewise */
    double loss;
    enum metered metered;
    usec_t keepalive; /* on a client: between its heartbeats while idle; 0 if it gets none */
    bool on_link;
    enum outcome outcome;
    struct path_counts counts;
    double capacity[PATH_DIRECTIONS]; /* in bytes per second; 0 if unknown */
    usec_t queue; /* that this end's packets find in the link; NEVER if unknown */
};

/* What a client calls its only peer. */
#define SERVER_PEER_NAME "server"

enum peer_state { PEER_CONNECTING, PEER_UP, PEER_STALLED, PEER_DOWN };

struct peer_counts {
    uint64_t handshakes;
    uint64_t handovers;
    uint64_t rx_bytes; /* of inner packets */
    uint64_t tx_bytes;
    uint64_t refused; /* on a server: packets to where the client may not reach */
};

/* Valid until the tunnel is called again. */
struct peer_view {
    const char *name;
    enum peer_state state;
    const char *problem;     /* why it is not up, or NULL */
    const char *tcp_problem; /* on a client, why it has no TCP connection either; or NULL */
    struct peer_counts counts;
    enum post_quantum post_quantum;
    usec_t connected_at; /* while it is up or stalled */
    usec_t heard_at;     /* 0 if never */
    /* On a server: when the certificate that it showed last ends, in Unix time. 0 for none. */
    int64_t certificate_expires;
    uint64_t rate;  /* the client's limit, in bytes per second; 0 for none */
    uint8_t thread; /* on a server: tunnel/steering.h */
    uint8_t node;   /* of the server, while there is a connection; 0 outside a cluster */
    struct ip_address addresses[NETWORKS_MAX];
    size_t address_count;
    struct {
        const char *suite;
        const char *group;
        const char *library;
    } layers[LAYERS_MAX];
    size_t layer_count;
    uint8_t protocol;              /* the version of the tunnel extension in use; 0 for none */
    enum multipath_mode multipath; /* in effect, which takes a peer that knows it */
    struct path_view paths[CLIENT_ADDRESSES_MAX];
    size_t path_count;
};

/* A client's quota. Whoever runs the tunnel keeps those, since the tunnel sees no socket. */
struct quota_view {
    const char *link;   /* a name or a pattern */
    const char *period; /* "day", "month" or NULL */
    uint64_t limit_bytes;
    uint64_t used_bytes;
    bool spent;
    int64_t resets_at;  /* in Unix time; 0 for never, or if unknown */
    const char *file;   /* that keeps the usage */
    char problem[1024]; /* these two are empty for none */
    char remedy[400];   /* how to lift it, if it is spent */
};

enum event_kind {
    EVENT_CONNECTED,
    EVENT_DISCONNECTED,
    EVENT_STALLED,
    EVENT_RESUMED,
    EVENT_HANDOVER,
    EVENT_KEYS_RENEWED,
    EVENT_ROTATION,
    EVENT_HANDSHAKE_FAILED,
    EVENT_PATH_UP,
    EVENT_PATH_DOWN,
    EVENT_OFFLOAD_OFF,
    EVENT_PATH_KEEPALIVE,
    EVENT_PATH_MTU,
    EVENT_ACCESS_DENIED,
    EVENT_QUOTA_WARNING,
    EVENT_QUOTA_SPENT,
    EVENT_QUOTA_AVAILABLE,
    /* These come from whoever runs the tunnel. */
    EVENT_HANDSHAKES_SUPPRESSED,
    EVENT_CLIENT_ADDED, /* the first change to a client */
    EVENT_CLIENT_REPLACED,
    EVENT_CLIENT_CHANGED,
    EVENT_CLIENT_EXPIRED,
    EVENT_CLIENT_REVOKED, /* the last */
    EVENT_RELOADED,
    EVENT_RELOAD_FAILED,
};

/* Valid during the call that reports it. */
struct event {
    enum event_kind kind;
    const char *peer;               /* NULL for a stranger, and for a reload */
    const char *reason;             /* or NULL */
    const struct path_view *path;   /* or NULL; of a handover, the new one */
    const struct quota_view *quota; /* or NULL */
    uint64_t count;                 /* of suppressed handshakes */
    enum post_quantum post_quantum; /* of a new connection */
    uint8_t node;                   /* likewise, on a client of a cluster */
    /* Of a handover */
    const struct path_view *from;
    enum cause cause;
    usec_t detection;
    usec_t verification;
};

/* `spec` is NULL on a server. */
struct path_view path_view_of(const struct path *path, const struct path_spec *spec,
                              enum path_state state);

/* As they stand in JSON. Scripts depend on these. */
const char *path_state_name(enum path_state state);
const char *peer_state_name(enum peer_state state);
const char *event_name(enum event_kind kind);
