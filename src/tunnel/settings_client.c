/* The client's half of the settings exchange. */
#include "settings_client.h"

#include "dtlsvpn/base/timers.h"

void settings_client_start(struct settings_client *fetch)
{
    fetch->requesting = true;
    fetch->request_at = 0;
    fetch->requests = 0;
}

enum settings_client_result settings_client_receive(struct settings_client *fetch,
                                                    const struct chunk *chunk)
{
    if (chunk->total == 0 || chunk->total > SETTINGS_SIZE_MAX ||
        chunk->offset + chunk->data.size > chunk->total)
        return SETTINGS_CLIENT_INVALID;
    if (chunk->generation != fetch->generation || chunk->total != fetch->total) {
        fetch->generation = chunk->generation;
        fetch->total = (uint16_t)chunk->total;
        fetch->size = 0;
    }

    if (chunk->offset != fetch->size) {
        /* A repeat. If the server is still pushing, it has missed the acknowledgement. */
        if (!fetch->requesting)
            settings_client_start(fetch);
        return SETTINGS_CLIENT_INCOMPLETE;
    }
    if (chunk->data.size == 0) {
        bool whole = fetch->size == fetch->total;
        /* A server with no rotation does not care what has been stored, and may not say. */
        fetch->requesting =
            !whole || (chunk->rotating && chunk->stored_rotation != fetch->stored_rotation);
        return whole ? SETTINGS_CLIENT_CONFIRMED : SETTINGS_CLIENT_INVALID;
    }
    memcpy(fetch->encoded + fetch->size, chunk->data.data, chunk->data.size);
    fetch->size = (uint16_t)(fetch->size + chunk->data.size);
    settings_client_start(fetch);
    return fetch->size == fetch->total ? SETTINGS_CLIENT_NEW : SETTINGS_CLIENT_INCOMPLETE;
}

usec_t settings_client_advance(struct settings_client *fetch, struct connection *connection,
                               usec_t now)
{
    if (!fetch->requesting || !connection->path)
        return NEVER;
    if (now >= fetch->request_at) {
        struct chunk held = {.generation = fetch->generation,
                             .total = fetch->total,
                             .offset = fetch->size,
                             .rotating = fetch->stored_rotation != 0,
                             .stored_rotation = fetch->stored_rotation};
        connection_send_settings(connection, MESSAGE_SETTINGS_WANTED, &held);
        usec_t first = later(SETTINGS_RETRY_FIRST, rtt_timeout(&connection->path->rtt));
        fetch->request_at = now + backoff(first, fetch->requests++, SETTINGS_RETRY_MAX);
    }
    return fetch->request_at;
}
