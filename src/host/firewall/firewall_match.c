/* Compares what is known about a packet with what a rule asks. */
#include "firewall_match.h"

#include "nftables_json.h"

#include <fnmatch.h>

static const struct match unknown = {TRUTH_MAYBE, false};

static struct match known(bool holds, bool names_us)
{
    return (struct match){holds ? TRUTH_YES : TRUTH_NO, holds && names_us};
}

static struct match compare_interface(const struct traffic *traffic, bool is_tunnel,
                                      const char *pattern)
{
    if (is_tunnel)
        return known(fnmatch(pattern, traffic->interface, 0) == 0, true);
    bool ruled_out = strcmp(pattern, "lo") == 0 || strcmp(pattern, traffic->interface) == 0;
    return ruled_out ? known(false, false) : unknown;
}

/* firewalld forwards between the links of one zone by a rule that names the outgoing link alone. */
static struct match compare_exit(const struct traffic *traffic, const char *pattern)
{
    struct match match = compare_interface(traffic, false, pattern);
    for (size_t i = 0; match.truth != TRUTH_NO && traffic->exits && i < traffic->exits->count; i++)
        match.names_us |= fnmatch(pattern, traffic->exits->names[i], 0) == 0;
    return match;
}

static struct match compare_port(uint16_t port, const json_t *value)
{
    const json_t *range = json_object_get(value, "range");
    const json_t *low = range ? json_array_get(range, 0) : value;
    const json_t *high = range ? json_array_get(range, 1) : value;
    if (!json_is_integer(low) || !json_is_integer(high))
        return unknown;
    return known(json_integer_value(low) <= port && port <= json_integer_value(high), true);
}

static struct match compare_network(const struct prefix *network, const json_t *value)
{
    const json_t *object = json_object_get(value, "prefix");
    struct prefix prefix;
    if (!prefix_parse(json_string_value(value) ?: listing_text(object, "addr"), &prefix))
        return unknown;
    if (object)
        prefix.length =
            (uint16_t)MIN(json_integer_value(json_object_get(object, "len")), prefix.length);
    if (!prefix_overlaps(&prefix, network))
        return known(false, false);
    return (struct match){prefix.length <= network->length ? TRUTH_YES : TRUTH_MAYBE, true};
}

static struct match compare_one(const struct traffic *traffic, const json_t *left,
                                const json_t *value)
{
    const char *text = json_string_value(value) ?: "";
    const char *meta = listing_text(json_object_get(left, "meta"), "key");
    const char *field = listing_text(json_object_get(left, "payload"), "field");
    bool arriving = traffic->direction == TRAFFIC_INPUT;
    bool answered = traffic->direction == TRAFFIC_REPLY;

    if (listing_equals(json_object_get(left, "ct"), "key", "state"))
        return known(strcmp(text, answered ? "established" : "new") == 0, answered);
    if (strcmp(meta, "nfproto") == 0)
        return known(strcmp(text, traffic->version == 4 ? "ipv4" : "ipv6") == 0, false);
    if (strcmp(meta, "iifname") == 0 || strcmp(meta, "iif") == 0)
        return compare_interface(traffic, traffic->direction == TRAFFIC_FORWARD, text);
    if (strcmp(meta, "oifname") == 0 || strcmp(meta, "oif") == 0)
        return answered ? compare_interface(traffic, true, text) : compare_exit(traffic, text);
    if (!arriving && strcmp(field, answered ? "daddr" : "saddr") == 0)
        return compare_network(&traffic->network, value);
    if (arriving && strcmp(field, "dport") == 0)
        return compare_port(traffic->port, value);
    if (arriving && (strcmp(meta, "l4proto") == 0 || strcmp(field, "protocol") == 0 ||
                     strcmp(field, "nexthdr") == 0))
        return known(strcmp(text, transport_name(traffic->transport)) == 0, false);
    return unknown;
}

/* A field of a header that the packet lacks makes the whole rule fail, even under `!=`. */
static bool lacks_header(const struct traffic *traffic, const json_t *left)
{
    static const char *const headers[] = {"udp",  "tcp",  "icmp",   "icmpv6",
                                          "sctp", "dccp", "udplite"};
    const char *header = listing_text(json_object_get(left, "payload"), "protocol");
    for (size_t i = 0; traffic->direction == TRAFFIC_INPUT && i < COUNT_OF(headers); i++)
        if (strcmp(header, headers[i]) == 0)
            return strcmp(header, transport_name(traffic->transport)) != 0;
    return strcmp(header, traffic->version == 4 ? "ip6" : "ip") == 0;
}

struct match firewall_match_compare(const struct chain_walk *walk, const json_t *left,
                                    const json_t *right)
{
    if (lacks_header(walk->traffic, left))
        return known(false, false);
    const char *name = json_string_value(right);
    const json_t *values = json_is_array(right) ? right : json_object_get(right, "set");
    if (name && name[0] == '@')
        values =
            json_object_get(listing_find(walk->ruleset, "set", name + 1, walk->base_chain), "elem");
    else if (!values)
        return compare_one(walk->traffic, left, right);

    struct match best = known(false, false);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        const json_t *annotated = json_object_get(json_object_get(value, "elem"), "val");
        struct match match = compare_one(walk->traffic, left, annotated ?: value);
        best = (struct match){MAX(best.truth, match.truth), best.names_us || match.names_us};
    }
    return best;
}

/* Of an iptables extension, the listing has only the name. */
static struct match test_extension(const struct traffic *traffic, const char *name)
{
    if (strcmp(name, "comment") == 0)
        return known(true, false);
    bool about_state = strcmp(name, "conntrack") == 0 || strcmp(name, "state") == 0;
    bool about_ports =
        strcmp(name, "multiport") == 0 || strcmp(name, transport_name(traffic->transport)) == 0;
    return (struct match){TRUTH_MAYBE, traffic->direction == TRAFFIC_INPUT
                                           ? about_ports
                                           : about_state && traffic->direction == TRAFFIC_REPLY};
}

struct match firewall_match_test(const struct chain_walk *walk, const json_t *statement)
{
    static const char *const counting[] = {"limit", "quota", "meter", "ct count", "set"};
    for (size_t i = 0; i < COUNT_OF(counting); i++)
        if (json_object_get(statement, counting[i]))
            return unknown;
    const json_t *extension = json_object_get(statement, "xt");
    if (extension && !listing_equals(extension, "type", "target"))
        return test_extension(walk->traffic, listing_text(extension, "name"));
    const json_t *condition = json_object_get(statement, "match");
    if (!condition)
        return known(true, false);

    const json_t *left = json_object_get(condition, "left");
    struct match match = firewall_match_compare(walk, left, json_object_get(condition, "right"));
    if (listing_equals(condition, "op", "==") || listing_equals(condition, "op", "in") ||
        lacks_header(walk->traffic, left))
        return match;
    if (listing_equals(condition, "op", "!=") && match.truth != TRUTH_MAYBE)
        return known(match.truth == TRUTH_NO, false);
    return unknown;
}
