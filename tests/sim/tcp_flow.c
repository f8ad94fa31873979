/* Joins a TCP sender to its receiver: their packets, and their timers. */
#include "tcp.h"

#include <netinet/in.h>

enum {
    FIXED_SIZE = 20,
    HEADER_SIZE = FIXED_SIZE + 12, /* with timestamps */
    FLAG_ACK = 0x10,
    TIMESTAMPS_OPTION = 0x0101080a, /* after two bytes of padding, with its length */
    SACK_OPTION = 0x010105,
    WINDOW_SCALE = 14,
    DEFAULT_WINDOW = 6000000,
};

struct tcp_flow {
    struct traffic traffic;
    struct tcp_sender sender;
    struct tcp_receiver receiver;
    size_t segment_size;
    usec_t sender_deadline;
    bool stopped;
};

static void write_header(const struct tcp_flow *flow, struct writer *writer,
                         enum direction direction, uint64_t number, const struct tcp_ack *ack)
{
    size_t size = HEADER_SIZE + (ack->block_count > 0 ? 4 + 8 * ack->block_count : 0);
    traffic_write_ports(&flow->traffic, direction, writer);
    write_number(writer, number * flow->segment_size, 4);
    write_number(writer, ack->next * flow->segment_size, 4);
    write_number(writer, size / 4 << 12 | FLAG_ACK, 2);
    write_number(writer, flow->receiver.window * flow->segment_size >> WINDOW_SCALE, 2);
    write_number(writer, 0, 4);
    write_number(writer, TIMESTAMPS_OPTION, 4);
    write_number(writer, flow->traffic.world->now, 4);
    write_number(writer, ack->echo, 4);
    if (ack->block_count > 0)
        write_number(writer, SACK_OPTION << 8 | (2 + 8 * ack->block_count), 4);
    for (size_t i = 0; i < ack->block_count; i++) {
        write_number(writer, ack->blocks[i].start * flow->segment_size, 4);
        write_number(writer, ack->blocks[i].end * flow->segment_size, 4);
    }
}

void tcp_send_segment(struct tcp_flow *flow, uint64_t number)
{
    uint8_t head[HEADER_SIZE];
    struct writer writer = writer_of(head, sizeof head);
    enum direction direction = flow->traffic.route.direction;
    write_header(flow, &writer, direction, number, &(struct tcp_ack){0});
    traffic_send(&flow->traffic, direction, writer_bytes(&writer),
                 IPV4_HEADER_SIZE + HEADER_SIZE + flow->segment_size);
}

void tcp_send_ack(struct tcp_flow *flow, const struct tcp_ack *ack)
{
    uint8_t head[TRANSPORT_HEAD_MAX];
    struct writer writer = writer_of(head, sizeof head);
    enum direction direction = opposite(flow->traffic.route.direction);
    write_header(flow, &writer, direction, 0, ack);
    traffic_send(&flow->traffic, direction, writer_bytes(&writer), IPV4_HEADER_SIZE + writer.size);
}

/* Reads the low 32 bits of a number that is close to `near`. */
static uint64_t read_near(struct reader *reader, uint64_t near)
{
    return near + (uint64_t)(int64_t)(int32_t)(read_u32(reader) - (uint32_t)near);
}

static uint64_t read_segment_number(const struct tcp_flow *flow, struct reader *reader)
{
    return read_near(reader, flow->receiver.next * flow->segment_size) / flow->segment_size;
}

static void set_deadline(struct tcp_flow *flow)
{
    flow->traffic.deadline = earlier(flow->sender_deadline, flow->receiver.deadline);
}

static void receive(struct traffic *traffic, enum direction direction, struct reader head)
{
    struct tcp_flow *flow = (struct tcp_flow *)traffic;
    usec_t now = traffic->world->now;
    if (flow->stopped)
        return;
    read_u32(&head); /* the ports */
    uint64_t number = read_segment_number(flow, &head);
    struct tcp_ack ack = {.next = read_segment_number(flow, &head)};
    ack.block_count = (4 * (size_t)(read_u8(&head) >> 4) - HEADER_SIZE) / 8;
    read_bytes(&head, 11); /* up to the timestamps */
    usec_t timestamp = read_near(&head, now);
    if (direction == traffic->route.direction) {
        tcp_receiver_take(&flow->receiver, number, timestamp, now);
    } else {
        ack.echo = read_near(&head, now);
        read_u32(&head); /* the SACK option's kind and length */
        for (size_t i = 0; i < ack.block_count; i++) {
            ack.blocks[i].start = read_segment_number(flow, &head);
            ack.blocks[i].end = read_segment_number(flow, &head);
        }
        tcp_sender_take(&flow->sender, &ack, now);
        flow->sender_deadline = tcp_sender_advance(&flow->sender, now);
    }
    set_deadline(flow);
}

static void expire(struct traffic *traffic)
{
    struct tcp_flow *flow = (struct tcp_flow *)traffic;
    usec_t now = traffic->world->now;
    if (flow->receiver.deadline <= now)
        tcp_receiver_expire(&flow->receiver);
    flow->sender_deadline = tcp_sender_advance(&flow->sender, now);
    set_deadline(flow);
}

static void release(struct traffic *traffic)
{
    struct tcp_flow *flow = (struct tcp_flow *)traffic;
    free(flow->sender.segments);
    free(flow->receiver.runs);
}

struct tcp_flow *tcp_flow_start(struct world *world, struct traffic_route route,
                                struct tcp_options options)
{
    struct traffic model = {.route = route,
                            .protocol = IPPROTO_TCP,
                            .receive = receive,
                            .expire = expire,
                            .release = release};
    struct tcp_flow *flow = traffic_new(world, sizeof *flow, model);
    size_t mtu = traffic_mtu(&flow->traffic);
    if (mtu <= IPV4_HEADER_SIZE + TRANSPORT_HEAD_MAX)
        ck_abort_msg("an MTU of %zu bytes is too small for TCP", mtu);
    flow->segment_size = mtu - IPV4_HEADER_SIZE - HEADER_SIZE;
    uint64_t window =
        MAX((options.receive_window ?: DEFAULT_WINDOW) / flow->segment_size, (size_t)1);
    tcp_sender_init(&flow->sender, flow, window,
                    options.algorithm == TCP_BBR ? &tcp_bbr : &tcp_cubic);
    tcp_receiver_init(&flow->receiver, flow, window);
    return flow;
}

void tcp_flow_stop(struct tcp_flow *flow)
{
    flow->stopped = true;
    flow->traffic.deadline = NEVER;
}

struct tcp_report tcp_flow_report(const struct tcp_flow *flow)
{
    struct tcp_report report = flow->sender.counts;
    report.bytes = flow->receiver.next * flow->segment_size;
    report.cwnd = flow->sender.cwnd;
    report.smoothed_rtt = (usec_t)flow->sender.smoothed_rtt;
    return report;
}
