/* The target for an authenticated peer that lies: in acks, rate reports, capacity probes, lists of
 * bonded paths, its highest space and the numbers of packets, in any number space and in either
 * role. Meanwhile its victim sends, moves, loses links, rekeys and runs short of memory.
 *
 * The script gives record numbers and ids relative to the victim's, or few would mean anything. */
#include "script.h"

#include "tunnel/client_state.h"
#include "tunnel/server_state.h"

enum {
    LIES_MAX = 1000, /* bounds a script's time */
    NUMBER_AT = 20,  /* in a packet of stream_packet() */
    LABEL_AT = 24,
};

#define LIARS_NUMBER UINT32_MAX

/* What the liar writes into a packet, to know it again. */
struct label {
    uint64_t connection;
    uint64_t id; /* without wrapping */
};

struct lying_script {
    struct script script;
    size_t lies;
    bool ids_forged[2];
    struct label delivered[LIES_MAX];
    size_t delivered_count;
    size_t budgets[2]; /* by the direction in which that end receives */
};

static struct lying_script *state_of(const struct world *world)
{
    return world->test_data;
}

static void expect_new_label(struct lying_script *state, const uint8_t *label)
{
    for (size_t i = 0; i < state->delivered_count; i++)
        quick_assert(memcmp(&state->delivered[i], label, sizeof(struct label)) != 0);
    memcpy(&state->delivered[state->delivered_count++], label, sizeof(struct label));
}

/* Forged ids can make the honest ones wrap early, and so seem new. */
static void deliver(void *context, struct span packet)
{
    const struct end *end = context;
    struct lying_script *state = state_of(end->world);
    enum direction direction = script_deliver(end, packet);
    struct reader reader = reader_of(span_bytes(packet));
    read_bytes(&reader, NUMBER_AT);
    if (read_u32(&reader) == LIARS_NUMBER)
        expect_new_label(state, packet.data + LABEL_AT);
    else if (!state->ids_forged[direction])
        stream_receive(end->world, direction, span_bytes(packet));
}

static struct buffer_pool *pool_of(const struct world *world, enum direction receiving)
{
    return receiving == UP ? &world->server->core.buffers : &world->client->buffers;
}

/* Packets go only to verified addresses, and on a path that has not been replaced meanwhile. */
static void check_subflows(const struct connection *connection)
{
    struct path_set paths = connection_data_paths(connection);
    size_t in_use = 0;
    for (const struct subflow *each = connection->scheduler->subflows; each; each = each->next) {
        const struct kept_packet *needed = each->flight.packets.first;
        while (needed && needed->is_spare)
            needed = needed->next;
        quick_assert(each->flight.needed == needed);
        quick_assert(!each->path || (path_set_has(&paths, each->path) && each->path->verified &&
                                     flow_equal(&each->flow, &each->path->flow)));
        in_use += each->path != NULL;
    }
    quick_assert(in_use == paths.count);
}

/* Returns the memory that its accounts hold. The server hides a spin by waiting a microsecond. */
static size_t check_connection(const struct connection *connection, usec_t now)
{
    const struct scheduler *scheduler = connection->scheduler;
    quick_assert(!scheduler || scheduler_is_empty(scheduler) ||
                 scheduler_deadline(scheduler) > now);
    quick_assert(connection->ack_due > now && !connection->reorder.released);
    if (scheduler)
        check_subflows(connection);
    return connection->reorder.memory.used + (scheduler ? scheduler->memory.used : 0);
}

static void check_ends(struct script *script)
{
    struct world *world = script->world;
    size_t used[2] = {0};
    for (struct peer *each = world->server->core.registry->accounts->state.peers; each;
         each = each->next)
        used[UP] += check_connection(&each->connection, world_server_now(world));
    if (world->client->connected)
        used[DOWN] = check_connection(&world->client->connection, world->now);
    for (enum direction end = UP; end <= DOWN; end++) {
        const struct buffer_pool *pool = pool_of(world, end);
        size_t budget = state_of(world)->budgets[end];
        quick_assert(pool->used == used[end] && pool->used <= budget);
        quick_assert(pool->budget.left <= budget - pool->used);
    }
}

/* The space in which a lie travels, and the connection that gets it. */
struct route {
    struct number_space *space;
    struct connection *victim;
};

static struct number_space *nth_space(struct stack *stack, unsigned count)
{
    struct number_space *space = &stack->spaces.first;
    for (; count > 0; count--)
        space = space->next ?: &stack->spaces.first;
    return space;
}

static struct connection *victim_of(const struct script *script, const struct stack *stack)
{
    const struct world *world = script->world;
    if (script->direction == DOWN)
        return world->client->connected ? &world->client->connection : NULL;
    const struct cid *cid = &stack->sessions[0]->sending.cid;
    for (struct peer *each = world->server->core.registry->accounts->state.peers; each;
         each = each->next)
        if (keyring_find(&each->connection.keys, cid_bytes(cid)))
            return &each->connection;
    return NULL;
}

/* The low bits of `choice` pick a space, and the top one has a client open a new one. */
static bool find_route(const struct script *script, uint8_t choice, struct route *route)
{
    struct stack *stack = script_keys(script);
    if (!stack || state_of(script->world)->lies == LIES_MAX)
        return false;
    state_of(script->world)->lies++;
    route->space =
        script->direction == UP && choice & 0x80 ? number_spaces_issue(&stack->spaces) : NULL;
    route->space = route->space ?: nth_space(stack, choice & 0x3f);
    route->victim = victim_of(script, stack);
    return route->victim != NULL;
}

static void tell(const struct script *script, const struct route *route, struct bytes content)
{
    struct span record = script_encrypt(script, route->space, true, CONTENT_DATA, content);
    script_inject(script, span_bytes(record));
    free(record.data);
}

static void tell_message(const struct script *script, const struct route *route,
                         const struct message *message)
{
    uint8_t memory[MESSAGE_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    message_write(&writer, message);
    tell(script, route, writer_bytes(&writer));
}

/* With 0, the space of the victim's latest packet. */
static const struct number_space *space_to_ack(const struct connection *victim, uint8_t choice)
{
    const struct keyring *keys = &victim->keys;
    const struct number_space *current =
        victim->path ? number_spaces_get(&keys->sending->spaces, victim->path->space.index) : NULL;
    return current && choice == 0 ? current
                                  : nth_space(keys->stacks[choice % keys->count], choice / 4U);
}

/* Its `largest` is a distance below the victim's next record. */
static struct ack take_ack(struct reader *input)
{
    struct ack ack = {0};
    ack.largest = read_u8(input);
    ack.largest_arrival = read_u32(input);
    ack.held = read_u32(input);
    ack.first_distance = read_u8(input);
    ack.first_arrival = read_u32(input);
    ack.run_count = read_u8(input) % (ACK_RUNS_MAX + 1U);
    for (size_t i = 0; i < ack.run_count; i++) {
        uint8_t run = read_u8(input);
        ack.runs[i] = run == UINT8_MAX ? UINT16_MAX : run;
    }
    return ack;
}

/* Rounds in which the victim sends packets, time passes, and an ack of one shape comes. The
 * controller needs many of those to get anywhere. */
static void lie_in_acks(struct script *script)
{
    struct world *world = script->world;
    uint8_t route_choice = read_u8(script->input), ack_choice = read_u8(script->input);
    uint8_t packets = read_u8(script->input) % 32;
    usec_t pause = 4 * (usec_t)read_u16(script->input);
    uint32_t clock_step = read_u32(script->input);
    const struct ack shape = take_ack(script->input);
    for (uint32_t round = 0; round <= 4U * script->detail && state_of(world)->lies < LIES_MAX;
         round++) {
        stream_send(world, !script->direction, packets);
        world_run(world, pause);
        struct route route;
        if (!find_route(script, route_choice, &route))
            return;
        const struct number_space *space = space_to_ack(route.victim, ack_choice);
        struct message message = {MESSAGE_ACK, .ack = shape};
        message.ack.space = number_space_sending_name(space);
        message.ack.largest = (number_space_sent_end(space) - shape.largest) % (UINT64_C(1) << 48);
        message.ack.largest_arrival += round * clock_step;
        message.ack.first_arrival += round * clock_step;
        tell_message(script, &route, &message);
        check_ends(script);
    }
}

static void lie_in_report(struct script *script)
{
    struct message message = {MESSAGE_RATE_REPORT, .report.saturated = script->detail & 1,
                              .report.lossy = script->detail & 2};
    uint8_t route_choice = read_u8(script->input);
    message.report.rate = 125.0 * read_u32(script->input);
    message.report.loss = read_u16(script->input) / 10000.0;
    struct route route;
    if (find_route(script, route_choice, &route))
        tell_message(script, &route, &message);
}

static void lie_in_probes(struct script *script)
{
    uint8_t route_choice = read_u8(script->input);
    struct message message = {.type = read_u8(script->input) & 1 ? MESSAGE_CAPACITY_ANSWER
                                                                 : MESSAGE_CAPACITY_PROBE};
    message.probe.serial = read_u16(script->input);
    message.probe.wanted = read_u16(script->input);
    message.probe.padding = read_u16(script->input);
    uint32_t clock_step = read_u32(script->input);
    struct route route;
    for (size_t i = 0; i <= script->detail && find_route(script, route_choice, &route); i++) {
        tell_message(script, &route, &message);
        message.probe.serial++;
        message.probe.arrival += clock_step;
    }
}

static void lie_in_spaces(struct script *script)
{
    uint8_t route_choice = read_u8(script->input);
    struct message message = {script->detail & 1 ? MESSAGE_SPACES_ACK : MESSAGE_SPACES,
                              .highest_space = read_u8(script->input)};
    struct route route;
    if (find_route(script, route_choice, &route))
        tell_message(script, &route, &message);
}

/* Its serial is an offset from the client's. Each id is that of a link's socket, or any small one.
 */
static void lie_in_bond(struct script *script)
{
    const struct world *world = script->world;
    uint8_t route_choice = read_u8(script->input);
    struct message message = {script->detail & 1 ? MESSAGE_BOND_ACK : MESSAGE_BOND,
                              .bond.mode =
                                  script->detail & 2 ? MULTIPATH_REDUNDANT : MULTIPATH_BOND};
    message.bond.serial = (uint16_t)(world->client->bond.list.serial + read_u16(script->input));
    message.bond.count = read_u8(script->input) % (PATHS_MAX + 1U);
    for (size_t i = 0; i < message.bond.count; i++) {
        uint8_t id = read_u8(script->input);
        message.bond.ids[i] =
            id < LINK_COUNT ? world->links[id].socket : (uint16_t)(id - LINK_COUNT);
    }
    struct route route;
    if (find_route(script, route_choice, &route))
        tell_message(script, &route, &message);
}

/* A series of packets, each with its id at the same offset from the one that is then expected. */
static void lie_in_numbers(struct script *script)
{
    const size_t least = LABEL_AT + sizeof(struct label);
    uint8_t route_choice = read_u8(script->input);
    int32_t offset = (int32_t)read_u32(script->input) % (PACKET_ID_MASK / 2);
    uint16_t distance = read_u16(script->input) & PACKET_DISTANCE_MAX;
    size_t size =
        least + read_u16(script->input) % (RECORD_CONTENT_MAX - PACKET_NUMBER_SIZE - least);
    struct route route;
    for (size_t i = 0; i <= script->detail && find_route(script, route_choice, &route); i++) {
        struct label label = {route.victim->flow_secret,
                              route.victim->reorder.end + (uint64_t)offset};
        uint8_t memory[RECORD_CONTENT_MAX];
        struct writer writer = writer_of(memory, PACKET_NUMBER_SIZE);
        packet_number_write(&writer, (struct packet_number){(uint32_t)label.id, distance});
        stream_packet(memory + PACKET_NUMBER_SIZE, script->direction, LIARS_NUMBER, size);
        memcpy(memory + PACKET_NUMBER_SIZE + LABEL_AT, &label, sizeof label);
        state_of(script->world)->ids_forged[script->direction] = true;
        tell(script, &route, (struct bytes){memory, PACKET_NUMBER_SIZE + size});
    }
}

/* With the most loss in its own direction, only the liar's acks arrive. */
static void impair_link(struct script *script)
{
    struct link_direction *way =
        &script->world->links[script->link % LINK_COUNT].directions[script->direction];
    way->loss = script->detail / 31.0;
    way->backlog = 16 * (usec_t)read_u16(script->input);
}

/* As the client's host sees it. */
static void change_link(struct script *script)
{
    struct link *link = &script->world->links[script->link % LINK_COUNT];
    link->present = script->detail & 1;
    link->carrier = script->detail & 2;
    link->metered = script->detail & 4;
    link->has_quota = script->detail & 8;
    world_update_paths(script->world);
}

static void rekey(struct script *script)
{
    struct client *client = script->world->client;
    client->keyed_at =
        earlier(client->keyed_at, script->world->now - client->options.rekey_interval);
    world_settle(&script->world->client_end);
}

static void restart_server(struct script *script)
{
    world_kill_server(script->world);
    world_start_server(script->world);
    state_of(script->world)->budgets[UP] = SERVER_BUFFERS_SIZE;
}

/* As when other clients take the memory, or give it back. */
static void change_budget(struct script *script)
{
    struct budget *budget = &pool_of(script->world, script->direction)->budget;
    size_t left = (size_t)script->detail * script->detail * 1024;
    state_of(script->world)->budgets[script->direction] += left - budget->left;
    budget->left = left;
}

bool fuzz_transport(struct reader *input)
{
    static script_step *const steps[] = {
        lie_in_acks,         lie_in_report, lie_in_probes,       lie_in_numbers,
        script_send_packets, script_pause,  script_disturb_link, impair_link,
        script_skip_numbers, rekey,         restart_server,      change_budget,
        lie_in_bond,         change_link,   lie_in_spaces};
    struct lying_script state = {
        {.input = input, .check = check_ends},
        .budgets = {[UP] = SERVER_BUFFERS_SIZE, [DOWN] = CLIENT_BUFFERS_SIZE}};
    script_set_up(&state.script);
    struct world *world = state.script.world;
    world->client_end.io.deliver = world->server_end.io.deliver = deliver;
    world->streams[UP].size = world->streams[DOWN].size = 1200;
    ck_assert(world_await_up(world, SECOND));
    script_play(&state.script, steps, COUNT_OF(steps));

    client_disconnect(world->client, "the script has ended");
    world_register(world, false, (struct prefixes){0});
    for (enum direction end = UP; end <= DOWN; end++)
        ck_assert(pool_of(world, end)->budget.left == state.budgets[end] &&
                  pool_of(world, end)->cached == 0);
    world_free(world);
    return state.script.delivered > 0;
}
