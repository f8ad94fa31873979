/* Writes packets field by field. */
#include "sample_packets.h"

#include "dtlsvpn/base/cursor.h"

#include "suite.h"
#include <netinet/in.h>
#include <sys/mman.h>

uint32_t sample_draw(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX */
    return (uint32_t)((*seed >> 32) % bound);
}

uint16_t naive_sum(uint32_t sum, const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 == 0 ? 256U * data[i] : data[i];
    while (sum > 0xffff)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

static void put_u16(uint8_t *at, size_t value)
{
    struct writer writer = writer_of(at, 2);
    write_number(&writer, value, 2);
}

static void write_repeated(struct writer *writer, uint8_t byte, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_number(writer, byte, 1);
}

static void write_ipv4(struct writer *writer, const struct shape *shape)
{
    write_number(writer, 0x45 + shape->ip_options / 4, 1);
    write_repeated(writer, 0, 3);
    write_number(writer, shape->id, 2);
    write_number(writer, shape->may_fragment ? 0 : 0x4000, 2);
    write_number(writer, 64U - shape->hops, 1);
    write_number(writer, IPPROTO_TCP, 1);
    write_number(writer, 0, 2);
    write_bytes(writer, (uint8_t[]){192, 0, 2, 2, 198, 51, 100, 2}, 8);
    write_repeated(writer, 1, shape->ip_options); /* no-operation */
}

static void write_ipv6(struct writer *writer, const struct shape *shape)
{
    write_number(writer, 0x60012345, 4);
    write_number(writer, 0, 2);
    write_number(writer, shape->ip_options > 0 ? IPPROTO_DSTOPTS : IPPROTO_TCP, 1);
    write_number(writer, 64U - shape->hops, 1);
    for (uint64_t network = 1; network <= 2; network++) {
        write_number(writer, 0x20010db800000000 | network << 16, 8);
        write_number(writer, 2, 8);
    }
    if (shape->ip_options > 0) {
        write_number(writer, IPPROTO_TCP, 1);
        write_number(writer, shape->ip_options / 8 - 1, 1);
        write_repeated(writer, 0, shape->ip_options - 2); /* padding */
    }
}

static void write_tcp(struct writer *writer, const struct shape *shape)
{
    write_number(writer, shape->port, 2);
    write_number(writer, 443, 2);
    write_number(writer, shape->sequence, 4);
    write_number(writer, 0x01020304, 4);
    write_number(writer, (5 + shape->tcp_options / 4) << 4, 1);
    write_number(writer, ACK | shape->flags, 1);
    write_number(writer, 5000, 2);
    write_number(writer, 0, 4);
    write_repeated(writer, 1, shape->tcp_options); /* no-operation */
    for (uint32_t i = 0; i < shape->payload; i++)
        write_number(writer, (shape->sequence + i) * 2654435761U >> 24, 1);
}

static bool is_version_4(const struct sample *sample)
{
    return sample->data[0] >> 4 == 4;
}

static uint16_t pseudo_header(const struct sample *sample)
{
    uint32_t sum = IPPROTO_TCP + (uint32_t)(sample->size - sample->tcp_start);
    return is_version_4(sample) ? naive_sum(sum, sample->data + 12, 8)
                                : naive_sum(sum, sample->data + 8, 32);
}

static void set_length(struct sample *sample)
{
    if (is_version_4(sample))
        put_u16(sample->data + 2, sample->size);
    else
        put_u16(sample->data + 4, sample->size - 40);
}

void sample_mend(struct sample *sample)
{
    uint8_t *tcp = sample->data + sample->tcp_start;
    if (is_version_4(sample)) {
        put_u16(sample->data + 10, 0);
        put_u16(sample->data + 10, 0xffffU - naive_sum(0, sample->data, sample->tcp_start));
    }
    put_u16(tcp + 16, 0);
    put_u16(tcp + 16,
            0xffffU - naive_sum(pseudo_header(sample), tcp, sample->size - sample->tcp_start));
}

void sample_build(struct sample *sample, const struct shape *shape)
{
    struct writer writer = writer_of(sample->data, sizeof sample->data);
    (shape->version == 4 ? write_ipv4 : write_ipv6)(&writer, shape);
    sample->tcp_start = writer.size;
    write_tcp(&writer, shape);
    ck_assert(!writer.failed);
    sample->size = writer.size;
    set_length(sample);
    sample_mend(sample);
}

struct offload sample_offload(struct sample *sample, uint16_t segment_size)
{
    put_u16(sample->data + sample->tcp_start + 16, pseudo_header(sample));
    return (struct offload){
        .segment_size = segment_size,
        .partial_checksum = true,
        .checksum_start = (uint16_t)sample->tcp_start,
        .checksum_offset = 16,
    };
}

struct shape shape_of_segment(const struct shape *whole, size_t segment_size, size_t number)
{
    size_t offset = number * segment_size;
    struct shape shape = *whole;
    shape.sequence += (uint32_t)offset;
    shape.id = (uint16_t)(whole->id + number);
    shape.payload = MIN(segment_size, whole->payload - offset);
    if (number > 0)
        shape.flags &= (uint8_t)~CWR;
    if (offset + shape.payload < whole->payload)
        shape.flags &= (uint8_t) ~(FIN | PSH);
    return shape;
}

void sample_mangled(struct sample *sample, uint64_t *seed)
{
    struct shape shape = {.version = 4 + 2 * sample_draw(seed, 2), .payload = 16};
    shape.sequence = 16 * sample_draw(seed, 3);
    sample_build(sample, &shape);
    for (uint32_t changes = sample_draw(seed, 4); changes > 0; changes--) {
        const size_t places[] = {0, sample->tcp_start + 12, sample_draw(seed, sample->size)};
        size_t place = places[sample_draw(seed, COUNT_OF(places))];
        sample->data[place] = (uint8_t)sample_draw(seed, 256);
    }
    if (sample_draw(seed, 2) == 0) {
        sample->size = sample_draw(seed, sample->size);
        set_length(sample);
    }
}

uint8_t *guard_page_new(void)
{
    const size_t half = (size_t)128 * 1024; /* whole pages of any size */
    uint8_t *memory =
        mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED && mprotect(memory + half, half, PROT_NONE) == 0);
    return memory + half;
}

struct span guard_page_place(uint8_t *guard_page, const struct sample *sample)
{
    return (struct span){memcpy(guard_page - sample->size, sample->data, sample->size),
                         sample->size};
}
