/* The links and their NATs. */
#include "traffic.h"
#include "world.h"

#include "dtlsvpn/multipath/transport_rank.h"

#include <stdlib.h>

struct datagram {
    struct heap_timer timer;
    size_t link;
    enum direction direction;
    bool outside; /* a packet of a flow outside the tunnel */
    uint16_t socket;
    struct endpoint public;
    size_t size;
    uint8_t bytes[];
};

static bool happens(struct world *world, double chance)
{
    return chance > 0 && (double)world_random(world, 1000000) < chance * 1e6;
}

static struct endpoint public_address(const struct world *world, size_t index)
{
    const struct link *link = &world->links[index];
    return (struct endpoint){{{198, 18, (uint8_t)index, 2}, link->version}, link->mapping};
}

struct flow network_server_flow(const struct endpoint *remote)
{
    return (struct flow){
        {{{203, 0, 113, 1}, remote->ip.version}, 4433}, *remote, .socket = remote->ip.version};
}

static struct address_account *account_of(struct world *world, const struct endpoint *address)
{
    for (size_t i = world->account_count; i-- > 0;)
        if (endpoint_equal(&world->accounts[i].address, address))
            return &world->accounts[i];
    if (world->account_count == ADDRESSES_MAX)
        ck_abort_msg("too many addresses");
    world->accounts[world->account_count] = (struct address_account){.address = *address};
    return &world->accounts[world->account_count++];
}

const struct address_account *world_account(struct world *world, const struct endpoint *address)
{
    return account_of(world, address);
}

static void arrive_at(struct world *world, struct datagram header, struct bytes bytes, usec_t at)
{
    struct datagram *datagram = malloc(sizeof *datagram + bytes.size);
    if (!datagram)
        abort();
    *datagram = header;
    datagram->size = bytes.size;
    memcpy(datagram->bytes, bytes.data, bytes.size);
    if (!timer_heap_add(&world->in_flight, &datagram->timer, datagram, at))
        abort();
}

/* The heap does not keep the order of equal times, so those in order get a microsecond each. */
static void cross_model(struct world *world, struct datagram header, struct bytes bytes,
                        size_t size)
{
    struct link *link = &world->links[world->links[header.link].behind_cable ? CABLE : header.link];
    struct link_direction *way = &link->directions[header.direction];
    struct link_model *model = &link->models[header.direction];
    usec_t at = link_model_offer(model, size, world->now);
    if (at == NEVER)
        return;
    if (at == model->last_arrival)
        at = way->last_arrival = later(way->last_arrival + 1, at);
    arrive_at(world, header, bytes, at);
}

void network_send_outside(struct world *world, size_t link, enum direction direction,
                          struct bytes head, size_t size)
{
    if (!world->links[link].shaped)
        ck_abort_msg("a flow outside the tunnel needs world_shape()");
    struct datagram header = {.link = link, .direction = direction, .outside = true};
    if (!world->links[link].directions[direction].dead)
        cross_model(world, header, head, size);
}

static void launch(struct world *world, struct datagram header, struct bytes bytes)
{
    struct link *link = &world->links[header.link];
    struct link_direction *way = &link->directions[header.direction];
    size_t size = bytes.size + (link->version == 6 ? 48 : 28);
    way->bytes += size;
    way->busy_until = later(way->busy_until, world->now);
    if (way->bytes_per_second > 0)
        way->busy_until += size * SECOND / way->bytes_per_second;
    if ((world->tap && !world->tap(world, header.link, header.direction, bytes)) || way->dead ||
        link->blocks_udp || !link->carrier || size > MIN(way->mtu, link->link_mtu) ||
        happens(world, way->loss) || (world->sending_batch && way->loses_batches))
        return;
    enum fault fault = world->fault ? world->fault(world, header.link, header.direction, bytes)
                                    : DATAGRAM_DELIVERED;
    usec_t due = way->busy_until + link->delay + way->backlog;
    if (fault == DATAGRAM_LATE || fault == DATAGRAM_DUPLICATED)
        arrive_at(world, header, bytes, due + 2 * link->delay + MILLISECOND);
    if (fault == DATAGRAM_LATE || fault == DATAGRAM_LOST)
        return;
    for (int copies = happens(world, link->duplication) ? 2 : 1; copies > 0; copies--) {
        if (link->shaped) {
            cross_model(world, header, bytes, size);
            continue;
        }
        way->last_arrival = later(way->last_arrival + 1, due);
        arrive_at(world, header, bytes, way->last_arrival + world_random(world, link->jitter + 1));
    }
}

static void forget_idle_mapping(const struct world *world, struct link *link)
{
    if (world->now - link->mapping_used_at > link->nat_timeout)
        link->mapping = 0;
}

static void send_up(struct world *world, const struct flow *flow, struct bytes bytes)
{
    if (world->observe)
        world->observe(world, UP, flow, bytes);
    if (flow->transport == TRANSPORT_TCP) {
        tcp_path_send(world, UP, flow, bytes);
        return;
    }
    for (size_t i = 0; i < LINK_COUNT; i++) {
        struct link *link = &world->links[i];
        if (!link->present || link->socket != flow->socket)
            continue;
        forget_idle_mapping(world, link);
        if (link->mapping == 0)
            link->mapping = ++world->last_number;
        link->mapping_used_at = world->now;
        launch(world, (struct datagram){.link = i, .public = public_address(world, i)}, bytes);
    }
}

static void send_down(struct world *world, const struct flow *flow, struct bytes bytes)
{
    if (world->observe)
        world->observe(world, DOWN, flow, bytes);
    if (flow->transport == TRANSPORT_TCP) {
        tcp_path_send(world, DOWN, flow, bytes);
        return;
    }
    struct address_account *account = account_of(world, &flow->remote);
    account->to += bytes.size;
    if (!account->reached && account->to > 3 * account->from)
        ck_abort_msg("seed %ju: %s got %ju bytes for its %ju", (uintmax_t)world->options.seed,
                     endpoint_text(&flow->remote).text, (uintmax_t)account->to,
                     (uintmax_t)account->from);
    const uint8_t *ip = flow->remote.ip.bytes;
    if (ip[0] == 198 && ip[2] < LINK_COUNT) {
        launch(world, (struct datagram){.link = ip[2], .direction = DOWN, .public = flow->remote},
               bytes);
    } else if (world->stray) {
        account->reached = true;
        world->stray(world, &flow->remote, bytes);
    }
}

static void send_batches(struct world *world, const struct gso_batch *batches, size_t count,
                         void (*send_one)(struct world *, const struct flow *, struct bytes))
{
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        world->sending_batch = gso_batch_length(batch) > 1;
        for (size_t i = 0; i < gso_batch_length(batch); i++)
            send_one(world, &batch->flow, span_bytes(gso_batch_datagram(batch, i)));
    }
}

void network_send_up(void *end, const struct gso_batch *batches, size_t count)
{
    send_batches(((struct end *)end)->world, batches, count, send_up);
}

void network_send_down(void *end, const struct gso_batch *batches, size_t count)
{
    send_batches(((struct end *)end)->world, batches, count, send_down);
}

/* Of exactly its size, so that ASan sees a read past its end. */
static struct span copy_of(struct bytes datagram)
{
    struct span copy = {malloc(MAX(datagram.size, (size_t)1)), datagram.size};
    if (!copy.data)
        abort();
    memcpy(copy.data, datagram.data, datagram.size);
    return copy;
}

void world_inject(struct world *world, const struct endpoint *from, struct bytes datagram)
{
    if (!world->server)
        return;
    struct flow flow = network_server_flow(from);
    struct span copy = copy_of(datagram);
    account_of(world, from)->from += datagram.size;
    server_receive(world->server, &flow, copy, 0, world_server_now(world));
    free(copy.data);
    world_settle(&world->server_end);
}

void world_inject_down(struct world *world, size_t link, struct bytes datagram)
{
    struct span copy = copy_of(datagram);
    client_receive(world->client, world->links[link].socket, copy, 0, world->now);
    free(copy.data);
    world_settle(&world->client_end);
}

bool network_deliver(struct world *world)
{
    struct datagram *datagram = timer_heap_due(&world->in_flight, world->now);
    if (!datagram)
        return false;
    timer_heap_remove(&world->in_flight, &datagram->timer);
    struct bytes bytes = {datagram->bytes, datagram->size};
    struct link *link = &world->links[datagram->link];
    forget_idle_mapping(world, link);
    struct endpoint mapped = public_address(world, datagram->link);
    if (datagram->public.port == link->lingering)
        mapped.port = link->lingering;
    if (datagram->outside) {
        traffic_receive(world, datagram->direction, bytes);
    } else if (datagram->direction == UP) {
        world_inject(world, &datagram->public, bytes);
    } else if (link->present && link->carrier && endpoint_equal(&mapped, &datagram->public)) {
        account_of(world, &mapped)->reached = true;
        link->mapping_used_at = world->now;
        world_inject_down(world, datagram->link, bytes);
    }
    free(datagram);
    return true;
}

void network_clear(struct world *world)
{
    for (struct datagram *each; (each = timer_heap_due(&world->in_flight, NEVER)) != NULL;
         free(each))
        timer_heap_remove(&world->in_flight, &each->timer);
    timer_heap_free(&world->in_flight);
    for (size_t i = 0; i < LINK_COUNT; i++)
        link_models_free(world->links[i].models);
}

void world_update_paths(struct world *world)
{
    struct path_spec specs[2 * LINK_COUNT];
    size_t count = 0;
    for (unsigned rank = 0; rank < LINK_COUNT; rank++) {
        for (size_t i = 0; i < LINK_COUNT; i++) {
            const struct link *link = &world->links[i];
            if (!link->present || link->rank != rank)
                continue;
            struct endpoint local = {{{192, 168, (uint8_t)i, 2}, link->version}, link->socket};
            specs[count++] = (struct path_spec){
                .link = {(char)('0' + i)},
                .flow = {local, network_server_flow(&local).local, .socket = link->socket},
                .rank = rank,
                .link_mtu = link->link_mtu,
                .carrier = link->carrier,
                .metered = link->metered,
                .has_quota = link->has_quota};
        }
    }
    size_t udp_count = count;
    for (size_t i = 0; world->options.tcp && i < udp_count; i++)
        specs[count++] = tcp_path_route(&specs[i]);
    transport_rank(specs, udp_count, count);
    client_set_paths(world->client, specs, count, world->now);
    world_settle(&world->client_end);
}

void world_rebind(struct world *world, size_t link)
{
    world->links[link].mapping = 0;
}

void world_readdress(struct world *world, size_t link)
{
    world->links[link].socket = ++world->last_number;
    world_rebind(world, link);
    world_update_paths(world);
}

void world_cut(struct world *world, size_t link, bool dead)
{
    world->links[link].directions[UP].dead = world->links[link].directions[DOWN].dead = dead;
}

void world_set_loss(struct world *world, size_t link, double loss)
{
    world->links[link].directions[UP].loss = world->links[link].directions[DOWN].loss = loss;
}

void world_set_mtu(struct world *world, size_t link, size_t mtu)
{
    world->links[link].directions[UP].mtu = world->links[link].directions[DOWN].mtu = mtu;
}

void world_shape(struct world *world, size_t link, const char *settings)
{
    struct link_model *models = world->links[link].models;
    char seed[32] = "";
    if (!world->links[link].shaped) {
        world->links[link].shaped = true;
        link_models_init(models, world->now);
        snprintf(seed, sizeof seed, "seed=%u", (uint32_t)(world->options.seed * LINK_COUNT + link));
    }
    struct error error;
    if (!link_models_set(models, seed, world->now, &error) ||
        !link_models_set(models, settings, world->now, &error))
        ck_abort_msg("%s", error.message);
}
