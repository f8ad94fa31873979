/* The process that passes redirected DNS queries on to the tunnel's name servers. */
#pragma once

#include "dtlsvpn/host/process/child.h"

/* Its first argument. The others are the servers' addresses, in the order to ask them. */
#define DNS_PROXY_ARGUMENT "--dns-proxy"

/* Where it finds its sockets. The UDP one reports each datagram's local address. */
enum { DNS_PROXY_UDP_FD = CHILD_FIRST_FD, DNS_PROXY_TCP_FD };

/* `addresses` ends with NULL. Returns only after a failure, with the exit status. */
int dns_proxy_run(char *const *addresses);
