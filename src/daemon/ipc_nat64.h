/* The bodies of TO_WORKER_NAT64 and TO_SUPERVISOR_NAT64. The supervisor decides when to look for a
 * link's NAT64 prefix, and keeps it. The worker reads what the network says, and reports that. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/host/io/router_discovery.h"
#include "dtlsvpn/host/netlink/uplinks.h"

enum nat64_source { NAT64_FROM_ROUTER, NAT64_FROM_DNS };

/* A prefix of a link that has only IPv6, for the status. */
struct nat64_view {
    char link[IFNAMSIZ];
    struct prefix prefix; /* of version 0 if the link has none */
    enum nat64_source source;
};

struct nat64_views {
    struct nat64_view items[NAT64_LINKS_MAX * NAT64_PREFIXES_MAX];
    size_t count;
};

struct ipc_nat64 {
    enum {
        IPC_NAT64_ADVERTISEMENT, /* is answered by exactly one report */
        IPC_NAT64_SOCKET,        /* fd: a socket to a name server, for the next query */
        IPC_NAT64_QUERY,         /* is answered by a report whenever answers bring prefixes */
        IPC_NAT64_STATUS,
    } kind;
    uint32_t network; /* stands for one link's stay on one network */
    union {
        struct router_advertisement advertisement;
        char link[IFNAMSIZ]; /* of a query */
        struct nat64_views views;
    };
};

enum { NAT64_REPORT_PREFIXES_MAX = 8, NAT64_REPORT_SIZE_MAX = 6 + NAT64_REPORT_PREFIXES_MAX * 20 };

struct nat64_report {
    uint32_t network;
    enum nat64_source source;
    bool valid; /* the advertisement or the answer was one, even if it had no prefix */
    struct nat64_reported_prefix {
        struct prefix prefix;
        uint16_t lifetime_seconds; /* only from a router; 0 withdraws the prefix */
    } items[NAT64_REPORT_PREFIXES_MAX];
    size_t count;
};

void nat64_report_write(struct writer *writer, const struct nat64_report *report);
/* Fails unless each prefix is one that a NAT64 can have. */
MUST_CHECK bool nat64_report_read(struct bytes body, struct nat64_report *report);
