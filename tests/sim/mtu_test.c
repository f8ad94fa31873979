/* Paths that are narrower than their links say. */
#include "world.h"

static void expect_mtus(const struct world *world, size_t up, size_t down)
{
    uint16_t found_up = active_path(world_client_view(world)).mtu;
    uint16_t found_down = active_path(world_server_view(world)).mtu;
    ck_assert_msg(found_up == up && found_down == down,
                  "seed %ju: found %u and %u, not %zu and %zu", (uintmax_t)world->options.seed,
                  found_up, found_down, up, down);
}

static void sweep(uint16_t version, size_t least, uint16_t link_mtu, size_t stride)
{
    for (size_t mtu = least; mtu <= link_mtu; mtu += stride) {
        struct world *world = world_new((struct world_options){.seed = mtu});
        struct link *link = &world->links[CABLE];
        link->version = version;
        link->link_mtu = link_mtu;
        link->directions[UP].mtu = mtu;
        link->directions[DOWN].mtu = link_mtu + least - mtu;
        ck_assert(world_await_up(world, 3 * SECOND));
        world_stream(world, 100 * MILLISECOND, link_mtu - 100);
        world_run(world, 2 * SECOND);
        ck_assert_uint_eq(world_drain(world), 0);
        expect_mtus(world, link->directions[UP].mtu, link->directions[DOWN].mtu);
        world_free(world);
    }
}

START_TEST(each_mtu_is_found_to_the_byte_in_each_direction_and_no_packet_is_lost)
{
    if (_i == 0)
        sweep(4, 576, 1500, 1);
    else if (_i == 1)
        sweep(6, 1280, 1500, 1);
    else
        sweep(4, 576, 9000, 117);
}
END_TEST

START_TEST(loss_or_an_outage_during_the_search_is_not_taken_for_a_limit)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct world *world = world_new((struct world_options){.seed = seed});
        size_t mtu = seed % 4 == 0 ? 1500 : 600 + (size_t)world_random(world, 900);
        world_set_mtu(world, CABLE, mtu);
        world_set_loss(world, CABLE, _i == 0 ? 0.1 : 0);
        ck_assert(world_await_up(world, MINUTE));
        world_run(world, world_random(world, 700 * MILLISECOND));
        world_cut(world, CABLE, _i == 1);
        world_run(world, world_random(world, 5 * SECOND));
        world_cut(world, CABLE, false);
        world_run(world, MINUTE);
        expect_mtus(world, mtu, mtu);
        world_free(world);
    }
}
END_TEST

START_TEST(a_black_hole_is_found_and_what_it_took_is_sent_again)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world_stream(world, 20 * MILLISECOND, 1400);
    world_run(world, SECOND);
    world->links[CABLE].directions[_i].mtu = 1300;
    world_run(world, 3 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    expect_mtus(world, _i == UP ? 1300 : 1500, _i == UP ? 1500 : 1300);
    ck_assert_uint_eq(world_client_view(world).counts.handovers, 0);
    world_free(world);
}
END_TEST

START_TEST(a_limit_that_has_lifted_is_found_again_once_data_flows)
{
    struct world *world = world_new((struct world_options){0});
    world_set_mtu(world, CABLE, 1300);
    world_run(world, 5 * SECOND);
    world_set_mtu(world, CABLE, 1500);
    world_run(world, 30 * MINUTE);
    expect_mtus(world, 1300, 1300);
    world_stream(world, 100 * MILLISECOND, 1400);
    world_run(world, 2 * SECOND);
    expect_mtus(world, 1500, 1500);
    world_free(world);
}
END_TEST

START_TEST(a_handover_to_a_narrower_path_loses_no_full_size_packet)
{
    struct world *world = world_new((struct world_options){.layers = (size_t)_i});
    world->links[CELL].present = true;
    world_set_mtu(world, CELL, 576);
    world_run(world, MINUTE);
    world_stream(world, 5 * MILLISECOND, 1400);
    world_run(world, SECOND);
    world_cut(world, CABLE, true);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    expect_mtus(world, 576, 576);
    world_free(world);
}
END_TEST

START_TEST(a_false_too_big_message_changes_nothing)
{
    struct world *world = world_with_three_links((struct world_options){0});
    struct endpoint public = active_path(world_server_view(world)).flow.remote;
    for (int i = 0; i < 100; i++) {
        client_hint_mtu(world->client, world->links[CABLE].socket, 600, world->now);
        server_hint_mtu(world->server, &public, 600, world->now);
        world_settle(&world->client_end);
        world_settle(&world->server_end);
        world_run(world, 10 * MILLISECOND);
        expect_mtus(world, 1500, 1500);
    }

    /* A true one is acted on, although the tunnel is idle. */
    world_set_mtu(world, CABLE, 600);
    client_hint_mtu(world->client, world->links[CABLE].socket, 600, world->now);
    server_hint_mtu(world->server, &public, 600, world->now);
    world_settle(&world->client_end);
    world_settle(&world->server_end);
    world_run(world, 2 * SECOND);
    expect_mtus(world, 600, 600);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, each_mtu_is_found_to_the_byte_in_each_direction_and_no_packet_is_lost, 0, 3);
    tcase_add_loop_test(tests, loss_or_an_outage_during_the_search_is_not_taken_for_a_limit, 0, 2);
    tcase_add_loop_test(tests, a_black_hole_is_found_and_what_it_took_is_sent_again, UP, DOWN + 1);
    tcase_add_test(tests, a_limit_that_has_lifted_is_found_again_once_data_flows);
    tcase_add_loop_test(tests, a_handover_to_a_narrower_path_loses_no_full_size_packet, 1, 3);
    tcase_add_test(tests, a_false_too_big_message_changes_nothing);
}
