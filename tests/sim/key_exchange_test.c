/* The key exchange against a party in the middle that has no keys, and against loss.
 * key_schedule_test.c gives that party keys, and ml_kem_test.sh runs both with ML-KEM. */
#include "eavesdropper.h"
#include "handshake_pair.h"

#include "dtlsvpn/dtls/hello.h"

enum {
    MESSAGE_HEADER_SIZE = 12,
    MESSAGE_NUMBER_OFFSET = RECORD_HEADER_SIZE + 5, /* its low byte */
    BODY_OFFSET = RECORD_HEADER_SIZE + MESSAGE_HEADER_SIZE,
};
enum { CERTIFICATE_REQUEST = 13, SERVER_HELLO_DONE = 14 };

static const struct pair_options with_secret = {.secrets = {1, 1}};

/* Whether the client has written a stretch of its certificate in clear, or its instance. */
static bool has_named_itself(const struct pair *pair)
{
    enum { STRETCH = 8 };
    struct span sent = pair->ends[UP].sent;
    uint64_t instance = htobe64(pair->instance);
    bool found = memmem(sent.data, sent.size, &instance, sizeof instance);
    uint8_t *der = NULL;
    int size = i2d_X509(party_identity(pair->options.client)->certificate, &der);
    quick_assert(size > STRETCH);
    for (int i = 0; i + STRETCH <= size; i++)
        found = found || memmem(sent.data, sent.size, der + i, STRETCH);
    OPENSSL_free(der);
    return found;
}

/* Between two connections */

enum trick {
    TRICK_STRIP,
    TRICK_SWAP,
    TRICK_REPLAY_BEFORE, /* the other connection's record, ahead of the real one */
    TRICK_REPLAY_AFTER,
    TRICK_RELAY, /* this record and all later ones, in both directions, go to the other's end */
    TRICK_COUNT
};

static void swap_from(struct records *a, struct records *b, size_t first)
{
    static struct records kept;
    kept = *a;
    a->count = MIN(a->count, first);
    for (size_t i = first; i < b->count; i++)
        records_insert(a, a->count, &b->each[i]);
    b->count = MIN(b->count, first);
    for (size_t i = first; i < kept.count; i++)
        records_insert(b, b->count, &kept.each[i]);
}

static void relay_from(struct pair *pairs[2], enum direction direction, size_t first)
{
    for (size_t i = 0; i < FLIGHT_END; i++, first = 0, direction = opposite(direction)) {
        swap_from(&pairs[0]->ends[direction].unsent, &pairs[1]->ends[direction].unsent, first);
        pair_carry(pairs[0], direction);
        pair_carry(pairs[1], direction);
    }
}

static void play_trick(struct pair *pairs[2], enum trick trick, enum direction direction,
                       size_t index)
{
    struct records *own = &pairs[0]->ends[direction].unsent;
    struct records *other = &pairs[1]->ends[direction].unsent;
    struct capture theirs = other->each[index];
    if (trick == TRICK_STRIP) {
        records_remove(own, index);
    } else if (trick == TRICK_SWAP) {
        other->each[index] = own->each[index];
        own->each[index] = theirs;
    } else if (trick == TRICK_RELAY) {
        relay_from(pairs, direction, index);
    } else {
        records_insert(own, index + (trick == TRICK_REPLAY_AFTER), &theirs);
    }
    pair_finish(pairs[0]);
    pair_finish(pairs[1]);
}

static bool have_same_secret(const struct key_source *a, const struct key_source *b)
{
    return memcmp(a->master_secret, b->master_secret, sizeof a->master_secret) == 0;
}

/* The ends that are done have the strongest keys, and one true partner each. A relay of everything
 * from the first hello on is only another route. Returns how many clients are done. */
static size_t expect_no_gain(struct pair *pairs[2])
{
    size_t done = 0;
    for (size_t i = 0; i < 2; i++) {
        const struct pair_end *client = &pairs[i]->ends[UP], *server = &pairs[i]->ends[DOWN];
        size_t clients = 0, servers = 0;
        for (size_t k = 0; k < 2; k++) {
            const struct pair_end *each = &pairs[k]->ends[DOWN];
            servers += each->session && have_same_secret(&each->traffic, &client->traffic);
            struct pin pin = party_pin(pairs[k]->options.client);
            clients += server->session &&
                       have_same_secret(&server->secret, &pairs[k]->ends[UP].secret) &&
                       pin_equal(&server->session->peer, &pin) &&
                       server->session->features.instance == pairs[k]->instance;
        }
        quick_assert(!client->session ||
                     (servers == 1 && client->session->post_quantum == strongest()));
        quick_assert(!server->session ||
                     (clients == 1 && server->session->post_quantum == strongest()));
        quick_assert(!has_named_itself(pairs[i]));
        done += client->session != NULL;
    }
    return done;
}

static bool differ(const struct capture *a, const struct capture *b)
{
    return a->size != b->size || memcmp(a->bytes, b->bytes, a->size) != 0;
}

/* False if the flight has no such record. */
static bool try_trick(enum party second, enum trick trick, enum flight_name flight, size_t index)
{
    enum direction direction = direction_of(flight);
    struct pair *pairs[2] = {pair_new(with_secret, flight),
                             pair_new((struct pair_options){second, .secrets = {1, 1}}, flight)};
    struct records *own = &pairs[0]->ends[direction].unsent;
    struct records *other = &pairs[1]->ends[direction].unsent;
    bool exists = index < MIN(own->count, other->count);
    if (exists) {
        bool is_protected = record_in(&own->each[index], direction).header.epoch > EPOCH_CLEAR;
        /* The first hello only fetches a cookie. */
        bool matters =
            flight > FLIGHT_CLIENT_HELLO && differ(&own->each[index], &other->each[index]);
        play_trick(pairs, trick, direction, index);
        size_t done = expect_no_gain(pairs);
        if (trick == TRICK_STRIP)
            ck_assert(done == 1 && !pairs[0]->ends[UP].session);
        else if (trick == TRICK_REPLAY_AFTER || (trick == TRICK_REPLAY_BEFORE && is_protected))
            ck_assert_msg(done == 2, "flight %d, record %zu", flight, index);
        else if (trick == TRICK_RELAY)
            ck_assert_uint_eq(done, flight <= FLIGHT_CLIENT_HELLO ? 2 : 0);
        else if (matters)
            ck_assert_msg(!pairs[0]->ends[UP].session, "flight %d, record %zu", flight, index);
    }
    pair_free(pairs[0]);
    pair_free(pairs[1]);
    return exists;
}

START_TEST(no_record_can_be_stripped_swapped_replayed_or_relayed_for_gain)
{
    static const size_t least[FLIGHT_END] = {1, 1, 1, 4, 4, 3};
    for (enum flight_name flight = FLIGHT_FIRST_HELLO; flight < FLIGHT_END; flight++) {
        size_t index = 0;
        while (try_trick(_i % 2 ? BOB : ALICE, (enum trick)(_i / 2), flight, index))
            index++;
        ck_assert_uint_ge(index, least[flight]);
    }
}
END_TEST

START_TEST(a_whole_recorded_connection_cannot_be_replayed_to_either_end)
{
    enum direction direction = (enum direction)_i;
    struct pair *old = pair_new(with_secret, FLIGHT_FIRST_HELLO);
    struct pair *fresh = pair_new(with_secret, FLIGHT_FIRST_HELLO);
    for (enum flight_name flight = FLIGHT_FIRST_HELLO; flight < FLIGHT_END; flight++) {
        if (direction_of(flight) == direction) {
            fresh->ends[direction].unsent = old->ends[direction].unsent;
            pair_carry(fresh, direction);
        }
        pair_carry(old, direction_of(flight));
    }
    ck_assert(pair_agrees(old));
    ck_assert(!fresh->ends[opposite(direction)].session);
    ck_assert(!has_named_itself(fresh));
    pair_free(old);
    pair_free(fresh);
}
END_TEST

/* Forged messages in clear */

static void shorten(uint8_t *field_end, size_t by)
{
    size_t length = (size_t)field_end[-2] << 8 | field_end[-1];
    write_number(&(struct writer){field_end - 2, .capacity = 2}, length - by, 2);
}

/* Version 0 strips the tunnel's extension. */
static void set_version(struct pair *pair, enum direction direction, unsigned version)
{
    struct capture *capture = &pair->ends[direction].unsent.each[0];
    struct record record = record_in(capture, direction);
    struct hello hello;
    ck_assert(hello_read(&record, direction == UP ? HANDSHAKE_CLIENT_HELLO : HANDSHAKE_SERVER_HELLO,
                         &hello) &&
              hello.complete);
    struct reader reader = reader_of(hello.extensions);
    while (read_u16(&reader) != EXTENSION_TUNNEL && !reader.failed)
        read_vector(&reader, 2);
    struct bytes body = read_vector(&reader, 2);
    ck_assert(!reader.failed);
    uint8_t *start = capture->bytes + (body.data - capture->bytes);
    *start = (uint8_t)version;
    if (version > 0)
        return;
    size_t size = 4 + body.size;
    memmove(start - 4, reader.next, reader.left);
    capture->size -= size;
    shorten(capture->bytes + RECORD_HEADER_SIZE, size);
    shorten(capture->bytes + RECORD_HEADER_SIZE + 4, size);
    shorten(capture->bytes + BODY_OFFSET, size);
    shorten(capture->bytes + (hello.extensions.data - capture->bytes), size);
}

static struct capture message_in_clear(uint8_t type, uint8_t number, struct bytes body)
{
    struct capture capture;
    struct writer writer = writer_of(capture.bytes, sizeof capture.bytes);
    struct record_header header = {CONTENT_HANDSHAKE, RECORD_VERSION, .sequence = 20U + number};
    record_write_header(&writer, &header, MESSAGE_HEADER_SIZE + body.size);
    write_number(&writer, type, 1);
    write_number(&writer, body.size, 3);
    write_number(&writer, number, 2);
    write_number(&writer, 0, 3);
    write_vector(&writer, body, 3);
    capture.size = writer.size;
    return capture;
}

/* With `then_fail`, one more message waits at the client, which fails on it in the very step in
 * which it has written its reply. */
static void ask_for_certificate(struct pair *pair, bool then_fail)
{
    static const uint8_t ecdsa_with_sha256[] = {1, 64, 0, 2, 4, 3, 0, 0};
    const struct bytes request = {ecdsa_with_sha256, sizeof ecdsa_with_sha256},
                       empty = {request.data, 0};
    struct records *flight = &pair->ends[DOWN].unsent;
    const struct capture *last = &flight->each[--flight->count];
    ck_assert_uint_eq(last->bytes[RECORD_HEADER_SIZE], SERVER_HELLO_DONE);
    uint8_t number = last->bytes[MESSAGE_NUMBER_OFFSET];
    const struct capture forged[] = {
        message_in_clear(SERVER_HELLO_DONE, (uint8_t)(number + 2), empty),
        message_in_clear(CERTIFICATE_REQUEST, number, request),
        message_in_clear(SERVER_HELLO_DONE, (uint8_t)(number + 1), empty)};
    for (size_t i = !then_fail; i < COUNT_OF(forged); i++)
        records_insert(flight, flight->count, &forged[i]);
}

static void expect_nobody_done(struct pair *pair, bool named)
{
    pair_finish(pair);
    ck_assert(!pair->ends[UP].session && !pair->ends[DOWN].session);
    ck_assert_int_eq(has_named_itself(pair), named);
    pair_free(pair);
}

/* Either a secret or the profile's word is enough to refuse an old server. */
static const struct pair_options wary[] = {{.secrets = {1, 1}, .allows_old_server = true},
                                           {.allows_old_server = false}};

START_TEST(a_lower_version_or_none_in_either_hello_ends_the_handshake_and_names_nobody)
{
    for (unsigned version = 0; version < TUNNEL_VERSION_KEY_EXCHANGE; version++) {
        for (enum flight_name flight = FLIGHT_CLIENT_HELLO; flight <= FLIGHT_SERVER_HELLO;
             flight++) {
            struct pair *pair = pair_new(wary[_i], flight);
            set_version(pair, direction_of(flight), version);
            pair_finish(pair);
            ck_assert_ptr_nonnull(strstr(pair_failure(pair, UP), "older dtlsvpn"));
            expect_nobody_done(pair, false);
        }
    }
}
END_TEST

START_TEST(a_version_that_is_lowered_for_the_server_alone_ends_the_handshake_and_names_nobody)
{
    struct pair *pair =
        pair_new((struct pair_options){.allows_old_server = true}, FLIGHT_CLIENT_HELLO);
    set_version(pair, UP, (unsigned)_i);
    pair_carry(pair, UP);
    set_version(pair, DOWN, TUNNEL_VERSION_KEY_EXCHANGE);
    expect_nobody_done(pair, false);
}
END_TEST

START_TEST(a_forged_request_gets_no_certificate_whatever_the_version)
{
    for (unsigned version = 0; version <= TUNNEL_VERSION_KEY_EXCHANGE; version++) {
        struct pair *pair = pair_new(wary[_i % 2], FLIGHT_SERVER_HELLO);
        set_version(pair, DOWN, version);
        ask_for_certificate(pair, _i / 2);
        expect_nobody_done(pair, false);
    }
}
END_TEST

/* This is the price of working with a released server. It also shows that the forgery is sound. */
START_TEST(a_profile_for_an_old_server_can_be_made_to_show_its_certificate_but_not_to_connect)
{
    for (unsigned version = 0; version <= TUNNEL_VERSION_KEY_EXCHANGE; version++) {
        struct pair *pair =
            pair_new((struct pair_options){.allows_old_server = true}, FLIGHT_SERVER_HELLO);
        set_version(pair, DOWN, version);
        ask_for_certificate(pair, false);
        expect_nobody_done(pair, version < TUNNEL_VERSION_PATHS);
    }
}
END_TEST

/* Loss and order */

START_TEST(one_retransmission_makes_up_for_any_lost_record)
{
    enum flight_name flight = (enum flight_name)_i;
    for (size_t index = 0, count = 1; index < count; index++) {
        struct pair *pair = pair_new(with_secret, flight);
        struct records *unsent = &pair->ends[direction_of(flight)].unsent;
        count = unsent->count;
        records_remove(unsent, MIN(index, count - 1));
        pair_finish(pair);
        ck_assert(!pair->ends[UP].session);
        pair_retransmit(pair, flight == FLIGHT_SERVER_HELLO ? DOWN : UP);
        pair_finish(pair);
        ck_assert_msg(pair_agrees(pair), "record %zu", index);
        pair_free(pair);
    }
}
END_TEST

START_TEST(the_protected_records_of_a_flight_may_come_first_in_any_order_and_twice)
{
    enum flight_name flight = (enum flight_name)_i;
    enum direction direction = direction_of(flight);
    for (size_t turn = 0; turn < 8; turn++) {
        struct pair *pair = pair_new(with_secret, flight);
        struct records *unsent = &pair->ends[direction].unsent;
        size_t first = 0;
        while (record_in(&unsent->each[first], direction).header.epoch == EPOCH_CLEAR)
            first++;
        size_t count = unsent->count - first;
        for (size_t i = 0; i < count; i++) {
            struct capture copy = unsent->each[unsent->count - 1 - (turn + i) % count];
            records_insert(unsent, turn % 2 ? i : first + i, &copy);
        }
        pair_finish(pair);
        ck_assert(pair_agrees(pair));
        pair_free(pair);
    }
}
END_TEST

START_TEST(a_server_that_has_the_finished_but_no_offer_never_gets_done)
{
    struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
    for (size_t i = 0; i < 3; i++) {
        pair_take_message(pair, UP);
        pair_carry(pair, UP);
        pair_retransmit(pair, DOWN);
        pair_carry(pair, DOWN);
        ck_assert(!pair->ends[UP].session && !pair->ends[DOWN].session);
        pair_retransmit(pair, UP);
    }
    pair_finish(pair);
    ck_assert(pair_agrees(pair));
    pair_free(pair);
}
END_TEST

/* Policies and secrets */

enum { REFUSED = -1 };

static int expected_protection(const struct pair_options *options)
{
    const enum post_quantum_policy *policies = options->policies;
    bool off = policies[UP] == POST_QUANTUM_OFF || policies[DOWN] == POST_QUANTUM_OFF;
    bool required =
        policies[UP] == POST_QUANTUM_REQUIRED || policies[DOWN] == POST_QUANTUM_REQUIRED;
    if (options->plain_handshake)
        return required ? REFUSED : POST_QUANTUM_NONE;
    if ((options->secrets[UP] && options->secrets[UP] != options->secrets[DOWN]) ||
        (off && required))
        return REFUSED;
    if (off)
        return POST_QUANTUM_NONE;
    if (can_test_ml_kem())
        return POST_QUANTUM_ML_KEM;
    return options->secrets[UP] ? POST_QUANTUM_PSK : POST_QUANTUM_NONE;
}

static void expect_outcome(struct pair_options options)
{
    struct pair *pair = pair_new(options, FLIGHT_END);
    int expected = expected_protection(&options);
    if (expected == REFUSED) {
        ck_assert(!pair->ends[UP].session && *pair_failure(pair, UP));
        ck_assert_ptr_nonnull(strstr(pair_failure(pair, DOWN), "post-quantum"));
    } else {
        ck_assert(pair_agrees(pair));
        ck_assert_int_eq(pair->ends[UP].session->post_quantum, expected);
        ck_assert_uint_eq(pair->ends[UP].session->sending.epoch,
                          options.plain_handshake ? EPOCH_HANDSHAKE : EPOCH_TRAFFIC);
    }
    ck_assert_int_eq(has_named_itself(pair), options.plain_handshake);
    pair_free(pair);
}

START_TEST(each_mix_of_policies_and_secrets_gives_the_strongest_keys_or_a_refusal)
{
    static const enum post_quantum_policy policies[] = {POST_QUANTUM_AUTO, POST_QUANTUM_OFF,
                                                        POST_QUANTUM_REQUIRED};
    static const uint8_t secrets[][2] = {{0, 0}, {1, 1}, {1, 0}, {0, 1}, {1, 2}};
    size_t count = can_test_ml_kem() ? 3 : 2; /* an end cannot require what it lacks */
    for (size_t server = 0; server < count; server++) {
        expect_outcome((struct pair_options){
            .policies[DOWN] = policies[server], .secrets[DOWN] = 1, .plain_handshake = true});
        for (size_t client = 0; client < count; client++)
            for (size_t i = 0; i < COUNT_OF(secrets); i++)
                expect_outcome(
                    (struct pair_options){.policies = {policies[client], policies[server]},
                                          .secrets = {secrets[i][UP], secrets[i][DOWN]}});
    }
}
END_TEST

/* A whole tunnel */

static usec_t time_to_connect(struct world_options options)
{
    struct world *world = world_new(options);
    world->links[CABLE].delay = 20 * MILLISECOND;
    ck_assert(world_await_up(world, SECOND));
    ck_assert_int_eq(world_client_view(world).post_quantum,
                     options.plain_handshake ? POST_QUANTUM_NONE : strongest());
    usec_t time = world->now - HOUR;
    world_free(world);
    return time;
}

START_TEST(connecting_takes_no_more_round_trips_than_with_the_plain_handshake)
{
    ck_assert_uint_eq(time_to_connect((struct world_options){.has_secret = true}),
                      time_to_connect((struct world_options){.plain_handshake = true}));
}
END_TEST

START_TEST(no_packet_and_no_setting_travels_under_the_keys_of_a_handshake_or_a_renewal)
{
    struct world *world =
        world_new((struct world_options){.has_secret = true, .rekey_interval = 2 * SECOND});
    struct eavesdropper *eve = eavesdropper_new(world);
    world_register(world, true, (struct prefixes){&eavesdropper_route, 1});
    world->links[CABLE].delay = 20 * MILLISECOND;
    world_stream(world, 15 * MILLISECOND, 100);
    world_run(world, 3 * SECOND);
    ck_assert_uint_eq(world_server_view(world).counts.handshakes, 2);
    ck_assert_int_eq(world_server_view(world).post_quantum, strongest());

    struct findings all = eavesdropper_search(eve, 1, 0);
    struct findings early = eavesdropper_search(eve, HELD_HANDSHAKE_KEYS, 0);
    ck_assert(all.headers[UP] > 0 && all.headers[DOWN] > 0 && all.routes[DOWN] > 0);
    ck_assert_uint_ge(early.decrypted_in_handshakes, 8); /* two Finished and two messages, twice */
    for (enum direction each = UP; each <= DOWN; each++)
        ck_assert_uint_eq(early.headers[each] + early.payloads[each] + early.routes[each], 0);
    eavesdropper_free(eve);
}
END_TEST

static enum fault lose_one(struct world *world, size_t link, enum direction direction,
                           struct bytes datagram)
{
    (void)link, (void)direction, (void)datagram;
    int *to_pass = world->test_data;
    return (*to_pass)-- == 0 ? DATAGRAM_LOST : DATAGRAM_DELIVERED;
}

START_TEST(a_tunnel_comes_up_by_its_first_handshake_whichever_datagram_is_lost)
{
    for (int lost = 0, to_pass = -1; to_pass < 0; lost++) {
        struct world *world = world_new((struct world_options){.has_secret = true});
        to_pass = lost;
        world->fault = lose_one;
        world->test_data = &to_pass;
        ck_assert_msg(world_await_up(world, 2 * SECOND), "datagram %d", lost);
        ck_assert_uint_eq(world_client_view(world).counts.handshakes, 1);
        ck_assert_int_eq(world_server_view(world).post_quantum, strongest());
        ck_assert(to_pass < 0 || lost >= FLIGHT_END);
        world_free(world);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_record_can_be_stripped_swapped_replayed_or_relayed_for_gain, 0,
                        2 * TRICK_COUNT);
    tcase_add_loop_test(tests, a_whole_recorded_connection_cannot_be_replayed_to_either_end, 0, 2);
    tcase_add_loop_test(tests,
                        a_lower_version_or_none_in_either_hello_ends_the_handshake_and_names_nobody,
                        0, COUNT_OF(wary));
    tcase_add_loop_test(
        tests, a_version_that_is_lowered_for_the_server_alone_ends_the_handshake_and_names_nobody,
        1, TUNNEL_VERSION_KEY_EXCHANGE);
    tcase_add_loop_test(tests, a_forged_request_gets_no_certificate_whatever_the_version, 0,
                        2 * COUNT_OF(wary));
    tcase_add_test(
        tests, a_profile_for_an_old_server_can_be_made_to_show_its_certificate_but_not_to_connect);
    tcase_add_loop_test(tests, one_retransmission_makes_up_for_any_lost_record, 0, FLIGHT_END);
    tcase_add_loop_test(tests,
                        the_protected_records_of_a_flight_may_come_first_in_any_order_and_twice,
                        FLIGHT_OFFER, FLIGHT_END);
    tcase_add_test(tests, a_server_that_has_the_finished_but_no_offer_never_gets_done);
    tcase_add_test(tests, each_mix_of_policies_and_secrets_gives_the_strongest_keys_or_a_refusal);
    tcase_add_test(tests, connecting_takes_no_more_round_trips_than_with_the_plain_handshake);
    tcase_add_test(tests,
                   no_packet_and_no_setting_travels_under_the_keys_of_a_handshake_or_a_renewal);
    tcase_add_test(tests, a_tunnel_comes_up_by_its_first_handshake_whichever_datagram_is_lost);
}
