/* The rogue's host. Its datagrams take no time and pass no link. */
#include "raw_client.h"

#include <utlist.h>

const struct endpoint elsewhere = {{{192, 0, 2, 66}, 4}, 666};

void keep(struct recording *recording, struct bytes datagram)
{
    if (recording->count == COUNT_OF(recording->datagrams))
        return;
    struct capture *capture = &recording->datagrams[recording->count++];
    capture->size = MIN(datagram.size, sizeof capture->bytes);
    memcpy(capture->bytes, datagram.data, capture->size);
}

static void hold_back(void *context, const struct gso_batch *batches, size_t count)
{
    struct rogue *rogue = context;
    size_t cid_size = rogue->stack ? rogue->stack->sessions[0]->sending.cid.size : SERVER_CID_SIZE;
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        for (size_t i = 0; i < gso_batch_length(batch); i++) {
            struct span rest = gso_batch_datagram(batch, i);
            for (struct record record; record_read(&rest, cid_size, &record);)
                keep(&rogue->flight, span_bytes(record.whole));
        }
    }
}

static void submit(void *context, struct job *job)
{
    DL_APPEND(((struct rogue *)context)->jobs, job);
}

static void take(struct world *world, const struct endpoint *to, struct bytes datagram)
{
    struct rogue *rogue = world->test_data;
    if (endpoint_equal(to, &rogue->flow.local))
        keep(&rogue->inbox, datagram);
}

static void run_jobs(struct rogue *rogue)
{
    for (struct job *job; (job = rogue->jobs) != NULL;) {
        DL_DELETE(rogue->jobs, job);
        job_run(job);
        layered_handshake_finish_job(job, rogue->world->now);
    }
    outbox_flush(&rogue->outbox);
}

void rogue_begin(struct rogue *rogue, struct world *world, uint16_t port)
{
    *rogue = (struct rogue){.world = world, .flow.local = {elsewhere.ip, port}};
    rogue->outbox.sink = hold_back;
    rogue->outbox.context = rogue;
    rogue->io = (struct tunnel_io){rogue, &rogue->outbox, &rogue->drops,
                                   world->client_end.io.random, .submit = submit};
    rogue->plan = (struct layered_handshake_plan){.io = &rogue->io,
                                                  .layers = world_client_layers(world),
                                                  .server = world_server_pins(world),
                                                  .instance = world_random(world, UINT64_MAX)};
    rogue->pending = layered_handshake_new(&rogue->plan, &rogue->flow, SECOND, world->now);
    run_jobs(rogue);
}

size_t rogue_post(struct rogue *rogue)
{
    rogue->world->test_data = rogue;
    rogue->world->stray = take;
    rogue->inbox.count = 0;
    for (size_t i = 0; i < rogue->flight.count; i++)
        world_inject(rogue->world, &rogue->flow.local, bytes_of(&rogue->flight.datagrams[i]));
    rogue->flight.count = 0;
    return rogue->inbox.count;
}

void rogue_proceed(struct rogue *rogue)
{
    size_t count = rogue_post(rogue);
    for (size_t i = 0; i < count; i++) {
        struct span rest = {rogue->inbox.datagrams[i].bytes, rogue->inbox.datagrams[i].size};
        for (struct record record; record_read(&rest, CLIENT_CID_SIZE, &record);)
            layered_handshake_receive(rogue->pending, &record);
    }
    run_jobs(rogue);
}

void rogue_connect(struct rogue *rogue, struct world *world, uint16_t port)
{
    rogue_begin(rogue, world, port);
    while (rogue->flight.count > 0)
        rogue_proceed(rogue);
    ck_assert_int_eq(rogue->pending->state, LAYERED_HANDSHAKE_DONE);
    rogue->stack = layered_handshake_take_stack(rogue->pending);
    layered_handshake_free(rogue->pending);
    rogue->pending = NULL;
}

size_t rogue_send(struct rogue *rogue, size_t depth, uint8_t type, struct bytes content)
{
    stack_send(rogue->stack, depth, type, content, &rogue->io, &rogue->flow);
    outbox_flush(&rogue->outbox);
    return rogue_post(rogue);
}
