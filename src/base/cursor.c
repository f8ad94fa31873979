/* The cursor operations that are off the data path. */
#include "dtlsvpn/base/cursor.h"

void read_copy(struct reader *reader, void *out, size_t size)
{
    struct bytes bytes = read_bytes(reader, size);
    if (reader->failed)
        memset(out, 0, size);
    else if (size > 0)
        memcpy(out, bytes.data, size);
}

void write_vector(struct writer *writer, struct bytes bytes, size_t width)
{
    if (width < sizeof bytes.size && bytes.size >> 8 * width != 0)
        writer->failed = true;
    write_number(writer, bytes.size, width);
    write_bytes(writer, bytes.data, bytes.size);
}

struct ip_address read_ip(struct reader *reader)
{
    struct ip_address ip = {.version = read_u8(reader)};
    if (ip.version != 4 && ip.version != 6)
        reader->failed = true;
    read_copy(reader, ip.bytes, ip_size(&ip));
    return ip;
}

void write_ip(struct writer *writer, const struct ip_address *ip)
{
    write_number(writer, ip->version, 1);
    write_bytes(writer, ip->bytes, ip_size(ip));
}

struct prefix read_prefix(struct reader *reader)
{
    struct prefix prefix = {.ip = read_ip(reader)};
    prefix.length = read_u8(reader);
    if (prefix.length > 8 * ip_size(&prefix.ip))
        reader->failed = true;
    return prefix;
}

void write_prefix(struct writer *writer, const struct prefix *prefix)
{
    write_ip(writer, &prefix->ip);
    write_number(writer, prefix->length, 1);
}
