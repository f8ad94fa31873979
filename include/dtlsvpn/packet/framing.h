/* Datagrams in a byte stream, each behind its length in two bytes, as in RFC 4571. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/limits.h"

enum { FRAME_HEADER_SIZE = 2, FRAME_SIZE_MAX = FRAME_HEADER_SIZE + PATH_MTU_MAX };

enum frame_result { FRAME_WHOLE, FRAME_INCOMPLETE, FRAME_MALFORMED };

static inline void frame_write(struct writer *writer, struct bytes datagram)
{
    write_vector(writer, datagram, FRAME_HEADER_SIZE);
}

/* Takes the first datagram off `stream`, if it is whole. None is empty, or above PATH_MTU_MAX. */
MUST_CHECK static inline enum frame_result frame_read(struct span *stream, struct span *datagram)
{
    if (stream->size < FRAME_HEADER_SIZE)
        return FRAME_INCOMPLETE;
    struct reader reader = reader_of(span_bytes(*stream));
    size_t size = read_u16(&reader);
    if (size == 0 || size > PATH_MTU_MAX)
        return FRAME_MALFORMED;
    if (size > reader.left)
        return FRAME_INCOMPLETE;
    *datagram = (struct span){stream->data + FRAME_HEADER_SIZE, size};
    *stream = (struct span){datagram->data + size, reader.left - size};
    return FRAME_WHOLE;
}
