/* Plays a script, and has the steps that the targets share. */
#include "script.h"

#include "tunnel/client_state.h"
#include "tunnel/server_state.h"

#include "dtlsvpn/packet/ip.h"

enum { STEPS_MAX = 200, FRAGMENT_SIZE = 1000 };

#define SCRIPT_TIME_MAX (3 * MINUTE)

/* A script's first byte. */
enum {
    TWO_LAYERS = 1,
    THREE_LINKS = 2,
    REKEYS_OFTEN = 4,
    BONDS = 8,
    REDUNDANT = 16,
    QUOTA = 32,
    PLAIN_HANDSHAKE = 64
};

static void ignore_stray(struct world *world, const struct endpoint *to, struct bytes datagram)
{
    (void)world, (void)to, (void)datagram;
}

enum direction script_deliver(const struct end *end, struct span packet)
{
    static const struct ip_address client = {{10, 77, 0, 2}, 4};
    enum direction direction = end == &end->world->server_end ? UP : DOWN;
    struct ip_ends ends;
    quick_assert(ip_read_ends(span_bytes(packet), &ends));
    quick_assert(direction == DOWN || ip_equal(&ends.source, &client));
    ((struct script *)end->world->test_data)->delivered++;
    return direction;
}

static void deliver(void *end, struct span packet)
{
    script_deliver(end, packet);
}

void script_inject(const struct script *script, struct bytes datagram)
{
    struct world *world = script->world;
    size_t link = script->link;
    struct endpoint from = {{{192, 0, 2, 66}, 4}, (uint16_t)(1 + script->detail)};
    if (link < LINK_COUNT && world->links[link].mapping != 0)
        from = (struct endpoint){{{198, 18, (uint8_t)link, 2}, 4}, world->links[link].mapping};
    if (script->direction == UP)
        world_inject(world, &from, datagram);
    else
        world_inject_down(world, link % LINK_COUNT, datagram);
}

struct stack *script_keys(const struct script *script)
{
    if (script->direction == UP)
        return script->world->client->connection.keys.sending;
    const struct peer *peers = script->world->server->core.registry->accounts->state.peers;
    const struct keyring *keys = peers ? &peers->prev->connection.keys : NULL;
    return keys ? keys->stacks[keys->count - 1] : NULL;
}

struct span script_encrypt(const struct script *script, struct number_space *space, bool whole,
                           uint8_t type, struct bytes content)
{
    struct stack *stack = space->pool->stack;
    size_t depth = whole ? stack->depth : 1;
    struct span record =
        exact_memory((struct bytes){0}, content.size + stack_overhead(stack, depth));
    struct span text = {record.data + stack_headroom(stack, depth), content.size};
    memcpy(text.data, content.data, content.size);
    struct record_number number = number_space_take(space, &script->world->client_end.io.random);
    record.size = stack_encrypt_from(stack, depth, type, number, record.data, text);
    return record;
}

void script_inject_fragments(const struct script *script, struct number_space *space,
                             struct bytes record)
{
    struct message message = {.type = MESSAGE_FRAGMENT, .fragment.total = (uint16_t)record.size};
    for (struct reader rest = reader_of(record); rest.left > 0;) {
        uint8_t memory[MESSAGE_OVERHEAD_MAX + FRAGMENT_SIZE];
        struct writer writer = writer_of(memory, sizeof memory);
        message.fragment.offset = (uint16_t)(record.size - rest.left);
        message.fragment.data = read_bytes(&rest, MIN(rest.left, (size_t)FRAGMENT_SIZE));
        message_write(&writer, &message);
        struct span fragment =
            script_encrypt(script, space, false, CONTENT_DATA, writer_bytes(&writer));
        script_inject(script, span_bytes(fragment));
        free(fragment.data);
    }
}

/* No script is long enough to run out of numbers this way. */
void script_skip_numbers(struct script *script)
{
    struct stack *stack = script_keys(script);
    if (stack)
        stack->sessions[0]->next_sequence += UINT64_C(1) << script->detail;
}

void script_send_packets(struct script *script)
{
    const size_t least = 24;
    script->world->streams[script->direction].size =
        least + read_u16(script->input) % (TUNNEL_MTU_MAX - least + 1);
    stream_send(script->world, script->direction, 1 + script->detail);
}

void script_disturb_link(struct script *script)
{
    enum { CUT, REPAIR, REBIND, READDRESS, NARROW, DISTURB_COUNT };
    size_t link = script->link % LINK_COUNT;
    uint8_t disturb = script->detail % DISTURB_COUNT;
    if (disturb == REBIND)
        world_rebind(script->world, link);
    else if (disturb == READDRESS)
        world_readdress(script->world, link);
    else if (disturb == NARROW)
        world_set_mtu(script->world, link, read_u16(script->input));
    else
        world_cut(script->world, link, disturb == CUT);
}

/* Up to half a minute, by all the step's choices. */
void script_pause(struct script *script)
{
    usec_t choices = (usec_t)script->detail << 3 | script->link << 1 | script->direction;
    world_run(script->world, MILLISECOND + 2 * choices * choices * choices);
}

void script_set_up(struct script *script)
{
    uint8_t flags = read_u8(script->input);
    enum multipath_mode multipath = flags & REDUNDANT ? MULTIPATH_REDUNDANT
                                    : flags & BONDS   ? MULTIPATH_BOND
                                                      : MULTIPATH_FAILOVER;
    struct world *world = script->world =
        world_new((struct world_options){.layers = flags & TWO_LAYERS ? 2 : 1,
                                         .suites[1] = "ECDHE-PSK-CAMELLIA256-SHA384",
                                         .rekey_interval = flags & REKEYS_OFTEN ? 30 * SECOND : 0,
                                         .multipath = multipath,
                                         .plain_handshake = flags & PLAIN_HANDSHAKE});
    world->links[WIFI].present = world->links[CELL].present = flags & THREE_LINKS;
    world->links[CELL].has_quota = flags & QUOTA;
    world->test_data = script;
    world->stray = ignore_stray;
    world->client_end.io.deliver = world->server_end.io.deliver = deliver;
}

void script_play(struct script *script, script_step *const *steps, size_t count)
{
    usec_t end = script->world->now + SCRIPT_TIME_MAX;
    for (size_t i = 0; i < STEPS_MAX && script->input->left > 0 && script->world->now < end; i++) {
        script_step *step = steps[read_u8(script->input) % count];
        uint8_t choices = read_u8(script->input);
        script->direction = choices & 1;
        script->link = choices >> 1 & 3;
        script->detail = choices >> 3;
        step(script);
        if (script->check)
            script->check(script);
    }
    world_run(script->world, SECOND / 2);
}
