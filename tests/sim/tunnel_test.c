/* Connecting, keys, settings and keep-alives, between a real client and a real server. */
#include "world.h"

static struct world *connected_world(struct world_options options)
{
    struct world *world = world_new(options);
    ck_assert(world_await_up(world, SECOND));
    world_run(world, 100 * MILLISECOND);
    return world;
}

START_TEST(packets_pass_both_ways_at_each_number_of_layers)
{
    struct world *world = connected_world((struct world_options){.layers = (size_t)_i});
    world_stream(world, MILLISECOND, 1400);
    world_run(world, SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    struct peer_view view = world_server_view(world);
    ck_assert_uint_eq(view.layer_count, (size_t)_i);
    ck_assert_uint_eq(view.counts.handshakes, 1);
    ck_assert_uint_eq(view.counts.rx_bytes, (uint64_t)world->streams[UP].sent * 1400);
    ck_assert_str_eq(view.layers[0].suite, "ECDHE-ECDSA-AES128-GCM-SHA256");
    ck_assert_str_eq(view.layers[0].group, "X25519");
    ck_assert_str_eq(prefix_text(&world->settings.addresses[0]).text, "10.77.0.2/16");
    world_free(world);
}
END_TEST

START_TEST(chacha20_is_used_when_either_end_lacks_aes)
{
    struct world *world = connected_world((struct world_options){
        .client_prefers_chacha20 = _i & 1, .server_prefers_chacha20 = _i & 2});
    ck_assert_str_eq(world_client_view(world).layers[0].suite, "ECDHE-ECDSA-CHACHA20-POLY1305");
    world_stream(world, MILLISECOND, 100);
    world_run(world, 100 * MILLISECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(it_connects_and_rekeys_under_loss_reordering_and_duplication)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct world *world = world_new((struct world_options){
            .seed = seed, .layers = 1 + seed % 2, .rekey_interval = 2 * SECOND});
        world_set_loss(world, CABLE, 0.2);
        world->links[CABLE].jitter = 30 * MILLISECOND;
        world->links[CABLE].duplication = 0.2;
        ck_assert_msg(world_await_up(world, 5 * MINUTE), "seed %ju", (uintmax_t)seed);
        world_stream(world, 20 * MILLISECOND, 200);
        for (int i = 0; i < 120 && world->client_end.events[EVENT_KEYS_RENEWED] < 2; i++)
            world_run(world, SECOND);
        ck_assert_uint_ge(world->client_end.events[EVENT_KEYS_RENEWED], 2);
        ck_assert_uint_lt(world_drain(world), world->streams[UP].sent * 2 * 3 / 10);
        ck_assert_uint_gt(world->server_end.drops.count[DROP_REPLAYED], 0);
        world_free(world);
    }
}
END_TEST

START_TEST(a_rekey_drops_no_packet)
{
    struct world *world = world_new(
        (struct world_options){.seed = 1, .layers = (size_t)_i, .rekey_interval = SECOND});
    world->links[CABLE].delay = 20 * MILLISECOND;
    world->links[CABLE].jitter = 5 * MILLISECOND;
    ck_assert(world_await_up(world, 5 * SECOND));
    world_stream(world, MILLISECOND, 1000);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_ge(world->server_end.events[EVENT_KEYS_RENEWED], 4);
    ck_assert_uint_eq(world->server_end.events[EVENT_CONNECTED], 1);
    ck_assert_uint_eq(world->configurations, 1);
    world_free(world);
}
END_TEST

START_TEST(an_unknown_key_is_refused_and_both_ends_say_so)
{
    struct world *world =
        world_new((struct world_options){.layers = (size_t)_i, .client_is_stranger = true});
    ck_assert(!world_await_up(world, 10 * SECOND));
    ck_assert_ptr_nonnull(strstr(world_client_view(world).problem, "refuses this client's key"));
    ck_assert_ptr_nonnull(strstr(world->server_end.last_reason, "is not registered"));
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);
    world_free(world);
}
END_TEST

START_TEST(a_server_with_another_key_is_refused_and_both_ends_say_so)
{
    struct world *world =
        world_new((struct world_options){.layers = (size_t)_i, .server_is_impostor = true});
    ck_assert(!world_await_up(world, 10 * SECOND));
    ck_assert_ptr_nonnull(strstr(world_client_view(world).problem, "not the profile's server-key"));
    ck_assert_ptr_nonnull(strstr(world->server_end.last_reason, "refuses this server's key"));
    world_free(world);
}
END_TEST

START_TEST(revoking_a_client_ends_its_connection)
{
    struct world *world = connected_world((struct world_options){0});
    world_register(world, false, (struct prefixes){0});
    world_run(world, 2 * MILLISECOND);
    ck_assert_ptr_nonnull(strstr(world->client_end.last_reason, "revoked"));
    ck_assert(!world_await_up(world, MINUTE));
    world_register(world, true, (struct prefixes){0});
    ck_assert(world_await_up(world, MINUTE));
    world_free(world);
}
END_TEST

START_TEST(the_longest_settings_are_pushed_over_a_lossy_narrow_path)
{
    struct world *world = world_new((struct world_options){.seed = (uint64_t)_i});
    world_set_mtu(world, CABLE, 576);
    ck_assert(world_await_up(world, 10 * SECOND));
    world_set_loss(world, CABLE, 0.1);
    world->links[CABLE].jitter = 5 * MILLISECOND;
    struct prefix routes[ROUTES_MAX];
    for (size_t i = 0; i < ROUTES_MAX; i++)
        routes[i] = (struct prefix){{{0xfd, 0, (uint8_t)(i >> 8), (uint8_t)i}, 6}, 48};
    world_register(world, true, (struct prefixes){routes, ROUTES_MAX});
    world_run(world, MINUTE);
    ck_assert_uint_eq(world->settings.route_count, ROUTES_MAX);
    ck_assert_mem_eq(world->settings.routes, routes, sizeof routes);

    world_register(world, true, (struct prefixes){routes, ROUTES_MAX});
    world_run(world, MINUTE);
    ck_assert_uint_eq(world->configurations, 2);
    world_free(world);
}
END_TEST

START_TEST(either_end_keeps_an_idle_tunnel_alive_and_measures_it)
{
    usec_t often = 10 * SECOND;
    usec_t rarely = 50 * MINUTE;
    struct world *world = connected_world((struct world_options){
        .keepalive = _i == 0 ? often : rarely, .server_keepalive = _i == 0 ? rarely : often});
    world->links[CABLE].delay = 5 * MILLISECOND;
    world_run(world, 20 * MINUTE);
    struct peer_view asker = _i == 0 ? world_client_view(world) : world_server_view(world);
    ck_assert_double_eq_tol(milliseconds(active_path(asker).rtt), 10, 0.1);
    world_stream(world, MILLISECOND, 100);
    world_run(world, 10 * MILLISECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world_server_view(world).counts.handovers, 0); /* the NAT never forgot */
    world_free(world);
}
END_TEST

START_TEST(both_ends_notice_a_dead_peer_and_the_client_backs_off_for_ever)
{
    struct world *world = connected_world((struct world_options){0});
    world_cut(world, CABLE, true);
    world_run(world, MINUTE);
    ck_assert_int_eq(world_client_view(world).state, PEER_STALLED);
    ck_assert_int_eq(world_server_view(world).state, PEER_STALLED);
    world_run(world, MINUTE + SECOND);
    ck_assert_int_eq(world_client_view(world).state, PEER_CONNECTING);
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);

    uint64_t before = world->links[CABLE].directions[UP].bytes;
    world_run(world, 10 * HOUR);
    ck_assert_uint_lt(world->links[CABLE].directions[UP].bytes - before, 60 * (10 * HOUR / SECOND));
    world_cut(world, CABLE, false);
    ck_assert(world_await_up(world, 35 * SECOND));
    world_free(world);
}
END_TEST

START_TEST(a_busy_client_is_soon_back_after_the_server_restarts)
{
    static const usec_t downtimes[] = {0, 700 * MILLISECOND, 5 * SECOND, 31 * SECOND, 3 * MINUTE};
    struct world *world = world_with_three_links((struct world_options){.seed = (uint64_t)_i});
    world_stream(world, 5 * MILLISECOND, 160);
    world_run(world, SECOND);
    world_kill_server(world);
    world_run(world, downtimes[_i]);
    world_start_server(world);
    world_run(world, 3 * SECOND);
    world_restart_count(world);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    world_free(world);
}
END_TEST

START_TEST(a_client_that_starts_again_from_the_same_port_connects_at_once)
{
    /* It dies at each stage of its first handshake, and after it. */
    struct world *world = world_new((struct world_options){0});
    world_run(world, (usec_t)_i * MILLISECOND + 500);
    world_kill_and_start_client(world);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_stream(world, MILLISECOND, 100);
    world_run(world, 100 * MILLISECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(an_idle_day_stays_within_its_budget)
{
    struct world *world = world_new((struct world_options){0});
    for (size_t i = 0; i < LINK_COUNT; i++) {
        world->links[i].present = true;
        world->links[i].version = _i & 1 ? 6 : 4;
        world_set_mtu(world, i, _i & 2 ? 1400 : 1500);
    }
    world_run(world, 24 * HOUR);
    const struct link_direction *cable = world->links[CABLE].directions;
    const struct link_direction *cell = world->links[CELL].directions;
    printf("idle day, IPv%u, MTU %zu: %ju bytes on the active link, %ju on the metered standby\n",
           world->links[CABLE].version, cable->mtu,
           (uintmax_t)(cable[UP].bytes + cable[DOWN].bytes),
           (uintmax_t)(cell[UP].bytes + cell[DOWN].bytes));
    ck_assert_uint_le(cable[UP].bytes + cable[DOWN].bytes, 1000000);
    ck_assert_uint_le(cell[UP].bytes + cell[DOWN].bytes, 100000);
    ck_assert_uint_eq(world->client_end.events[EVENT_KEYS_RENEWED], 23);
    ck_assert_uint_eq(world_client_view(world).counts.handovers, 0);
    world_free(world);
}
END_TEST

static void disturb_something(struct world *world)
{
    size_t link = (size_t)world_random(world, LINK_COUNT);
    switch (world_random(world, 4)) {
    case 0:
        for (size_t i = 0; i < LINK_COUNT; i++)
            world_cut(world, i, i == link);
        break;
    case 1:
        world_rebind(world, link);
        break;
    case 2:
        world_readdress(world, link);
        break;
    default:
        world_set_mtu(world, link, 1280 + (size_t)world_random(world, 221));
    }
}

/* Clocks of 32 bits wrap, in microseconds and in milliseconds. */
START_TEST(thirty_days_of_changes_lose_no_packet_and_take_no_more_memory)
{
    enum { DAYS = 30, HOURS = DAYS * 24 };
    struct world *world = world_new((struct world_options){.seed = 30});
    world->now += (UINT64_C(1) << 32) * MILLISECOND - HOUR * 24 * 10;
    for (size_t i = 0; i < LINK_COUNT; i++) {
        world->links[i].present = true;
        world->links[i].nat_timeout = HOUR;
    }
    ck_assert(world_await_up(world, SECOND));
    size_t least_heap[DAYS] = {0}; /* at any one time, a handshake may be under way */
    for (unsigned hour = 0; hour < HOURS; hour++) {
        usec_t end = world->now + HOUR;
        world_run(world, world_random(world, 50 * MINUTE));
        world_stream(world, 100 * MILLISECOND, 1400);
        world_run(world, SECOND);
        disturb_something(world);
        world_run(world, 4 * SECOND);
        ck_assert_msg(world_drain(world) == 0, "hour %u", hour);
        world_run(world, end - world->now);
        least_heap[hour / 24] = MIN(least_heap[hour / 24] ?: SIZE_MAX, heap_in_use());
    }
    ck_assert_uint_le(least_heap[DAYS - 1], least_heap[5] + heap_margin());
    ck_assert_uint_ge(world->client_end.events[EVENT_KEYS_RENEWED], HOURS - 1);
    ck_assert_uint_gt(world_client_view(world).counts.handovers, 50);
    ck_assert_uint_eq(world->client_end.events[EVENT_CONNECTED], 1);
    ck_assert_uint_eq(world->server_end.events[EVENT_CONNECTED], 1);
    world_free(world);
}
END_TEST

START_TEST(lost_keep_alives_do_not_wake_a_metered_standby)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world->links[WIFI].present = false;
    world_update_paths(world);
    world_set_loss(world, CABLE, 0.03);
    world_run(world, 24 * HOUR);
    const struct link_direction *cell = world->links[CELL].directions;
    ck_assert_uint_le(cell[UP].bytes + cell[DOWN].bytes, 100000);
    world_free(world);
}
END_TEST

START_TEST(settings_that_cannot_be_used_cause_no_storm_of_handshakes)
{
    struct world *world = world_new((struct world_options){0});
    world_register(world, true, (struct prefixes){&(struct prefix){{{10, 1}, 4}, 40}, 1});
    world_run(world, MINUTE);
    ck_assert_uint_le(world_client_view(world).counts.handshakes, 10);
    ck_assert_ptr_nonnull(strstr(world_client_view(world).problem, "settings cannot be used"));
    world_free(world);
}
END_TEST

START_TEST(one_refusal_after_a_long_outage_costs_only_a_short_pause)
{
    struct world *world = connected_world((struct world_options){0});
    world_stream(world, 50 * MILLISECOND, 160);
    world_kill_server(world);
    world_run(world, MINUTE);
    world_start_server(world);
    world_register(world, false, (struct prefixes){0});
    while (world->server_end.events[EVENT_HANDSHAKE_FAILED] == 0)
        world_run(world, 10 * MILLISECOND);
    world_register(world, true, (struct prefixes){0});
    ck_assert(world_await_up(world, 3 * SECOND));
    world_free(world);
}
END_TEST

START_TEST(a_timeout_just_above_the_keep_alive_drops_no_healthy_peer)
{
    struct world *world = connected_world((struct world_options){
        .keepalive = 20 * SECOND, .server_keepalive = 20 * SECOND, .peer_timeout = 21 * SECOND});
    world_set_loss(world, CABLE, 0.05);
    world_run(world, HOUR);
    ck_assert_uint_eq(world->server_end.events[EVENT_DISCONNECTED] +
                          world->client_end.events[EVENT_DISCONNECTED],
                      0);
    world_free(world);
}
END_TEST

START_TEST(a_flood_under_the_old_keys_does_not_spoil_the_handshake_after_a_restart)
{
    struct world *world = world_new((struct world_options){.layers = 1 + (size_t)_i / 2});
    world->links[CABLE].delay = 50 * MILLISECOND;
    ck_assert(world_await_up(world, 3 * SECOND));
    world_stream(world, MILLISECOND, 1400);
    world_run(world, SECOND);
    if (_i % 2 == 0) {
        world_kill_server(world);
        world_start_server(world);
    } else {
        world_kill_and_start_client(world);
    }
    world_run(world, 3 * SECOND);
    ck_assert_int_eq(world_client_view(world).state, PEER_UP);
    ck_assert_uint_eq(world->client_end.events[EVENT_CONNECTED], 2);
    world_free(world);
}
END_TEST

static bool drop_handshakes(struct world *world, size_t link, enum direction direction,
                            struct bytes datagram)
{
    (void)world, (void)link, (void)direction;
    return datagram.data[0] != CONTENT_HANDSHAKE;
}

START_TEST(keys_that_cannot_be_renewed_are_not_used_for_ever)
{
    struct world *world = connected_world((struct world_options){0});
    world->tap = drop_handshakes;
    world_run(world, 2 * HOUR);
    ck_assert_int_eq(world_client_view(world).state, PEER_UP);
    world_run(world, HOUR + MINUTE);
    ck_assert_int_eq(world_client_view(world).state, PEER_CONNECTING);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, a_flood_under_the_old_keys_does_not_spoil_the_handshake_after_a_restart, 0, 4);
    tcase_add_test(tests, keys_that_cannot_be_renewed_are_not_used_for_ever);
    tcase_add_test(tests, lost_keep_alives_do_not_wake_a_metered_standby);
    tcase_add_test(tests, settings_that_cannot_be_used_cause_no_storm_of_handshakes);
    tcase_add_test(tests, one_refusal_after_a_long_outage_costs_only_a_short_pause);
    tcase_add_test(tests, a_timeout_just_above_the_keep_alive_drops_no_healthy_peer);
    tcase_add_loop_test(tests, packets_pass_both_ways_at_each_number_of_layers, 1, LAYERS_MAX + 1);
    tcase_add_loop_test(tests, chacha20_is_used_when_either_end_lacks_aes, 1, 4);
    tcase_add_test(tests, it_connects_and_rekeys_under_loss_reordering_and_duplication);
    tcase_add_loop_test(tests, a_rekey_drops_no_packet, 1, 3);
    tcase_add_loop_test(tests, an_unknown_key_is_refused_and_both_ends_say_so, 1, 3);
    tcase_add_loop_test(tests, a_server_with_another_key_is_refused_and_both_ends_say_so, 1, 3);
    tcase_add_test(tests, revoking_a_client_ends_its_connection);
    tcase_add_loop_test(tests, the_longest_settings_are_pushed_over_a_lossy_narrow_path, 0, 4);
    tcase_add_loop_test(tests, either_end_keeps_an_idle_tunnel_alive_and_measures_it, 0, 2);
    tcase_add_test(tests, both_ends_notice_a_dead_peer_and_the_client_backs_off_for_ever);
    tcase_add_loop_test(tests, a_busy_client_is_soon_back_after_the_server_restarts, 0, 5);
    tcase_add_loop_test(tests, a_client_that_starts_again_from_the_same_port_connects_at_once, 0,
                        10);
    tcase_add_loop_test(tests, an_idle_day_stays_within_its_budget, 0, 4);
    tcase_add_test(tests, thirty_days_of_changes_lose_no_packet_and_take_no_more_memory);
}
