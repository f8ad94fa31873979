/* The client's half of the settings exchange. */
#include "fetch.h"

#define RETRY_FIRST (100 * MILLISECOND)
#define RETRY_MOST  (4 * SECOND)

void fetch_start(struct fetch *fetch)
{
    fetch->asking = true;
    fetch->ask_at = 0;
    fetch->asks = 0;
}

enum fetch_result fetch_receive(struct fetch *fetch, const struct chunk *chunk)
{
    if (chunk->total == 0 || chunk->total > SETTINGS_SIZE_MAX ||
        chunk->offset + chunk->data.size > chunk->total)
        return FETCH_INVALID;
    if (chunk->generation != fetch->generation || chunk->total != fetch->total) {
        fetch->generation = chunk->generation;
        fetch->total = (uint16_t)chunk->total;
        fetch->size = 0;
    }

    if (chunk->offset != fetch->size) {
        /* A repeat. If the server is still pushing, it has missed the acknowledgement. */
        if (!fetch->asking)
            fetch_start(fetch);
        return FETCH_GOING_ON;
    }
    if (chunk->data.size == 0) {
        fetch->asking = fetch->size < fetch->total;
        return fetch->asking ? FETCH_INVALID : FETCH_CONFIRMED;
    }
    memcpy(fetch->encoded + fetch->size, chunk->data.data, chunk->data.size);
    fetch->size = (uint16_t)(fetch->size + chunk->data.size);
    fetch_start(fetch);
    return fetch->size == fetch->total ? FETCH_NEW : FETCH_GOING_ON;
}

usec_t fetch_advance(struct fetch *fetch, struct connection *connection, usec_t now)
{
    if (!fetch->asking || !connection->path)
        return NEVER;
    if (now >= fetch->ask_at) {
        struct chunk held = {
            .generation = fetch->generation, .total = fetch->total, .offset = fetch->size};
        connection_send_settings(connection, MESSAGE_SETTINGS_WANTED, &held, now);
        usec_t first = later(RETRY_FIRST, rtt_timeout(&connection->path->rtt));
        fetch->ask_at = now + backoff(first, fetch->asks++, RETRY_MOST);
    }
    return fetch->ask_at;
}
