/* Bounds-checked reading and writing of big-endian wire formats.
 *
 * A cursor that overruns its memory is marked as failed and stays so; from then on it reads zeros
 * and writes nothing. So a parser reads all its fields and checks `failed` once. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/bytes.h"

#include <endian.h>
#include <string.h>

struct reader {
    const uint8_t *next;
    size_t left;
    bool failed;
};

struct writer {
    uint8_t *start;
    size_t size;
    size_t capacity;
    bool failed;
};

static inline struct reader reader_of(struct bytes bytes)
{
    return (struct reader){.next = bytes.data, .left = bytes.size};
}

/* The next `size` bytes, or an empty view on failure. */
static inline struct bytes read_bytes(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->left) {
        reader->failed = true;
        reader->left = 0;
        return (struct bytes){reader->next, 0};
    }
    struct bytes bytes = {reader->next, size};
    reader->next += size;
    reader->left -= size;
    return bytes;
}

/* An unsigned number of `width` bytes, 8 at most. */
static inline uint64_t read_number(struct reader *reader, size_t width)
{
    struct bytes bytes = read_bytes(reader, width);
    uint64_t value = 0;
    if (bytes.size == 0)
        return 0;
    memcpy(&value, bytes.data, width);
    return be64toh(value) >> 8 * (sizeof value - width);
}

static inline uint8_t read_u8(struct reader *reader)
{
    return (uint8_t)read_number(reader, 1);
}

static inline uint16_t read_u16(struct reader *reader)
{
    return (uint16_t)read_number(reader, 2);
}

static inline uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)read_number(reader, 4);
}

/* Bytes that follow their own length, which is `width` bytes wide, 4 at most. */
static inline struct bytes read_vector(struct reader *reader, size_t width)
{
    return read_bytes(reader, (size_t)read_number(reader, width));
}

/* Copies the next `size` bytes to `out`, or zeros on failure. */
void read_copy(struct reader *reader, void *out, size_t size);

/* Whether everything was read and nothing is left over. */
MUST_CHECK static inline bool reader_done(const struct reader *reader)
{
    return !reader->failed && reader->left == 0;
}

static inline struct writer writer_of(uint8_t *memory, size_t capacity)
{
    return (struct writer){.start = memory, .capacity = capacity};
}

/* Claims `size` bytes for the caller to fill. Returns NULL on failure. */
static inline uint8_t *write_room(struct writer *writer, size_t size)
{
    if (writer->failed || size > writer->capacity - writer->size) {
        writer->failed = true;
        return NULL;
    }
    writer->size += size;
    return writer->start + writer->size - size;
}

static inline void write_bytes(struct writer *writer, const void *data, size_t size)
{
    uint8_t *room = write_room(writer, size);
    if (room && size > 0)
        memcpy(room, data, size);
}

/* The low `width` bytes of `value`, 8 at most. */
static inline void write_number(struct writer *writer, uint64_t value, size_t width)
{
    uint8_t *room = write_room(writer, width);
    if (!room || width == 0)
        return;
    uint64_t leading = htobe64(value << 8 * (sizeof value - width));
    memcpy(room, &leading, width);
}

/* The counterpart of read_vector(). Fails if the length does not fit in `width` bytes. */
void write_vector(struct writer *writer, struct bytes bytes, size_t width);

static inline struct bytes writer_bytes(const struct writer *writer)
{
    return (struct bytes){writer->start, writer->size};
}

/* An IP version (4 or 6), then 4 or 16 bytes. */
struct ip_address read_ip(struct reader *reader);
void write_ip(struct writer *writer, const struct ip_address *ip);

/* An address as above, then a length in bits that the address can have. */
struct prefix read_prefix(struct reader *reader);
void write_prefix(struct writer *writer, const struct prefix *prefix);
