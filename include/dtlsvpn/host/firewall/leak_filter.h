/* The firewall that lets nothing leave outside the tunnel.
 *
 * A daemon's leak filter is a table that it owns: nobody can flush it, the kernel removes it with
 * the daemon, and a host has one at most. The kill switch is a copy that outlasts the daemon. */
#pragma once

#include "dtlsvpn/base/exceptions.h"
#include "dtlsvpn/base/kill_switch.h"
#include "dtlsvpn/host/link_set.h"
#include "dtlsvpn/host/netlink/local_networks.h"
#include "dtlsvpn/host/netlink/socket_diag.h"

enum {
    TUNNEL_LINKS_MAX = 16,
    DESTINATION_RULES_MAX =
        BYPASS_NETWORKS_MAX + NETWORKS_MAX + DNS_SERVERS_MAX + PROFILE_ROUTES_MAX,
};

struct destination_rule {
    struct prefix network;
    bool outside;
};

struct socket_mark {
    uint32_t value;
    uint32_t mask;
};

/* What may leave, beside the daemons' own packets and the upkeep of links. */
struct leak_filter_plan {
    unsigned tunnel_index; /* 0 once there is none */
    struct link_set uplinks;
    struct link_set open_links; /* anything */
    struct link_set inside_links;
    struct local_networks inside_networks; /* on those; answers to any caller there */
    struct local_networks local_networks;
    struct destination_rule destinations[DESTINATION_RULES_MAX]; /* the first that matches */
    size_t destination_count;

    /* Answers on uplinks */
    struct port_range inbound[INBOUND_PORTS_MAX];
    size_t inbound_count;
    struct accepted_connection connections[ACCEPTED_CONNECTIONS_MAX];
    size_t connection_count;

    /* The outer packets of links that are tunnels themselves */
    struct local_network translators[TUNNEL_LINKS_MAX]; /* each with the IPv6 source that it uses */
    size_t translator_count;
    struct underlay underlays[TUNNEL_LINKS_MAX];
    size_t underlay_count;
    struct socket_mark marks[TUNNEL_LINKS_MAX];
    size_t mark_count;
};

/* Whose kill switch it is: the file's name without `.conf`, in letters, digits, `-` and `_`. */
struct leak_filter_profile {
    char name[64];
};

struct leak_filter_profile leak_filter_profile_of(const char *file);

/* Noted in the kill switch, for the next run. */
struct kill_switch_label {
    enum kill_switch mode;
    struct leak_filter_profile profile;
};

struct leak_filter;

/* Makes the daemon's table, as yet without rules. Fails if another daemon has it. */
MUST_CHECK struct leak_filter *leak_filter_claim(struct error *error);
/* Puts a plan into force, with no gap between it and the one before; in the kill switch too, unless
 * the label says off. Does nothing if it is in force already. */
MUST_CHECK bool leak_filter_set(struct leak_filter *leak_filter,
                                const struct leak_filter_plan *plan,
                                const struct kill_switch_label *label, struct error *error);
/* The kill switch alone. `leak_filter` is NULL for a process that holds none. */
MUST_CHECK bool leak_filter_set_kill_switch(struct leak_filter *leak_filter,
                                            const struct leak_filter_plan *plan,
                                            const struct kill_switch_label *label,
                                            struct error *error);
/* Whether the kill switch is still as this daemon last set it. */
bool leak_filter_kill_switch_is_intact(const struct leak_filter *leak_filter);
/* Leaves the kill switch. Accepts NULL. */
void leak_filter_release(struct leak_filter *leak_filter);

/* What this network namespace has. */
struct leak_filter_state {
    bool claimed;
    enum kill_switch kill_switch;
    struct leak_filter_profile profile; /* empty unless the kill switch names one */
};

MUST_CHECK bool leak_filter_inspect(struct leak_filter_state *state, struct error *error);
/* Succeeds if there is none. */
MUST_CHECK bool leak_filter_lift_kill_switch(struct error *error);
