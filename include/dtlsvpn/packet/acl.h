/* An access control list: the addresses and ports that one client may reach. */
#pragma once

#include "dtlsvpn/packet/headers.h"

/* One CIDR[:PORT[-PORT]][/PROTOCOL] of a client's `allow`. */
struct acl_rule {
    struct prefix network;
    uint16_t protocol;   /* 0 for any */
    uint16_t first_port; /* both 0 for any */
    uint16_t last_port;
};

/* All that a client's `allow` says. */
struct allowance {
    bool restricted; /* else it may reach anything, and the rest means nothing */
    bool routes;
    bool internet;
    struct acl_rule *rules;
    size_t rule_count;
};

/* An allowance, arranged for look-ups. */
struct acl {
    bool restricted;
    bool internet;
    struct prefix *networks; /* open altogether; in ascending order, and apart */
    size_t network_count;
    struct acl_rule *services; /* the rules with a port or a protocol */
    size_t service_count;
    struct ip_address last_open; /* since packets come in runs */
};

/* `routes` are the networks that the word stands for. Fails without memory; call acl_free() then
 * too. */
MUST_CHECK bool acl_init(struct acl *acl, const struct allowance *allowance,
                         const struct prefix *routes, size_t route_count);
/* Accepts a zeroed one. */
void acl_free(struct acl *acl);

bool acl_equal(const struct acl *a, const struct acl *b);

/* Whether every protocol and port of that address is open. */
bool acl_allows_host(struct acl *acl, const struct ip_address *ip);
/* Whether the tuple's destination is open to it. */
bool acl_allows(struct acl *acl, const struct five_tuple *tuple);
