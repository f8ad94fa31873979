/* The encoding of a rotation, and a client that follows one while either end stops at any step. */
#include "suite.h"

#include "../link/prng.h"

#include "dtlsvpn/tunnel/message.h"
#include "dtlsvpn/tunnel/rotation.h"

#include <openssl/crypto.h>
#include <stdio.h>

enum { HISTORIES = 300, STEPS = 1000, LAYERS = 3 };

static const enum proof proofs[LAYERS] = {PROOF_PIN, PROOF_CERTIFICATE, PROOF_PSK};

static struct bytes hex(const char *text)
{
    static uint8_t memory[256];
    size_t size;
    ck_assert(OPENSSL_hexstr2buf_ex(memory, sizeof memory, &size, text, ' '));
    return (struct bytes){memory, size};
}

START_TEST(a_rotation_has_its_documented_bytes)
{
    struct rotation rotation = {.id = 0x01020304, .next.location = {{{"a.b", 443}}, 1, 80}}, read;
    rotation.current.keys[1].bytes[31] = 9;
    struct bytes expected =
        hex("08 0004 01020304 "
            "09 0022 00 01 00000000000000000000000000000000 00000000000000000000000000000009 "
            "0a 0007 01 01bb 03 612e62 0b 0003 01 0050");
    uint8_t memory[ROTATION_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    rotation_write(&writer, &rotation);
    ck_assert_uint_eq(writer.size, expected.size);
    ck_assert_mem_eq(memory, expected.data, expected.size);
    bool present;
    ck_assert(rotation_read(expected, &read, &present) && present);
    ck_assert(rotation_equal(&read, &rotation));
    ck_assert(rotation_read(hex("01 0002 0578"), &read, &present) && !present);
}
END_TEST

static const char *const malformed[] = {
    "0a 0004 01 01bb 00",          /* no host */
    "0a 0007 01 0000 03 612e62",   /* no port */
    "0a 0007 02 01bb 03 612e62",   /* no such stage */
    "0a 0008 01 01bb 04 610d0a62", /* a line of its own in a proxy's request */
    "0a 0007 01 01bb 03 610062",   /* a zero byte */
    "0a 0006 01 01bb 02 2d61",     /* like an option */
    "09 0003 00 04 00",
    "08 0002 0000",
    "0b 0009 01",
};

START_TEST(a_malformed_rotation_is_refused)
{
    struct rotation rotation;
    bool present;
    ck_assert(!rotation_read(hex(malformed[_i]), &rotation, &present));
}
END_TEST

START_TEST(the_largest_rotation_fits_and_one_more_endpoint_is_refused)
{
    struct rotation rotation, read;
    memset(&rotation, 'a', sizeof rotation);
    struct location *locations[] = {&rotation.current.location, &rotation.next.location};
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        locations[i]->count = ENDPOINTS_MAX;
        for (size_t j = 0; j < ENDPOINTS_MAX; j++)
            locations[i]->endpoints[j].host[HOST_NAME_LENGTH_MAX] = '\0';
    }
    uint8_t memory[ROTATION_SIZE_MAX + 16];
    struct writer writer = writer_of(memory, sizeof memory);
    rotation_write(&writer, &rotation);
    bool present;
    ck_assert_uint_le(writer.size, ROTATION_SIZE_MAX);
    ck_assert(rotation_read(writer_bytes(&writer), &read, &present));
    ck_assert(rotation_equal(&read, &rotation));
    field_write(&writer, 10, hex("01 01bb 01 61"));
    ck_assert(!rotation_read(writer_bytes(&writer), &read, &present));
}
END_TEST

struct pair {
    uint32_t serial;
    struct rotation server;
    uint32_t receipt;
    struct rotation_stage profile;
    struct rotation learned, stored;
    bool connected;
    struct rotation_evidence connection;
    struct location connected_at;
    unsigned finished;
};

static void make_keys(struct pair *pair, struct rotation_stage *stage)
{
    for (size_t layer = 0; layer < LAYERS; layer++)
        snprintf((char *)stage->keys[layer].bytes, sizeof(struct pin), "key %u", ++pair->serial);
}

static struct location make_location(struct pair *pair)
{
    struct location location = {.count = 1, .endpoints[0].port = 4433};
    snprintf(location.endpoints[0].host, sizeof location.endpoints[0].host, "host%u",
             ++pair->serial);
    return location;
}

/* As layered_handshake.c decides. */
static bool accepts(const struct pair *pair, size_t layer, const struct pin *key)
{
    const struct pin *current = &pair->learned.current.keys[layer];
    const struct pin *next = &pair->learned.next.keys[layer];
    return !rotation_has_retired(&pair->learned, key) &&
           (proofs[layer] == PROOF_CERTIFICATE || (pin_is_set(next) && pin_equal(key, next)) ||
            pin_equal(key, pin_is_set(current) ? current : &pair->profile.keys[layer]));
}

static void shake_hands(struct pair *pair)
{
    const struct rotation_stage *server = &pair->server.current;
    ck_assert(location_equal(&server->location, &pair->learned.current.location) ||
              location_equal(&server->location, &pair->learned.next.location));
    struct rotation_evidence shown = {.layer_count = LAYERS};
    for (size_t layer = 0; layer < LAYERS; layer++) {
        ck_assert(accepts(pair, layer, &server->keys[layer]));
        shown.proofs[layer] = proofs[layer];
        shown.keys[layer] = server->keys[layer];
    }
    rotation_follow_handshake(&pair->learned, &shown);
    for (size_t layer = 0; layer < LAYERS; layer++) {
        const struct pin *former = &pair->connection.keys[layer];
        ck_assert(pin_equal(former, &shown.keys[layer]) || !accepts(pair, layer, former));
    }
    pair->connection = shown;
    pair->connected_at = server->location;
    pair->connected = true;
}

static void hear(struct pair *pair)
{
    pair->connection.at_next_location =
        location_equal(&pair->connected_at, &pair->learned.next.location);
    bool changed = rotation_follow_announcement(&pair->learned, &pair->server, &pair->connection);
    ck_assert(changed == (memcmp(pair->connection.keys, pair->server.current.keys,
                                 sizeof pair->connection.keys) != 0));
}

static void end_rotation(struct pair *pair, bool finish)
{
    struct rotation *server = &pair->server;
    if (finish && rotation_has_keys(&server->next))
        memcpy(server->current.keys, server->next.keys, sizeof server->current.keys);
    if (finish && server->next.location.count > 0) {
        server->current.location = server->next.location;
        pair->connected = false; /* it has gone from the old one */
    }
    pair->finished += finish;
    *server = (struct rotation){.current = server->current};
}

enum step {
    ROTATE,
    MOVE,
    FINISH,
    CANCEL,
    CONNECT,
    HEAR,
    STORE,
    TELL,
    CRASH,
    DISCONNECT,
    STEP_KINDS
};

static void take_step(struct pair *pair, enum step step)
{
    struct rotation *server = &pair->server;
    if (step == ROTATE && !rotation_has_keys(&server->next)) {
        make_keys(pair, &server->next);
        server->id = pair->serial;
    } else if (step == MOVE && server->id == 0) {
        server->next.location = make_location(pair);
        server->id = pair->serial;
    } else if (step == CANCEL ||
               (step == FINISH && server->id != 0 && pair->receipt == server->id)) {
        end_rotation(pair, step == FINISH);
    } else if (step == CONNECT) {
        shake_hands(pair);
    } else if (step == HEAR && pair->connected) {
        hear(pair);
    } else if (step == STORE) {
        pair->stored = pair->learned;
    } else if (step == TELL && pair->connected) {
        pair->receipt = pair->stored.id;
    } else if (step == CRASH || step == DISCONNECT) {
        pair->learned = step == CRASH ? pair->stored : pair->learned;
        pair->connected = false;
    }
}

START_TEST(whenever_an_end_stops_the_two_connect_again_and_an_old_key_is_never_taken)
{
    unsigned finished = 0;
    for (uint64_t seed = 0; seed < HISTORIES; seed++) {
        struct pair pair = {0};
        make_keys(&pair, &pair.profile);
        pair.profile.keys[LAYERS - 1] = (struct pin){0}; /* no salt yet */
        pair.profile.location = pair.learned.current.location = make_location(&pair);
        pair.server.current = pair.profile;
        pair.stored = pair.learned;
        memcpy(pair.connection.keys, pair.profile.keys, sizeof pair.connection.keys);
        uint64_t random = seed;
        for (size_t i = 0; i < STEPS; i++) {
            enum step step = (enum step)(prng_next(&random) % STEP_KINDS);
            if (step != CANCEL || prng_next(&random) % 4 == 0)
                take_step(&pair, step);
        }
        shake_hands(&pair);
        finished += pair.finished;
    }
    ck_assert_uint_gt(finished, HISTORIES);
}
END_TEST

START_TEST(an_announcement_that_was_held_up_does_not_bring_an_old_key_back)
{
    struct pair pair = {0};
    make_keys(&pair, &pair.profile);
    pair.profile.location = pair.learned.current.location = make_location(&pair);
    pair.server.current = pair.profile;
    memcpy(pair.connection.keys, pair.profile.keys, sizeof pair.connection.keys);
    static const enum step steps[] = {ROTATE, CONNECT, HEAR, STORE, TELL};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        take_step(&pair, steps[i]);
    struct rotation old = pair.server;
    take_step(&pair, FINISH);
    take_step(&pair, CONNECT);
    rotation_follow_announcement(&pair.learned, &old, &pair.connection);
    for (size_t layer = 0; layer < LAYERS; layer++)
        ck_assert(!accepts(&pair, layer, &old.current.keys[layer]));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_rotation_has_its_documented_bytes);
    tcase_add_loop_test(tests, a_malformed_rotation_is_refused, 0, COUNT_OF(malformed));
    tcase_add_test(tests, the_largest_rotation_fits_and_one_more_endpoint_is_refused);
    tcase_add_test(tests,
                   whenever_an_end_stops_the_two_connect_again_and_an_old_key_is_never_taken);
    tcase_add_test(tests, an_announcement_that_was_held_up_does_not_bring_an_old_key_back);
}
