/* Keep-alives behind NATs and firewalls that forget an idle flow. */
#include "world.h"

#include "dtlsvpn/base/timers.h"
#include "tunnel/client_state.h"

enum nat_kind {
    NAT_NEW_PORT,      /* the world's own */
    NAT_SAME_PORT,     /* as Linux's, or a firewall */
    NAT_OUTBOUND_ONLY, /* the same, and what comes in does not refresh it */
    NAT_KINDS
};

/* The cable's, unless it is the world's own. */
static struct {
    enum nat_kind kind;
    usec_t timeout;
    usec_t used_at;
} nat;

static bool is_open(const struct world *world)
{
    usec_t used_at = nat.kind == NAT_NEW_PORT ? world->links[CABLE].mapping_used_at : nat.used_at;
    return world->now - used_at <= nat.timeout;
}

static bool pass_nat(struct world *world, size_t link, enum direction direction,
                     struct bytes datagram)
{
    (void)datagram;
    if (link != CABLE || nat.kind == NAT_NEW_PORT)
        return true;
    if (direction == DOWN && !is_open(world))
        return false;
    if (direction == UP || nat.kind == NAT_SAME_PORT)
        nat.used_at = world->now;
    return true;
}

static void set_nat(struct world *world, enum nat_kind kind, usec_t timeout)
{
    nat.kind = kind;
    nat.timeout = timeout;
    world->links[CABLE].nat_timeout = kind == NAT_NEW_PORT ? timeout : NEVER;
    world->tap = pass_nat;
}

static struct world *world_behind(int kind, usec_t timeout, struct world_options options)
{
    struct world *world = world_new(options);
    set_nat(world, (enum nat_kind)kind, timeout);
    ck_assert(world_await_up(world, SECOND));
    return world;
}

static usec_t interval_of(const struct world *world)
{
    return active_path(world_client_view(world)).keepalive;
}

static uint64_t bytes_on(const struct world *world, size_t link)
{
    return world->links[link].directions[UP].bytes + world->links[link].directions[DOWN].bytes;
}

/* Runs, and returns for how much of that time the NAT would have let nothing in. */
static usec_t time_closed(struct world *world, usec_t duration)
{
    const usec_t tick = 100 * MILLISECOND;
    usec_t closed = 0;
    for (usec_t end = world->now + duration; world->now < end; closed += is_open(world) ? 0 : tick)
        world_run(world, tick);
    return closed;
}

static bool packet_arrives(struct world *world, enum direction direction)
{
    struct stream *stream = &world->streams[direction];
    uint32_t before = stream->delivered;
    stream->size = 100;
    stream_send(world, direction, 1);
    world_run(world, 100 * MILLISECOND);
    return stream->delivered > before;
}

static void expect_calls_to_arrive(struct world *world)
{
    for (usec_t pause = 3 * SECOND; pause < 30 * SECOND; pause += 5 * SECOND) {
        world_run(world, pause);
        ck_assert(packet_arrives(world, DOWN));
    }
}

START_TEST(the_server_reaches_an_idle_client_behind_a_forgetful_nat)
{
    static const usec_t cases[][2] = {{3, 2},   {5, 4},   {8, 7},  {10, 9},
                                      {12, 11}, {15, 14}, {20, 19}};
    usec_t timeout = cases[_i / NAT_KINDS][0] * SECOND;
    struct world *world = world_behind(_i % NAT_KINDS, timeout, (struct world_options){0});
    usec_t start = world->now;
    world_run(world, 26 * SECOND);
    usec_t while_learning = 0;
    while (interval_of(world) == 25 * SECOND && world->now - start < 3 * MINUTE)
        while_learning += time_closed(world, SECOND);
    usec_t learned_after = world->now - start;
    ck_assert_uint_eq(interval_of(world), cases[_i / NAT_KINDS][1] * SECOND);
    ck_assert_uint_le(while_learning, 12 * SECOND);
    expect_calls_to_arrive(world);

    usec_t hours = nat.kind == NAT_NEW_PORT ? 24 : 2;
    usec_t afterwards = time_closed(world, hours * HOUR);
    printf("NAT of kind %d, %ju s: learned in %ju s, closed for %.1f s after the first 26; "
           "in %ju hours, closed for %ju s, %ju bytes\n",
           nat.kind, (uintmax_t)(timeout / SECOND), (uintmax_t)(learned_after / SECOND),
           milliseconds(while_learning) / 1e3, (uintmax_t)hours, (uintmax_t)(afterwards / SECOND),
           (uintmax_t)bytes_on(world, CABLE));
    ck_assert_uint_le(afterwards, (hours + 3) * 6 * SECOND); /* a failed trial an hour, or so */
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 1);
    ck_assert_uint_eq(world->client_end.events[EVENT_STALLED], 0);
    ck_assert_uint_eq(world->server_end.events[EVENT_STALLED], 0);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_UNEXPECTED], 0);
    world_free(world);
}
END_TEST

START_TEST(a_long_keepalive_is_shortened_only_as_far_as_the_nat_needs)
{
    static const usec_t cases[][2] = {{10, 9}, {30, 28}, {120, 118}, {300, 267}, {900, 600}};
    struct world *world = world_behind(_i % NAT_KINDS, cases[_i / NAT_KINDS][0] * SECOND,
                                       (struct world_options){.keepalive = 10 * MINUTE});
    world_run(world, 40 * MINUTE);
    ck_assert_uint_eq(interval_of(world), cases[_i / NAT_KINDS][1] * SECOND);
    ck_assert_uint_le(time_closed(world, 10 * HOUR), 10 * HOUR / 20);
    ck_assert_uint_eq(world->server_end.events[EVENT_CONNECTED], 1);
    world_free(world);
}
END_TEST

/* As if the two ends had agreed on version 2. */
static void do_without_probes(struct world *world)
{
    world->client->connection.features.tunnel_version = TUNNEL_VERSION_PATHS;
}

START_TEST(an_ordinary_nat_costs_no_more_than_without_probes)
{
    static const usec_t round_trips[] = {2 * MILLISECOND, 600 * MILLISECOND};
    uint64_t bytes[2];
    for (int probes = 0; probes < 2; probes++) {
        struct world *world = world_behind(_i % NAT_KINDS, 30 * SECOND,
                                           (struct world_options){.rekey_interval = 48 * HOUR});
        world->links[CABLE].delay = round_trips[_i / NAT_KINDS] / 2;
        if (!probes)
            do_without_probes(world);
        ck_assert_uint_eq(time_closed(world, HOUR), 0);
        world_run(world, 23 * HOUR);
        ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 0);
        bytes[probes] = bytes_on(world, CABLE);
        world_free(world);
    }
    printf("ordinary NAT: %ju bytes in a day, and %ju without probes\n", (uintmax_t)bytes[1],
           (uintmax_t)bytes[0]);
    ck_assert_uint_le(bytes[1], bytes[0] + bytes[0] / 500);
}
END_TEST

START_TEST(a_server_without_probes_gets_the_keepalive_that_is_set)
{
    struct world *world = world_behind(NAT_SAME_PORT, 10 * SECOND, (struct world_options){0});
    do_without_probes(world);
    world_run(world, 30 * MINUTE);
    ck_assert_uint_eq(interval_of(world), 25 * SECOND);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 0);
    world_free(world);
}
END_TEST

START_TEST(random_loss_does_not_shorten_the_interval_for_good)
{
    enum { SEEDS = 20, MINUTES = 6 * 60 };
    usec_t timeout = _i & 1 ? 10 * SECOND : 30 * SECOND, right = _i & 1 ? 9 * SECOND : 25 * SECOND;
    double loss = _i & 2 ? 0.2 : 0.05;
    unsigned wrong = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world *world =
            world_behind((int)(seed % NAT_KINDS), timeout, (struct world_options){.seed = seed});
        world_set_loss(world, CABLE, loss);
        for (int minute = 0; minute < MINUTES; minute++) {
            world_run(world, MINUTE);
            struct peer_view view = world_client_view(world);
            wrong += view.paths[0].keepalive != right;
        }
        world_set_loss(world, CABLE, 0);
        world_run(world, NAT_RAISE_PAUSE_MAX + 10 * MINUTE);
        ck_assert_msg(interval_of(world) == right, "seed %ju", (uintmax_t)seed);
        world_free(world);
    }
    double share = (double)wrong / (SEEDS * MINUTES);
    printf("%.0f%% loss, NAT of %ju s: another interval for %.1f%% of the time\n", 100 * loss,
           (uintmax_t)(timeout / SECOND), 100 * share);
    ck_assert_double_le(share, 0.05);
}
END_TEST

START_TEST(the_interval_follows_a_nat_that_changes)
{
    struct world *world = world_behind(_i, MINUTE, (struct world_options){0});
    world_run(world, HOUR);
    set_nat(world, nat.kind, 10 * SECOND);
    world_run(world, 8 * MINUTE);
    ck_assert_uint_eq(interval_of(world), 9 * SECOND);
    set_nat(world, nat.kind, 3 * SECOND);
    world_run(world, 5 * HOUR);
    ck_assert_uint_eq(interval_of(world), 2 * SECOND);
    set_nat(world, nat.kind, MINUTE);
    world_run(world, 70 * MINUTE);
    ck_assert_uint_eq(interval_of(world), 25 * SECOND);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 3);
    world_free(world);
}
END_TEST

START_TEST(a_new_network_is_measured_anew)
{
    struct world *world = world_behind(_i, 10 * SECOND, (struct world_options){0});
    world_run(world, 10 * MINUTE);
    set_nat(world, nat.kind, MINUTE);
    world_readdress(world, CABLE);
    ck_assert_uint_eq(interval_of(world), 25 * SECOND);
    world_run(world, 10 * MINUTE);
    set_nat(world, nat.kind, 5 * SECOND);
    world_readdress(world, CABLE);
    world_run(world, MINUTE);
    ck_assert_uint_eq(interval_of(world), 4 * SECOND);
    expect_calls_to_arrive(world);
    world_free(world);
}
END_TEST

START_TEST(a_tunnel_that_is_never_idle_for_a_whole_keepalive_adapts_too)
{
    struct world *world = world_behind(NAT_SAME_PORT, 10 * SECOND, (struct world_options){0});
    for (int i = 0; i < 12; i++) {
        world_run(world, 20 * SECOND);
        bool arrives = packet_arrives(world, (enum direction)_i);
        ck_assert(arrives || i < 8);
    }
    ck_assert_uint_eq(interval_of(world), 9 * SECOND);
    world_free(world);
}
END_TEST

static bool wake_radio(struct world *world, size_t link, enum direction direction,
                       struct bytes datagram)
{
    (void)direction, (void)datagram;
    struct link *radio = &world->links[link];
    bool asleep = world->now - radio->mapping_used_at > 10 * SECOND;
    radio->directions[DOWN].backlog = asleep ? 2 * SECOND : 0;
    return true;
}

START_TEST(a_probe_that_waits_for_a_sleeping_radio_is_not_lost)
{
    struct world *world = world_behind(NAT_NEW_PORT, MINUTE, (struct world_options){0});
    world->tap = wake_radio;
    world_run(world, HOUR);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 0);
    world_free(world);
}
END_TEST

START_TEST(a_standby_adapts_only_once_it_carries_data)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world->links[WIFI].nat_timeout = world->links[CELL].nat_timeout = 10 * SECOND;
    uint64_t before = bytes_on(world, CELL);
    world_run(world, 20 * MINUTE);
    ck_assert_uint_eq(bytes_on(world, CELL), before);
    ck_assert_uint_eq(world_client_view(world).paths[WIFI].keepalive, 25 * SECOND);
    ck_assert_uint_eq(world_client_view(world).paths[CELL].keepalive, COLD_STANDBY_INTERVAL);

    world->links[CABLE].carrier = world->links[WIFI].carrier = false;
    world_update_paths(world);
    world_run(world, 80 * SECOND);
    ck_assert_uint_eq(interval_of(world), 9 * SECOND);
    expect_calls_to_arrive(world);

    world->links[CABLE].carrier = true;
    world_update_paths(world);
    world_run(world, MINUTE);
    before = bytes_on(world, CELL);
    world_run(world, 20 * MINUTE);
    ck_assert_uint_eq(bytes_on(world, CELL), before);
    world_free(world);
}
END_TEST

START_TEST(each_path_of_a_bond_has_its_own_interval)
{
    struct world *world =
        world_with_three_links((struct world_options){.multipath = MULTIPATH_BOND});
    world->links[WIFI].nat_timeout = 10 * SECOND;
    world_run(world, 2 * MINUTE);
    ck_assert_uint_eq(world_client_view(world).paths[CABLE].keepalive, 25 * SECOND);
    ck_assert_uint_eq(world_client_view(world).paths[WIFI].keepalive, 9 * SECOND);
    uint16_t mapping = world->links[WIFI].mapping;
    world_run(world, 3 * MINUTE);
    ck_assert_uint_eq(world->links[WIFI].mapping, mapping);
    world_free(world);
}
END_TEST

START_TEST(mtu_searches_do_not_pass_for_silence)
{
    struct world *world = world_new((struct world_options){.seed = (uint64_t)_i});
    set_nat(world, (enum nat_kind)_i, 10 * SECOND);
    world_set_mtu(world, CABLE, 1300);
    world->links[CABLE].delay = 200 * MILLISECOND;
    world_run(world, 3 * MINUTE);
    ck_assert_uint_eq(interval_of(world), 9 * SECOND);
    world_run(world, 5 * HOUR);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_KEEPALIVE], 1);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_server_reaches_an_idle_client_behind_a_forgetful_nat, 0,
                        7 * NAT_KINDS);
    tcase_add_loop_test(tests, a_long_keepalive_is_shortened_only_as_far_as_the_nat_needs, 0,
                        5 * NAT_KINDS);
    tcase_add_loop_test(tests, an_ordinary_nat_costs_no_more_than_without_probes, 0, 2 * NAT_KINDS);
    tcase_add_test(tests, a_server_without_probes_gets_the_keepalive_that_is_set);
    tcase_add_loop_test(tests, random_loss_does_not_shorten_the_interval_for_good, 0, 4);
    tcase_add_loop_test(tests, the_interval_follows_a_nat_that_changes, 0, NAT_KINDS);
    tcase_add_loop_test(tests, a_new_network_is_measured_anew, 0, NAT_KINDS);
    tcase_add_loop_test(tests, a_tunnel_that_is_never_idle_for_a_whole_keepalive_adapts_too, UP,
                        DOWN + 1);
    tcase_add_test(tests, a_probe_that_waits_for_a_sleeping_radio_is_not_lost);
    tcase_add_test(tests, a_standby_adapts_only_once_it_carries_data);
    tcase_add_test(tests, each_path_of_a_bond_has_its_own_interval);
    tcase_add_loop_test(tests, mtu_searches_do_not_pass_for_silence, 0, NAT_KINDS);
}
