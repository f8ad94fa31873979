/* Writes the IP packets that a capture would hold. */
#pragma once

#include "dtlsvpn/base/cursor.h"

#include <netinet/ip.h>

enum { UDP_HEADER_SIZE = 8 };

/* `fragment` is IPv4's field of flags and offset. */
static inline void write_ip_header(struct writer *writer, const struct endpoint *from,
                                   const struct endpoint *to, uint8_t protocol, size_t carried,
                                   uint16_t fragment)
{
    if (from->ip.version == 4) {
        write_number(writer, 0x4500, 2);
        write_number(writer, sizeof(struct ip) + carried, 2);
        write_number(writer, fragment, 4);
        write_number(writer, IPDEFTTL << 8 | protocol, 2);
        write_number(writer, 0, 2);
    } else {
        write_number(writer, 0x60000000, 4);
        write_number(writer, carried, 2);
        write_number(writer, (unsigned)protocol << 8 | IPDEFTTL, 2);
    }
    write_bytes(writer, from->ip.bytes, ip_size(&from->ip));
    write_bytes(writer, to->ip.bytes, ip_size(&to->ip));
}

static inline void write_udp(struct writer *writer, const struct endpoint *from,
                             const struct endpoint *to, struct bytes payload)
{
    write_number(writer, from->port, 2);
    write_number(writer, to->port, 2);
    write_number(writer, UDP_HEADER_SIZE + payload.size, 2);
    write_number(writer, 0, 2);
    write_bytes(writer, payload.data, payload.size);
}

static inline void write_udp_packet(struct writer *writer, const struct endpoint *from,
                                    const struct endpoint *to, struct bytes payload)
{
    write_ip_header(writer, from, to, IPPROTO_UDP, UDP_HEADER_SIZE + payload.size, IP_DF);
    write_udp(writer, from, to, payload);
}
