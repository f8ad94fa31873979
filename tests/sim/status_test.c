/* What each end says when data cannot flow. The world itself fails a run in which one stays up. */
#include "raw_client.h"

#include "dtlsvpn/path/routability.h"

static struct world *streaming_world(void)
{
    struct world *world = world_new((struct world_options){0});
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 50 * MILLISECOND, 188);
    world_run(world, SECOND);
    return world;
}

static void expect_flowing(struct world *world)
{
    ck_assert_int_eq(world_client_view(world).state, PEER_UP);
    ck_assert_int_eq(world_server_view(world).state, PEER_UP);
    world_restart_count(world);
    world_run(world, SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}

START_TEST(neither_end_says_up_while_either_direction_is_dead)
{
    /* Data in one direction, the other or both; and the same choice of what is dead. */
    struct world *world = streaming_world();
    if (_i / 3 < 2)
        world->streams[_i / 3].interval = 0;
    world_run(world, 3 * SECOND);
    world->links[CABLE].directions[UP].dead = _i % 3 != DOWN;
    world->links[CABLE].directions[DOWN].dead = _i % 3 != UP;
    world_run(world, 7 * SECOND);
    for (int i = 0; i < 60; i++) {
        ck_assert_int_ne(world_client_view(world).state, PEER_UP);
        ck_assert_int_ne(world_server_view(world).state, PEER_UP);
        world_run(world, SECOND);
    }
    world_cut(world, CABLE, false);
    world_run(world, 10 * SECOND);
    expect_flowing(world);
}
END_TEST

/* It knows them by their size. */
static bool drop_challenges(struct world *world, size_t link, enum direction direction,
                            struct bytes datagram)
{
    (void)world, (void)link;
    return direction == UP || datagram.size != 42 + ROUTABILITY_SIZE;
}

static void change_address_unverifiably(struct world *world, bool visibly)
{
    world->streams[UP].interval = 0;
    world_run(world, SECOND);
    world->tap = drop_challenges;
    (visibly ? world_readdress : world_rebind)(world, CABLE);
}

START_TEST(answered_heartbeats_do_not_hide_that_the_data_goes_to_a_dead_address)
{
    struct world *world = streaming_world();
    change_address_unverifiably(world, _i);
    world_run(world, 2500 * MILLISECOND);
    ck_assert_int_ne(world_client_view(world).state, PEER_UP);
    world_run(world, MINUTE);
    world->tap = NULL;
    world_run(world, 5 * SECOND);
    expect_flowing(world);
}
END_TEST

START_TEST(a_download_resumes_after_all_challenges_of_a_check_were_lost)
{
    struct world *world = streaming_world();
    change_address_unverifiably(world, _i % 2);
    world_run(world, (usec_t)(1 + _i / 2) * 300 * MILLISECOND);
    world->tap = NULL;
    world_run(world, 1500 * MILLISECOND);
    expect_flowing(world);
}
END_TEST

static bool drop_requests_for_settings(struct world *world, size_t link, enum direction direction,
                                       struct bytes datagram)
{
    (void)world, (void)link;
    return direction == DOWN || datagram.size != 46 + 12;
}

START_TEST(answered_heartbeats_do_not_hide_that_the_server_has_not_promoted_the_connection)
{
    struct world *world = world_new((struct world_options){.rekey_interval = 20 * SECOND});
    ck_assert(world_await_up(world, SECOND));
    world_run(world, 19900 * MILLISECOND);
    world_kill_server(world);
    world_start_server(world);
    world->tap = drop_requests_for_settings;
    world_stream(world, 50 * MILLISECOND, 188);
    world->streams[UP].interval = 0;
    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(world->client_end.events[EVENT_KEYS_RENEWED], 1);
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);
    ck_assert_int_eq(world_client_view(world).state, PEER_STALLED);
    world->tap = NULL;
    world_run(world, 2 * SECOND);
    expect_flowing(world);
}
END_TEST

/* A second machine with the same profile. */
static void take_over(struct world *world)
{
    static struct raw_client raw;
    static uint16_t port;
    static uint32_t number = STREAM_PACKETS_MAX;
    uint8_t memory[100];
    raw_client_connect(&raw, world, ++port);
    raw_client_send(&raw, world->options.layers, CONTENT_DATA,
                    stream_packet(memory, UP, --number, sizeof memory));
    stack_free(raw.stack);
}

START_TEST(a_client_that_another_replaces_is_told_why_and_pauses_ever_longer)
{
    struct world *world = world_new((struct world_options){.layers = (size_t)_i});
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, 2 * SECOND, 188);
    for (usec_t pause = 30 * SECOND; pause < HOUR; pause *= 2) {
        take_over(world);
        world_run(world, 10 * MILLISECOND);
        ck_assert_ptr_nonnull(strstr(world->client_end.last_reason, "another machine"));
        ck_assert(!world_await_up(world, earlier(pause, 16 * MINUTE) - SECOND));
        ck_assert_ptr_nonnull(strstr(world_client_view(world).problem, "another machine"));
        ck_assert(world_await_up(world, 2 * SECOND));
    }
    world_run(world, HOUR);
    take_over(world);
    world_run(world, SECOND);
    ck_assert(world_await_up(world, 30 * SECOND));
    world_free(world);
}
END_TEST

START_TEST(a_client_that_restarts_again_and_again_takes_over_at_once_each_time)
{
    struct world *world = streaming_world();
    for (int i = 0; i < 10; i++) {
        world_kill_and_start_client(world);
        ck_assert(world_await_up(world, 50 * MILLISECOND));
        world_run(world, 200 * MILLISECOND);
    }
    expect_flowing(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, neither_end_says_up_while_either_direction_is_dead, 0, 9);
    tcase_add_loop_test(tests, answered_heartbeats_do_not_hide_that_the_data_goes_to_a_dead_address,
                        0, 2);
    tcase_add_loop_test(tests, a_download_resumes_after_all_challenges_of_a_check_were_lost, 0, 16);
    tcase_add_loop_test(tests, a_client_that_another_replaces_is_told_why_and_pauses_ever_longer, 1,
                        3);
    tcase_add_test(tests,
                   answered_heartbeats_do_not_hide_that_the_server_has_not_promoted_the_connection);
    tcase_add_test(tests, a_client_that_restarts_again_and_again_takes_over_at_once_each_time);
}
