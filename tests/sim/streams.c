/* Numbered packets through the tunnel. */
#include "traffic.h"
#include "world.h"

enum { HEADER_SIZE = 20, EXPERIMENTAL_PROTOCOL = 253 };

struct bytes stream_packet(uint8_t *memory, enum direction direction, uint32_t number, size_t size)
{
    struct writer writer = writer_of(memory, size);
    write_number(&writer, 0x4500, 2);
    write_number(&writer, size, 2);
    write_number(&writer, 0, 4);
    write_number(&writer, 64 << 8 | EXPERIMENTAL_PROTOCOL, 2);
    write_number(&writer, 0, 2);
    write_number(&writer, direction == UP ? 0x0a4d0002 : 0x0a4d0001, 4);
    write_number(&writer, direction == UP ? 0x0a4d0001 : 0x0a4d0002, 4);
    write_number(&writer, number, 4);
    for (size_t i = writer.size; i < size; i++)
        memory[i] = (uint8_t)(number + i);
    return (struct bytes){memory, size};
}

void stream_send(struct world *world, enum direction direction, size_t count)
{
    struct stream *stream = &world->streams[direction];
    uint8_t memory[TUNNEL_MTU_MAX];
    if (stream->sent + count > STREAM_PACKETS_MAX)
        ck_abort_msg("the stream is too long");
    stream->next_at = world->now + stream->interval;
    for (size_t i = 0; i < count; i++) {
        struct bytes packet = stream_packet(memory, direction, stream->sent++, stream->size);
        if (direction == UP)
            client_send(world->client, packet, &(struct offload){0}, world->now);
        else if (world->server)
            server_send(world->server, packet, &(struct offload){0}, world_server_now(world));
    }
    world_settle(direction == UP ? &world->client_end : &world->server_end);
}

/* The longest that a model has held a packet, or may. */
static usec_t model_delay(const struct link_model *model)
{
    const struct link_settings *settings = &model->settings;
    return (usec_t)(settings->delay_ms + settings->jitter_ms + settings->step_ms +
                    model->counters.queue_peak_ms) *
           MILLISECOND;
}

/* Three heartbeats of a server's take 3 s, and longer after a late ack or on a slow link. */
static usec_t time_to_notice(const struct world *world)
{
    usec_t slowest = 0;
    for (const struct link *link = world->links; link < world->links + LINK_COUNT; link++)
        slowest =
            later(slowest, 2 * (link->delay + link->jitter) + link->directions[UP].backlog +
                               link->directions[DOWN].backlog + model_delay(&link->models[UP]) +
                               model_delay(&link->models[DOWN]));
    return 5 * SECOND + 6 * slowest;
}

static bool says_up(const struct world *world, enum direction sending)
{
    if (sending == UP)
        return world_client_view(world).state == PEER_UP;
    return world->server && world_server_view(world).state == PEER_UP;
}

/* The receiving end can miss only a stream that it has seen. */
static void check_status(struct world *world, enum direction direction)
{
    struct stream *stream = &world->streams[direction];
    for (enum direction end = UP; end <= DOWN; end++) {
        if ((end != direction && stream->delivered_at == 0) || !says_up(world, end))
            continue;
        stream->falsely_up[end] += stream->interval;
        if (stream->falsely_up[end] > time_to_notice(world))
            ck_abort_msg("seed %ju: the %s says up, but nothing gets to the %s",
                         (uintmax_t)world->options.seed, end == UP ? "client" : "server",
                         direction == UP ? "server" : "client");
    }
}

void stream_tick(struct world *world, enum direction direction)
{
    const struct stream *stream = &world->streams[direction];
    if (!world->overlooks_status && stream->interval <= SECOND &&
        world->now - stream->delivered_at > 2 * stream->interval)
        check_status(world, direction);
    stream_send(world, direction, 1);
}

void stream_receive(struct world *world, enum direction direction, struct bytes packet)
{
    if (traffic_receive(world, direction, packet))
        return;
    struct stream *stream = &world->streams[direction];
    struct reader reader = reader_of(packet);
    read_bytes(&reader, HEADER_SIZE);
    uint32_t number = read_u32(&reader) % STREAM_PACKETS_MAX;
    uint8_t expected[TUNNEL_MTU_MAX];
    if (memcmp(stream_packet(expected, direction, number, packet.size).data, packet.data,
               packet.size) != 0)
        ck_abort_msg("seed %ju: packet %u was changed", (uintmax_t)world->options.seed, number);
    if (stream->seen[number / 8] & 1 << number % 8)
        ck_abort_msg("seed %ju: packet %u came twice", (uintmax_t)world->options.seed, number);
    stream->seen[number / 8] |= (uint8_t)(1 << number % 8);
    stream->delivered += number >= stream->counted_from;
    if (stream->delivered_at > 0)
        stream->longest_gap = later(stream->longest_gap, world->now - stream->delivered_at);
    stream->delivered_at = world->now;
    stream->falsely_up[UP] = stream->falsely_up[DOWN] = 0;
}

void world_stream(struct world *world, usec_t interval, size_t size)
{
    for (enum direction direction = UP; direction <= DOWN; direction++) {
        world->streams[direction].interval = interval;
        world->streams[direction].size = size;
        world->streams[direction].next_at = world->now;
    }
}

uint32_t world_drain(struct world *world)
{
    world_stream(world, 0, 0);
    world_run(world, SECOND);
    uint32_t missing = 0;
    for (struct stream *stream = world->streams; stream <= &world->streams[DOWN]; stream++) {
        missing += stream->sent - stream->counted_from - stream->delivered;
        stream->delivered_at = 0;
    }
    return missing;
}

void world_restart_count(struct world *world)
{
    for (struct stream *stream = world->streams; stream <= &world->streams[DOWN]; stream++) {
        stream->counted_from = stream->sent;
        stream->delivered = 0;
        stream->longest_gap = stream->delivered_at = 0;
    }
}

usec_t world_longest_gap(const struct world *world)
{
    return later(world->streams[UP].longest_gap, world->streams[DOWN].longest_gap);
}
