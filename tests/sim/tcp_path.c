/* Dials, carries and ends the world's TCP connections. */
#include "world.h"

#include <utlist.h>

#define RETRANSMIT_TIME (200 * MILLISECOND)

enum { DIAL_ROUND_TRIPS = 2, WINDOW = 256 * 1024, HEADERS = 76, DIAL_BYTES = 1000 };

struct tcp_segment {
    usec_t due;
    struct tcp_segment *prev, *next;
    size_t size;
    uint8_t bytes[];
};

struct path_spec tcp_path_route(const struct path_spec *udp)
{
    struct path_spec route = *udp;
    route.flow.local.port = 0;
    route.flow.socket = (uint32_t)(udp->link[0] - '0' + 1);
    route.flow.transport = TRANSPORT_TCP;
    return route;
}

static struct flow flow_at(const struct world *world, size_t index, enum direction arriving)
{
    const struct link *link = &world->links[index];
    struct endpoint local = {{{192, 168, (uint8_t)index, 2}, link->version}, link->tcp.socket};
    struct endpoint public = {{{198, 18, (uint8_t)index, 2}, link->version}, link->tcp.socket};
    struct flow flow = network_server_flow(&public);
    if (arriving == DOWN)
        flow = (struct flow){.local = local, .remote = flow.local};
    flow.socket = link->tcp.socket;
    flow.transport = TRANSPORT_TCP;
    return flow;
}

static size_t link_of(const struct world *world, const struct flow *flow)
{
    size_t index = 0;
    while (index < LINK_COUNT &&
           !(world->links[index].tcp.open && world->links[index].tcp.socket == flow->socket))
        index++;
    return index;
}

static bool passes(struct world *world, const struct link *link)
{
    return link->present && link->carrier && !link->blocks_tcp && !link->directions[UP].dead &&
           !link->directions[DOWN].dead &&
           (double)world_random(world, 1000000) >= link->directions[UP].loss * 1e6;
}

static void clear(struct tcp_path *tcp)
{
    for (size_t way = 0; way < COUNT_OF(tcp->queues); way++)
        for (struct tcp_segment *each = tcp->queues[way], *next; each; each = next) {
            next = each->next;
            free(each);
        }
    *tcp = (struct tcp_path){.dials = tcp->dials};
}

void tcp_paths_clear(struct world *world)
{
    for (size_t i = 0; i < LINK_COUNT; i++)
        clear(&world->links[i].tcp);
}

void tcp_path_dial(void *end, const struct path_spec *route, usec_t patience)
{
    struct world *world = ((struct end *)end)->world;
    struct link *link = &world->links[route->flow.socket - 1];
    ck_assert(!link->tcp.dialled);
    link->directions[UP].bytes += DIAL_BYTES;
    link->tcp = (struct tcp_path){.dialled = true,
                                  .socket = ++world->last_number,
                                  .dials = link->tcp.dials + 1,
                                  .dialled_at = world->now,
                                  .patience = patience,
                                  .due = world->now + link->delay * 2 * DIAL_ROUND_TRIPS};
}

void tcp_path_hang_up(void *end, uint32_t route_id)
{
    struct world *world = ((struct end *)end)->world;
    struct flow flow = flow_at(world, route_id - 1, UP);
    ck_assert(world->links[route_id - 1].tcp.dialled);
    if (world->server)
        server_stream_closed(world->server, &flow);
    clear(&world->links[route_id - 1].tcp);
}

static void end_with(struct world *world, size_t link, const char *problem)
{
    tcp_path_hang_up(&world->client_end, (uint32_t)link + 1);
    client_tcp_closed(world->client, (uint32_t)link + 1, problem, world->now);
    world_settle(&world->client_end);
}

void tcp_path_reset(struct world *world, size_t link)
{
    end_with(world, link, "reset");
}

size_t tcp_path_room(void *context, const struct flow *flow)
{
    struct end *end = context;
    size_t link = link_of(end->world, flow);
    if (link == LINK_COUNT)
        return 0;
    struct tcp_path *tcp = &end->world->links[link].tcp;
    enum direction way = end == &end->world->server_end ? DOWN : UP;
    tcp->blocked[way] = tcp->queued[way] >= WINDOW;
    return tcp->blocked[way] ? 0 : WINDOW - tcp->queued[way];
}

void tcp_path_send(struct world *world, size_t direction, const struct flow *flow,
                   struct bytes datagram)
{
    size_t index = link_of(world, flow);
    if (index == LINK_COUNT)
        return;
    struct link *link = &world->links[index];
    struct tcp_segment *segment = malloc(sizeof *segment + datagram.size);
    if (!segment)
        abort();
    *segment = (struct tcp_segment){.due = world->now + link->delay, .size = datagram.size};
    memcpy(segment->bytes, datagram.data, datagram.size);
    DL_APPEND(link->tcp.queues[direction], segment);
    link->tcp.queued[direction] += datagram.size;
    link->directions[direction].bytes += datagram.size + HEADERS;
}

/* The SYN is repeated after 1, 3 and 7 s. */
static void step_dial(struct world *world, size_t index)
{
    struct link *link = &world->links[index];
    struct tcp_path *tcp = &link->tcp;
    usec_t waited = world->now - tcp->dialled_at;
    if (waited >= tcp->patience + link->delay * 2 * DIAL_ROUND_TRIPS) {
        end_with(world, index, "no answer");
    } else if (!passes(world, link)) {
        tcp->due = tcp->dialled_at +
                   earlier(2 * waited + SECOND, tcp->patience + link->delay * 2 * DIAL_ROUND_TRIPS);
    } else if (!world->server) {
        end_with(world, index, "refused");
    } else {
        tcp->open = true;
        struct flow flow = flow_at(world, index, DOWN);
        client_tcp_opened(world->client, (uint32_t)index + 1, &flow, world->now);
        world_settle(&world->client_end);
    }
}

static void step_queue(struct world *world, size_t index, enum direction way)
{
    struct link *link = &world->links[index];
    struct tcp_segment *segment = link->tcp.queues[way];
    if (!passes(world, link)) {
        segment->due = world->now + RETRANSMIT_TIME;
        return;
    }
    if (!world->server) {
        tcp_path_reset(world, index);
        return;
    }
    DL_DELETE(link->tcp.queues[way], segment);
    link->tcp.queued[way] -= segment->size;
    bool unblocks = link->tcp.blocked[way];
    link->tcp.blocked[way] = false;
    struct flow flow = flow_at(world, index, UP);
    struct span datagram = {segment->bytes, segment->size};
    if (way == UP)
        server_receive(world->server, &flow, datagram, 0, world_server_now(world));
    else
        client_receive(world->client, flow.socket, datagram, 0, world->now);
    free(segment);
    if (unblocks && way == DOWN)
        server_stream_has_room(world->server, &flow);
    world_settle(way == UP ? &world->server_end : &world->client_end);
    if (unblocks)
        world_settle(way == UP ? &world->client_end : &world->server_end);
}

static usec_t dial_due(const struct tcp_path *tcp)
{
    return tcp->dialled && !tcp->open ? tcp->due : NEVER;
}

static usec_t queue_due(const struct tcp_path *tcp, enum direction way)
{
    return tcp->queues[way] ? tcp->queues[way]->due : NEVER;
}

bool tcp_paths_step(struct world *world)
{
    for (size_t i = 0; i < LINK_COUNT; i++) {
        const struct tcp_path *tcp = &world->links[i].tcp;
        if (dial_due(tcp) <= world->now)
            step_dial(world, i);
        else if (queue_due(tcp, UP) <= world->now)
            step_queue(world, i, UP);
        else if (queue_due(tcp, DOWN) <= world->now)
            step_queue(world, i, DOWN);
        else
            continue;
        return true;
    }
    return false;
}

usec_t tcp_paths_deadline(const struct world *world)
{
    usec_t deadline = NEVER;
    for (size_t i = 0; i < LINK_COUNT; i++) {
        const struct tcp_path *tcp = &world->links[i].tcp;
        deadline = earlier(earlier(deadline, dial_due(tcp)),
                           earlier(queue_due(tcp, UP), queue_due(tcp, DOWN)));
    }
    return deadline;
}
