/* A batch of outgoing datagrams. They are built in place, and gathered into trains as they come. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"

/* Datagrams of one flow that lie end to end, each `datagram_size` long but for the last, which may
 * be shorter: what one UDP_SEGMENT send takes and one UDP_GRO receive gives. */
struct train {
    struct flow flow;
    struct span bytes;
    size_t datagram_size;
    uint8_t ecn; /* in their IP headers */
};

static inline size_t train_length(const struct train *train)
{
    return train->bytes.size == 0 ? 1 : howmany(train->bytes.size, train->datagram_size);
}

/* `index` is less than train_length(). */
static inline struct span train_datagram(const struct train *train, size_t index)
{
    size_t offset = index * train->datagram_size;
    return (struct span){train->bytes.data + offset,
                         MIN(train->datagram_size, train->bytes.size - offset)};
}

/* How a datagram travels. All zero for control records, which must not depend on an offload. */
struct postage {
    bool by_train;
    uint8_t ecn;
};

typedef void outbox_sink(void *context, const struct train *trains, size_t count);

/* Set `sink` and `context`, and zero the rest. */
struct outbox {
    outbox_sink *sink;
    void *context;
    size_t train_count;
    bool joinable; /* the last train */
    size_t used;
    struct train trains[OUTBOX_TRAINS_MAX];
    uint8_t memory[OUTBOX_SIZE];
};

/* Room to build a datagram of at most `size` bytes, which is at most TRAIN_SIZE_MAX. May flush. */
uint8_t *outbox_reserve(struct outbox *outbox, size_t size);

/* Queues the first `size` bytes, at least one, of the room that was reserved last. Returns
 * the size of the train that they end. */
size_t outbox_commit(struct outbox *outbox, const struct flow *flow, size_t size,
                     struct postage postage);

/* Queues a copy of a datagram that lies outside the outbox. */
void outbox_add(struct outbox *outbox, const struct flow *flow, struct bytes datagram,
                struct postage postage);

/* Hands everything to the sink, in order. */
void outbox_flush(struct outbox *outbox);
