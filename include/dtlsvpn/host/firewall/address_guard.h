/* Drops packets for the tunnel's addresses that arrive on another interface.
 *
 * Linux accepts a packet for any of its addresses on any link. A neighbour could so reach services
 * that listen in the tunnel alone, or detect the connections inside it (CVE-2019-14899). */
#pragma once

#include "dtlsvpn/base/address.h"

/* Starts as zeros. The kernel removes its firewall table when the process ends. */
struct address_guard {
    struct nftables *session;
    bool warned;
};

/* Replaces the addresses of the tunnel with that index. On a host without nftables it logs one
 * warning instead. */
void address_guard_set(struct address_guard *guard, unsigned tunnel_index,
                       const struct prefix *addresses, size_t count);

void address_guard_clear(struct address_guard *guard);
