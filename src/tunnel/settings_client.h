/* Fetches the server's settings, a chunk at a time. Each request acknowledges what has come. */
#pragma once

#include "dtlsvpn/tunnel/connection.h"

/* Starts zeroed. */
struct fetch {
    bool asking;
    usec_t ask_at;
    unsigned asks;
    uint32_t generation;
    uint16_t total;
    uint16_t size;
    uint8_t encoded[SETTINGS_SIZE_MAX];
};

enum fetch_result {
    FETCH_GOING_ON,
    FETCH_NEW,       /* `encoded` holds new settings, whole */
    FETCH_CONFIRMED, /* the server agrees that the client has its current ones */
    FETCH_INVALID,
};

/* Asks until the server confirms. That also makes it adopt new keys. */
void fetch_start(struct fetch *fetch);

MUST_CHECK enum fetch_result fetch_receive(struct fetch *fetch, const struct chunk *chunk);

usec_t fetch_advance(struct fetch *fetch, struct connection *connection, usec_t now);
