/* Puts a client's packets through its filter. */
#include "access.h"

#include <stdio.h>

/* A client can be refused a million times a second. */
#define REPORT_INTERVAL MINUTE

static void report(const struct guest *guest, const struct five_tuple *tuple)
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
    guest_notify(guest, (struct event){.kind = EVENT_ACCESS_DENIED, .reason = reason});
}

/* An error about another host's packet could shrink its MTU, or end its connection. */
static bool speaks_for_itself(const struct guest *guest, const struct headers *headers)
{
    return headers->kind != PACKET_ICMP_ERROR || !guest->member->filter.acl.restricted ||
           roster_owner(&guest->house->roster, &headers->quoted.destination) == guest->member;
}

/* Apart from access_admit(), so that a run of one flow does not pay for setting it up. */
__attribute__((noinline)) static bool check(const struct guest *guest, struct bytes packet,
                                            usec_t now)
{
    struct member *member = guest->member;
    struct headers headers;
    bool readable = headers_read(packet, &headers);
    if (readable && speaks_for_itself(guest, &headers) &&
        filter_from_client(&member->filter, &headers, now)) {
        header_copy_take(&member->last_admitted, packet);
        member->last_admitted_at = now;
        return true;
    }
    if (!readable && !member->filter.acl.restricted)
        return true;

    struct standing *standing = &member->standing;
    host_drop(guest->house->host, DROP_NOT_ALLOWED);
    standing->counts.refused++;
    if (now >= standing->report_refusal_at) {
        standing->report_refusal_at = now + REPORT_INTERVAL;
        report(guest, &headers.tuple);
    }
    return false;
}

bool access_admit(const struct guest *guest, struct bytes packet, usec_t now)
{
    const struct member *member = guest->member;
    return (now == member->last_admitted_at &&
            header_copy_matches(&member->last_admitted, packet)) ||
           check(guest, packet, now);
}

void access_track(struct member *to, struct bytes packet, usec_t now)
{
    struct headers headers;
    if (headers_read(packet, &headers))
        filter_to_client(&to->filter, &headers, now);
}
