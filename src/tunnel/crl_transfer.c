/* One chunk is under way at a time, so even a large CRL takes little from the traffic. */
#include "crl_transfer.h"

#include "dtlsvpn/base/timers.h"

#include <stdlib.h>

static const struct crl *find_crl(const struct dtls_context *context, uint32_t id)
{
    const struct revocations *revocations = dtls_context_revocations(context);
    for (size_t i = 0; revocations && i < revocations->crl_count; i++) {
        if (revocations->crls[i].id == id)
            return &revocations->crls[i];
    }
    return NULL;
}

struct crl_offers crl_offers_of(const struct layers *layers)
{
    struct crl_offers offers = {.count = 0};
    for (size_t layer = 0; layer < layers->count; layer++) {
        const struct revocations *revocations = dtls_context_revocations(layers->contexts[layer]);
        size_t count = revocations ? MIN(revocations->crl_count, (size_t)CRLS_PER_LAYER_MAX) : 0;
        for (size_t i = 0; i < count; i++)
            offers.items[offers.count++] = (struct crl_offer){
                (uint8_t)layer, revocations->crls[i].id, (uint32_t)revocations->crls[i].der.size};
    }
    return offers;
}

bool crl_send_chunk(struct connection *connection, const struct layers *layers,
                    const struct chunk *wanted)
{
    const struct crl *crl = NULL;
    for (size_t layer = 0; !crl && layer < layers->count; layer++)
        crl = find_crl(layers->contexts[layer], wanted->generation);
    if (!crl || wanted->offset >= crl->der.size)
        return false;
    struct chunk chunk = {
        .generation = crl->id,
        .offset = wanted->offset,
        .total = (uint32_t)crl->der.size,
        .data = {crl->der.data + wanted->offset,
                 MIN(crl->der.size - wanted->offset, (size_t)SETTINGS_CHUNK_MAX)}};
    connection_send_settings(connection, MESSAGE_CRL, &chunk);
    return true;
}

void crl_fetch_clear(struct crl_fetch *fetch)
{
    free(fetch->der.data);
    *fetch = (struct crl_fetch){0};
}

void crl_fetch_start(struct crl_fetch *fetch, const struct crl_offers *offers,
                     const struct layers *layers)
{
    crl_fetch_clear(fetch);
    for (const struct crl_offer *each = offers->items; each < offers->items + offers->count;
         each++) {
        const struct dtls_context *context =
            each->layer < layers->count ? layers->contexts[each->layer] : NULL;
        if (context && dtls_context_revocations(context) && !find_crl(context, each->id) &&
            each->size > 0 && each->size <= CRL_SIZE_MAX)
            fetch->wanted.items[fetch->wanted.count++] = *each;
    }
}

static const struct crl_offer *under_way(const struct crl_fetch *fetch)
{
    return fetch->wanted.count > 0 ? &fetch->wanted.items[fetch->wanted.count - 1] : NULL;
}

bool crl_fetch_receive(struct crl_fetch *fetch, const struct chunk *chunk, crl_receiver *take,
                       void *context)
{
    const struct crl_offer *offer = under_way(fetch);
    if (!offer || chunk->generation != offer->id || chunk->offset != fetch->der.size)
        return true; /* a repeat */
    if (chunk->data.size == 0 || chunk->data.size > offer->size - fetch->der.size)
        return false;
    fetch->der.data = fetch->der.data ?: malloc(offer->size);
    if (!fetch->der.data)
        return true; /* it will be asked for again */
    memcpy(fetch->der.data + fetch->der.size, chunk->data.data, chunk->data.size);
    fetch->der.size += chunk->data.size;
    fetch->request_at = 0;
    fetch->requests = 0;
    if (fetch->der.size == offer->size) {
        take(context, offer->layer, span_bytes(fetch->der));
        free(fetch->der.data);
        fetch->der = (struct span){0};
        fetch->wanted.count--;
    }
    return true;
}

usec_t crl_fetch_advance(struct crl_fetch *fetch, struct connection *connection, usec_t now)
{
    const struct crl_offer *offer = under_way(fetch);
    if (!offer || !connection->path)
        return NEVER;
    if (now >= fetch->request_at) {
        struct chunk held = {
            .generation = offer->id, .total = offer->size, .offset = (uint32_t)fetch->der.size};
        connection_send_settings(connection, MESSAGE_CRL_WANTED, &held);
        usec_t first = later(CRL_RETRY_FIRST, rtt_timeout(&connection->path->rtt));
        fetch->request_at = now + backoff(first, fetch->requests++, CRL_RETRY_MAX);
    }
    return fetch->request_at;
}
