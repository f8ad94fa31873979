/* One layer that holds is enough: whoever has the keys of all others can neither read nor forge.
 *
 * Each test also does the same with all the keys, in the same world, and must then succeed. */
#include "eavesdropper.h"

#include "dtlsvpn/tunnel/message.h"

enum { SMALL_PACKET = 100, LARGE_PACKET = 2000, FORGERY_MAX = 1024 };

/* What a forger can put in the place of one layer. */
enum wrapping {
    WRAP_GENUINE,
    WRAP_OMITTED,
    WRAP_IN_CLEAR, /* a record of epoch 0 */
    WRAP_BORROWED, /* the layer's suite and randoms, with the next layer's secret */
    WRAPPING_COUNT,
};

enum cargo { CARGO_PACKET, CARGO_SETTINGS, CARGO_COUNT };

struct forgery {
    struct eavesdropper *eve;
    enum direction direction;
    size_t size;
    uint8_t bytes[FORGERY_MAX];
};

static unsigned all_layers(const struct eavesdropper *eve)
{
    return (1U << eve->world->options.layers) - 1;
}

static void run_stream(struct world *world, size_t size, usec_t duration)
{
    world_stream(world, 50 * MILLISECOND, size);
    world_run(world, duration);
}

/* Records every way in which a packet or a setting travels: whole and in fragments, sent again
 * after a handover, and after a rekey. Then learns all the keys. */
static struct eavesdropper *watch_a_tunnel(size_t layers)
{
    struct world *world =
        world_new((struct world_options){.layers = layers, .rekey_interval = 5 * SECOND});
    struct eavesdropper *eve = eavesdropper_new(world);
    world_register(world, true, (struct prefixes){&eavesdropper_route, 1});
    ck_assert(world_await_up(world, SECOND));
    world->links[WIFI].present = true;
    world_update_paths(world);
    run_stream(world, SMALL_PACKET, SECOND);
    run_stream(world, LARGE_PACKET, SECOND / 2);
    world_cut(world, CABLE, true);
    run_stream(world, SMALL_PACKET, 4 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world_server_view(world).counts.handovers, 1);
    ck_assert_uint_eq(world_server_view(world).counts.handshakes, 2);
    eavesdropper_search(eve, all_layers(eve), 0);
    return eve;
}

START_TEST(a_recording_shows_plaintext_only_with_the_keys_of_all_layers)
{
    struct eavesdropper *eve = watch_a_tunnel((size_t)_i);
    struct findings all = eavesdropper_search(eve, all_layers(eve), 0);
    ck_assert_uint_gt(all.routes[DOWN], 0);
    for (enum direction direction = UP; direction <= DOWN; direction++) {
        ck_assert_uint_gt(all.headers[direction], eve->world->streams[direction].sent);
        ck_assert_uint_eq(all.payloads[direction], all.headers[direction]);
        ck_assert_uint_gt(all.reassembled[direction], 0);
    }

    for (size_t missing = 0; missing < (size_t)_i; missing++) {
        struct findings findings = eavesdropper_search(eve, all_layers(eve) & ~(1U << missing), 0);
        for (enum direction direction = UP; direction <= DOWN; direction++) {
            ck_assert_uint_eq(findings.headers[direction], 0);
            ck_assert_uint_eq(findings.payloads[direction], 0);
            ck_assert_uint_eq(findings.routes[direction], 0);
        }
        /* It gets all that lies outside the missing layer, and its inner keys decrypt nothing. */
        for (size_t layer = 0; layer < LAYERS_MAX; layer++)
            ck_assert_uint_eq(findings.decrypted[layer],
                              layer < missing ? all.decrypted[layer] : 0);
    }
    eavesdropper_free(eve);
}
END_TEST

/* Beyond any that the ends have used, so that no forgery is refused as a mere replay. */
static uint64_t fresh_number(void)
{
    static uint64_t last = 1 << 20;
    return ++last;
}

static struct bytes forgery_bytes(const struct forgery *forgery)
{
    return (struct bytes){forgery->bytes, forgery->size};
}

static void encrypt_record(struct forgery *forgery, struct record_key *key)
{
    memmove(forgery->bytes + record_key_headroom(key), forgery->bytes, forgery->size);
    forgery->size =
        record_key_encrypt(key, CONTENT_DATA, fresh_number(), forgery->bytes, forgery->size);
    ck_assert_uint_gt(forgery->size, 0);
}

static void wrap(struct forgery *forgery, size_t layer, enum wrapping wrapping)
{
    struct eavesdropper *eve = forgery->eve;
    enum direction direction = forgery->direction;
    struct secret *secret = eavesdropper_secret(eve, layer);
    if (wrapping == WRAP_GENUINE) {
        encrypt_record(forgery, &secret->keys[direction]);
    } else if (wrapping == WRAP_IN_CLEAR) {
        struct record_header header = {CONTENT_DATA, RECORD_VERSION, 0, fresh_number(), {0}};
        struct writer writer = writer_of(forgery->bytes, RECORD_HEADER_SIZE);
        memmove(forgery->bytes + RECORD_HEADER_SIZE, forgery->bytes, forgery->size);
        record_write_header(&writer, &header, forgery->size);
        forgery->size += RECORD_HEADER_SIZE;
    } else if (wrapping == WRAP_BORROWED) {
        const struct secret *next =
            eavesdropper_secret(eve, (layer + 1) % eve->world->options.layers);
        struct key_source source = secret->source;
        memcpy(source.master_secret, next->source.master_secret, sizeof source.master_secret);
        struct record_key key;
        ck_assert(record_key_init(&key, &source, sender_of(direction), &secret->cids[direction]));
        key.epoch = secret->keys[direction].epoch;
        encrypt_record(forgery, &key);
        record_key_wipe(&key);
    }
}

static void set_message(struct forgery *forgery, const struct message *message)
{
    uint8_t memory[FORGERY_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    message_write(&writer, message);
    memcpy(forgery->bytes, memory, writer.size);
    forgery->size = writer.size;
}

/* A packet that the world has not seen; new settings for the client; a request for the server. */
static struct forgery forge(struct eavesdropper *eve, enum direction direction, enum cargo cargo)
{
    struct forgery forgery = {.eve = eve, .direction = direction};
    struct message message = {.type = MESSAGE_SETTINGS_WANTED,
                              .chunk.generation = (uint32_t)fresh_number()};
    if (cargo == CARGO_PACKET) {
        uint32_t number = eve->world->streams[direction].sent++;
        forgery.size = stream_packet(forgery.bytes, direction, number, SMALL_PACKET).size;
        return forgery;
    }
    uint8_t encoded[SETTINGS_CHUNK_MAX];
    if (direction == DOWN) {
        struct writer writer = writer_of(encoded, sizeof encoded);
        settings_write(&writer, &eve->world->settings);
        message.type = MESSAGE_SETTINGS;
        message.chunk.total = (uint16_t)writer.size;
        message.chunk.data = writer_bytes(&writer);
    }
    set_message(&forgery, &message);
    return forgery;
}

static void make_fragment(struct forgery *forgery, enum wrapping wrapping)
{
    struct fragment fragment = {(uint32_t)fresh_number(), (uint16_t)forgery->size, 0,
                                forgery_bytes(forgery)};
    set_message(forgery, &(struct message){.type = MESSAGE_FRAGMENT, .fragment = fragment});
    wrap(forgery, 0, wrapping);
}

static uint64_t count_drops(const struct world *world)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < DROP_REASON_COUNT; i++)
        sum += world->client_end.drops.count[i] + world->server_end.drops.count[i];
    return sum;
}

static uint64_t count_effects(const struct world *world)
{
    return world->streams[UP].delivered + world->streams[DOWN].delivered + world->configurations;
}

/* Sends it on the active path. It is either counted as a drop, or has its effect: a packet is
 * delivered, settings are applied, or a request is answered with them. */
static bool is_accepted(const struct forgery *forgery)
{
    struct eavesdropper *eve = forgery->eve;
    struct world *world = eve->world;
    size_t recorded = eve->count;
    uint64_t drops = count_drops(world);
    uint64_t effects = count_effects(world);
    struct endpoint client = active_path(world_server_view(world)).flow.remote;
    if (forgery->direction == UP)
        world_inject(world, &client, forgery_bytes(forgery));
    else
        world_inject_down(world, world_active_link(world), forgery_bytes(forgery));

    bool accepted = count_effects(world) > effects ||
                    eavesdropper_search(eve, all_layers(eve), recorded).routes[DOWN] > 0;
    ck_assert(accepted != (count_drops(world) > drops));
    return accepted;
}

/* `plan` has a digit for each layer's wrapping, the outermost's lowest. */
static enum wrapping wrapping_in(unsigned plan, size_t layer)
{
    for (size_t i = 0; i < layer; i++)
        plan /= WRAPPING_COUNT;
    return plan % WRAPPING_COUNT;
}

/* Tries a packet and a settings message in both directions: as they are, and then as fragments. */
static void expect_of_plan(struct eavesdropper *eve, unsigned plan, enum wrapping of_fragments,
                           bool accepted)
{
    for (enum direction direction = UP; direction <= DOWN; direction++) {
        for (unsigned i = 0; i < 2 * CARGO_COUNT; i++) {
            struct forgery forgery = forge(eve, direction, i % CARGO_COUNT);
            for (size_t layer = eve->world->options.layers; layer-- > 0;)
                wrap(&forgery, layer, wrapping_in(plan, layer));
            if (i >= CARGO_COUNT)
                make_fragment(&forgery, of_fragments);
            ck_assert_msg(is_accepted(&forgery) == accepted, "plan %u, direction %d, case %u", plan,
                          direction, i);
        }
    }
}

START_TEST(a_packet_or_settings_can_be_forged_only_with_the_keys_of_all_layers)
{
    struct eavesdropper *eve = watch_a_tunnel((size_t)_i);
    for (size_t missing = 0; missing < (size_t)_i; missing++) {
        for (unsigned plan = 0; wrapping_in(plan, (size_t)_i) == 0; plan++)
            if (wrapping_in(plan, missing) != WRAP_GENUINE)
                expect_of_plan(eve, plan, missing == 0 ? WRAP_BORROWED : WRAP_GENUINE, false);
        expect_of_plan(eve, 0, WRAP_GENUINE, true);
    }
    eavesdropper_free(eve);
}
END_TEST

/* Takes a real packet off the wire, and strips it down to the record of the layer `missing`. */
static struct forgery intercept(struct eavesdropper *eve, enum direction direction, size_t missing)
{
    size_t index = eve->count;
    eve->intercepts = true;
    eve->world->streams[direction].size = SMALL_PACKET;
    stream_send(eve->world, direction, 1);
    ck_assert_uint_gt(eve->count, index);

    struct span rest = eve->recording[index].datagram;
    for (size_t layer = 0; layer < missing; layer++) {
        struct record_key *key = &eavesdropper_secret(eve, layer)->keys[direction];
        struct record record;
        struct plaintext plaintext;
        if (!record_read(&rest, key->cid.size, &record) ||
            !record_key_decrypt(key, &record, &plaintext))
            abort();
        rest = plaintext.content;
    }
    struct forgery forgery = {.eve = eve, .direction = direction, .size = rest.size};
    memcpy(forgery.bytes, rest.data, rest.size);
    return forgery;
}

static bool is_accepted_wrapped_anew(const struct forgery *record, size_t missing)
{
    struct forgery forgery = *record;
    for (size_t layer = missing; layer-- > 0;)
        wrap(&forgery, layer, WRAP_GENUINE);
    return is_accepted(&forgery);
}

/* From the outside in, since fresh numbers put a layer's real records out of its window. */
START_TEST(a_real_packet_can_be_neither_changed_nor_repeated_from_outside_the_missing_layer)
{
    struct eavesdropper *eve = watch_a_tunnel((size_t)_i);
    for (size_t missing = 0; missing < (size_t)_i; missing++) {
        for (enum direction direction = UP; direction <= DOWN; direction++) {
            struct forgery real = intercept(eve, direction, missing);
            for (size_t i = 0; i < real.size; i++) {
                struct forgery changed = real;
                changed.bytes[i] ^= 1;
                ck_assert_msg(!is_accepted_wrapped_anew(&changed, missing), "byte %zu", i);
            }
            ck_assert(is_accepted_wrapped_anew(&real, missing));
            ck_assert(!is_accepted_wrapped_anew(&real, missing));
        }
    }
    eavesdropper_free(eve);
}
END_TEST

void add_tests(TCase *tests)
{
    const int end = LAYERS_MAX + 1;
    tcase_add_loop_test(tests, a_recording_shows_plaintext_only_with_the_keys_of_all_layers, 2,
                        end);
    tcase_add_loop_test(tests, a_packet_or_settings_can_be_forged_only_with_the_keys_of_all_layers,
                        2, end);
    tcase_add_loop_test(
        tests, a_real_packet_can_be_neither_changed_nor_repeated_from_outside_the_missing_layer, 2,
        end);
}
