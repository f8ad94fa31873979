/* Parses what stays outside the tunnel: networks, links and ports. */
#include "value.h"

#include <fnmatch.h>
#include <stdio.h>

static bool add_network(struct exceptions *exceptions, const struct prefix *network,
                        struct error *error)
{
    if (network->length == 0)
        return fail_usage(error, "a default route (/0) would leave nothing to the tunnel");
    if (exceptions->network_count == BYPASS_NETWORKS_MAX)
        return fail_usage(error, "too many networks: the limit is %d", BYPASS_NETWORKS_MAX);
    if (!value_check_host_bits(network, error))
        return false;
    exceptions->networks[exceptions->network_count++] = *network;
    return true;
}

/* As a link's name, a mistyped address or a host name would silently match nothing. */
static bool looks_like_link(const char *text)
{
    struct error ignored;
    return value_check_pattern(text, &ignored) && strlen(text) <= BYPASS_PATTERN_LENGTH_MAX &&
           !strchr(text, ':') && fnmatch("[0-9]*.*", text, 0) != 0 &&
           fnmatch("*.[a-zA-Z]*", text, 0) != 0;
}

bool value_bypass(const struct value *value, struct error *error)
{
    struct exceptions *exceptions = value->field;
    struct prefix network;
    if (prefix_parse(value->text, &network))
        return add_network(exceptions, &network, error);
    if (!looks_like_link(value->text))
        return fail_usage(error, "must be a network, an address or a link, as in 192.168.1.0/24, "
                                 "192.0.2.7 or tailscale*; a host name will not do");
    if (exceptions->link_count == LINK_PATTERNS_MAX)
        return fail_usage(error, "too many links: the limit is %d", LINK_PATTERNS_MAX);
    memcpy(exceptions->links[exceptions->link_count++], value->text, strlen(value->text) + 1);
    return true;
}

bool value_inbound(const struct value *value, struct error *error)
{
    struct exceptions *exceptions = value->field;
    struct port_range_text copy;
    struct port_range range;
    bool fits = (size_t)snprintf(copy.text, sizeof copy.text, "%s", value->text) < sizeof copy.text;
    range.protocol = value_cut_protocol(copy.text);
    if (!fits || !value_parse_ports(copy.text, &range.first, &range.last))
        return fail_usage(error,
                          "must be PORT[-PORT][/tcp|/udp] with ports from 1 to %d, as in 22/tcp "
                          "or 60000-61000/udp",
                          UINT16_MAX);
    if (exceptions->inbound_count == INBOUND_PORTS_MAX)
        return fail_usage(error, "too many: the limit is %d", INBOUND_PORTS_MAX);
    exceptions->inbound[exceptions->inbound_count++] = range;
    return true;
}
