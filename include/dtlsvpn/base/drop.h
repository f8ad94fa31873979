/* Every reason for which a datagram, a packet or a TCP connection is dropped, and its counter. */
#pragma once

#include <stdint.h>

enum drop {
    DROP_MALFORMED,
    DROP_UNKNOWN_CONNECTION,
    DROP_UNAUTHENTICATED,
    DROP_REPLAYED,
    DROP_UNEXPECTED,
    DROP_HANDSHAKE_LIMIT,
    DROP_BAD_MESSAGE,
    DROP_INCOMPLETE,
    DROP_BAD_PACKET,
    DROP_SPOOFED_SOURCE,
    DROP_NO_ROUTE,
    DROP_NOT_CONNECTED,
    DROP_UNVERIFIED_ADDRESS,
    DROP_TOO_BIG,
    DROP_SEND_FAILED,
    DROP_TUN_FAILED,
    DROP_CONGESTION,
    DROP_CLIENT_TO_CLIENT,
    DROP_NOT_ALLOWED,
    DROP_DUPLICATE,
    DROP_GIVEN_UP,
    DROP_TCP_LIMIT,
    DROP_TCP_TIMEOUT,
    DROP_TCP_EXCESS,
    DROP_TCP_STRANGER,
    DROP_OVER_RATE,
    DROP_TUN_OVERFLOW,
    DROP_WORKER_BUSY,
    DROP_REASON_COUNT
};

struct drops {
    uint64_t count[DROP_REASON_COUNT];
};

/* The counter's name in `dtlsvpn status`. Scripts depend on these. */
const char *drop_name(enum drop reason);
