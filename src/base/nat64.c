/* The address format of RFC 6052, section 2.2. */
#include "dtlsvpn/base/nat64.h"

#include "dtlsvpn/base/address_scope.h"

/* Bits 64 to 71 are zero, and an IPv4 address goes on after them. */
enum { RESERVED_OCTET = 8 };

static const uint16_t lengths[] = {32, 40, 48, 56, 64, 96};

static bool is_routable(enum scope scope)
{
    return scope == SCOPE_GLOBAL || scope == SCOPE_PRIVATE;
}

bool nat64_prefix_is_valid(const struct prefix *prefix)
{
    /* Has the loopback address, and those that a socket takes for IPv4 itself. */
    static const struct prefix special = {{{0}, 6}, 16};
    bool listed = false;
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        listed |= prefix->length == lengths[i];
    if (!listed || prefix->ip.version != 6)
        return false;
    struct prefix network = prefix_network(prefix);
    return prefix_equal(&network, prefix) && prefix->ip.bytes[RESERVED_OCTET] == 0 &&
           is_routable(prefix_scope(prefix)) && !prefix_covers(&special, prefix);
}

bool nat64_may_reach(const struct ip_address *ip)
{
    return ip->version == 4 && is_routable(ip_scope(ip));
}

static struct ip_address embed(const struct prefix *prefix, const struct ip_address *ipv4)
{
    struct ip_address ipv6 = prefix->ip;
    size_t at = prefix->length / 8;
    for (size_t i = 0; i < ip_size(ipv4); i++) {
        at += at == RESERVED_OCTET;
        ipv6.bytes[at++] = ipv4->bytes[i];
    }
    return ipv6;
}

bool nat64_synthesize(const struct prefix *prefix, const struct ip_address *ipv4,
                      struct ip_address *ipv6)
{
    /* Section 3.1 keeps private addresses out of it. */
    static const struct prefix well_known = {{{0x00, 0x64, 0xff, 0x9b}, 6}, 96};
    if (!nat64_may_reach(ipv4) ||
        (ip_scope(ipv4) == SCOPE_PRIVATE && prefix_equal(prefix, &well_known)))
        return false;
    *ipv6 = embed(prefix, ipv4);
    return true;
}

/* A prefix may itself contain one of the name's addresses. But only zeros follow the real one, so
 * one length fits at most. */
bool nat64_prefix_from_answer(const struct ip_address *answer, struct prefix *prefix)
{
    static const struct ip_address known[] = {{{192, 0, 0, 170}, 4}, {{192, 0, 0, 171}, 4}};
    if (answer->version != 6)
        return false;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        *prefix = prefix_network(&(struct prefix){*answer, lengths[i]});
        for (size_t j = 0; j < COUNT_OF(known); j++) {
            struct ip_address expected = embed(prefix, &known[j]);
            if (ip_equal(&expected, answer))
                return nat64_prefix_is_valid(prefix);
        }
    }
    return false;
}
