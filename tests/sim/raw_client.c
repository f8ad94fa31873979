/* The raw client's callbacks. Its datagrams take no time and pass no link. */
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
    struct raw_client *raw = context;
    size_t cid_size = raw->stack ? raw->stack->sessions[0]->sending.cid.size : SERVER_CID_SIZE;
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        for (size_t i = 0; i < gso_batch_length(batch); i++) {
            struct span rest = gso_batch_datagram(batch, i);
            for (struct record record; record_read(&rest, cid_size, &record);)
                keep(&raw->flight, span_bytes(record.whole));
        }
    }
}

static void submit(void *context, struct job *job)
{
    DL_APPEND(((struct raw_client *)context)->jobs, job);
}

static void take(struct world *world, const struct endpoint *to, struct bytes datagram)
{
    struct raw_client *raw = world->test_data;
    if (endpoint_equal(to, &raw->flow.local))
        keep(&raw->inbox, datagram);
}

static void run_jobs(struct raw_client *raw)
{
    for (struct job *job; (job = raw->jobs) != NULL;) {
        DL_DELETE(raw->jobs, job);
        job_run(job);
        layered_handshake_finish_job(job, raw->world->now);
    }
    outbox_flush(&raw->outbox);
}

void raw_client_begin(struct raw_client *raw, struct world *world, uint16_t port)
{
    *raw = (struct raw_client){.world = world, .flow.local = {elsewhere.ip, port}};
    raw->outbox.sink = hold_back;
    raw->outbox.context = raw;
    raw->io = (struct tunnel_io){raw, &raw->outbox, &raw->drops, world->client_end.io.random,
                                 .submit = submit};
    raw->plan = (struct layered_handshake_plan){.io = &raw->io,
                                                .layers = world_client_layers(world),
                                                .server = world_server_pins(world),
                                                .instance = world_random(world, UINT64_MAX)};
    raw->pending = layered_handshake_new(&raw->plan, &raw->flow, SECOND, world->now);
    run_jobs(raw);
}

size_t raw_client_flush(struct raw_client *raw)
{
    raw->world->test_data = raw;
    raw->world->stray = take;
    raw->inbox.count = 0;
    for (size_t i = 0; i < raw->flight.count; i++)
        world_inject(raw->world, &raw->flow.local, bytes_of(&raw->flight.datagrams[i]));
    raw->flight.count = 0;
    return raw->inbox.count;
}

void raw_client_proceed(struct raw_client *raw)
{
    size_t count = raw_client_flush(raw);
    for (size_t i = 0; i < count; i++) {
        struct span rest = {raw->inbox.datagrams[i].bytes, raw->inbox.datagrams[i].size};
        for (struct record record; record_read(&rest, CLIENT_CID_SIZE, &record);)
            layered_handshake_receive(raw->pending, &record);
    }
    run_jobs(raw);
}

void raw_client_connect(struct raw_client *raw, struct world *world, uint16_t port)
{
    raw_client_begin(raw, world, port);
    while (raw->flight.count > 0)
        raw_client_proceed(raw);
    ck_assert_int_eq(raw->pending->state, LAYERED_HANDSHAKE_DONE);
    raw->stack = layered_handshake_take_stack(raw->pending);
    layered_handshake_free(raw->pending);
    raw->pending = NULL;
}

size_t raw_client_send(struct raw_client *raw, size_t depth, uint8_t type, struct bytes content)
{
    stack_send(raw->stack, depth, type, content, &raw->io, &raw->flow);
    outbox_flush(&raw->outbox);
    return raw_client_flush(raw);
}
