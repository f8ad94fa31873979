/* Heartbeat messages (RFC 6520, 4), and what our own requests say in their payload. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/random.h"
#include "dtlsvpn/base/time.h"

enum heartbeat_type { HEARTBEAT_REQUEST = 1, HEARTBEAT_RESPONSE = 2 };

enum {
    HEARTBEAT_OVERHEAD = 1 + 2 + 16, /* the type, the length and the least padding */
    HEARTBEAT_PAYLOAD_SIZE = 13,
};

#define NAT_SILENCE_UNIT (100 * MILLISECOND)

struct heartbeat {
    uint8_t type;
    struct bytes payload;
};

/* Fails for an unknown type, and for a payload that leaves no room for the padding. */
MUST_CHECK bool heartbeat_read(struct bytes content, struct heartbeat *heartbeat);

/* Fills all of `content`, which has room for the payload and the overhead, by padding it. */
void heartbeat_write(struct span content, const struct heartbeat *heartbeat,
                     const struct random_source *random);

/* The payload of our requests. Any peer echoes it, which tells the sender what was answered. A
 * dtlsvpn server also reads the client's choice of path from it. */
struct heartbeat_payload {
    uint16_t path;
    uint32_t stamp;      /* the sender's time, in microseconds */
    uint16_t probe_size; /* of an MTU probe, else 0 */
    /* From a client only */
    bool active;       /* it sends its data on this path */
    bool forced;       /* its last switch was from a path that had failed */
    uint16_t switches; /* counts its switches, so that the newest wins */
    uint16_t link_mtu;
    /* A client asks for a NAT probe after this much silence, and the server's probe repeats it.
     * Else 0. It is a whole number of units, and an MTU probe has no room for it. */
    usec_t nat_silence;
    bool express; /* this TCP path is for sparse flows, beside the active one */
};

MUST_CHECK bool heartbeat_payload_read(struct bytes payload, struct heartbeat_payload *fields);
void heartbeat_payload_write(struct writer *writer, const struct heartbeat_payload *fields);
