/* A rule's netlink message, read and written. libnl's own type can neither tell that a rule is
 * inverted nor carry a tag.
 *
 * The tag travels as `suppress_ifgroup`, which has no effect while no link is in such a group. */
#include "dtlsvpn/host/netlink/routing_rule.h"

#include "netlink.h"

#include <linux/fib_rules.h>
#include <stdlib.h>

static uint32_t read_number(const struct nlattr *attribute)
{
    if (!attribute)
        return 0;
    return nla_len(attribute) == 1 ? nla_get_u8(attribute) : nla_get_u32(attribute);
}

static struct fib_rule_port_range read_ports(const struct nlattr *attribute)
{
    struct fib_rule_port_range range = {0};
    nla_memcpy(&range, attribute, sizeof range);
    return range;
}

static struct prefix read_prefix(const struct nlattr *attribute, uint16_t version, uint8_t length)
{
    struct prefix prefix = {.ip.version = version, .length = length};
    nla_memcpy(prefix.ip.bytes, attribute, sizeof prefix.ip.bytes);
    return prefix;
}

static struct routing_rule read_rule(const struct fib_rule_hdr *header, struct nlattr **attributes)
{
    uint16_t version = header->family == AF_INET6 ? 6 : 4;
    struct routing_rule rule = {
        .priority = read_number(attributes[FRA_PRIORITY]),
        .action = header->action == FR_ACT_TO_TBL ? RULE_LOOKUP
                  : header->action == FR_ACT_GOTO ? RULE_GOTO
                  : header->action == FR_ACT_NOP  ? RULE_NOP
                                                  : RULE_OTHER,
        .target = read_number(attributes[header->action == FR_ACT_GOTO ? FRA_GOTO : FRA_TABLE]),
        .tag = read_number(attributes[FRA_SUPPRESS_IFGROUP]),
        .mark = read_number(attributes[FRA_FWMARK]),
        .mark_mask = read_number(attributes[FRA_FWMASK]),
        .from = read_prefix(attributes[FRA_SRC], version, header->src_len),
        .source_port = read_ports(attributes[FRA_SPORT_RANGE]).start,
        .last_source_port = read_ports(attributes[FRA_SPORT_RANGE]).end,
        .destination_port = read_ports(attributes[FRA_DPORT_RANGE]).start,
        .protocol = (uint16_t)read_number(attributes[FRA_IP_PROTO]),
        .inverted = header->flags & FIB_RULE_INVERT,
        .ours = read_number(attributes[FRA_PROTOCOL]) == NETLINK_OUR_PROTOCOL,
    };
    if (header->dst_len > 0)
        rule.to = read_prefix(attributes[FRA_DST], version, header->dst_len);
    if (attributes[FRA_IIFNAME])
        nla_strlcpy(rule.input_link, attributes[FRA_IIFNAME], sizeof rule.input_link);
    return rule;
}

static bool put_number(struct nl_msg *message, int type, uint32_t number)
{
    return number == 0 || nla_put_u32(message, type, number) == 0;
}

static bool put_ports(struct nl_msg *message, int type, uint16_t first, uint16_t last)
{
    struct fib_rule_port_range range = {first, last};
    return first == 0 || nla_put(message, type, sizeof range, &range) == 0;
}

static bool put_prefix(struct nl_msg *message, int type, const struct prefix *prefix)
{
    return prefix->length == 0 ||
           nla_put(message, type, (int)ip_size(&prefix->ip), prefix->ip.bytes) == 0;
}

static bool write_rule(struct nl_msg *message, const struct routing_rule *rule)
{
    static const uint8_t actions[] = {[RULE_NOP] = FR_ACT_NOP,
                                      [RULE_GOTO] = FR_ACT_GOTO,
                                      [RULE_LOOKUP] = FR_ACT_TO_TBL,
                                      [RULE_OTHER] = FR_ACT_UNSPEC};
    struct fib_rule_hdr header = {.family = (uint8_t)ip_family(&rule->from.ip),
                                  .dst_len = (uint8_t)rule->to.length,
                                  .src_len = (uint8_t)rule->from.length,
                                  .action = actions[rule->action]};
    return nlmsg_append(message, &header, sizeof header, NLMSG_ALIGNTO) == 0 &&
           nla_put_u8(message, FRA_PROTOCOL, NETLINK_OUR_PROTOCOL) == 0 &&
           put_number(message, FRA_PRIORITY, rule->priority) &&
           put_number(message, rule->action == RULE_GOTO ? FRA_GOTO : FRA_TABLE, rule->target) &&
           put_number(message, FRA_SUPPRESS_IFGROUP, rule->tag) &&
           put_number(message, FRA_FWMARK, rule->mark) &&
           put_number(message, FRA_FWMASK, rule->mark_mask) &&
           put_prefix(message, FRA_SRC, &rule->from) && put_prefix(message, FRA_DST, &rule->to) &&
           put_ports(message, FRA_SPORT_RANGE, rule->source_port, rule->last_source_port) &&
           put_ports(message, FRA_DPORT_RANGE, rule->destination_port, rule->destination_port) &&
           (rule->protocol == 0 ||
            nla_put_u8(message, FRA_IP_PROTO, (uint8_t)rule->protocol) == 0) &&
           (rule->input_link[0] == '\0' ||
            nla_put_string(message, FRA_IIFNAME, rule->input_link) == 0);
}

static int append_rule(struct nl_msg *message, void *context)
{
    struct routing_rules *rules = context;
    const struct fib_rule_hdr *header = nlmsg_data(nlmsg_hdr(message));
    struct nlattr *attributes[FRA_MAX + 1];
    if (nlmsg_parse(nlmsg_hdr(message), sizeof *header, attributes, FRA_MAX, NULL) < 0 ||
        (header->family != AF_INET && header->family != AF_INET6))
        return NL_SKIP;
    struct routing_rule *items = reallocarray(rules->items, rules->count + 1, sizeof *items);
    if (!items)
        return -NLE_NOMEM;
    items[rules->count++] = read_rule(header, attributes);
    rules->items = items;
    return NL_OK;
}

int routing_rules_list(struct nl_sock *netlink, struct routing_rules *rules)
{
    *rules = (struct routing_rules){0};
    struct fib_rule_hdr any = {.family = AF_UNSPEC};
    return netlink_dump(netlink, RTM_GETRULE, (struct bytes){(const uint8_t *)&any, sizeof any},
                        append_rule, rules);
}

static int request(struct nl_sock *netlink, int type, int flags, const struct routing_rule *rule)
{
    SCOPED(nl_msg) message = nlmsg_alloc_simple(type, flags);
    int result = message && write_rule(message, rule) ? nl_send_auto(netlink, message) : -NLE_NOMEM;
    return result < 0 ? result : nl_wait_for_ack(netlink);
}

int routing_rule_add(struct nl_sock *netlink, const struct routing_rule *rule)
{
    return netlink_ensured(request(netlink, RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, rule));
}

int routing_rule_delete(struct nl_sock *netlink, const struct routing_rule *rule)
{
    return request(netlink, RTM_DELRULE, 0, rule);
}
