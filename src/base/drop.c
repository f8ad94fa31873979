/* The names of the drop counters. */
#include "dtlsvpn/base/drop.h"

#include <assert.h>

const char *drop_name(enum drop reason)
{
    static const char *const names[DROP_REASON_COUNT] = {
        [DROP_MALFORMED] = "malformed",
        [DROP_UNKNOWN_CONNECTION] = "unknown_connection",
        [DROP_UNAUTHENTICATED] = "unauthenticated",
        [DROP_REPLAYED] = "replayed",
        [DROP_UNEXPECTED] = "unexpected",
        [DROP_HANDSHAKE_LIMIT] = "handshake_limit",
        [DROP_BAD_MESSAGE] = "bad_message",
        [DROP_INCOMPLETE] = "incomplete",
        [DROP_BAD_PACKET] = "bad_packet",
        [DROP_SPOOFED_SOURCE] = "spoofed_source",
        [DROP_NO_ROUTE] = "no_route",
        [DROP_NOT_CONNECTED] = "not_connected",
        [DROP_UNVERIFIED_ADDRESS] = "unverified_address",
        [DROP_TOO_BIG] = "too_big",
        [DROP_SEND_FAILED] = "send_failed",
        [DROP_TUN_FAILED] = "tun_failed",
        [DROP_CONGESTION] = "congestion",
        [DROP_CLIENT_TO_CLIENT] = "client_to_client",
        [DROP_NOT_ALLOWED] = "not_allowed",
        [DROP_DUPLICATE] = "duplicate",
        [DROP_GIVEN_UP] = "given_up",
        [DROP_TCP_LIMIT] = "tcp_limit",
        [DROP_TCP_TIMEOUT] = "tcp_timeout",
        [DROP_TCP_EXCESS] = "tcp_excess",
        [DROP_TCP_STRANGER] = "tcp_stranger",
        [DROP_OVER_RATE] = "over_rate",
        [DROP_TUN_OVERFLOW] = "tun_overflow",
        [DROP_WORKER_BUSY] = "worker_busy",
    };
    assert(reason < DROP_REASON_COUNT && names[reason]);
    return names[reason];
}
