/* A policy routing rule, as `ip rule` shows it. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#include <net/if.h>

enum rule_action { RULE_NOP, RULE_GOTO, RULE_LOOKUP, RULE_OTHER };

/* It has no padding, and what it does not select by is zero. So two compare as memory. */
struct routing_rule {
    uint32_t priority;
    enum rule_action action;
    uint32_t target; /* a priority to go to, or a table; 0 for the table of a VRF */
    uint32_t tag;    /* whose it is, among ours */
    uint32_t mark;
    uint32_t mark_mask;
    struct prefix from; /* of length 0 for any, but always with the rule's IP version */
    struct prefix to;
    char input_link[IFNAMSIZ];
    uint16_t source_port;
    uint16_t last_source_port;
    uint16_t destination_port;
    uint16_t protocol;
    uint8_t unused[2];
    bool inverted;
    bool ours;
};

struct routing_rules {
    struct routing_rule *items;
    size_t count;
};

struct nl_sock;

/* These return 0 or a negative NLE_ code. */

/* Those of both IP versions, each in the order in which it is tried. Free `items` in any case. */
MUST_CHECK int routing_rules_list(struct nl_sock *netlink, struct routing_rules *rules);
/* Succeeds if it exists already. */
MUST_CHECK int routing_rule_add(struct nl_sock *netlink, const struct routing_rule *rule);
int routing_rule_delete(struct nl_sock *netlink, const struct routing_rule *rule);
