/* Decides which of a client's packets pass. Flows are tracked for unrestricted clients too, so that
 * a restriction that comes later knows which side opened each. */
#include "dtlsvpn/packet/filter.h"

/* Linux's begin here, and those of other systems higher. */
enum { EPHEMERAL_PORT_MIN = 32768 };

void filter_inherit(struct filter *filter, struct filter *old)
{
    filter->acl_has_changed = old->acl_has_changed || !acl_equal(&filter->acl, &old->acl);
    filter->conntrack = old->conntrack;
    old->conntrack = (struct conntrack){0};
}

void filter_free(struct filter *filter)
{
    acl_free(&filter->acl);
    conntrack_expire(&filter->conntrack, NEVER);
}

/* No real protocol has more than 8 bits, so this is no flow's tuple. */
static struct five_tuple fragments_tuple(const struct headers *headers)
{
    struct five_tuple tuple = headers->tuple;
    tuple.source_port = (uint16_t)(headers->fragment_id >> 16);
    tuple.destination_port = (uint16_t)headers->fragment_id;
    tuple.protocol |= 1 << 8;
    return tuple;
}

static bool allows_or_answers(struct filter *filter, const struct five_tuple *tuple, usec_t now)
{
    if (acl_allows(&filter->acl, tuple))
        return true;
    enum flow_state state = conntrack_find(&filter->conntrack, tuple, now);
    return state != FLOW_UNKNOWN && state != FLOW_OUTBOUND;
}

static bool admits_datagram(struct filter *filter, const struct five_tuple *tuple, usec_t now)
{
    bool answers = conntrack_find(&filter->conntrack, tuple, now) == FLOW_INBOUND;
    if (!answers && !acl_allows(&filter->acl, tuple))
        return false;
    conntrack_set(&filter->conntrack, tuple, answers ? FLOW_INBOUND : FLOW_OUTBOUND, now);
    return true;
}

/* An error goes to the sender of the packet that it quotes, and passes where an answer would. */
static bool admits_error(struct filter *filter, const struct headers *headers, usec_t now)
{
    struct five_tuple answer = five_tuple_reversed(&headers->quoted);
    return !filter->acl.restricted || (ip_equal(&answer.destination, &headers->tuple.destination) &&
                                       allows_or_answers(filter, &answer, now));
}

static bool admits(struct filter *filter, const struct headers *headers, usec_t now)
{
    switch (headers->kind) {
    case PACKET_DATAGRAM:
        return admits_datagram(filter, &headers->tuple, now);
    case PACKET_ICMP_ERROR:
        return admits_error(filter, headers, now);
    case PACKET_TCP_ACCEPT:
    case PACKET_TCP_SEGMENT:
    case PACKET_TCP_CLOSE:
    case PACKET_ECHO_REPLY:
        return allows_or_answers(filter, &headers->tuple, now);
    default:
        return acl_allows(&filter->acl, &headers->tuple);
    }
}

bool filter_from_client(struct filter *filter, const struct headers *headers, usec_t now)
{
    bool later = headers->kind == PACKET_LATER_FRAGMENT;
    if (!later && !admits(filter, headers, now))
        return false;
    if (!headers->fragmented || acl_allows_host(&filter->acl, &headers->tuple.destination))
        return true;
    struct five_tuple fragments = fragments_tuple(headers);
    if (later)
        return conntrack_find(&filter->conntrack, &fragments, now) == FLOW_FRAGMENTS;
    conntrack_set(&filter->conntrack, &fragments, FLOW_FRAGMENTS, now);
    return true;
}

/* A restart of the server must not hang an administrator's ssh session to a client. Such a
 * connection shows by its ports, and by a peer that the client has had no means to call. */
static bool was_opened_before_start(struct filter *filter, const struct five_tuple *answer)
{
    return answer->source_port < EPHEMERAL_PORT_MIN &&
           answer->destination_port >= EPHEMERAL_PORT_MIN && !filter->acl_has_changed &&
           !acl_allows(&filter->acl, answer);
}

/* Only the side that is trusted moves a TCP connection from state to state. */
static enum flow_state next_state(struct filter *filter, enum packet_kind kind,
                                  const struct five_tuple *answer, usec_t now)
{
    enum flow_state state = conntrack_find(&filter->conntrack, answer, now);
    switch (kind) {
    case PACKET_TCP_OPEN:
    case PACKET_ECHO_REQUEST:
        return FLOW_INBOUND;
    case PACKET_DATAGRAM:
        return state == FLOW_UNKNOWN ? FLOW_INBOUND : state;
    case PACKET_TCP_SEGMENT:
        if (state == FLOW_UNKNOWN)
            return was_opened_before_start(filter, answer) ? FLOW_ESTABLISHED : FLOW_UNKNOWN;
        return state == FLOW_INBOUND ? FLOW_ESTABLISHED : state;
    case PACKET_TCP_CLOSE:
        return state == FLOW_UNKNOWN ? FLOW_UNKNOWN : FLOW_CLOSING;
    default:
        return FLOW_UNKNOWN;
    }
}

void filter_to_client(struct filter *filter, const struct headers *headers, usec_t now)
{
    struct five_tuple answer = five_tuple_reversed(&headers->tuple);
    enum flow_state state = next_state(filter, headers->kind, &answer, now);
    if (state != FLOW_UNKNOWN)
        conntrack_set(&filter->conntrack, &answer, state, now);
}
