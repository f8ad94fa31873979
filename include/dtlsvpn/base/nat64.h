/* IPv4 addresses inside IPv6 ones, as a NAT64 reads them (RFC 6052). */
#pragma once

#include "dtlsvpn/base/address.h"

/* Has only two IPv4 addresses, so any IPv6 address for it was made by a DNS64 (RFC 7050). */
#define NAT64_WELL_KNOWN_NAME "ipv4only.arpa"

/* A unicast network beyond the link, of one of the six lengths, with no other bit set. */
bool nat64_prefix_is_valid(const struct prefix *prefix);

/* Whether it is an IPv4 address that a router would pass on to. */
bool nat64_may_reach(const struct ip_address *ip);

/* The address that stands for `ipv4` under a valid prefix. Fails if no NAT64 may lead there. */
MUST_CHECK bool nat64_synthesize(const struct prefix *prefix, const struct ip_address *ipv4,
                                 struct ip_address *ipv6);

/* The valid prefix under which `answer` is an address of NAT64_WELL_KNOWN_NAME, if there is one. */
MUST_CHECK bool nat64_prefix_from_answer(const struct ip_address *answer, struct prefix *prefix);
