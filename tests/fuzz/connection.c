/* Targets for a real client and server. The input is a script: it encrypts any plaintext under
 * either end's keys, forges and damages datagrams, changes the links and lets time pass.
 *
 * Beside the sanitizers, the world objects to an end that would spin or that amplifies. */
#include "fuzz.h"

#include "../sim/world.h"
#include "tunnel/client_state.h"
#include "tunnel/server_state.h"

#include "dtlsvpn/packet/ip.h"

enum { STEPS_MAX = 200, FRAGMENT_SIZE = 1000 };

#define SCRIPT_TIME_MAX (3 * MINUTE)

/* A script's first byte. */
enum { TWO_LAYERS = 1, THREE_LINKS = 2, REKEYS_OFTEN = 4 };

/* Each is followed by a byte whose lowest bit is the direction, and whose next two are the link. */
enum step {
    ENCRYPT,
    ENCRYPT_IN_FRAGMENTS,
    FORGE,
    DAMAGE,
    SKIP_NUMBERS,
    STREAM,
    DISTURB,
    PAUSE,
    STEP_COUNT
};

struct script {
    struct world *world;
    struct reader *input;
    enum direction direction;
    size_t link;    /* LINK_COUNT for an address that is no link's */
    uint8_t detail; /* the rest of that byte */
    struct damage {
        uint8_t after; /* so many datagrams */
        uint16_t offset;
        struct bytes mask; /* empty once it is done */
    } damages[2];
    unsigned delivered;
};

static bool do_damage(struct world *world, size_t link, enum direction direction,
                      struct bytes datagram)
{
    (void)link;
    struct damage *damage = &((struct script *)world->test_data)->damages[direction];
    if (damage->mask.size == 0 || damage->after-- > 0)
        return true;
    for (size_t i = 0; i < damage->mask.size; i++)
        ((uint8_t *)datagram.data)[(damage->offset + i) % datagram.size] ^= damage->mask.data[i];
    damage->mask.size = 0;
    return true;
}

static void ignore_stray(struct world *world, const struct endpoint *to, struct bytes datagram)
{
    (void)world, (void)to, (void)datagram;
}

static void deliver(void *context, struct span packet, bool transient)
{
    (void)transient;
    static const struct ip_address client = {{10, 77, 0, 2}, 4};
    const struct end *end = context;
    struct ip_ends ends;
    ck_assert(ip_read_ends(span_bytes(packet), &ends));
    ck_assert(end == &end->world->client_end || ip_equal(&ends.source, &client));
    ((struct script *)end->world->test_data)->delivered++;
}

static void inject(const struct script *script, struct bytes datagram)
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

/* The sender's own sessions, so that its real records stay acceptable. Of depth 0 without any. */
static struct stack borrow_keys(const struct script *script)
{
    const struct stack *stack = script->world->client->connection.keys.sending;
    if (script->direction == DOWN) {
        const struct server *server = script->world->server;
        const struct peer *peers = server->core.registry.accounts->state.peers;
        const struct keyring *keys = peers ? &peers->prev->connection.keys : NULL;
        stack = keys ? keys->stacks[keys->count - 1] : NULL;
    }
    return stack ? *stack : (struct stack){.depth = 0};
}

/* Leaves out the inner layer unless `whole`. To be freed; of size 0 without keys. */
static struct span encrypt_record(const struct script *script, bool whole, uint8_t type,
                                  struct bytes content)
{
    struct stack stack = borrow_keys(script);
    size_t depth = whole ? stack.depth : MIN(stack.depth, (size_t)1);
    struct span record =
        exact_memory((struct bytes){0}, content.size + stack_overhead(&stack, depth));
    memcpy(record.data + stack_headroom(&stack, depth), content.data, content.size);
    record.size = depth > 0 ? stack_encrypt(&stack, depth, type, record.data, content.size) : 0;
    return record;
}

static void inject_fragments(const struct script *script, struct bytes record)
{
    struct message message = {.type = MESSAGE_FRAGMENT, .fragment.total = (uint16_t)record.size};
    for (struct reader rest = reader_of(record); rest.left > 0;) {
        uint8_t memory[MESSAGE_OVERHEAD_MAX + FRAGMENT_SIZE];
        struct writer writer = writer_of(memory, sizeof memory);
        message.fragment.offset = (uint16_t)(record.size - rest.left);
        message.fragment.data = read_bytes(&rest, MIN(rest.left, (size_t)FRAGMENT_SIZE));
        message_write(&writer, &message);
        struct span fragment = encrypt_record(script, false, CONTENT_DATA, writer_bytes(&writer));
        inject(script, span_bytes(fragment));
        free(fragment.data);
    }
}

/* A type, a count of zeros to append, and content. */
static void send_plaintext(const struct script *script, bool in_fragments)
{
    uint8_t type = read_u8(script->input);
    size_t zeros = read_u16(script->input);
    struct bytes start = take_part(script->input);
    struct span content = exact_memory(start, MIN(start.size + zeros, (size_t)RECORD_BODY_MAX));
    struct span record = encrypt_record(script, script->detail & 1, type, span_bytes(content));
    if (in_fragments)
        inject_fragments(script, span_bytes(record));
    else
        inject(script, span_bytes(record));
    free(record.data);
    free(content.data);
}

static void plan_damage(struct script *script)
{
    struct damage *damage = &script->damages[script->direction];
    damage->after = script->detail;
    damage->offset = read_u16(script->input);
    damage->mask = take_part(script->input);
}

/* No script is long enough to run out of numbers this way. */
static void skip_numbers(const struct script *script)
{
    struct stack stack = borrow_keys(script);
    if (stack.depth > 0)
        stack.sessions[0]->next_sequence += UINT64_C(1) << script->detail;
}

static void send_packets(const struct script *script)
{
    const size_t least = 24;
    script->world->streams[script->direction].size =
        least + read_u16(script->input) % (TUNNEL_MTU_MAX - least + 1);
    stream_send(script->world, script->direction, 1 + script->detail);
}

static void disturb_link(const struct script *script)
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

static void play_step(struct script *script)
{
    enum step step = read_u8(script->input) % STEP_COUNT;
    uint8_t choices = read_u8(script->input);
    script->direction = choices & 1;
    script->link = choices >> 1 & 3;
    script->detail = choices >> 3;
    if (step == ENCRYPT || step == ENCRYPT_IN_FRAGMENTS)
        send_plaintext(script, step == ENCRYPT_IN_FRAGMENTS);
    else if (step == FORGE)
        inject(script, take_part(script->input));
    else if (step == DAMAGE)
        plan_damage(script);
    else if (step == SKIP_NUMBERS)
        skip_numbers(script);
    else if (step == STREAM)
        send_packets(script);
    else if (step == DISTURB)
        disturb_link(script);
    else
        world_run(script->world, MILLISECOND + 2 * (usec_t)choices * choices * choices);
}

static void set_up(struct script *script)
{
    uint8_t flags = read_u8(script->input);
    struct world *world = script->world =
        world_new((struct world_options){.layers = flags & TWO_LAYERS ? 2 : 1,
                                         .suites[1] = "ECDHE-PSK-CAMELLIA256-SHA384",
                                         .rekey_interval = flags & REKEYS_OFTEN ? 30 * SECOND : 0});
    world->links[WIFI].present = world->links[CELL].present = flags & THREE_LINKS;
    world->test_data = script;
    world->tap = do_damage;
    world->stray = ignore_stray;
    world->client_end.io.deliver = world->server_end.io.deliver = deliver;
}

static void play(struct script *script)
{
    usec_t end = script->world->now + SCRIPT_TIME_MAX;
    for (size_t i = 0; i < STEPS_MAX && script->input->left > 0 && script->world->now < end; i++)
        play_step(script);
    world_run(script->world, SECOND / 2);
}

/* The script begins before the first hello. */
bool fuzz_handshake(struct reader *input)
{
    struct script script = {.input = input};
    set_up(&script);
    play(&script);
    bool up = world_client_view(script.world).state == PEER_UP;
    world_free(script.world);
    return up;
}

/* The script begins once the tunnel is up. */
bool fuzz_connection(struct reader *input)
{
    struct script script = {.input = input};
    set_up(&script);
    ck_assert(world_await_up(script.world, SECOND));
    play(&script);
    world_free(script.world);
    return script.delivered > 0;
}
