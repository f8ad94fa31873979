/* Each reader stands beside the writer of its answer. */
#include "dtlsvpn/forward/socks.h"

#include <stdio.h>

enum { SOCKS_VERSION = 5 };
enum { METHOD_NO_AUTHENTICATION = 0, METHOD_NONE_ACCEPTABLE = 0xff };
enum { ADDRESS_IPV4 = 1, ADDRESS_NAME = 3, ADDRESS_IPV6 = 4 };

static enum socks_result read_version(struct reader *reader)
{
    uint8_t version = read_u8(reader);
    return reader->failed             ? SOCKS_PARTIAL
           : version == SOCKS_VERSION ? SOCKS_WHOLE
                                      : SOCKS_OTHER_PROTOCOL;
}

enum socks_result socks_read_greeting(struct reader *reader)
{
    enum socks_result result = read_version(reader);
    if (result != SOCKS_WHOLE)
        return result;
    struct bytes methods = read_vector(reader, 1);
    if (reader->failed)
        return SOCKS_PARTIAL;
    return memchr(methods.data, METHOD_NO_AUTHENTICATION, methods.size)
               ? SOCKS_WHOLE
               : SOCKS_NEEDS_AUTHENTICATION;
}

void socks_write_method(struct writer *writer, bool accepted)
{
    write_number(writer, SOCKS_VERSION, 1);
    write_number(writer, accepted ? METHOD_NO_AUTHENTICATION : METHOD_NONE_ACCEPTABLE, 1);
}

static enum socks_result read_address(struct reader *reader, struct host_port *target)
{
    memset(target, 0, sizeof *target);
    uint8_t type = read_u8(reader);
    struct ip_address ip = {.version = type == ADDRESS_IPV6 ? 6 : 4};
    struct bytes name = {0};
    if (type == ADDRESS_NAME)
        name = read_vector(reader, 1);
    else if (type == ADDRESS_IPV4 || type == ADDRESS_IPV6)
        read_copy(reader, ip.bytes, ip_size(&ip));
    else if (!reader->failed)
        return SOCKS_BAD_ADDRESS;
    target->port = read_u16(reader);
    if (reader->failed)
        return SOCKS_PARTIAL;
    if (type != ADDRESS_NAME)
        snprintf(target->host, sizeof target->host, "%s", ip_text(&ip).text);
    else if (name.size > 0 && name.size < sizeof target->host && !memchr(name.data, 0, name.size))
        memcpy(target->host, name.data, name.size);
    else
        return SOCKS_BAD_ADDRESS;
    return SOCKS_WHOLE;
}

static void write_address(struct writer *writer, const struct endpoint *endpoint)
{
    write_number(writer, endpoint->ip.version == 6 ? ADDRESS_IPV6 : ADDRESS_IPV4, 1);
    write_bytes(writer, endpoint->ip.bytes, ip_size(&endpoint->ip));
    write_number(writer, endpoint->port, 2);
}

enum socks_result socks_read_request(struct reader *reader, struct socks_request *request)
{
    enum socks_result result = read_version(reader);
    if (result != SOCKS_WHOLE)
        return result;
    uint8_t command = read_u8(reader);
    read_u8(reader); /* reserved */
    result = read_address(reader, &request->target);
    if (result != SOCKS_WHOLE)
        return result;
    if (command != SOCKS_CONNECT && command != SOCKS_UDP_ASSOCIATE)
        return SOCKS_BAD_COMMAND;
    request->command = command;
    return SOCKS_WHOLE;
}

void socks_write_reply(struct writer *writer, enum socks_reply reply, const struct endpoint *bound)
{
    write_number(writer, SOCKS_VERSION, 1);
    write_number(writer, reply, 1);
    write_number(writer, 0, 1); /* reserved */
    write_address(writer, bound);
}

bool socks_read_datagram_header(struct reader *reader, struct host_port *target)
{
    read_u16(reader); /* reserved */
    uint8_t fragment = read_u8(reader);
    return read_address(reader, target) == SOCKS_WHOLE && fragment == 0;
}

void socks_write_datagram_header(struct writer *writer, const struct endpoint *source)
{
    write_number(writer, 0, 3); /* reserved, and no fragment */
    write_address(writer, source);
}
