/* A batch of outgoing datagrams. They are built in place, and gathered into GSO batches as they
 * come. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"

/* Datagrams of one flow that lie end to end, each `datagram_size` long but for the last, which may
 * be shorter: what one UDP_SEGMENT send takes and one UDP_GRO receive gives. */
struct gso_batch {
    struct flow flow;
    uint8_t ecn; /* in their IP headers */
    struct span bytes;
    size_t datagram_size;
};

static inline size_t gso_batch_length(const struct gso_batch *batch)
{
    return batch->bytes.size == 0 ? 1 : howmany(batch->bytes.size, batch->datagram_size);
}

/* `index` is less than gso_batch_length(). */
static inline struct span gso_batch_datagram(const struct gso_batch *batch, size_t index)
{
    size_t offset = index * batch->datagram_size;
    return (struct span){batch->bytes.data + offset,
                         MIN(batch->datagram_size, batch->bytes.size - offset)};
}

/* How a datagram travels. All zero for control records, which must not depend on an offload. */
struct send_options {
    bool by_gso;
    uint8_t ecn;
};

typedef void outbox_sink(void *context, const struct gso_batch *batches, size_t count);

/* Set `sink` and `context`, and zero the rest. */
struct outbox {
    outbox_sink *sink;
    void *context;
    size_t batch_count;
    bool joinable; /* the next datagram may join the last batch */
    size_t used;
    struct gso_batch batches[OUTBOX_BATCHES_MAX];
    uint8_t memory[OUTBOX_SIZE];
};

/* Room to build a datagram of at most `size` bytes, up to GSO_BATCH_SIZE_MAX. May flush. */
uint8_t *outbox_reserve(struct outbox *outbox, size_t size);

/* Queues the first `size` bytes, at least one, of the room that was reserved last. Returns
 * the size of the GSO batch that they end. */
size_t outbox_commit(struct outbox *outbox, const struct flow *flow, size_t size,
                     struct send_options send_options);

/* Queues a copy of a datagram that lies outside the outbox. */
void outbox_add(struct outbox *outbox, const struct flow *flow, struct bytes datagram,
                struct send_options send_options);

/* Hands everything to the sink, in order. */
void outbox_flush(struct outbox *outbox);
