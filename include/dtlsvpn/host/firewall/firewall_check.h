/* Finds where a server's own firewall drops its traffic, and words the remedy.
 *
 * An accept in one nftables table cannot undo a drop in another, so the owner of the firewall has
 * to be asked. The rules of iptables-nft, and so of ufw and Docker, are in the same ruleset. */
#pragma once

#include "dtlsvpn/base/address.h"

#include <jansson.h>
#include <stdio.h>

enum passage {
    PASSAGE_ARRIVING, /* a stranger's first datagram to our port */
    PASSAGE_LEAVING,  /* a client's first packet to somewhere beyond this host */
    PASSAGE_ANSWERED, /* the answer to that */
};

struct traffic {
    enum passage passage;
    uint16_t version;
    uint16_t port;
    const char *interface; /* the tunnel's */
    struct prefix network; /* the tunnel's, of that version, unless the traffic is arriving */
};

/* `ruleset` is from ruleset_list_filters(). Returns the base chain in it that drops the traffic, or
 * NULL.
 *
 * Not every condition can be judged. A rule with such a condition never counts as dropping, and
 * counts as accepting if it also names our port, interface or network. */
const json_t *firewall_check_find_drop(const json_t *ruleset, const struct traffic *traffic);

/* Writes a shell command that lets the traffic through `chain`, in the terms of the tool that made
 * it. That for PASSAGE_LEAVING and PASSAGE_ANSWERED is the same, and serves both. */
void firewall_check_write_remedy(const json_t *ruleset, const json_t *chain,
                                 const struct traffic *traffic, FILE *out);
