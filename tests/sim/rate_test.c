/* A client whose file limits its rate, on a link that is five times as fast. */
#include "datagram_flow.h"
#include "tcp_flow.h"

#include "tunnel/client_state.h"

enum { BYTES_PER_SECOND = 1250000, SECONDS = 10 };

static struct world *limited_world(void)
{
    struct world *world =
        world_new((struct world_options){.seed = 1, .mtu = 1400, .rate = BYTES_PER_SECOND});
    world_shape(world, CABLE, "rate=50 delay=20 buffer=500000");
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    return world;
}

START_TEST(tcp_gets_the_rate_and_a_ping_beside_it_hardly_waits)
{
    struct world *world = limited_world();
    struct traffic_route route = {.direction = _i};
    struct tcp_flow *flow = tcp_flow_start(world, route, (struct tcp_options){0});
    world_run(world, 5 * SECOND);
    uint64_t before = tcp_flow_report(flow).bytes;
    struct datagram_flow *ping = ping_flow_start(world, route, 100 * MILLISECOND);
    world_run(world, SECONDS * SECOND);
    double share = (double)(tcp_flow_report(flow).bytes - before) / SECONDS / BYTES_PER_SECOND;
    ck_assert_msg(share > 0.88 && share < 1, "%.3f of the rate", share);
    ck_assert_uint_lt(tcp_flow_report(flow).smoothed_rtt, 150 * MILLISECOND);
    ck_assert_uint_lt(datagram_flow_report(ping).percentile_95, 45 * MILLISECOND);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_OVER_RATE], 0);
    world_free(world);
}
END_TEST

START_TEST(the_server_holds_a_client_to_it_that_ignores_it)
{
    struct world *world = limited_world();
    world->client->rate = 0;
    struct datagram_flow *flood = udp_flow_start(world, (struct traffic_route){0}, 40, 1200);
    world_run(world, 3 * SECOND);
    uint64_t before = datagram_flow_bytes(flood);
    world_run(world, SECONDS * SECOND);
    ck_assert_double_eq_tol((double)(datagram_flow_bytes(flood) - before) / SECONDS,
                            BYTES_PER_SECOND, BYTES_PER_SECOND / 100.0);
    ck_assert_uint_gt(world->server_end.drops.count[DROP_OVER_RATE], 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, tcp_gets_the_rate_and_a_ping_beside_it_hardly_waits, UP, DOWN + 1);
    tcase_add_test(tests, the_server_holds_a_client_to_it_that_ignores_it);
}
