/* Writes the worker's report of NAT64 prefixes, and reads it without trust. */
#include "ipc_nat64.h"

#include "dtlsvpn/base/nat64.h"

void nat64_report_write(struct writer *writer, const struct nat64_report *report)
{
    write_number(writer, report->network, 4);
    write_number(writer, report->source, 1);
    write_number(writer, report->valid, 1);
    for (size_t i = 0; i < report->count; i++) {
        write_prefix(writer, &report->items[i].prefix);
        write_number(writer, report->items[i].lifetime_seconds, 2);
    }
}

bool nat64_report_read(struct bytes body, struct nat64_report *report)
{
    struct reader reader = reader_of(body);
    *report = (struct nat64_report){.network = read_u32(&reader)};
    uint8_t source = read_u8(&reader);
    if (source > NAT64_FROM_DNS)
        return false;
    report->source = source;
    report->valid = read_u8(&reader) != 0;
    while (report->valid && reader.left > 0 && report->count < NAT64_REPORT_PREFIXES_MAX) {
        struct nat64_reported_prefix *item = &report->items[report->count++];
        item->prefix = read_prefix(&reader);
        item->lifetime_seconds = read_u16(&reader);
        if (!nat64_prefix_is_valid(&item->prefix))
            return false;
    }
    return reader_done(&reader);
}
