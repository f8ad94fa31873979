/* Fetches the server's settings, a chunk at a time. Each request acknowledges what has come. */
#pragma once

#include "dtlsvpn/tunnel/connection.h"

/* Starts zeroed. */
struct settings_client {
    bool requesting;
    usec_t request_at;
    unsigned requests;
    uint32_t generation;
    uint16_t total;
    uint16_t size;
    uint32_t stored_rotation; /* to tell the server */
    uint8_t encoded[SETTINGS_SIZE_MAX];
};

enum settings_client_result {
    SETTINGS_CLIENT_INCOMPLETE,
    SETTINGS_CLIENT_NEW,       /* `encoded` holds new settings, whole */
    SETTINGS_CLIENT_CONFIRMED, /* the server agrees that the client has its current ones */
    SETTINGS_CLIENT_INVALID,
};

/* Asks until the server confirms. That also makes it send under new keys. */
void settings_client_start(struct settings_client *fetch);

MUST_CHECK enum settings_client_result settings_client_receive(struct settings_client *fetch,
                                                               const struct chunk *chunk);

usec_t settings_client_advance(struct settings_client *fetch, struct connection *connection,
                               usec_t now);
