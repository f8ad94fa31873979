/* Walks a firewall's chains as a packet would. */
#include "dtlsvpn/host/firewall/firewall_check.h"

#include "firewall_match.h"
#include "nftables_json.h"

/* The kernel allows no loops, but each doubtful jump is one more way to try. */
enum { CHAINS_WALKED_MAX = 1000 };

enum verdict { VERDICT_NONE, VERDICT_ACCEPT, VERDICT_DROP, VERDICT_RETURN, VERDICT_MAY_RETURN };

static struct match both(struct match a, struct match b)
{
    return (struct match){MIN(a.truth, b.truth), a.names_us || b.names_us};
}

static bool drops(const json_t *statement)
{
    return json_object_get(statement, "drop") || json_object_get(statement, "reject") ||
           listing_equals(json_object_get(statement, "xt"), "name", "REJECT");
}

/* NOLINTBEGIN(misc-no-recursion): chains call chains, CHAINS_WALKED_MAX times at most */

static enum verdict walk_chain(struct chain_walk *walk, const char *name, struct match so_far);

static enum verdict apply_statement(struct chain_walk *walk, const json_t *statement,
                                    struct match so_far)
{
    bool sure = so_far.truth == TRUTH_YES;
    if (so_far.truth == TRUTH_NO)
        return VERDICT_NONE;
    if (json_object_get(statement, "accept"))
        return sure || so_far.names_us ? VERDICT_ACCEPT : VERDICT_NONE;
    if (drops(statement))
        return sure ? VERDICT_DROP : VERDICT_NONE;

    const json_t *leave = json_object_get(statement, "goto");
    const json_t *call = leave ?: json_object_get(statement, "jump");
    enum verdict verdict =
        call ? walk_chain(walk, listing_text(call, "target"), so_far) : VERDICT_NONE;
    if (verdict == VERDICT_NONE && (leave || json_object_get(statement, "return")))
        return sure ? VERDICT_RETURN : VERDICT_MAY_RETURN;
    return verdict;
}

/* A map from values to verdicts, written out or named. */
static enum verdict look_up(struct chain_walk *walk, const json_t *map, struct match so_far)
{
    const char *name = listing_text(map, "data");
    const json_t *pairs =
        name[0] == '@' ? json_object_get(
                             listing_find(walk->ruleset, "map", name + 1, walk->base_chain), "elem")
                       : json_object_get(json_object_get(map, "data"), "set");
    enum verdict verdict = VERDICT_NONE;
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        struct match key =
            firewall_match_compare(walk, json_object_get(map, "key"), json_array_get(pair, 0));
        verdict = apply_statement(walk, json_array_get(pair, 1), both(so_far, key)) ?: verdict;
        if (verdict != VERDICT_NONE && verdict != VERDICT_MAY_RETURN)
            break;
    }
    return verdict;
}

static enum verdict walk_rule(struct chain_walk *walk, const json_t *rule, struct match so_far)
{
    const json_t *statements = json_object_get(rule, "expr");
    enum verdict verdict = VERDICT_NONE;
    for (size_t i = 0; verdict == VERDICT_NONE && i < json_array_size(statements); i++) {
        const json_t *statement = json_array_get(statements, i);
        const json_t *map = json_object_get(statement, "vmap");
        so_far = both(so_far, firewall_match_test(walk, statement));
        verdict = map ? look_up(walk, map, so_far) : apply_statement(walk, statement, so_far);
    }
    return verdict;
}

static enum verdict walk_chain(struct chain_walk *walk, const char *name, struct match so_far)
{
    if (walk->chains_left == 0)
        return VERDICT_ACCEPT; /* there is no telling */
    walk->chains_left--;
    for (size_t i = 0; i < json_array_size(walk->ruleset); i++) {
        const json_t *rule = listing_in_table(walk->ruleset, i, "rule", walk->base_chain);
        enum verdict verdict =
            listing_equals(rule, "chain", name) ? walk_rule(walk, rule, so_far) : VERDICT_NONE;
        if (verdict == VERDICT_ACCEPT || verdict == VERDICT_DROP)
            return verdict;
        if (verdict == VERDICT_RETURN)
            break;
        if (verdict == VERDICT_MAY_RETURN)
            so_far.truth = TRUTH_MAYBE;
    }
    return VERDICT_NONE;
}

/* NOLINTEND(misc-no-recursion) */

static bool is_hooked_for(const json_t *chain, const struct traffic *traffic)
{
    return listing_equals(chain, "hook",
                          traffic->direction == TRAFFIC_INPUT ? "input" : "forward") &&
           (listing_equals(chain, "family", "inet") ||
            listing_equals(chain, "family", traffic->version == 4 ? "ip" : "ip6"));
}

const json_t *firewall_check_find_drop(const json_t *ruleset, const struct traffic *traffic)
{
    for (size_t i = 0; i < json_array_size(ruleset); i++) {
        const json_t *chain = json_object_get(json_array_get(ruleset, i), "chain");
        if (!is_hooked_for(chain, traffic))
            continue;
        struct chain_walk walk = {ruleset, chain, traffic, CHAINS_WALKED_MAX};
        enum verdict verdict =
            walk_chain(&walk, listing_text(chain, "name"), (struct match){TRUTH_YES, false});
        if (verdict == VERDICT_DROP ||
            (verdict == VERDICT_NONE && listing_equals(chain, "policy", "drop")))
            return chain;
    }
    return NULL;
}
