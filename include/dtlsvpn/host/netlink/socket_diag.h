/* Lists and ends other programs' connections, as `ss` does. */
#pragma once

#include "dtlsvpn/base/address.h"

enum { ACCEPTED_CONNECTIONS_MAX = 1024 };

/* Aborts each connected TCP or UDP socket that sends from this IPv6 address. Unlike IPv4, IPv6 goes
 * on sending from an address that the host has lost, by whichever route is left. Does nothing on a
 * kernel without CONFIG_INET_DIAG_DESTROY. */
void socket_diag_abort(const struct ip_address *source);

/* TCP connections that others have opened to this host. */
struct accepted_connections {
    struct accepted_connection {
        struct endpoint local;
        struct endpoint remote;
    } * items; /* to be freed */
    size_t count;
};

/* Those to the lowest ports come first, and beyond ACCEPTED_CONNECTIONS_MAX none. Loopback is left
 * out. The list is empty on a kernel without CONFIG_INET_DIAG. */
struct accepted_connections socket_diag_list_accepted(void);
