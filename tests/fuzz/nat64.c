/* Targets for what a network says of its NAT64, and for what the worker reports of that. */
#include "fuzz.h"

#include "daemon/supervisor/nat64_link.h"
#include "daemon/worker/pref64.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/nat64.h"

/* It leads away from this host and its links, and can be found again in a DNS64's answer. */
static void expect_usable(const struct prefix *prefix)
{
    struct ip_address ipv6;
    struct prefix found;
    ck_assert(nat64_synthesize(prefix, &(struct ip_address){{192, 0, 0, 170}, 4}, &ipv6));
    ck_assert(ip_scope(&ipv6) == SCOPE_GLOBAL || ip_scope(&ipv6) == SCOPE_PRIVATE);
    ck_assert(nat64_prefix_from_answer(&ipv6, &found) && prefix_equal(&found, prefix));
}

/* An ICMPv6 message from a neighbour. None may make the worker send what the supervisor would stop
 * the daemon for. */
bool fuzz_advertisement(struct reader *input)
{
    struct router_advertisement advertisement = {.source = {{0xfe, 0x80, [15] = 1}, 6},
                                                 .hop_limit = 255};
    advertisement.size = MIN(input->left, sizeof advertisement.bytes);
    read_copy(input, advertisement.bytes, advertisement.size);
    struct nat64_report again, report = pref64_read(&advertisement);
    uint8_t memory[NAT64_REPORT_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    nat64_report_write(&writer, &report);
    ck_assert(!writer.failed && nat64_report_read(writer_bytes(&writer), &again));
    ck_assert(again.count == report.count);
    for (size_t i = 0; i < report.count; i++)
        expect_usable(&report.items[i].prefix);
    return report.count > 0;
}

/* Reports about one link, each after a byte for the seconds since the last. */
bool fuzz_nat64_report(struct reader *input)
{
    usec_t now = SECOND;
    struct nat64_link link;
    nat64_link_init(&link, &(struct uplink){.carrier = true}, 1, now);
    while (input->left > 0) {
        struct nat64_report report;
        now += read_u8(input) * SECOND;
        if (!nat64_report_read(take_part(input), &report))
            return false;
        nat64_link_take_report(&link, &report, now);
        ck_assert(nat64_link_advance(&link, now).deadline > now);
        ck_assert(link.count <= NAT64_PREFIXES_MAX);
        for (size_t i = 0; i < link.count; i++)
            expect_usable(&link.prefixes[i].prefix);
    }
    return true;
}
