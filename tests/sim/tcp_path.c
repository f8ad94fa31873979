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

/* The connections are numbered: first each link's own, and then their express ones. */
enum { CONNECTIONS = 2 * LINK_COUNT };

static struct link *link_at(struct world *world, size_t index)
{
    return &world->links[index % LINK_COUNT];
}

static struct tcp_path *tcp_at(struct world *world, size_t index)
{
    return index < LINK_COUNT ? &link_at(world, index)->tcp : &link_at(world, index)->express;
}

static uint32_t route_of(size_t index)
{
    return (uint32_t)(index % LINK_COUNT + 1) | (index < LINK_COUNT ? 0U : ROUTE_EXPRESS);
}

static size_t index_of_route(uint32_t id)
{
    return (uint16_t)id - 1U + (id & ROUTE_EXPRESS ? LINK_COUNT : 0U);
}

struct path_spec tcp_path_route(const struct path_spec *udp)
{
    struct path_spec route = *udp;
    route.flow.local.port = 0;
    route.flow.socket = (uint32_t)(udp->link[0] - '0' + 1);
    route.flow.transport = TRANSPORT_TCP;
    return route;
}

static struct flow flow_at(struct world *world, size_t index, enum direction arriving)
{
    uint16_t version = link_at(world, index)->version, socket = tcp_at(world, index)->socket;
    struct endpoint local = {{{192, 168, (uint8_t)(index % LINK_COUNT), 2}, version}, socket};
    struct endpoint public = {{{198, 18, (uint8_t)(index % LINK_COUNT), 2}, version}, socket};
    struct flow flow = network_server_flow(&public);
    if (arriving == DOWN)
        flow = (struct flow){.local = local, .remote = flow.local};
    flow.socket = socket;
    flow.transport = TRANSPORT_TCP;
    return flow;
}

static size_t index_of_flow(struct world *world, const struct flow *flow)
{
    size_t index = 0;
    while (index < CONNECTIONS &&
           !(tcp_at(world, index)->open && tcp_at(world, index)->socket == flow->socket))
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
    for (size_t i = 0; i < CONNECTIONS; i++)
        clear(tcp_at(world, i));
}

void tcp_path_dial(void *end, const struct path_spec *route, const struct tcp_dial *how)
{
    struct world *world = ((struct end *)end)->world;
    size_t index = index_of_route(route->flow.socket);
    struct link *link = link_at(world, index);
    struct tcp_path *tcp = tcp_at(world, index);
    ck_assert(!tcp->dialled);
    link->directions[UP].bytes += DIAL_BYTES;
    *tcp = (struct tcp_path){.dialled = true,
                             .socket = ++world->last_number,
                             .dials = tcp->dials + 1,
                             .dialled_at = world->now,
                             .patience = how->patience,
                             .due = world->now + link->delay * 2 * DIAL_ROUND_TRIPS};
}

void tcp_path_hang_up(void *end, uint32_t route_id)
{
    struct world *world = ((struct end *)end)->world;
    struct flow flow = flow_at(world, index_of_route(route_id), UP);
    ck_assert(tcp_at(world, index_of_route(route_id))->dialled);
    if (world->server)
        server_stream_closed(world->server, &flow);
    clear(tcp_at(world, index_of_route(route_id)));
}

static void end_with(struct world *world, size_t index, const char *problem)
{
    tcp_path_hang_up(&world->client_end, route_of(index));
    client_tcp_closed(world->client, route_of(index), problem, world->now);
    world_settle(&world->client_end);
}

void tcp_path_reset(struct world *world, size_t link)
{
    end_with(world, link, "reset");
}

size_t tcp_path_room(void *context, const struct flow *flow)
{
    struct end *end = context;
    size_t index = index_of_flow(end->world, flow);
    if (index == CONNECTIONS)
        return 0;
    struct tcp_path *tcp = tcp_at(end->world, index);
    enum direction way = end == &end->world->server_end ? DOWN : UP;
    tcp->blocked[way] = tcp->queued[way] >= WINDOW;
    return tcp->blocked[way] ? 0 : WINDOW - tcp->queued[way];
}

void tcp_path_send(struct world *world, size_t direction, const struct flow *flow,
                   struct bytes datagram)
{
    size_t index = index_of_flow(world, flow);
    if (index == CONNECTIONS)
        return;
    struct link *link = link_at(world, index);
    struct tcp_path *tcp = tcp_at(world, index);
    struct tcp_segment *segment = malloc(sizeof *segment + datagram.size);
    if (!segment)
        abort();
    *segment = (struct tcp_segment){.due = world->now + link->delay, .size = datagram.size};
    memcpy(segment->bytes, datagram.data, datagram.size);
    DL_APPEND(tcp->queues[direction], segment);
    tcp->queued[direction] += datagram.size;
    link->directions[direction].bytes += datagram.size + HEADERS;
}

/* The SYN is repeated after 1, 3 and 7 s. */
static void step_dial(struct world *world, size_t index)
{
    struct link *link = link_at(world, index);
    struct tcp_path *tcp = tcp_at(world, index);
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
        client_tcp_opened(world->client, route_of(index), &flow, world->now);
        world_settle(&world->client_end);
    }
}

static void step_queue(struct world *world, size_t index, enum direction way)
{
    struct link *link = link_at(world, index);
    struct tcp_path *tcp = tcp_at(world, index);
    struct tcp_segment *segment = tcp->queues[way];
    if (!passes(world, link) || tcp->stuck) {
        segment->due = world->now + RETRANSMIT_TIME;
        return;
    }
    if (!world->server) {
        end_with(world, index, "reset");
        return;
    }
    DL_DELETE(tcp->queues[way], segment);
    tcp->queued[way] -= segment->size;
    bool unblocks = tcp->blocked[way];
    tcp->blocked[way] = false;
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
    for (size_t i = 0; i < CONNECTIONS; i++) {
        const struct tcp_path *tcp = tcp_at(world, i);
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

usec_t tcp_paths_deadline(struct world *world)
{
    usec_t deadline = NEVER;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        const struct tcp_path *tcp = tcp_at(world, i);
        deadline = earlier(earlier(deadline, dial_due(tcp)),
                           earlier(queue_due(tcp, UP), queue_due(tcp, DOWN)));
    }
    return deadline;
}
