/* Networks that block UDP: when the client falls back to TCP, and when it returns. */
#include "datagram_flow.h"
#include "world.h"

static const usec_t delays[] = {MILLISECOND, 20 * MILLISECOND, 50 * MILLISECOND, 75 * MILLISECOND};

static enum transport active_transport(const struct world *world)
{
    return active_path(world_client_view(world)).flow.transport;
}

static struct world *one_link_world(size_t number, bool blocks_udp)
{
    struct world *world = world_new((struct world_options){.seed = number, .tcp = true});
    world->links[CABLE].delay = delays[number % COUNT_OF(delays)];
    world->links[CABLE].blocks_udp = blocks_udp;
    return world;
}

static usec_t time_until(struct world *world, enum transport transport)
{
    usec_t began = world->now;
    while (active_transport(world) != transport && world->now - began < HOUR)
        world_run(world, 10 * MILLISECOND);
    return world->now - began;
}

static void expect_whole(struct world *world, enum transport transport)
{
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_int_eq(active_transport(world), transport);
    ck_assert_int_eq(active_path(world_server_view(world)).flow.transport, transport);
    ck_assert_uint_eq(world_client_view(world).counts.handshakes, 1);
    world_free(world);
}

START_TEST(a_client_that_starts_without_udp_is_up_within_two_seconds)
{
    struct world *world = one_link_world((size_t)_i, true);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_stream(world, 5 * MILLISECOND, 1200);
    world_run(world, SECOND);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(udp_that_is_blocked_under_traffic_costs_a_short_gap_and_no_packet)
{
    struct world *world = one_link_world((size_t)_i, false);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_stream(world, 2 * MILLISECOND, 1200);
    world_run(world, 2 * SECOND + world_random(world, SECOND));
    world->links[CABLE].blocks_udp = true;
    world_run(world, 3 * SECOND);
    ck_assert_uint_lt(world_longest_gap(world), 1500 * MILLISECOND);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(the_client_is_back_on_udp_within_15_seconds_of_its_return)
{
    struct world *world = one_link_world((size_t)_i, true);
    world->links[CABLE].metered = _i & 4;
    ck_assert(world_await_up(world, 2 * SECOND));
    world_run(world, 10 * MINUTE + world_random(world, MINUTE));
    if (_i & 8)
        world_stream(world, 5 * MILLISECOND, 1200);
    world_run(world, world_random(world, 5 * SECOND));
    world->links[CABLE].blocks_udp = false;
    ck_assert_uint_lt(time_until(world, TRANSPORT_UDP), 15 * SECOND);
    world_run(world, 5 * SECOND);
    ck_assert_uint_eq(world->links[CABLE].tcp.dials, 1);
    ck_assert(!world->links[CABLE].tcp.dialled);
    expect_whole(world, TRANSPORT_UDP);
}
END_TEST

START_TEST(tcp_is_never_dialled_while_udp_works)
{
    struct world *world = world_with_three_links((struct world_options){.tcp = true});
    world_run(world, 50 * MINUTE);
    world_stream(world, 5 * MILLISECOND, 1200);
    world_run(world, 10 * SECOND);
    for (size_t i = 0; i < LINK_COUNT; i++)
        ck_assert_uint_eq(world->links[i].tcp.dials, 0);
    expect_whole(world, TRANSPORT_UDP);
}
END_TEST

START_TEST(another_unmetered_link_over_udp_comes_before_tcp_and_a_metered_one_after)
{
    struct world *world = world_with_three_links((struct world_options){.tcp = true});
    world_stream(world, 5 * MILLISECOND, 188);
    world->links[CABLE].blocks_udp = true;
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    ck_assert_int_eq(active_transport(world), TRANSPORT_UDP);
    ck_assert(!world->links[CABLE].tcp.dialled);

    world->links[WIFI].blocks_udp = true;
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    ck_assert(!world->links[WIFI].tcp.dialled && !world->links[CELL].tcp.dialled);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(what_tcp_repairs_is_not_sent_again)
{
    struct world *world = one_link_world((size_t)_i, true);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_set_loss(world, CABLE, 0.01);
    world_stream(world, 20 * MILLISECOND, 600);
    world_run(world, MINUTE);
    world_set_loss(world, CABLE, 0);
    world_run(world, SECOND);
    ck_assert_uint_eq(active_path(world_client_view(world)).counts.retransmitted, 0);
    ck_assert_uint_eq(active_path(world_server_view(world)).counts.retransmitted, 0);
    ck_assert_uint_eq(world->links[CABLE].tcp.dials, 1);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

/* A stream of 10 Mbit/s each way over TCP, with its express path. */
static struct world *loaded_world(void)
{
    struct world *world = one_link_world(1, true);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_stream(world, MILLISECOND, 1200);
    world_run(world, 3 * SECOND);
    ck_assert(world->links[CABLE].express.open);
    return world;
}

START_TEST(a_call_does_not_wait_for_what_a_transfer_has_lost)
{
    struct world *world = loaded_world();
    struct datagram_flow *call = call_flow_start(world, (struct traffic_route){.direction = _i});
    for (int stalls = 0; stalls < 10; stalls++) {
        world->links[CABLE].tcp.stuck = true;
        world_run(world, 250 * MILLISECOND);
        world->links[CABLE].tcp.stuck = false;
        world_run(world, SECOND);
    }
    ck_assert_uint_le(datagram_flow_report(call).most, world->links[CABLE].delay + MILLISECOND);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(an_express_path_that_fails_loses_nothing)
{
    struct world *world = loaded_world();
    struct datagram_flow *call = call_flow_start(world, (struct traffic_route){.direction = _i});
    world_run(world, SECOND);
    world->links[CABLE].express.stuck = true;
    world_run(world, 15 * SECOND);
    datagram_flow_stop(call);
    world_run(world, SECOND);
    struct datagram_report report = datagram_flow_report(call);
    ck_assert_uint_eq(report.lost + report.doubled, 0);
    ck_assert_uint_lt(report.longest_gap, 150 * MILLISECOND);
    ck_assert_uint_eq(world->links[CABLE].express.dials, 2);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(a_call_is_not_held_up_by_the_return_to_udp)
{
    struct world *world = loaded_world();
    struct datagram_flow *call = call_flow_start(world, (struct traffic_route){.direction = _i});
    world_run(world, SECOND);
    world->links[CABLE].blocks_udp = false;
    time_until(world, TRANSPORT_UDP);
    world_run(world, 4 * SECOND);
    ck_assert_uint_lt(datagram_flow_report(call).most, 100 * MILLISECOND);
    expect_whole(world, TRANSPORT_UDP);
}
END_TEST

START_TEST(a_busy_client_finds_a_restarted_server_within_seconds)
{
    struct world *world = one_link_world(1, true);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_run(world, 10 * MINUTE);
    world_stream(world, 100 * MILLISECOND, 200);
    world_kill_server(world);
    tcp_path_reset(world, CABLE);
    world_run(world, (usec_t)_i * 10 * SECOND);
    world_start_server(world);
    ck_assert(world_await_up(world, 5 * SECOND));
    world_free(world);
}
END_TEST

START_TEST(a_link_of_an_idle_bond_is_back_on_udp_within_15_seconds)
{
    struct world *world =
        world_with_three_links((struct world_options){.tcp = true, .multipath = MULTIPATH_BOND});
    world->links[WIFI].blocks_udp = true;
    world_run(world, 10 * MINUTE + (usec_t)_i * 4 * SECOND);
    ck_assert(world->links[WIFI].tcp.open);
    world->links[WIFI].blocks_udp = false;
    world_run(world, 15 * SECOND);
    ck_assert(!world->links[WIFI].tcp.open);
    world_free(world);
}
END_TEST

START_TEST(an_express_path_ends_with_the_load)
{
    struct world *world = loaded_world();
    world_stream(world, 20 * MILLISECOND, 188);
    world_run(world, 30 * SECOND);
    ck_assert(!world->links[CABLE].express.dialled);
    ck_assert_uint_eq(world_server_view(world).path_count, 1);
    expect_whole(world, TRANSPORT_TCP);
}
END_TEST

START_TEST(a_dead_network_is_dialled_ever_more_rarely)
{
    struct world *world = one_link_world(0, false);
    world_cut(world, CABLE, true);
    world_run(world, HOUR);
    ck_assert_uint_lt(world->links[CABLE].tcp.dials, 110);
    ck_assert_str_eq(world_client_view(world).tcp_problem, "no answer");
    world_free(world);
}
END_TEST

START_TEST(a_hurried_link_is_used_within_two_seconds_of_its_opening)
{
    struct world *world = one_link_world((size_t)_i % 2, _i & 2);
    world->options.seed = world->random_state = (uint64_t)_i;
    if (_i & 4) /* so that there is a connection to resume */
        ck_assert(world_await_up(world, 2 * SECOND));
    world_cut(world, CABLE, true);
    world_run(world, _i & 4 ? MINUTE : 10 * MINUTE);
    client_hurry(world->client, "0", world->now + HOUR);
    world_settle(&world->client_end);
    world_run(world, 8 * SECOND + world_random(world, 8 * SECOND));
    world_cut(world, CABLE, false);
    ck_assert(world_await_up(world, 2 * SECOND));
    world_free(world);
}
END_TEST

static void do_something(struct world *world)
{
    size_t index = (size_t)world_random(world, LINK_COUNT);
    struct link *link = &world->links[index];
    switch (world_random(world, 7)) {
    case 0:
    case 1:
        link->blocks_udp = !link->blocks_udp;
        break;
    case 2:
        link->blocks_tcp = !link->blocks_tcp;
        break;
    case 3:
        link->carrier = !link->carrier;
        world_update_paths(world);
        break;
    case 4:
        link->present = !link->present;
        world_update_paths(world);
        break;
    case 5:
        world_readdress(world, index);
        break;
    default:
        if (link->tcp.open)
            tcp_path_reset(world, index);
    }
}

START_TEST(after_any_events_nothing_is_lost_once_tcp_works_on_one_link)
{
    struct world *world = world_with_three_links((struct world_options){
        .seed = (uint64_t)_i, .tcp = true, .multipath = _i % 3, .rekey_interval = 20 * SECOND});
    world_stream(world, _i % 2 ? 20 * MILLISECOND : 5 * MILLISECOND, 600);
    struct datagram_flow *ping = ping_flow_start(world, (struct traffic_route){0}, SECOND / 10);
    for (int events = 0; events < 25; events++) {
        do_something(world);
        world_run(world, world_random(world, 3 * SECOND));
    }
    size_t last = (size_t)world_random(world, LINK_COUNT);
    for (size_t i = 0; i < LINK_COUNT; i++) {
        world->links[i].blocks_udp = true;
        world->links[i].blocks_tcp = i != last;
    }
    world->links[last].present = world->links[last].carrier = true;
    world_update_paths(world);
    world_run(world, 45 * SECOND);
    ck_assert_uint_eq(world_active_link(world), last);
    ck_assert_int_eq(active_transport(world), TRANSPORT_TCP);
    datagram_flow_stop(ping);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(datagram_flow_report(ping).lost, 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_client_that_starts_without_udp_is_up_within_two_seconds, 0, 4);
    tcase_add_loop_test(tests, udp_that_is_blocked_under_traffic_costs_a_short_gap_and_no_packet, 0,
                        12);
    tcase_add_loop_test(tests, the_client_is_back_on_udp_within_15_seconds_of_its_return, 0, 16);
    tcase_add_test(tests, tcp_is_never_dialled_while_udp_works);
    tcase_add_test(tests, another_unmetered_link_over_udp_comes_before_tcp_and_a_metered_one_after);
    tcase_add_loop_test(tests, what_tcp_repairs_is_not_sent_again, 0, 4);
    tcase_add_loop_test(tests, a_call_does_not_wait_for_what_a_transfer_has_lost, UP, DOWN + 1);
    tcase_add_loop_test(tests, an_express_path_that_fails_loses_nothing, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_call_is_not_held_up_by_the_return_to_udp, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_busy_client_finds_a_restarted_server_within_seconds, 1, 6);
    tcase_add_loop_test(tests, a_link_of_an_idle_bond_is_back_on_udp_within_15_seconds, 0, 6);
    tcase_add_test(tests, an_express_path_ends_with_the_load);
    tcase_add_test(tests, a_dead_network_is_dialled_ever_more_rarely);
    tcase_add_loop_test(tests, a_hurried_link_is_used_within_two_seconds_of_its_opening, 0, 32);
    tcase_add_loop_test(tests, after_any_events_nothing_is_lost_once_tcp_works_on_one_link, 0, 30);
}
