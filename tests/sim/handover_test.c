/* Links that die, return, degrade and change. */
#include "world.h"

static struct world *streaming_world(struct world_options options)
{
    struct world *world = world_with_three_links(options);
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND + world_random(world, SECOND));
    return world;
}

static void expect_seamless(struct world *world, size_t link, enum cause cause)
{
    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world_active_link(world), link);
    ck_assert_str_eq(cause_name(world->client_end.last_cause), cause_name(cause));
    ck_assert_uint_eq(world_client_view(world).counts.handshakes, 1);
    ck_assert_uint_eq(active_path(world_server_view(world)).flow.remote.port,
                      world->links[link].mapping);
    world_free(world);
}

START_TEST(a_link_that_silently_dies_is_left_with_nothing_lost)
{
    struct world *world = streaming_world((struct world_options){.layers = (size_t)_i});
    world_cut(world, CABLE, true);
    expect_seamless(world, WIFI, CAUSE_NO_ANSWER);
}
END_TEST

START_TEST(a_link_that_dies_in_one_direction_is_left_with_nothing_lost)
{
    /* With data in both directions, or in only one of them. */
    struct world *world = streaming_world((struct world_options){0});
    if (_i / 2 < 2)
        world->streams[_i / 2].interval = 0;
    world_run(world, SECOND);
    world->links[CABLE].directions[_i % 2].dead = true;
    world_run(world, SECOND);
    expect_seamless(world, WIFI, CAUSE_NO_ANSWER);
}
END_TEST

START_TEST(losing_the_carrier_or_the_link_moves_at_once)
{
    struct world *world = streaming_world((struct world_options){0});
    *(_i == 0 ? &world->links[CABLE].carrier : &world->links[CABLE].present) = false;
    world_update_paths(world);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    expect_seamless(world, WIFI, _i == 0 ? CAUSE_NO_CARRIER : CAUSE_LINK_GONE);
}
END_TEST

START_TEST(a_metered_standby_that_its_nat_has_forgotten_takes_over)
{
    struct world *world = streaming_world((struct world_options){0});
    uint64_t before = world->links[CELL].directions[UP].bytes;
    world_run(world, 40 * SECOND);
    ck_assert_uint_eq(world->links[CELL].directions[UP].bytes, before);
    world_cut(world, CABLE, true);
    world_cut(world, WIFI, true);
    expect_seamless(world, CELL, CAUSE_NO_ANSWER);
}
END_TEST

START_TEST(a_new_address_keeps_the_link)
{
    struct world *world = streaming_world((struct world_options){0});
    world_readdress(world, CABLE);
    expect_seamless(world, CABLE, CAUSE_NEW_ADDRESS);
}
END_TEST

START_TEST(a_nat_that_rebinds_loses_nothing)
{
    struct world *world = streaming_world((struct world_options){.seed = (uint64_t)_i});
    if (_i % 3 < 2)
        world->streams[_i % 3].interval = 0;
    world_run(world, SECOND);
    world_rebind(world, CABLE);
    world_run(world, SECOND);
    ck_assert_uint_eq(world->server_end.events[EVENT_HANDOVER], 1);
    expect_seamless(world, CABLE, CAUSE_NONE);
}
END_TEST

START_TEST(an_address_that_changes_around_the_handshake_still_connects)
{
    struct world *world = world_new((struct world_options){0});
    world_run(world, (usec_t)(_i / 2) * MILLISECOND + 500);
    (_i % 2 ? world_rebind : world_readdress)(world, CABLE);
    ck_assert(world_await_up(world, 3 * SECOND));
    world_run(world, 100 * MILLISECOND);
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(a_move_at_any_moment_of_a_rekey_loses_nothing)
{
    struct world *world =
        world_with_three_links((struct world_options){.rekey_interval = 3 * SECOND});
    world_stream(world, MILLISECOND, 188);
    world_run(world, HOUR + 3 * SECOND + (usec_t)_i * MILLISECOND - world->now);
    world_cut(world, CABLE, true);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_ge(world->server_end.events[EVENT_KEYS_RENEWED], 3);
    ck_assert_uint_eq(world->server_end.events[EVENT_CONNECTED], 1);
    world_free(world);
}
END_TEST

START_TEST(a_better_link_that_returns_is_taken_again)
{
    struct world *world = streaming_world((struct world_options){0});
    world_cut(world, CABLE, true);
    world_run(world, (usec_t[]){SECOND, MINUTE, 10 * MINUTE}[_i]);
    world_cut(world, CABLE, false);
    world_run(world, SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    world_run(world, 7 * SECOND);
    expect_seamless(world, CABLE, CAUSE_BETTER_PATH);
}
END_TEST

START_TEST(links_that_swap_ranks_are_followed)
{
    struct world *world = streaming_world((struct world_options){0});
    world->links[CABLE].rank = WIFI;
    world->links[WIFI].rank = CABLE;
    world_update_paths(world);
    world_run(world, SECOND);
    expect_seamless(world, WIFI, CAUSE_BETTER_PATH);
}
END_TEST

START_TEST(a_flapping_link_is_soon_left_alone)
{
    struct world *world = streaming_world((struct world_options){0});
    for (int i = 0; i < 60; i++) {
        world_cut(world, CABLE, i % 2 == 0);
        world_run(world, 5 * SECOND);
    }
    ck_assert_uint_le(world_client_view(world).counts.handovers, 5);
    world_run(world, MINUTE);
    expect_seamless(world, CABLE, CAUSE_BETTER_PATH);
}
END_TEST

START_TEST(a_badly_lossy_link_is_left_until_it_recovers)
{
    struct world *world = streaming_world((struct world_options){.seed = (uint64_t)_i});
    world->links[CABLE].directions[_i % 2].loss = 0.3;
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    uint64_t before = world->links[WIFI].directions[UP].bytes;
    world_run(world, 5 * MINUTE);
    ck_assert_uint_gt(world->links[WIFI].directions[UP].bytes - before, 300 * 200 * 262 * 9 / 10);
    world_set_loss(world, CABLE, 0);
    world_run(world, 3 * MINUTE);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    world_free(world);
}
END_TEST

static void expect_little_on_cell(struct world *world)
{
    const struct link_direction *wifi = world->links[WIFI].directions;
    const struct link_direction *cell = world->links[CELL].directions;
    ck_assert_uint_eq(world_active_link(world), WIFI);
    ck_assert_uint_lt(100 * (cell[UP].bytes + cell[DOWN].bytes), wifi[UP].bytes + wifi[DOWN].bytes);
    world_free(world);
}

static struct world *world_on_wifi(uint64_t seed)
{
    struct world *world = streaming_world((struct world_options){.seed = seed});
    world->links[CABLE].present = false;
    world_update_paths(world);
    world_run(world, SECOND);
    return world;
}

START_TEST(slight_loss_causes_no_move_and_is_measured)
{
    struct world *world = world_on_wifi((uint64_t)_i);
    world_set_loss(world, WIFI, 0.03);
    double sum = 0;
    for (int i = 0; i < 200; i++) {
        world_run(world, SECOND);
        sum += active_path(world_client_view(world)).loss;
    }
    ck_assert_double_eq_tol(sum / 200, 0.035, 0.01); /* the worse of two directions */
    expect_little_on_cell(world);
}
END_TEST

START_TEST(a_queue_that_fills_causes_no_move)
{
    struct world *world = world_on_wifi(0);
    for (int round = 0; round < 20; round++) {
        for (usec_t backlog = 0; backlog <= 300 * MILLISECOND; backlog += MILLISECOND) {
            world->links[WIFI].directions[_i].backlog = backlog;
            world_run(world, MILLISECOND);
        }
        world_run(world, 3 * SECOND);
    }
    expect_little_on_cell(world);
}
END_TEST

START_TEST(with_no_link_the_newest_packets_are_held_for_the_next)
{
    struct world *world = world_new((struct world_options){0});
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 50 * MILLISECOND, 188);
    world_run(world, SECOND);
    world->links[CABLE].present = false;
    world_update_paths(world);
    world_run(world, 8 * SECOND);
    world->links[_i].present = true;
    world_readdress(world, (size_t)_i);
    expect_seamless(world, (size_t)_i, CAUSE_LINK_GONE);
}
END_TEST

START_TEST(an_outage_of_the_only_link_ends_without_a_handshake)
{
    struct world *world = world_new((struct world_options){0});
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 50 * MILLISECOND, 188);
    world_run(world, SECOND);
    world_cut(world, CABLE, true);
    world_run(world, (usec_t)_i * 730 * MILLISECOND);
    world_cut(world, CABLE, false);
    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world_client_view(world).counts.handshakes, 1);
    world_free(world);
}
END_TEST

/* Around each refresh of the sockets, whose first packets are lost, and in between. */
START_TEST(an_outage_of_any_length_loses_none_of_the_held_packets)
{
    static const usec_t around[] = {4 * SECOND, 10 * SECOND, 22 * SECOND};
    for (unsigned i = 0; i < 60; i++) {
        usec_t length = i < 45 ? around[i % 3] + (usec_t)(i / 3) * 15 * MILLISECOND
                               : (i - 44) * (usec_t)330 * MILLISECOND;
        struct world *world = world_new((struct world_options){0});
        world->links[CABLE].delay = _i / 3 ? 15 * MILLISECOND : MILLISECOND;
        ck_assert(world_await_up(world, SECOND));
        world_stream(world, 50 * MILLISECOND, 100);
        world_run(world, SECOND);
        world->links[CABLE].directions[UP].dead = _i % 3 != DOWN;
        world->links[CABLE].directions[DOWN].dead = _i % 3 != UP;
        world_run(world, length + (_i % 3 < 2 && length < SECOND ? SECOND : 0));
        world_cut(world, CABLE, false);
        world_run(world, 3 * SECOND);
        uint32_t lost = world_drain(world);
        ck_assert_msg(lost == 0, "%u lost in an outage of %.0f ms", lost, milliseconds(length));
        world_free(world);
    }
}
END_TEST

START_TEST(a_link_whose_round_trip_has_risen_for_good_is_left_when_it_loses_much)
{
    struct world *world = world_new((struct world_options){.seed = (uint64_t)_i});
    world->links[CABLE].delay = 15 * MILLISECOND;
    world->links[WIFI].present = true;
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, 5 * SECOND);
    for (; world->links[CABLE].delay < 100 * MILLISECOND; world->links[CABLE].delay += MILLISECOND)
        world_run(world, 100 * MILLISECOND);
    world_run(world, 15 * SECOND + world_random(world, SECOND));
    ck_assert_uint_eq(world_active_link(world), CABLE);
    world->links[CABLE].directions[UP].loss = _i % 3 != DOWN ? 0.4 : 0;
    world->links[CABLE].directions[DOWN].loss = _i % 3 != UP ? 0.4 : 0;
    world_run(world, 4 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    world_free(world);
}
END_TEST

START_TEST(loss_behind_a_full_queue_causes_no_move_unless_it_lasts_for_minutes)
{
    struct world *world = world_on_wifi(0);
    world_stream(world, 20 * MILLISECOND, 188); /* a call, which no window holds back */
    struct link_direction *way = &world->links[WIFI].directions[UP];
    for (; way->backlog < 300 * MILLISECOND; way->backlog += MILLISECOND)
        world_run(world, 5 * MILLISECOND);
    way->loss = 0.35;
    world_run(world, 45 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    world_run(world, 90 * SECOND);
    ck_assert_uint_eq(world_active_link(world), CELL);
    world_free(world);
}
END_TEST

static bool lose_one_datagram(struct world *world, size_t link, enum direction direction,
                              struct bytes datagram)
{
    (void)link, (void)direction, (void)datagram;
    return (*(int *)world->test_data)-- != 0;
}

START_TEST(a_download_moves_to_a_forgotten_standby_whichever_datagram_is_lost)
{
    struct world *world = streaming_world((struct world_options){0});
    world->streams[UP].interval = 0;
    world->links[WIFI].present = false;
    world_update_paths(world);
    world_run(world, 40 * SECOND);
    int before_loss = _i;
    world->test_data = &before_loss;
    world->tap = lose_one_datagram;
    world->links[CABLE].carrier = false;
    world_update_paths(world);
    world_run(world, 30 * SECOND);
    ck_assert_uint_lt(world->streams[DOWN].longest_gap, 500 * MILLISECOND);
    world_free(world);
}
END_TEST

START_TEST(a_preferred_link_that_passes_nothing_from_the_start_is_passed_over)
{
    struct world *world = world_new((struct world_options){0});
    world->links[WIFI].present = world->links[CELL].present = true;
    world_cut(world, CABLE, true);
    ck_assert(world_await_up(world, 500 * MILLISECOND));
    ck_assert_uint_eq(world_active_link(world), WIFI);
    world_free(world);
}
END_TEST

START_TEST(a_path_of_several_seconds_round_trip_works)
{
    struct world *world = streaming_world((struct world_options){.rekey_interval = 20 * SECOND});
    world_stream(world, 100 * MILLISECOND, 188);
    world->links[CELL].delay = 1200 * MILLISECOND;
    world_cut(world, CABLE, true);
    world_cut(world, WIFI, true);
    world_run(world, MINUTE);
    world_restart_count(world);
    world_run(world, 2 * MINUTE);
    ck_assert_uint_le(world_drain(world), 6); /* those still under way */
    ck_assert_uint_ge(world->server_end.events[EVENT_KEYS_RENEWED], 2);
    world_free(world);
}
END_TEST

/* Ends itself at the client's next heartbeat, which it knows by its size. */
static bool await_heartbeat(struct world *world, size_t link, enum direction direction,
                            struct bytes datagram)
{
    if (link == CABLE && direction == UP &&
        datagram.size == 46 + HEARTBEAT_OVERHEAD + HEARTBEAT_PAYLOAD_SIZE)
        world->tap = NULL;
    return true;
}

START_TEST(a_suspend_does_not_delay_the_next_handover)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND);
    world->tap = await_heartbeat;
    while (world->tap)
        world_run(world, 100);
    world_run(world, 1500); /* the answer is under way */
    world->now += (usec_t)_i * 20 * SECOND;
    world_run(world, 500 * MILLISECOND);
    world_cut(world, CABLE, true);
    expect_seamless(world, WIFI, CAUSE_NO_ANSWER);
}
END_TEST

START_TEST(a_bloated_link_that_dies_is_left_before_its_socket_is_replaced)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world_stream(world, 20 * MILLISECOND, 188);
    for (usec_t backlog = 0; backlog < 2500 * MILLISECOND; backlog += MILLISECOND) {
        world->links[CABLE].directions[UP].backlog = backlog;
        world_run(world, 40 * MILLISECOND);
    }
    ck_assert_uint_eq(world_active_link(world), CABLE);
    world_cut(world, CABLE, true);
    world_run(world, 5 * SECOND);
    ck_assert_uint_eq(world->refreshes, 0);
    expect_seamless(world, WIFI, CAUSE_NO_ANSWER);
}
END_TEST

START_TEST(a_mapping_that_lingers_after_a_rebinding_is_left_once_it_closes)
{
    struct world *world = streaming_world((struct world_options){0});
    world->links[CABLE].lingering = world->links[CABLE].mapping;
    world_rebind(world, CABLE);
    world_run(world, 33 * SECOND);
    world->links[CABLE].lingering = 0;
    expect_seamless(world, CABLE, CAUSE_NONE);
}
END_TEST

START_TEST(loss_of_hours_ago_causes_no_move)
{
    struct world *world = world_new((struct world_options){0});
    world_stream(world, 5 * MILLISECOND, 188);
    world_run(world, SECOND);
    world->links[CABLE].directions[UP].loss = 0.22;
    world_run(world, 4 * SECOND);
    world_stream(world, 0, 0);
    world_set_loss(world, CABLE, 0);
    world_run(world, 20 * MINUTE);
    world->links[CELL].present = true;
    world_update_paths(world);
    world_run(world, 5 * SECOND);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    world_free(world);
}
END_TEST

static void cause_random_event(struct world *world)
{
    size_t index = (size_t)world_random(world, LINK_COUNT);
    struct link *link = &world->links[index];
    bool good = world_random(world, 2);
    switch (world_random(world, 12)) {
    case 0:
    case 1:
        world_cut(world, index, !good);
        break;
    case 2:
        link->directions[world_random(world, 2)].dead = !good;
        break;
    case 3:
        link->carrier = good;
        break;
    case 4:
        link->present = good;
        link->version = world_random(world, 2) ? 4 : 6;
        world_readdress(world, index);
        break;
    case 5:
        world_rebind(world, index);
        break;
    case 6:
        world_readdress(world, index);
        break;
    case 7:
        world_set_loss(world, index, good ? 0 : 0.4);
        break;
    case 8:
        link->jitter = good ? 0 : 40 * MILLISECOND;
        link->duplication = good ? 0 : 0.2;
        break;
    case 9:
        link->rank = (unsigned)world_random(world, LINK_COUNT);
        break;
    case 10:
        world_set_mtu(world, index, 1280 + (size_t)world_random(world, 221));
        break;
    default:
        if (world_random(world, 4) == 0) {
            world_kill_server(world);
            world_start_server(world);
        }
    }
    world_update_paths(world);
}

/* Leaves the others as the events have left them, but for loss, which would blur the outcome. */
static void repair_one_link(struct world *world)
{
    for (size_t i = 0; i < LINK_COUNT; i++)
        if (world->links[i].directions[UP].loss > 0)
            world_cut(world, i, true);
    size_t index = (size_t)world_random(world, LINK_COUNT);
    world->links[index].present = world->links[index].carrier = true;
    world_cut(world, index, false);
    world_set_loss(world, index, 0);
    world_update_paths(world);
}

START_TEST(after_any_events_the_tunnel_recovers_if_any_path_works)
{
    for (uint64_t seed = (uint64_t)_i * 500; seed < (uint64_t)(_i + 1) * 500; seed++) {
        const char *only = getenv("SIM_SEED");
        if (only && seed != strtoull(only, NULL, 10))
            continue;
        struct world *world = world_new((struct world_options){
            .seed = seed, .rekey_interval = seed % 8 == 0 ? 4 * SECOND : HOUR});
        world->links[WIFI].present = world->links[CELL].present = true;
        world_stream(world, 100 * MILLISECOND, seed % 4 == 0 ? 1400 : 100);
        for (int i = 0; i < 16; i++) {
            world_run(world, world_random(world, world_random(world, 2) ? 2 * SECOND : 150000));
            cause_random_event(world);
        }
        repair_one_link(world);
        world_run(world, 6 * SECOND);
        world_restart_count(world);
        world_run(world, 2 * SECOND);
        world_stream(world, 0, 0);
        world_run(world, 2 * SECOND);
        ck_assert_msg(world_drain(world) == 0 && world_client_view(world).state == PEER_UP,
                      "no recovery; see why with SIM_TRACE=1 SIM_SEED=%ju", (uintmax_t)seed);
        world_free(world);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_link_that_silently_dies_is_left_with_nothing_lost, 1, 3);
    tcase_add_loop_test(tests, a_link_that_dies_in_one_direction_is_left_with_nothing_lost, 0, 6);
    tcase_add_loop_test(tests, losing_the_carrier_or_the_link_moves_at_once, 0, 2);
    tcase_add_test(tests, a_metered_standby_that_its_nat_has_forgotten_takes_over);
    tcase_add_test(tests, a_new_address_keeps_the_link);
    tcase_add_loop_test(tests, a_nat_that_rebinds_loses_nothing, 0, 6);
    tcase_add_loop_test(tests, an_address_that_changes_around_the_handshake_still_connects, 0, 20);
    tcase_add_loop_test(tests, a_move_at_any_moment_of_a_rekey_loses_nothing, 4, 16);
    tcase_add_loop_test(tests, a_better_link_that_returns_is_taken_again, 0, 3);
    tcase_add_test(tests, links_that_swap_ranks_are_followed);
    tcase_add_test(tests, a_flapping_link_is_soon_left_alone);
    tcase_add_loop_test(tests, a_badly_lossy_link_is_left_until_it_recovers, 0, 2);
    tcase_add_loop_test(tests, slight_loss_causes_no_move_and_is_measured, 0, 2);
    tcase_add_loop_test(tests, a_queue_that_fills_causes_no_move, UP, DOWN + 1);
    tcase_add_loop_test(tests, with_no_link_the_newest_packets_are_held_for_the_next, 0,
                        LINK_COUNT);
    tcase_add_loop_test(tests, an_outage_of_the_only_link_ends_without_a_handshake, 1, 16);
    tcase_add_loop_test(tests, an_outage_of_any_length_loses_none_of_the_held_packets, 0, 6);
    tcase_add_loop_test(
        tests, a_link_whose_round_trip_has_risen_for_good_is_left_when_it_loses_much, 0, 18);
    tcase_add_test(tests, loss_behind_a_full_queue_causes_no_move_unless_it_lasts_for_minutes);
    tcase_add_loop_test(tests, a_download_moves_to_a_forgotten_standby_whichever_datagram_is_lost,
                        0, 50);
    tcase_add_test(tests, a_preferred_link_that_passes_nothing_from_the_start_is_passed_over);
    tcase_add_test(tests, a_path_of_several_seconds_round_trip_works);
    tcase_add_loop_test(tests, a_suspend_does_not_delay_the_next_handover, 0, 3);
    tcase_add_test(tests, a_bloated_link_that_dies_is_left_before_its_socket_is_replaced);
    tcase_add_test(tests, a_mapping_that_lingers_after_a_rebinding_is_left_once_it_closes);
    tcase_add_test(tests, loss_of_hours_ago_causes_no_move);
    tcase_add_loop_test(tests, after_any_events_the_tunnel_recovers_if_any_path_works, 0, 4);
}
