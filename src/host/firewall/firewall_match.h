/* Whether the conditions of a firewall's rule hold for some traffic. */
#pragma once

#include "dtlsvpn/host/firewall/firewall_check.h"

enum truth { TRUTH_NO, TRUTH_MAYBE, TRUTH_YES };

struct match {
    enum truth truth;
    bool names_us; /* it was written with such traffic in mind */
};

struct chain_walk {
    const json_t *ruleset;
    const json_t *base_chain;
    const struct traffic *traffic;
    size_t chains_left; /* that may still be walked */
};

/* Whether the expression `left` has the value `right`, which may be a range, a prefix or a set. */
struct match firewall_match_compare(const struct chain_walk *walk, const json_t *left,
                                    const json_t *right);

/* One statement of a rule. One that is not a condition always holds. */
struct match firewall_match_test(const struct chain_walk *walk, const json_t *statement);
