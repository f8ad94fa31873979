/* One call of libnftables, in a child process. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Runs the commands over `netlink`, a NETLINK_NETFILTER socket. Returns what they print, to be
 * freed, or NULL. */
MUST_CHECK char *nftables_in_child(int netlink, const char *commands, bool json,
                                   struct error *error);
