/* Builds the flows' IPv4 packets, and hands each that arrives to its flow. */
#include "traffic.h"

#include "dtlsvpn/packet/checksum.h"

#include <netinet/in.h>
#include <utlist.h>

enum {
    FIRST_PORT = 40000,
    CLIENT_ADDRESS = 0x0a4d0002,
    SERVER_ADDRESS = 0x0a4d0001,
    PROTOCOL_AT = 9,
    IP_CHECKSUM_AT = 10,
    ADDRESSES_AT = 12,
    HEAD_MAX = IPV4_HEADER_SIZE + TRANSPORT_HEAD_MAX,
};

struct unsent_packet {
    enum direction direction;
    size_t size;
    uint8_t head[HEAD_MAX];
};

void *traffic_new(struct world *world, size_t size, struct traffic model)
{
    struct traffic *traffic = calloc(1, size);
    if (!traffic)
        abort();
    *traffic = model;
    traffic->world = world;
    traffic->deadline = world->now;
    traffic->port = world->traffic ? world->traffic->port + 1 : FIRST_PORT;
    LL_PREPEND(world->traffic, traffic);
    return traffic;
}

size_t traffic_mtu(const struct traffic *traffic)
{
    const struct world *world = traffic->world;
    const struct link *link = &world->links[traffic->route.link];
    if (traffic->route.outside)
        return MIN(link->link_mtu, (size_t)link->models[traffic->route.direction].settings.mtu);
    if (world->settings.mtu == 0)
        ck_abort_msg("a flow through the tunnel needs world_await_up()");
    return world->settings.mtu;
}

void traffic_write_ports(const struct traffic *traffic, enum direction direction,
                         struct writer *writer)
{
    write_number(writer, direction == UP ? traffic->port : TRAFFIC_SERVER_PORT, 2);
    write_number(writer, direction == UP ? TRAFFIC_SERVER_PORT : traffic->port, 2);
}

/* Over `known` bytes of a packet of `size`, whose rest is zeros. */
static uint16_t transport_checksum(const uint8_t *packet, size_t known, size_t size)
{
    uint32_t sum =
        checksum_sum((struct bytes){packet + IPV4_HEADER_SIZE, known - IPV4_HEADER_SIZE});
    if (packet[PROTOCOL_AT] != IPPROTO_ICMP)
        sum += checksum_sum((struct bytes){packet + ADDRESSES_AT, 8}) + packet[PROTOCOL_AT] +
               (uint32_t)(size - IPV4_HEADER_SIZE);
    return checksum_finish(sum);
}

static void put_u16(uint8_t *at, uint16_t value)
{
    struct writer writer = writer_of(at, 2);
    write_number(&writer, value, 2);
}

static void fill_checksums(uint8_t *packet, size_t known, size_t size)
{
    uint8_t protocol = packet[PROTOCOL_AT];
    size_t at = protocol == IPPROTO_TCP ? 16 : protocol == IPPROTO_UDP ? 6 : 2;
    put_u16(packet + IPV4_HEADER_SIZE + at, transport_checksum(packet, known, size) ?: 0xffff);
    put_u16(packet + IP_CHECKSUM_AT,
            checksum_finish(checksum_sum((struct bytes){packet, IPV4_HEADER_SIZE})));
}

static struct unsent_packet *append_unsent(struct traffic *traffic)
{
    if (traffic->unsent_count == traffic->unsent_capacity) {
        traffic->unsent_capacity = 2 * traffic->unsent_capacity + 16;
        traffic->unsent =
            reallocarray(traffic->unsent, traffic->unsent_capacity, sizeof *traffic->unsent);
        if (!traffic->unsent)
            abort();
    }
    return &traffic->unsent[traffic->unsent_count++];
}

void traffic_send(struct traffic *traffic, enum direction direction, struct bytes head, size_t size)
{
    struct unsent_packet packet = {.direction = direction, .size = size};
    struct writer writer = writer_of(packet.head, sizeof packet.head);
    write_number(&writer, 0x4500, 2);
    write_number(&writer, size, 2);
    write_number(&writer, 0x4000, 4); /* don't fragment */
    write_number(&writer, 64, 1);
    write_number(&writer, traffic->protocol, 1);
    write_number(&writer, 0, 2);
    write_number(&writer, direction == UP ? CLIENT_ADDRESS : SERVER_ADDRESS, 4);
    write_number(&writer, direction == UP ? SERVER_ADDRESS : CLIENT_ADDRESS, 4);
    write_bytes(&writer, head.data, head.size);
    if (traffic->route.outside) {
        network_send_outside(traffic->world, traffic->route.link, direction, writer_bytes(&writer),
                             size);
        return;
    }
    fill_checksums(packet.head, writer.size, size);
    *append_unsent(traffic) = packet;
}

/* As a daemon reads its TUN device: all that is there, and then it runs its timers. */
static void flush(struct traffic *traffic)
{
    static uint8_t memory[TUNNEL_MTU_MAX]; /* zeros after the head */
    struct world *world = traffic->world;
    bool sent[2] = {false, false};
    for (size_t i = 0; i < traffic->unsent_count; i++) {
        const struct unsent_packet *unsent = &traffic->unsent[i];
        struct bytes packet = {memcpy(memory, unsent->head, HEAD_MAX), unsent->size};
        sent[unsent->direction] = true;
        if (unsent->direction == UP)
            client_send(world->client, packet, &(struct offload){0}, world->now);
        else if (world->server)
            server_send(world->server, packet, &(struct offload){0}, world_server_now(world));
    }
    traffic->unsent_count = 0;
    if (sent[UP])
        world_settle(&world->client_end);
    if (sent[DOWN])
        world_settle(&world->server_end);
}

static struct traffic *flow_of(struct world *world, enum direction direction, struct bytes packet)
{
    struct reader reader = reader_of(packet);
    read_bytes(&reader, PROTOCOL_AT);
    uint8_t protocol = read_u8(&reader);
    read_bytes(&reader, IPV4_HEADER_SIZE - PROTOCOL_AT - 1);
    read_bytes(&reader, protocol == IPPROTO_ICMP ? 4 : direction == UP ? 0 : 2);
    uint16_t port = read_u16(&reader);
    struct traffic *traffic = world->traffic;
    while (traffic && (traffic->port != port || traffic->protocol != protocol))
        traffic = traffic->next;
    return traffic;
}

bool traffic_receive(struct world *world, enum direction direction, struct bytes packet)
{
    struct traffic *traffic = flow_of(world, direction, packet);
    if (!traffic)
        return false;
    if (!traffic->route.outside && transport_checksum(packet.data, packet.size, packet.size) != 0)
        ck_abort_msg("seed %ju: a flow's packet was changed", (uintmax_t)world->options.seed);
    struct reader reader = reader_of(packet);
    read_bytes(&reader, IPV4_HEADER_SIZE);
    traffic->receive(traffic, direction, reader);
    return true;
}

bool traffic_step(struct world *world)
{
    for (struct traffic *traffic = world->traffic; traffic; traffic = traffic->next) {
        if (traffic->unsent_count > 0)
            flush(traffic);
        else if (traffic->deadline <= world->now)
            traffic->expire(traffic);
        else
            continue;
        return true;
    }
    return false;
}

usec_t traffic_deadline(const struct world *world)
{
    usec_t deadline = NEVER;
    for (const struct traffic *traffic = world->traffic; traffic; traffic = traffic->next)
        deadline = earlier(deadline, traffic->deadline);
    return deadline;
}

void traffic_free_all(struct world *world)
{
    for (struct traffic *next; world->traffic; world->traffic = next) {
        next = world->traffic->next;
        world->traffic->release(world->traffic);
        free(world->traffic->unsent);
        free(world->traffic);
    }
}
