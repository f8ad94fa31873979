/* Strangers, copied records, and a registered client that misbehaves. */
#include "raw_client.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/cookie.h"
#include "dtlsvpn/tunnel/connection.h"

static bool record_upward(struct world *world, size_t link, enum direction direction,
                          struct bytes datagram)
{
    (void)link;
    if (direction == UP)
        keep(world->test_data, datagram);
    return true;
}

static struct world *recorded_world(struct recording *recording)
{
    struct world *world = world_new((struct world_options){0});
    world->tap = record_upward;
    world->test_data = recording;
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 10 * MILLISECOND, 100);
    world_run(world, 200 * MILLISECOND);
    world->tap = NULL;
    world_run(world, 2 * MILLISECOND); /* until all of it has arrived */
    return world;
}

static uint64_t all_drops(const struct drops *drops)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < DROP_REASON_COUNT; i++)
        sum += drops->count[i];
    return sum;
}

static void expect_undisturbed(struct world *world)
{
    world_run(world, SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    struct peer_view view = world_server_view(world);
    ck_assert_uint_eq(view.counts.handshakes, 1);
    ck_assert_uint_eq(view.counts.handovers, 0);
    world_free(world);
}

START_TEST(a_record_with_any_bit_flipped_or_cut_short_is_counted_and_not_answered)
{
    static struct recording recording;
    struct world *world = recorded_world(&recording);
    const struct capture *last = &recording.datagrams[recording.count - 1];
    uint64_t before = all_drops(&world->server_end.drops);
    for (size_t bit = 0; bit < 8 * last->size; bit++) {
        struct capture changed = *last;
        changed.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        world_inject(world, &elsewhere, bytes_of(&changed));
        world_inject(world, &elsewhere, (struct bytes){last->bytes, bit / 8});
    }
    ck_assert_uint_ge(all_drops(&world->server_end.drops) - before, 16 * last->size);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_REPLAYED], 0);
    ck_assert_uint_eq(world_account(world, &elsewhere)->to, 0);
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_replay_of_everything_from_another_address_gets_only_cookies)
{
    static struct recording recording;
    struct world *world = recorded_world(&recording);
    for (size_t i = 0; i < recording.count; i++)
        world_inject(world, &elsewhere, bytes_of(&recording.datagrams[i]));
    ck_assert_uint_eq(world_account(world, &elsewhere)->to, 2 * (uint64_t)VERIFY_REQUEST_SIZE);
    ck_assert_uint_gt(world->server_end.drops.count[DROP_REPLAYED], 20);
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_replay_or_a_forged_alert_from_the_clients_own_address_disturbs_nothing)
{
    static struct recording recording;
    struct world *world = recorded_world(&recording);
    struct endpoint own = active_path(world_server_view(world)).flow.remote;
    const uint8_t alert[] = {21, 0xfe, 0xfd, 0, 0, 0, 0, 0, 0, 0, 9, 0, 2, 2, 40};
    world_inject(world, &own, (struct bytes){alert, sizeof alert});
    world_inject_down(world, CABLE, (struct bytes){alert, sizeof alert});
    for (size_t i = 0; i < recording.count; i++) {
        world_inject(world, &own, bytes_of(&recording.datagrams[i]));
        world_inject_down(world, CABLE, bytes_of(&recording.datagrams[i])); /* reflected */
    }
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_cookie_goes_stale)
{
    static struct recording recording;
    struct world *world = recorded_world(&recording);
    struct endpoint own = active_path(world_server_view(world)).flow.remote;
    world_stream(world, 0, 0);
    world_run(world, 2 * COOKIE_PERIOD);
    uint64_t before = world_account(world, &own)->to;
    world_inject(world, &own, bytes_of(&recording.datagrams[1]));
    ck_assert_uint_eq(world_account(world, &own)->to - before, VERIFY_REQUEST_SIZE);
    world_free(world);
}
END_TEST

/* Gets a copy of each datagram on some links to the server first. */
struct racer {
    unsigned links; /* a bit for each */
    bool relays;    /* passes what the server sends it on to the client */
    struct endpoint address;
    struct recording answers;
};

static bool race(struct world *world, size_t link, enum direction direction, struct bytes datagram)
{
    struct racer *racer = world->test_data;
    if (direction == UP && racer->links & 1U << link)
        world_inject(world, &racer->address, datagram);
    return true;
}

static void take_stray(struct world *world, const struct endpoint *to, struct bytes datagram)
{
    (void)to;
    keep(&((struct racer *)world->test_data)->answers, datagram);
}

static void run_race(struct world *world, struct racer *racer, usec_t duration)
{
    world->test_data = racer;
    world->tap = race;
    world->stray = racer->relays ? take_stray : NULL;
    for (usec_t end = world->now + duration; world->now < end; racer->answers.count = 0) {
        world_run(world, 100);
        for (size_t i = 0; i < racer->answers.count; i++)
            world_inject_down(world, CABLE, bytes_of(&racer->answers.datagrams[i]));
    }
}

START_TEST(raced_copies_on_the_active_path_or_a_standby_move_nothing)
{
    static struct racer racer;
    racer = (struct racer){.links = (unsigned)_i, .address = elsewhere};
    struct world *world = world_with_three_links((struct world_options){.keepalive = SECOND});
    world_stream(world, 5 * MILLISECOND, 188);
    run_race(world, &racer, 5 * SECOND);
    ck_assert_uint_gt(world_account(world, &elsewhere)->to, 0); /* it was challenged */
    ck_assert_uint_eq(world_active_link(world), CABLE);
    expect_undisturbed(world);
}
END_TEST

START_TEST(raced_copies_with_a_standbys_address_do_not_move_the_data_there)
{
    static struct racer racer;
    struct world *world = world_with_three_links((struct world_options){0});
    racer = (struct racer){.links = 1 << CABLE,
                           .address = {{{198, 18, WIFI, 2}, 4}, world->links[WIFI].mapping}};
    world_stream(world, 5 * MILLISECOND, 188);
    run_race(world, &racer, 5 * SECOND);
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_racer_who_relays_the_challenge_loses_the_path_again_and_takes_no_packet)
{
    static struct racer racer;
    racer = (struct racer){.links = 1 << CABLE, .relays = true, .address = elsewhere};
    struct world *world = world_with_three_links((struct world_options){.keepalive = SECOND});
    if (_i == 1) { /* first, a standby's heartbeats in the name of the active path's address */
        static struct racer renamer;
        renamer = (struct racer){.links = 1 << WIFI,
                                 .address = active_path(world_server_view(world)).flow.remote};
        run_race(world, &renamer, 2 * SECOND);
    }
    world_stream(world, 5 * MILLISECOND, 188);
    run_race(world, &racer, 20 * SECOND);
    ck_assert_uint_eq(active_path(world_server_view(world)).flow.remote.port,
                      world->links[CABLE].mapping);
    uint64_t moves = world_server_view(world).counts.handovers;
    ck_assert(moves >= 2 && moves <= 10);
    ck_assert_uint_lt(50 * world_account(world, &elsewhere)->to,
                      world->links[CABLE].directions[DOWN].bytes);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

/* Its first record from the server is a challenge, and it passes on only those of that size. */
static void relay_challenges(struct world *world, struct racer *racer, usec_t duration)
{
    size_t challenge_size = 0;
    world->test_data = racer;
    world->tap = race;
    world->stray = take_stray;
    for (usec_t end = world->now + duration; world->now < end; racer->answers.count = 0) {
        world_run(world, 100);
        for (size_t i = 0; i < racer->answers.count; i++) {
            struct bytes datagram = bytes_of(&racer->answers.datagrams[i]);
            challenge_size = challenge_size > 0 ? challenge_size : datagram.size;
            racer->links = 0;
            if (datagram.size == challenge_size)
                world_inject_down(world, CABLE, datagram);
        }
    }
}

/* The old address is dead and cannot take the path back, and each new handshake succeeds. */
START_TEST(a_racer_who_wins_at_a_rebinding_cannot_keep_the_only_path_by_relaying_challenges)
{
    static struct racer racer;
    racer = (struct racer){.links = 1 << CABLE, .address = elsewhere};
    struct world *world = world_new((struct world_options){0});
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND);
    world_rebind(world, CABLE);
    relay_challenges(world, &racer, 6 * SECOND);
    ck_assert_uint_gt(world_longest_gap(world), SECOND); /* it did have the path */
    ck_assert_uint_eq(active_path(world_server_view(world)).flow.remote.port,
                      world->links[CABLE].mapping);
    ck_assert_int_eq(world_client_view(world).state, PEER_UP);
    ck_assert_uint_eq(world->refreshes, 1);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

static size_t raw_client_ping(struct raw_client *raw, size_t claimed_size, size_t real_size)
{
    uint8_t request[64] = {HEARTBEAT_REQUEST, (uint8_t)(claimed_size >> 8), (uint8_t)claimed_size};
    return raw_client_send(raw, 1, CONTENT_HEARTBEAT, (struct bytes){request, real_size});
}

START_TEST(a_heartbeat_that_claims_more_than_it_holds_gets_no_answer)
{
    static struct raw_client raw;
    struct world *world = world_new((struct world_options){0});
    raw_client_connect(&raw, world, 1);
    ck_assert_uint_eq(raw_client_ping(&raw, 4, 4 + HEARTBEAT_OVERHEAD), 1);
    ck_assert_uint_eq(raw_client_ping(&raw, 5, 4 + HEARTBEAT_OVERHEAD), 0); /* too little padding */
    ck_assert_uint_eq(raw_client_ping(&raw, 0x3fff, 4 + HEARTBEAT_OVERHEAD), 0);
    ck_assert_uint_eq(raw_client_ping(&raw, 0xffff, 3), 0);
    ck_assert_uint_eq(raw_client_ping(&raw, 0, 1), 0);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_BAD_MESSAGE], 4);
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

START_TEST(ping_sessions_never_evict_the_tunnel_and_are_capped)
{
    static struct raw_client ping_sessions[PING_SESSIONS_PER_CLIENT_MAX + 1];
    struct world *world = world_with_three_links((struct world_options){0});
    world_stream(world, 5 * MILLISECOND, 188);
    for (size_t i = 0; i < COUNT_OF(ping_sessions); i++) {
        raw_client_connect(&ping_sessions[i], world, (uint16_t)(1 + i));
        world_run(world, MILLISECOND);
    }
    for (size_t i = 0; i < COUNT_OF(ping_sessions); i++)
        ck_assert_uint_eq(raw_client_ping(&ping_sessions[i], 0, HEARTBEAT_OVERHEAD),
                          i == 0 ? 0 : 1);
    world_run(world, 3 * MINUTE);
    for (size_t i = 0; i < COUNT_OF(ping_sessions); i++) {
        ck_assert_uint_eq(raw_client_ping(&ping_sessions[i], 0, HEARTBEAT_OVERHEAD), 0);
        stack_free(ping_sessions[i].stack);
    }
    expect_undisturbed(world);
}
END_TEST

START_TEST(an_earlier_handshake_never_replaces_a_later_one)
{
    static struct raw_client raw;
    struct world *world = world_new((struct world_options){0});
    raw_client_connect(&raw, world, 1);
    ck_assert(world_await_up(world, SECOND));
    uint8_t memory[100];
    struct bytes packet = stream_packet(memory, UP, 999999, sizeof memory);
    ck_assert_uint_eq(raw_client_send(&raw, 1, CONTENT_DATA, packet), 1); /* it is told to go */
    ck_assert_uint_eq(raw_client_ping(&raw, 0, HEARTBEAT_OVERHEAD), 0);
    ck_assert_uint_eq(world->streams[UP].delivered, 0);
    stack_free(raw.stack);
    world_stream(world, 5 * MILLISECOND, 188);
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_packet_needs_the_clients_own_source_and_every_layer)
{
    static struct raw_client raw;
    struct world *world = world_new((struct world_options){.layers = 2});
    const uint64_t *drops = world->server_end.drops.count;
    uint8_t memory[100];
    raw_client_connect(&raw, world, 1);
    raw_client_send(&raw, 2, CONTENT_DATA, stream_packet(memory, DOWN, 0, sizeof memory));
    ck_assert_uint_eq(drops[DROP_SPOOFED_SOURCE], 1);
    struct bytes packet = stream_packet(memory, UP, 0, sizeof memory);
    raw_client_send(&raw, 2, CONTENT_DATA, (struct bytes){memory, sizeof memory - 1});
    ck_assert_uint_eq(drops[DROP_BAD_PACKET], 1);
    raw_client_send(&raw, 1, CONTENT_DATA, packet);
    ck_assert_uint_eq(drops[DROP_UNEXPECTED], 1);
    ck_assert_uint_eq(world->streams[UP].delivered, 0);
    raw_client_send(&raw, 2, CONTENT_DATA, packet);
    ck_assert_uint_eq(world->streams[UP].delivered, 1);
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

START_TEST(random_plaintext_from_a_registered_client_harms_nothing)
{
    static struct raw_client raw;
    static const uint8_t types[] = {CONTENT_DATA,        CONTENT_DATA,      CONTENT_HEARTBEAT,
                                    CONTENT_ROUTABILITY, CONTENT_HANDSHAKE, 99};
    struct world *world = world_new((struct world_options){0});
    world->links[CABLE].present = false;
    raw_client_connect(&raw, world, 1);
    for (int i = 0; i < 50000; i++) {
        /* Mostly small numbers, which get past the types, tags and lengths. */
        uint8_t content[48] = {(uint8_t)world_random(world, 5), 1, 0,
                               (uint8_t)world_random(world, 30)};
        for (size_t j = 1 + 3 * (size_t)world_random(world, 2); j < sizeof content; j++)
            content[j] =
                (uint8_t)world_random(world, (uint64_t[]){1, 4, 256}[world_random(world, 3)]);
        raw_client_send(&raw, 1, types[world_random(world, COUNT_OF(types))],
                        (struct bytes){content, 1 + (size_t)world_random(world, sizeof content)});
        world_run(world, 100);
    }
    ck_assert_uint_gt(world->server_end.drops.count[DROP_BAD_MESSAGE], 10000);
    stack_free(raw.stack);
    world->links[CABLE].present = true;
    world_update_paths(world);
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(a_client_takes_no_packet_from_beyond_the_networks_that_it_was_given)
{
    enum { SOURCE_OFFSET = 12 };
    struct world *world = world_with_three_links((struct world_options){0});
    uint8_t memory[100];
    struct bytes packet = stream_packet(memory, DOWN, 0, sizeof memory);
    memcpy(memory + SOURCE_OFFSET, elsewhere.ip.bytes, ip_size(&elsewhere.ip));
    server_send(world->server, packet, &(struct offload){0}, world->now);
    world_settle(&world->server_end);
    world_run(world, SECOND);
    ck_assert_uint_eq(world->client_end.drops.count[DROP_SPOOFED_SOURCE], 1);
    expect_undisturbed(world);
}
END_TEST

START_TEST(nothing_but_a_handshake_is_taken_in_clear)
{
    static const uint8_t types[] = {CONTENT_DATA, CONTENT_HEARTBEAT, CONTENT_ROUTABILITY};
    struct world *world = world_with_three_links((struct world_options){0});
    struct endpoint own = active_path(world_server_view(world)).flow.remote;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        uint8_t memory[RECORD_HEADER_SIZE + 100];
        struct writer writer = writer_of(memory, sizeof memory);
        record_write_header(&writer, &(struct record_header){types[i], RECORD_VERSION, 0, 99, {0}},
                            100);
        stream_packet(memory + RECORD_HEADER_SIZE, UP, 0, 100);
        world_inject(world, &own, (struct bytes){memory, sizeof memory});
        stream_packet(memory + RECORD_HEADER_SIZE, DOWN, 0, 100);
        world_inject_down(world, CABLE, (struct bytes){memory, sizeof memory});
    }
    ck_assert_uint_eq(world->server_end.drops.count[DROP_MALFORMED], COUNT_OF(types));
    ck_assert_uint_eq(world->client_end.drops.count[DROP_MALFORMED], COUNT_OF(types));
    expect_undisturbed(world);
}
END_TEST

START_TEST(a_clients_records_come_back_unauthentic_even_under_its_own_cid)
{
    static struct raw_client raw;
    struct world *world = world_new((struct world_options){0});
    raw_client_connect(&raw, world, 1);
    struct session *session = raw.stack->sessions[0];
    session->sending.cid = session->receiving.cid; /* more than any mirror could do */
    stack_send(raw.stack, 1, CONTENT_DATA, (struct bytes){(const uint8_t *)"E", 1}, &raw.io,
               &raw.flow);
    outbox_flush(&raw.outbox);

    struct span rest = {raw.flight.datagrams[0].bytes, raw.flight.datagrams[0].size};
    struct record record;
    struct plaintext plaintext;
    enum drop reason;
    ck_assert(record_read(&rest, CLIENT_CID_SIZE, &record));
    ck_assert(!session_decrypt(session, &record, &plaintext, &reason));
    ck_assert_int_eq(reason, DROP_UNAUTHENTICATED);
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_record_with_any_bit_flipped_or_cut_short_is_counted_and_not_answered);
    tcase_add_test(tests, a_replay_of_everything_from_another_address_gets_only_cookies);
    tcase_add_test(tests, a_replay_or_a_forged_alert_from_the_clients_own_address_disturbs_nothing);
    tcase_add_test(tests, a_cookie_goes_stale);
    tcase_add_loop_test(tests, raced_copies_on_the_active_path_or_a_standby_move_nothing, 1, 4);
    tcase_add_test(tests, raced_copies_with_a_standbys_address_do_not_move_the_data_there);
    tcase_add_loop_test(
        tests, a_racer_who_relays_the_challenge_loses_the_path_again_and_takes_no_packet, 0, 2);
    tcase_add_test(
        tests, a_racer_who_wins_at_a_rebinding_cannot_keep_the_only_path_by_relaying_challenges);
    tcase_add_test(tests, a_heartbeat_that_claims_more_than_it_holds_gets_no_answer);
    tcase_add_test(tests, ping_sessions_never_evict_the_tunnel_and_are_capped);
    tcase_add_test(tests, an_earlier_handshake_never_replaces_a_later_one);
    tcase_add_test(tests, a_packet_needs_the_clients_own_source_and_every_layer);
    tcase_add_test(tests, random_plaintext_from_a_registered_client_harms_nothing);
    tcase_add_test(tests, a_client_takes_no_packet_from_beyond_the_networks_that_it_was_given);
    tcase_add_test(tests, nothing_but_a_handshake_is_taken_in_clear);
    tcase_add_test(tests, a_clients_records_come_back_unauthentic_even_under_its_own_cid);
}
