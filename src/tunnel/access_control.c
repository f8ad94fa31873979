/* Puts a client's packets through its filter. */
#include "access_control.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/timers.h"

#include <stdio.h>

static void notify_denied(const struct peer *peer, const struct five_tuple *tuple)
{
    char reason[128];
    struct endpoint service = {tuple->destination, tuple->destination_port};
    if (protocol_has_ports(tuple->protocol) && service.port != 0)
        snprintf(reason, sizeof reason, "%s to %s",
                 tuple->protocol == IPPROTO_TCP   ? "TCP"
                 : tuple->protocol == IPPROTO_UDP ? "UDP"
                                                  : "SCTP",
                 endpoint_text(&service).text);
    else
        snprintf(reason, sizeof reason, "a packet to %s", ip_text(&service.ip).text);
    peer_notify(peer, (struct event){.kind = EVENT_ACCESS_DENIED, .reason = reason});
}

/* A forged ICMP error about another host's packet could shrink its MTU, or end its connection. */
static bool quotes_own_packet(const struct peer *peer, const struct headers *headers)
{
    return headers->kind != PACKET_ICMP_ERROR || !peer->account->filter.acl.restricted ||
           server_core_owner(peer->core, &headers->quoted.destination) == peer->account;
}

/* Apart from access_admit(), so that a run of one flow does not pay for setting it up. */
__attribute__((noinline)) static bool check(const struct peer *peer, struct bytes packet,
                                            usec_t now)
{
    struct account *account = peer->account;
    struct headers headers;
    bool readable = headers_read(packet, &headers);
    if (readable && quotes_own_packet(peer, &headers) &&
        filter_from_client(&account->filter, &headers, now)) {
        header_copy_take(&account->last_admitted, packet);
        account->last_admitted_at = now;
        return true;
    }
    if (!readable && !account->filter.acl.restricted)
        return true;

    struct account_state *state = &account->state;
    count_drop(peer->core->io, DROP_NOT_ALLOWED);
    /* A host sends IGMP, mDNS and the like on each interface by itself, so they raise no alarm. */
    if (ip_scope(&headers.tuple.destination) == SCOPE_MULTICAST)
        return false;
    state->counts.refused++;
    if (now >= state->next_denied_event_at) {
        state->next_denied_event_at = now + ACCESS_DENIED_EVENT_INTERVAL;
        notify_denied(peer, &headers.tuple);
    }
    return false;
}

bool access_admit(const struct peer *peer, struct bytes packet, usec_t now)
{
    const struct account *account = peer->account;
    return (now == account->last_admitted_at &&
            header_copy_matches(&account->last_admitted, packet)) ||
           check(peer, packet, now);
}

bool access_police(const struct peer *peer, size_t size, usec_t now)
{
    struct rate_limit *limit = &peer->account->received;
    if (now < rate_limit_ready_at(limit, RATE_LIMIT_TOLERANCE)) {
        count_drop(peer->core->io, DROP_OVER_RATE);
        return false;
    }
    rate_limit_charge(limit, size, now);
    return true;
}

void access_track(struct account *to, struct bytes packet, usec_t now)
{
    struct headers headers;
    if (headers_read(packet, &headers))
        filter_to_client(&to->filter, &headers, now);
}
