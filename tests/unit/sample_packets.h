/* Builds IP packets for tests in the plainest way, sharing no code with the product. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/offload.h"

enum { FIN = 0x01, SYN = 0x02, RST = 0x04, PSH = 0x08, ACK = 0x10, URG = 0x20, CWR = 0x80 };

/* A TCP packet from 192.0.2.2 to 198.51.100.2, or from 2001:db8:1::2 to 2001:db8:2::2. Each byte
 * of its payload is a function of its sequence number. */
struct shape {
    size_t ip_options; /* bytes of IPv4 options or of an IPv6 extension header; a multiple of 8 */
    size_t tcp_options;
    size_t payload;
    unsigned version;
    uint32_t sequence;
    uint16_t id;
    uint16_t port;
    uint8_t flags; /* beside ACK */
    uint8_t hops;  /* that it has travelled */
    bool may_fragment;
};

struct sample {
    size_t size;
    size_t tcp_start;
    uint8_t data[SUPER_PACKET_MAX];
};

/* A number from 0 to `bound` - 1, which depends only on the seed. */
uint32_t sample_draw(uint64_t *seed, size_t bound);

/* RFC 1071 as it is written: the folded sum, starting from `sum`. */
uint16_t naive_sum(uint32_t sum, const uint8_t *data, size_t size);

void sample_build(struct sample *sample, const struct shape *shape);

/* Makes the checksums right again after a change. */
void sample_mend(struct sample *sample);

/* Leaves the checksum as the kernel does when it offloads it, and describes that. */
struct offload sample_offload(struct sample *sample, uint16_t segment_size);

/* The shape of the segment with the given number, of a super-packet. */
struct shape shape_of_segment(const struct shape *whole, size_t segment_size, size_t number);

/* A small TCP packet with some header bytes set at random, and often cut short. */
void sample_mangled(struct sample *sample, uint64_t *seed);

/* Memory of which the byte after the last cannot be touched. It is never freed. */
uint8_t *guard_page_new(void);

/* Copies a sample so that it ends at a leak filter. */
struct span guard_page_place(uint8_t *guard_page, const struct sample *sample);
