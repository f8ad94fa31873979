/* Keeps DNS queries, port 53 over UDP and TCP, from any name server but the tunnel's.
 *
 * It needs no help from the host's DNS manager and reads no resolv.conf, so it holds whatever those
 * say, now or later. The kernel removes its firewall table when the process ends. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"
#include "dtlsvpn/host/link_set.h"

/* The format of its table's name, for the tunnel's index. */
#define DNS_FILTER_TABLE "dtlsvpn-dns-%u"

struct dns_filter_plan {
    unsigned tunnel_index;
    struct prefix_span servers;
    struct prefix_span networks; /* the tunnel's own, where any host may be asked */
    struct prefix_span subnets;  /* behind the client, where one of `servers` may stand */
    const struct link_set *uplinks;
    bool host_is_server; /* so there must be no filter */
    uint16_t udp_port;   /* of the proxy that is to get this host's queries, once it listens */
    uint16_t tcp_port;
};

/* Starts as zeros. */
struct dns_filter {
    struct nftables *session;
};

/* After a failure there is no filter. */
MUST_CHECK bool dns_filter_set(struct dns_filter *filter, const struct dns_filter_plan *plan,
                               struct error *error);
void dns_filter_clear(struct dns_filter *filter);
