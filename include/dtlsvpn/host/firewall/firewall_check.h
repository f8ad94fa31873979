/* Finds where a server's own firewall drops its traffic, and writes the command that would allow
 * it.
 *
 * An accept in one nftables table cannot undo a drop in another, so the owner of the firewall has
 * to be asked. The rules of iptables-nft, and so of ufw and Docker, are in the same ruleset. */
#pragma once

#include "dtlsvpn/base/address.h"

#include <jansson.h>
#include <net/if.h>
#include <stdio.h>

enum traffic_direction {
    TRAFFIC_INPUT,   /* a new client's first packet to our port */
    TRAFFIC_FORWARD, /* a client's first packet to somewhere beyond this host */
    TRAFFIC_REPLY,   /* the answer to that */
};

/* The links by which clients' packets are meant to leave. */
struct exit_links {
    char names[2 * PATHS_MAX][IFNAMSIZ];
    size_t count;
};

struct traffic {
    enum traffic_direction direction;
    uint16_t version;
    uint16_t port;
    const char *interface;          /* the tunnel's */
    struct prefix network;          /* the tunnel's, of that version, except for TRAFFIC_INPUT */
    enum transport transport;       /* of the port */
    const struct exit_links *exits; /* or NULL */
};

/* `ruleset` is from ruleset_list_filters(). Returns the base chain in it that drops the traffic, or
 * NULL.
 *
 * Not every condition can be judged. A rule with such a condition never counts as dropping, and
 * counts as accepting if it also names our port, interface or network, or one of the exits. */
const json_t *firewall_check_find_drop(const json_t *ruleset, const struct traffic *traffic);

/* Whether firewalld is in the middle of a reload, during which it lets nothing new pass. */
bool firewall_check_is_reloading(const json_t *ruleset);

/* Writes a shell command that lets the traffic through `chain`, in the terms of the tool that made
 * it. One command serves both TRAFFIC_FORWARD and TRAFFIC_REPLY. */
void firewall_check_write_remedy(const json_t *ruleset, const json_t *chain,
                                 const struct traffic *traffic, FILE *out);
