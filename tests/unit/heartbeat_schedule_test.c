/* The schedule of heartbeats while a path over TCP is the active one. */
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/heartbeat_schedule.h"

enum { BETTER = 1, ACTIVE, WORSE };

#define NOW HOUR

static struct failover failover;
static struct liveness liveness;
static const struct heartbeat_schedule schedule = {&failover, &liveness, 25 * SECOND, true};

/* An idle tunnel, whose two other paths have long been down. */
static void start_over(enum transport transport, bool metered)
{
    const struct path_spec specs[] = {
        {"wlan0", {.socket = BETTER}, 0, 1500, .carrier = true, .metered = metered},
        {"wlan0",
         {.socket = ACTIVE, .remote.port = 443, .transport = transport},
         1,
         1500,
         .carrier = true,
         .metered = metered},
        {"wwan0", {.socket = WORSE}, 2, 1500, .carrier = true, .metered = true},
    };
    failover = (struct failover){0};
    liveness_init(&liveness);
    failover_set_paths(&failover, specs, 3);
    failover_start(&failover, failover_find(&failover, ACTIVE), PEER_OURS, SECOND);
    for (uint32_t id = BETTER; id <= WORSE; id += WORSE - BETTER) {
        struct path *path = &failover_find(&failover, id)->path;
        path->misses = PATH_MISSES_MAX;
        path->missing_since = SECOND;
        path->heartbeats.requested_at = NOW;
    }
}

static usec_t interval_of(uint32_t id)
{
    return heartbeat_schedule_next(&schedule, failover_find(&failover, id), NOW) - NOW;
}

START_TEST(a_better_path_is_tried_every_ten_seconds_while_tcp_stands_in)
{
    start_over(TRANSPORT_TCP, _i);
    ck_assert_uint_eq(interval_of(BETTER), 10 * SECOND);
    ck_assert_uint_gt(interval_of(WORSE), MINUTE);
    start_over(TRANSPORT_UDP, _i);
    ck_assert_uint_gt(interval_of(BETTER), MINUTE);
}
END_TEST

START_TEST(only_a_path_over_udp_asks_for_nat_probes)
{
    start_over(TRANSPORT_TCP, false);
    ck_assert_uint_eq(heartbeat_schedule_adapt(&schedule, failover.active, NOW), 0);
    start_over(TRANSPORT_UDP, false);
    ck_assert_uint_eq(heartbeat_schedule_adapt(&schedule, failover.active, NOW), 25 * SECOND);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_better_path_is_tried_every_ten_seconds_while_tcp_stands_in, 0, 2);
    tcase_add_test(tests, only_a_path_over_udp_asks_for_nat_probes);
}
