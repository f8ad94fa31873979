/* Holds the DNS proxy's sockets, and starts the proxy when a query waits there. So it does not run
 * on a host whose programs all ask the right servers, and it comes back if it dies. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for `loop`. */
struct dns_listener {
    struct ev_loop *loop;
    uint16_t udp_port; /* 0 while it is closed */
    uint16_t tcp_port;
    ev_io udp;
    ev_io tcp;
    ev_timer pause;
    struct address_text servers[DNS_SERVERS_MAX];
    size_t server_count;
    struct child proxy;
};

/* Opens it, or changes its servers. The ports are on every address, for the caller to guard. */
MUST_CHECK bool dns_listener_set(struct dns_listener *listener, const struct prefix *servers,
                                 size_t count, struct error *error);
void dns_listener_close(struct dns_listener *listener);
