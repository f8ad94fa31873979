/* Checks an advertisement as RFC 4861, section 6.1.2 says, and picks out its PREF64 options. */
#include "pref64.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/nat64.h"

#include <netinet/icmp6.h>

enum {
    OPTION_UNIT = 8,
    OPTION_HEADER_SIZE = 2,
    OPTION_PREF64 = 38,
    PREF64_UNITS = 2,
    LENGTH_CODE_MASK = 7, /* the other bits are the lifetime, in units of 8 s */
};

/* RFC 8781, section 4: an option with an unknown code is ignored. */
static void take_option(struct bytes body, struct nat64_report *report)
{
    static const uint16_t lengths[LENGTH_CODE_MASK + 1] = {96, 64, 56, 48, 40, 32};
    struct reader reader = reader_of(body);
    uint16_t word = read_u16(&reader);
    struct prefix prefix = {.ip.version = 6, .length = lengths[word & LENGTH_CODE_MASK]};
    read_copy(&reader, prefix.ip.bytes, reader.left);
    prefix = prefix_network(&prefix);
    if (nat64_prefix_is_valid(&prefix) && report->count < NAT64_REPORT_PREFIXES_MAX)
        report->items[report->count++] =
            (struct nat64_reported_prefix){prefix, (uint16_t)(word & ~LENGTH_CODE_MASK)};
}

struct nat64_report pref64_read(const struct router_advertisement *advertisement)
{
    static const struct nat64_report invalid = {.source = NAT64_FROM_ROUTER};
    struct reader reader = reader_of((struct bytes){advertisement->bytes, advertisement->size});
    uint8_t type = read_u8(&reader);
    uint8_t code = read_u8(&reader);
    read_bytes(&reader, sizeof(struct nd_router_advert) - sizeof type - sizeof code);
    if (reader.failed || type != ND_ROUTER_ADVERT || code != 0 ||
        advertisement->hop_limit != UINT8_MAX || ip_scope(&advertisement->source) != SCOPE_LINK)
        return invalid;

    struct nat64_report report = {.source = NAT64_FROM_ROUTER, .valid = true};
    while (reader.left > 0) {
        uint8_t option = read_u8(&reader);
        size_t units = read_u8(&reader);
        if (units == 0)
            return invalid;
        struct bytes body = read_bytes(&reader, units * OPTION_UNIT - OPTION_HEADER_SIZE);
        if (reader.failed)
            return invalid;
        if (option == OPTION_PREF64 && units == PREF64_UNITS)
            take_option(body, &report);
    }
    return report;
}
