/* Gathers outgoing datagrams into GSO batches. */
#include "dtlsvpn/base/outbox.h"

#include <assert.h>

/* A GSO batch costs the kernel much the same whatever its length. So after a full batch, the outbox
 * is flushed unless it has room for another full one. */
static size_t room_needed(const struct outbox *outbox, size_t size)
{
    bool after_full_batch =
        outbox->joinable &&
        outbox->batches[outbox->batch_count - 1].bytes.size + size > GSO_BATCH_SIZE_MAX;
    return after_full_batch ? GSO_BATCH_SIZE_MAX : size;
}

uint8_t *outbox_reserve(struct outbox *outbox, size_t size)
{
    assert(size <= GSO_BATCH_SIZE_MAX);
    if (room_needed(outbox, size) > OUTBOX_SIZE - outbox->used ||
        outbox->batch_count == OUTBOX_BATCHES_MAX)
        outbox_flush(outbox);
    return outbox->memory + outbox->used;
}

static bool can_join(const struct gso_batch *batch, const struct flow *flow, size_t size)
{
    size_t total = batch->bytes.size + size;
    return size <= batch->datagram_size && total <= GSO_BATCH_SIZE_MAX &&
           total <= GSO_BATCH_DATAGRAMS_MAX * batch->datagram_size &&
           batch->bytes.size % batch->datagram_size == 0 && flow_equal(&batch->flow, flow);
}

size_t outbox_commit(struct outbox *outbox, const struct flow *flow, size_t size,
                     struct send_options send_options)
{
    assert(size > 0 && size <= OUTBOX_SIZE - outbox->used);
    struct gso_batch *last = outbox->joinable ? &outbox->batches[outbox->batch_count - 1] : NULL;
    if (last && send_options.by_gso && last->ecn == send_options.ecn &&
        can_join(last, flow, size)) {
        last->bytes.size += size;
    } else {
        assert(outbox->batch_count < OUTBOX_BATCHES_MAX);
        last = &outbox->batches[outbox->batch_count++];
        *last = (struct gso_batch){
            *flow, send_options.ecn, {outbox->memory + outbox->used, size}, size};
    }
    outbox->joinable = send_options.by_gso;
    outbox->used += size;
    return last->bytes.size;
}

void outbox_add(struct outbox *outbox, const struct flow *flow, struct bytes datagram,
                struct send_options send_options)
{
    memcpy(outbox_reserve(outbox, datagram.size), datagram.data, datagram.size);
    outbox_commit(outbox, flow, datagram.size, send_options);
}

void outbox_flush(struct outbox *outbox)
{
    if (outbox->batch_count > 0)
        outbox->sink(outbox->context, outbox->batches, outbox->batch_count);
    outbox->batch_count = 0;
    outbox->joinable = false;
    outbox->used = 0;
}
