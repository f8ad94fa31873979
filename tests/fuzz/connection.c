/* Targets for a real client and server. The script encrypts any plaintext under either end's keys,
 * forges and damages datagrams, changes the links and lets time pass. */
#include "script.h"

#include "dtlsvpn/tunnel/layer_stack.h"

struct damaging_script {
    struct script script;
    struct damage {
        uint8_t after; /* so many datagrams */
        uint16_t offset;
        struct bytes mask; /* empty once it is done */
    } damages[2];
};

static struct damage *damage_of(const struct world *world, enum direction direction)
{
    return &((struct damaging_script *)world->test_data)->damages[direction];
}

static bool do_damage(struct world *world, size_t link, enum direction direction,
                      struct bytes datagram)
{
    (void)link;
    struct damage *damage = damage_of(world, direction);
    if (damage->mask.size == 0 || damage->after-- > 0)
        return true;
    for (size_t i = 0; i < damage->mask.size; i++)
        ((uint8_t *)datagram.data)[(damage->offset + i) % datagram.size] ^= damage->mask.data[i];
    damage->mask.size = 0;
    return true;
}

static void plan_damage(struct script *script)
{
    struct damage *damage = damage_of(script->world, script->direction);
    damage->after = script->detail;
    damage->offset = read_u16(script->input);
    damage->mask = take_part(script->input);
}

/* A type, a count of zeros to append, and content. */
static void send_plaintext(const struct script *script, bool in_fragments)
{
    uint8_t type = read_u8(script->input);
    size_t zeros = read_u16(script->input);
    struct bytes start = take_part(script->input);
    struct stack *stack = script_keys(script);
    if (!stack)
        return;
    struct number_space *space = &stack->spaces.first;
    struct span content = exact_memory(start, MIN(start.size + zeros, (size_t)RECORD_BODY_MAX));
    struct span record =
        script_encrypt(script, space, script->detail & 1, type, span_bytes(content));
    if (in_fragments)
        script_inject_fragments(script, space, span_bytes(record));
    else
        script_inject(script, span_bytes(record));
    free(record.data);
    free(content.data);
}

static void send_whole(struct script *script)
{
    send_plaintext(script, false);
}

static void send_in_fragments(struct script *script)
{
    send_plaintext(script, true);
}

static void forge(struct script *script)
{
    script_inject(script, take_part(script->input));
}

static script_step *const steps[] = {send_whole,          send_in_fragments,   forge,
                                     plan_damage,         script_skip_numbers, script_send_packets,
                                     script_disturb_link, script_pause};

/* The script begins before the first hello. */
bool fuzz_handshake(struct reader *input)
{
    struct damaging_script state = {.script.input = input};
    struct script *script = &state.script;
    script_set_up(script);
    script->world->tap = do_damage;
    script_play(script, steps, COUNT_OF(steps));
    bool up = world_client_view(script->world).state == PEER_UP;
    world_free(script->world);
    return up;
}

/* The script begins once the tunnel is up. */
bool fuzz_connection(struct reader *input)
{
    struct damaging_script state = {.script.input = input};
    struct script *script = &state.script;
    script_set_up(script);
    script->world->tap = do_damage;
    ck_assert(world_await_up(script->world, SECOND));
    script_play(script, steps, COUNT_OF(steps));
    world_free(script->world);
    return script->delivered > 0;
}
