/* What kind of device a link is, and for a tunnel, where its outer packets go. */
#pragma once

#include "dtlsvpn/host/netlink/network_state.h"
#include "netlink.h"

struct local_link link_describe(struct rtnl_link *link);
