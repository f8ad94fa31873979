/* One measurement: flows over a shaped link, once through the tunnel and once without it.
 *
 *     struct scenario_result result = scenario_run(scenario_named("bloated", 1, NULL));
 *     ck_assert_uint_lt(result.tunnel.ping.median, result.direct.ping.median / 2);
 */
#pragma once

#include "datagram_flow.h"
#include "tcp_flow.h"

enum { SCENARIO_FLOWS_MAX = 16, SCENARIO_SETTINGS_MAX = 1024 };

struct scenario {
    uint64_t seed;
    char link[SCENARIO_SETTINGS_MAX];                   /* for world_shape() */
    char others[LINK_COUNT - 1][SCENARIO_SETTINGS_MAX]; /* if set, for less preferred links */
    bool others_share_link; /* they lead through the first one's bottleneck */
    enum multipath_mode multipath;
    size_t best_link;   /* of a bond */
    const char *change; /* if set, new settings for the first link at `change_at` */
    usec_t change_at;
    usec_t duration;
    int64_t server_clock_offset;
    double server_clock_ppm;

    /* Pings go beside the load, from the client, ten a second. */
    enum { LOAD_TCP, LOAD_UDP, LOAD_CALL } load;
    enum direction direction;
    struct tcp_options tcp;
    size_t tcp_flows; /* 0 for one */
    double udp_mbit_s;
    bool with_call; /* beside TCP */
    /* A CUBIC flow outside the tunnel. The measurement begins when both have started. */
    enum { RIVAL_NONE, RIVAL_BEFORE, RIVAL_AFTER } rival;

    FILE *series; /* if set, gets a line every 100 ms */
};

struct scenario_measures {
    double goodput_mbit_s;  /* TCP's payload, or the IP packets of UDP */
    double capacity_mbit_s; /* at each moment of the fastest link, or of all in a bond */
    double rival_share;     /* of its goodput and ours together */
    double dropped_share;   /* by the first link's buffer and policer, of all it got that way */
    struct tcp_report tcp;  /* of the first flow */
    struct datagram_report ping, datagrams;
    size_t final_link; /* the client's active one */
};

/* A bond is compared with a tunnel on its best link alone, and not with none. */
struct scenario_result {
    struct scenario_measures tunnel, direct;
};

struct scenario_result scenario_run(struct scenario scenario);
/* Half of that. */
struct scenario_measures scenario_measure(const struct scenario *scenario, bool tunnel);
/* Adds settings to `link`. */
PRINTF_LIKE(2) void scenario_shape(struct scenario *scenario, const char *format, ...);

/* scenario_families.c */

struct scenario_family {
    const char *name;
    const char *summary;
    const char *link; /* what all its links share */
    /* If set, adds the rest. `traces` is a folder of Mahimahi traces. */
    void (*complete)(struct scenario *scenario, uint64_t *random, const char *traces);
    unsigned seeds_max; /* if more would teach nothing, or take too long */
    bool needs_traces;
};

/* Ends with a NULL name. */
extern const struct scenario_family scenario_families[];

/* NULL if there is none. */
const struct scenario_family *scenario_family_named(const char *name);
/* A download with CUBIC for 30 s, unless the family says otherwise. */
struct scenario scenario_named(const char *family, uint64_t seed, const char *traces);
