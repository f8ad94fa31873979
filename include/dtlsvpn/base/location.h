/* Where a server is reached, by names or addresses. */
#pragma once

#include "dtlsvpn/base/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct host_port {
    char host[HOST_NAME_LENGTH_MAX + 1]; /* a name, or an address without brackets */
    uint16_t port;
};

struct location {
    struct host_port endpoints[ENDPOINTS_MAX];
    size_t count;      /* 0 for no location */
    uint16_t tcp_port; /* at each of them; 0 for none */
};

bool location_equal(const struct location *a, const struct location *b);

struct location_text {
    char text[ENDPOINTS_MAX * (HOST_NAME_LENGTH_MAX + 12) + 32];
};

/* As in "vpn.example.org:4433, [2001:db8::1]:4433 and TCP port 443". */
struct location_text location_text(const struct location *location);
