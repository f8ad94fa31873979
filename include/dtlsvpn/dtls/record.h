/* The framing of DTLS 1.2 records: RFC 6347, 4.1, and with a Connection ID, RFC 9146, 4. */
#pragma once

#include "dtlsvpn/base/cursor.h"

enum content_type {
    CONTENT_CHANGE_CIPHER_SPEC = 20,
    CONTENT_ALERT = 21,
    CONTENT_HANDSHAKE = 22,
    CONTENT_DATA = 23,
    CONTENT_HEARTBEAT = 24,
    CONTENT_CID = 25,
    CONTENT_ROUTABILITY = 27,
};

enum {
    RECORD_VERSION = 0xfefd,
    RECORD_VERSION_1_0 = 0xfeff, /* stands on hellos, before a version is agreed */
    RECORD_HEADER_SIZE = 13,     /* without a CID */
    RECORD_CONTENT_MAX = 1 << 14,
    RECORD_BODY_MAX = RECORD_CONTENT_MAX + 2048,
    CID_MAX = 255,
};

/* Size 0 stands for the format without a CID. */
struct cid {
    uint8_t size;
    uint8_t bytes[CID_MAX];
};

/* Without renegotiation, a plain DTLS connection stays in the second. */
enum { EPOCH_CLEAR, EPOCH_HANDSHAKE, EPOCH_TRAFFIC };

struct record_header {
    uint8_t type;
    uint16_t version;
    uint16_t epoch;
    uint64_t sequence;
    struct bytes cid;
};

struct record {
    struct record_header header;
    struct span body;
    struct span whole;
};

/* Takes the first record off `datagram`. A CID does not say its size, so the receiver gives the one
 * that it chose. After a failure the rest of the datagram is of no use. */
MUST_CHECK bool record_read(struct span *datagram, size_t cid_size, struct record *record);

void record_write_header(struct writer *writer, const struct record_header *header,
                         size_t body_size);

static inline struct bytes cid_bytes(const struct cid *cid)
{
    return (struct bytes){cid->bytes, cid->size};
}

static inline bool cid_is(const struct cid *cid, struct bytes other)
{
    return cid->size == other.size &&
           (other.size == 0 || memcmp(cid->bytes, other.data, other.size) == 0);
}
