/* Questions about a profile's exceptions. */
#include "dtlsvpn/base/exceptions.h"

#include <fnmatch.h>
#include <netinet/in.h>
#include <stdio.h>

struct port_range_text port_range_text(const struct port_range *range)
{
    const char *protocol = range->protocol == 0             ? ""
                           : range->protocol == IPPROTO_TCP ? "/tcp"
                                                            : "/udp";
    struct port_range_text out;
    if (range->first == range->last)
        snprintf(out.text, sizeof out.text, "%u%s", range->first, protocol);
    else
        snprintf(out.text, sizeof out.text, "%u-%u%s", range->first, range->last, protocol);
    return out;
}

bool exceptions_name_link(const struct exceptions *exceptions, const char *link)
{
    for (size_t i = 0; i < exceptions->link_count; i++)
        if (fnmatch(exceptions->links[i], link, 0) == 0)
            return true;
    return false;
}

bool exceptions_admit_port(const struct exceptions *exceptions, uint16_t protocol, uint16_t port)
{
    for (size_t i = 0; i < exceptions->inbound_count; i++) {
        const struct port_range *range = &exceptions->inbound[i];
        if ((range->protocol == 0 || range->protocol == protocol) && port >= range->first &&
            port <= range->last)
            return true;
    }
    return false;
}
