/* Reads and writes heartbeats and heartbeat payloads. */
#include "dtlsvpn/path/heartbeat.h"

#include <assert.h>

enum { PADDING_MIN = 16, FLAG_ACTIVE = 1, FLAG_FORCED = 2, FLAG_NAT_PROBE = 4, FLAG_EXPRESS = 8 };

bool heartbeat_read(struct bytes content, struct heartbeat *heartbeat)
{
    struct reader reader = reader_of(content);
    heartbeat->type = read_u8(&reader);
    heartbeat->payload = read_vector(&reader, 2);
    read_bytes(&reader, PADDING_MIN);
    return !reader.failed &&
           (heartbeat->type == HEARTBEAT_REQUEST || heartbeat->type == HEARTBEAT_RESPONSE);
}

void heartbeat_write(struct span content, const struct heartbeat *heartbeat,
                     const struct random_source *random)
{
    struct writer writer = writer_of(content.data, content.size);
    write_number(&writer, heartbeat->type, 1);
    write_vector(&writer, heartbeat->payload, 2);
    assert(!writer.failed && content.size - writer.size >= PADDING_MIN);
    random_fill(random, content.data + writer.size, content.size - writer.size);
}

bool heartbeat_payload_read(struct bytes payload, struct heartbeat_payload *fields)
{
    struct reader reader = reader_of(payload);
    fields->path = read_u16(&reader);
    fields->stamp = read_u32(&reader);
    uint16_t probe = read_u16(&reader);
    uint8_t flags = read_u8(&reader);
    fields->probe_size = flags & FLAG_NAT_PROBE ? 0 : probe;
    fields->nat_silence = flags & FLAG_NAT_PROBE ? probe * NAT_SILENCE_UNIT : 0;
    fields->active = flags & FLAG_ACTIVE;
    fields->forced = flags & FLAG_FORCED;
    fields->express = flags & FLAG_EXPRESS;
    fields->switches = read_u16(&reader);
    fields->link_mtu = read_u16(&reader);
    return !reader.failed;
}

void heartbeat_payload_write(struct writer *writer, const struct heartbeat_payload *fields)
{
    bool nat_probe = fields->nat_silence > 0 && fields->probe_size == 0;
    write_number(writer, fields->path, 2);
    write_number(writer, fields->stamp, 4);
    write_number(writer, nat_probe ? fields->nat_silence / NAT_SILENCE_UNIT : fields->probe_size,
                 2);
    write_number(writer,
                 (fields->active ? FLAG_ACTIVE : 0U) | (fields->forced ? FLAG_FORCED : 0U) |
                     (nat_probe ? FLAG_NAT_PROBE : 0U) | (fields->express ? FLAG_EXPRESS : 0U),
                 1);
    write_number(writer, fields->switches, 2);
    write_number(writer, fields->link_mtu, 2);
}
