/* What a profile keeps outside its tunnel and its kill switch. */
#pragma once

#include "dtlsvpn/base/address.h"

/* The longest pattern for a link's name. */
enum { BYPASS_PATTERN_LENGTH_MAX = 63 };

struct port_range {
    uint16_t protocol; /* IPPROTO_TCP or IPPROTO_UDP; 0 for both */
    uint16_t first;
    uint16_t last;
};

struct exceptions {
    bool local_lan;
    struct prefix networks[BYPASS_NETWORKS_MAX];
    size_t network_count;
    char links[LINK_PATTERNS_MAX][BYPASS_PATTERN_LENGTH_MAX + 1]; /* shell patterns */
    size_t link_count;
    struct port_range inbound[INBOUND_PORTS_MAX];
    size_t inbound_count;
};

struct port_range_text {
    char text[sizeof "65535-65535/tcp"];
};

/* As it stands in a profile. */
struct port_range_text port_range_text(const struct port_range *range);

bool exceptions_name_link(const struct exceptions *exceptions, const char *link);
bool exceptions_admit_port(const struct exceptions *exceptions, uint16_t protocol, uint16_t port);
