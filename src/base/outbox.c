/* Gathers outgoing datagrams into trains. */
#include "dtlsvpn/base/outbox.h"

/* A train costs the kernel much the same whatever its length. So after a full one, the next begins
 * only where it can become full too. */
static size_t room_needed(const struct outbox *outbox, size_t size)
{
    bool after_full_train =
        outbox->joinable &&
        outbox->trains[outbox->train_count - 1].bytes.size + size > TRAIN_SIZE_MAX;
    return after_full_train ? TRAIN_SIZE_MAX : size;
}

uint8_t *outbox_reserve(struct outbox *outbox, size_t size)
{
    if (room_needed(outbox, size) > OUTBOX_SIZE - outbox->used ||
        outbox->train_count == OUTBOX_TRAINS_MAX)
        outbox_flush(outbox);
    return outbox->memory + outbox->used;
}

static bool can_join(const struct train *train, const struct flow *flow, size_t size)
{
    size_t total = train->bytes.size + size;
    return size <= train->datagram_size && total <= TRAIN_SIZE_MAX &&
           total <= TRAIN_DATAGRAMS_MAX * train->datagram_size &&
           train->bytes.size % train->datagram_size == 0 && flow_equal(&train->flow, flow);
}

size_t outbox_commit(struct outbox *outbox, const struct flow *flow, size_t size,
                     struct postage postage)
{
    struct train *last = outbox->joinable ? &outbox->trains[outbox->train_count - 1] : NULL;
    if (last && postage.by_train && last->ecn == postage.ecn && can_join(last, flow, size)) {
        last->bytes.size += size;
    } else {
        last = &outbox->trains[outbox->train_count++];
        *last = (struct train){*flow, {outbox->memory + outbox->used, size}, size, postage.ecn};
    }
    outbox->joinable = postage.by_train;
    outbox->used += size;
    return last->bytes.size;
}

void outbox_add(struct outbox *outbox, const struct flow *flow, struct bytes datagram,
                struct postage postage)
{
    memcpy(outbox_reserve(outbox, datagram.size), datagram.data, datagram.size);
    outbox_commit(outbox, flow, datagram.size, postage);
}

void outbox_flush(struct outbox *outbox)
{
    if (outbox->train_count > 0)
        outbox->sink(outbox->context, outbox->trains, outbox->train_count);
    outbox->train_count = 0;
    outbox->joinable = false;
    outbox->used = 0;
}
