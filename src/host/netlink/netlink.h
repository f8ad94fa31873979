/* What the users of libnl-route share: sockets, scoped clean-up and conversions.
 *
 * As in libnl, an `int` result is 0 or a negative NLE_ code. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#include <netlink/cache.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>
#include <netlink/route/rule.h>

/* Marks our routes and rules: `ip route show table all proto 211`. No routing daemon uses it. */
enum { NETLINK_OUR_PROTOCOL = 211 };

/* Of our routes in the main table. Far above what network managers use, so that an equal route of
 * the host's own wins there. The two differ so that a route to an address's own network comes and
 * goes by itself. */
enum { NETLINK_NETWORK_METRIC = 1000000, NETLINK_ROUTE_METRIC };

/* `SCOPED(nl_msg) message = ...` declares a pointer that is released at the end of its block. */
#define SCOPED(type) __attribute__((cleanup(release_##type))) struct type *

#define DEFINE_RELEASE(type, release)                                                              \
    static inline void release_##type(struct type **object)                                        \
    {                                                                                              \
        if (*object)                                                                               \
            release(*object);                                                                      \
    }

DEFINE_RELEASE(nl_addr, nl_addr_put)
DEFINE_RELEASE(nl_cache, nl_cache_free)
DEFINE_RELEASE(nl_msg, nlmsg_free)
DEFINE_RELEASE(nl_sock, nl_socket_free)
DEFINE_RELEASE(rtnl_addr, rtnl_addr_put)
DEFINE_RELEASE(rtnl_link, rtnl_link_put)
DEFINE_RELEASE(rtnl_route, rtnl_route_put)
DEFINE_RELEASE(rtnl_rule, rtnl_rule_put)

/* For loops over the objects of a cache, whichever type they have. */
static inline void *netlink_first(struct nl_cache *cache)
{
    return nl_cache_get_first(cache);
}

static inline void *netlink_next(void *object)
{
    return nl_cache_get_next(object);
}

MUST_CHECK struct nl_sock *netlink_open(struct error *error);

/* Asks for a dump with that header, and calls `take` for each message. */
MUST_CHECK int netlink_dump(struct nl_sock *netlink, int type, struct bytes header,
                            nl_recvmsg_msg_cb_t take, void *context);

/* For requests whose aim is that something exists: 0 also if it did before. */
static inline int netlink_ensured(int result)
{
    return result == -NLE_EXIST ? 0 : result;
}

static inline bool netlink_is_our_rule(struct rtnl_rule *rule)
{
    uint8_t protocol;
    return rtnl_rule_get_protocol(rule, &protocol) == 0 && protocol == NETLINK_OUR_PROTOCOL;
}

/* Returns NULL without memory. */
struct nl_addr *netlink_from_prefix(const struct prefix *prefix);
/* Gives version 0 for NULL and for what is no IP address. */
struct prefix netlink_to_prefix(const struct nl_addr *address);

/* A unicast route of ours in the main table, through an interface and a gateway of either version
 * or of version 0. Returns NULL without memory. */
struct rtnl_route *netlink_new_route(const struct prefix *destination, unsigned interface_index,
                                     const struct ip_address *gateway);

/* Our routes through one interface and in one table; 0 for either means any. The kernel does the
 * filtering, so the host's other routes are never copied. */
MUST_CHECK int netlink_our_routes(struct nl_sock *netlink, unsigned interface_index, uint32_t table,
                                  struct nl_cache **routes);
