/* Reads and writes heartbeats and notes. */
#include "dtlsvpn/path/heartbeat.h"

enum { PADDING_MIN = 16, FLAG_ACTIVE = 1, FLAG_FORCED = 2 };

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
    random_fill(random, content.data + writer.size, content.size - writer.size);
}

bool note_read(struct bytes payload, struct note *note)
{
    struct reader reader = reader_of(payload);
    note->path = read_u16(&reader);
    note->stamp = read_u32(&reader);
    note->probe_size = read_u16(&reader);
    uint8_t flags = read_u8(&reader);
    note->active = flags & FLAG_ACTIVE;
    note->forced = flags & FLAG_FORCED;
    note->switches = read_u16(&reader);
    note->link_mtu = read_u16(&reader);
    return !reader.failed;
}

void note_write(struct writer *writer, const struct note *note)
{
    write_number(writer, note->path, 2);
    write_number(writer, note->stamp, 4);
    write_number(writer, note->probe_size, 2);
    write_number(writer, (note->active ? FLAG_ACTIVE : 0U) | (note->forced ? FLAG_FORCED : 0U), 1);
    write_number(writer, note->switches, 2);
    write_number(writer, note->link_mtu, 2);
}
