/* Compares locations, and writes them for people. */
#include "dtlsvpn/base/location.h"

#include "dtlsvpn/base/address.h"

#include <stdio.h>
#include <string.h>

bool location_equal(const struct location *a, const struct location *b)
{
    bool same = a->count == b->count && a->tcp_port == b->tcp_port;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->endpoints[i].host, b->endpoints[i].host) == 0 &&
               a->endpoints[i].port == b->endpoints[i].port;
    return same;
}

struct location_text location_text(const struct location *location)
{
    struct location_text out = {""};
    char *end = out.text;
    for (size_t i = 0; i < location->count; i++) {
        const struct host_port *each = &location->endpoints[i];
        end = stpcpy(stpcpy(end, i > 0 ? ", " : ""), host_port_text(each->host, each->port).text);
    }
    if (location->tcp_port != 0)
        snprintf(end, sizeof out.text - (size_t)(end - out.text), " and TCP port %u",
                 location->tcp_port);
    return out;
}
