/* Gives the tunnel's interface its MTU, addresses and routes. They vanish with the device. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

struct interface_plan {
    uint16_t mtu;
    const struct prefix *addresses; /* each with the length of its network */
    size_t address_count;
    const struct prefix *routes;
    size_t route_count;
    uint32_t queue_length; /* in packets; 0 for the kernel's default */
};

/* Brings the interface up and makes it match `plan`, touching only what differs. The interface gets
 * no link-local address, so an idle one sends nothing. A route that the host has already through
 * another interface stays in force. What cannot be set (IPv6 on a host without it, say) is logged
 * and left out; the call fails only if the interface is left with no address. */
MUST_CHECK bool interface_configure(unsigned index, const struct interface_plan *plan,
                                    struct error *error);

/* Puts back what somebody has deleted of a plan that is in force. Removes and logs nothing. */
void interface_restore(unsigned index, const struct interface_plan *plan);

/* The packets that have found its queue full. 0 if the kernel does not say. */
uint64_t interface_dropped(unsigned index);
