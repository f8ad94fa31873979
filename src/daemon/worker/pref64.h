/* The NAT64 prefixes in a router advertisement (RFC 8781). */
#pragma once

#include "daemon/ipc_nat64.h"

/* Its `network` is left 0. An advertisement that is not valid has no prefixes. */
struct nat64_report pref64_read(const struct router_advertisement *advertisement);
