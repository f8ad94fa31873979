/* The sizes of the tracer's tables and queues. */
#pragma once

enum {
    CONVERSATIONS_MEMORY_MAX = 128 << 20, /* beyond it the least recently heard connection ends */
    CONVERSATION_GENERATIONS_MAX = 8,
    CONVERSATION_PATHS_MAX = 32,
    POOL_SPACES_AHEAD = 32,  /* of the highest heard: a capture of one link skips the others' */
    UNKNOWN_SPACES_MAX = 32, /* CIDs of one sender in a connection that no handshake explains */
    STRAGGLERS_MAX = 16,
    PACKET_IDS_KEPT = 1 << 16,
    REQUESTS_MAX = 8192, /* heartbeats and challenges that wait for a response */
    LINES_HELD_MAX = 8192,
    SECRETS_MAX = 1 << 18,
    DATAGRAM_MAX = 65535,
};
