/* Sends numbered datagrams, and keeps the delay of each. */
#include "datagram_flow.h"

#include <netinet/in.h>
#include <netinet/ip_icmp.h>

enum { HEADER_SIZE = 8, NUMBER_SIZE = 4, PING_SIZE = 84, CALL_SIZE = 200, LATE_MS = 150 };

struct datagram_flow {
    struct traffic traffic;
    size_t size;
    double interval; /* in microseconds */
    usec_t started_at, arrived_at, last_delay;
    uint32_t highest, arrived;
    usec_t *delays; /* by number; NEVER until it comes */
    size_t capacity;
    struct datagram_report counts;
};

static usec_t time_of(const struct datagram_flow *flow, uint32_t number)
{
    return flow->started_at + (usec_t)(number * flow->interval);
}

static void send_number(struct datagram_flow *flow, enum direction direction, uint32_t number)
{
    struct traffic *traffic = &flow->traffic;
    uint8_t head[HEADER_SIZE + NUMBER_SIZE];
    struct writer writer = writer_of(head, sizeof head);
    if (traffic->protocol == IPPROTO_ICMP) {
        write_number(&writer, direction == traffic->route.direction ? ICMP_ECHO : ICMP_ECHOREPLY,
                     1);
        write_number(&writer, 0, 3);
        write_number(&writer, traffic->port, 2);
        write_number(&writer, number, 2);
    } else {
        traffic_write_ports(traffic, direction, &writer);
        write_number(&writer, flow->size - IPV4_HEADER_SIZE, 2);
        write_number(&writer, 0, 2);
    }
    write_number(&writer, number, NUMBER_SIZE);
    traffic_send(traffic, direction, writer_bytes(&writer), flow->size);
}

static void expire(struct traffic *traffic)
{
    struct datagram_flow *flow = (struct datagram_flow *)traffic;
    if (flow->counts.sent == flow->capacity) {
        flow->capacity = 2 * flow->capacity + 256;
        flow->delays = reallocarray(flow->delays, flow->capacity, sizeof *flow->delays);
        if (!flow->delays)
            abort();
    }
    flow->delays[flow->counts.sent] = NEVER;
    send_number(flow, traffic->route.direction, flow->counts.sent++);
    traffic->deadline = time_of(flow, flow->counts.sent);
}

static void receive(struct traffic *traffic, enum direction direction, struct reader head)
{
    struct datagram_flow *flow = (struct datagram_flow *)traffic;
    usec_t now = traffic->world->now;
    read_bytes(&head, HEADER_SIZE);
    uint32_t number = read_u32(&head);
    if (traffic->protocol == IPPROTO_ICMP && direction == traffic->route.direction) {
        send_number(flow, opposite(direction), number);
        return;
    }
    if (flow->delays[number] != NEVER) {
        flow->counts.doubled++;
        return;
    }
    flow->last_delay = flow->delays[number] = now - time_of(flow, number);
    flow->counts.reordered += number < flow->highest;
    flow->highest = MAX(flow->highest, number);
    if (flow->arrived_at > 0)
        flow->counts.longest_gap = later(flow->counts.longest_gap, now - flow->arrived_at);
    flow->arrived_at = now;
    flow->arrived++;
}

static void release(struct traffic *traffic)
{
    free(((struct datagram_flow *)traffic)->delays);
}

static struct datagram_flow *start(struct world *world, struct traffic_route route,
                                   uint8_t protocol, size_t size, double interval)
{
    struct traffic model = {.route = route,
                            .protocol = protocol,
                            .receive = receive,
                            .expire = expire,
                            .release = release};
    struct datagram_flow *flow = traffic_new(world, sizeof *flow, model);
    if (size < IPV4_HEADER_SIZE + HEADER_SIZE + NUMBER_SIZE || size > traffic_mtu(&flow->traffic))
        ck_abort_msg("a flow cannot send packets of %zu bytes", size);
    flow->size = size;
    flow->interval = interval;
    flow->started_at = world->now;
    return flow;
}

struct datagram_flow *ping_flow_start(struct world *world, struct traffic_route route,
                                      usec_t interval)
{
    return start(world, route, IPPROTO_ICMP, PING_SIZE, (double)interval);
}

struct datagram_flow *udp_flow_start(struct world *world, struct traffic_route route, double mbit_s,
                                     size_t size)
{
    return start(world, route, IPPROTO_UDP, size, 8 * (double)size / mbit_s);
}

struct datagram_flow *call_flow_start(struct world *world, struct traffic_route route)
{
    return start(world, route, IPPROTO_UDP, CALL_SIZE, 20 * MILLISECOND);
}

void datagram_flow_stop(struct datagram_flow *flow)
{
    flow->traffic.deadline = NEVER;
}

uint64_t datagram_flow_bytes(const struct datagram_flow *flow)
{
    return flow->arrived * (uint64_t)flow->size;
}

usec_t datagram_flow_last_delay(const struct datagram_flow *flow)
{
    return flow->last_delay;
}

static int compare_delays(const void *first, const void *second)
{
    usec_t a = *(const usec_t *)first, b = *(const usec_t *)second;
    return (a > b) - (a < b);
}

struct datagram_report datagram_flow_report(const struct datagram_flow *flow)
{
    struct datagram_report report = flow->counts;
    usec_t *sorted = calloc(report.sent + 1, sizeof *sorted);
    if (!sorted)
        abort();
    size_t count = 0;
    for (size_t i = 0; i < report.sent; i++)
        if (flow->delays[i] != NEVER)
            sorted[count++] = flow->delays[i];
    qsort(sorted, count, sizeof *sorted, compare_delays);
    for (size_t i = 0; i < count; i++)
        report.late += sorted[i] > LATE_MS * MILLISECOND;
    report.lost = report.sent - (uint32_t)count;
    report.least = sorted[0];
    report.median = sorted[count / 2];
    report.percentile_95 = sorted[count * 95 / 100];
    report.most = sorted[count > 0 ? count - 1 : 0];
    free(sorted);
    return report;
}
