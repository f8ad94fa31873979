/* Nothing in the records' headers ties one of a client's sockets to another.
 *
 * An observer on every link notes each Connection ID with its record numbers, and the socket that
 * it was seen on. A NAT that rebinds gives one socket several addresses, and those may be tied. */
#include "world.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/record.h"

enum { SIGHTINGS_MAX = 8192, SEEDS = 30, ROUNDS = 60 };

/* Numbers below this count from a handshake, as every client's do. */
#define FROM_HANDSHAKE (UINT64_C(1) << 32)
/* Runs that begin at random are seldom this near: fewer than one seed in a million has two. */
#define NEAR 256

struct sighting {
    enum direction direction;
    uint16_t socket;
    uint64_t cid;
    uint64_t first, lowest, highest;
};

static struct sighting sightings[SIGHTINGS_MAX];
static size_t sighting_count;
static uint16_t socket_of_port[UINT16_MAX + 1];

static void note(const struct world *world, enum direction direction, uint16_t socket,
                 const struct record_header *header)
{
    struct reader reader = reader_of(header->cid);
    uint64_t cid = read_number(&reader, header->cid.size), number = header->sequence;
    struct sighting *seen = sightings + sighting_count;
    while (seen > sightings && (seen[-1].cid != cid || seen[-1].direction != direction))
        seen--;
    if (seen-- == sightings) {
        ck_assert_uint_lt(sighting_count, SIGHTINGS_MAX);
        sightings[sighting_count++] =
            (struct sighting){direction, socket, cid, number, number, number};
        return;
    }
    if (seen->socket != socket)
        ck_abort_msg("seed %ju: at %.3f s, the CID %jx toward the %s is on sockets %u and %u",
                     (uintmax_t)world->options.seed, (double)(world->now - HOUR) / 1e6,
                     (uintmax_t)cid, direction == UP ? "server" : "client", seen->socket, socket);
    seen->lowest = MIN(seen->lowest, number);
    seen->highest = MAX(seen->highest, number);
}

static void observe(struct world *world, enum direction direction, const struct flow *flow,
                    struct bytes datagram)
{
    uint16_t socket = direction == UP ? (uint16_t)flow->socket : flow->remote.port;
    if (direction == DOWN && flow->transport == TRANSPORT_UDP)
        socket = socket_of_port[socket];
    uint8_t copy[PATH_MTU_MAX];
    struct span rest = {memcpy(copy, datagram.data, datagram.size), datagram.size};
    struct record record;
    while (rest.size > 0) {
        quick_assert(
            record_read(&rest, direction == UP ? SERVER_CID_SIZE : CLIENT_CID_SIZE, &record));
        if (record.header.cid.size > 0)
            note(world, direction, socket, &record.header);
    }
}

static bool note_mapping(struct world *world, size_t link, enum direction direction,
                         struct bytes datagram)
{
    (void)datagram;
    if (direction == UP)
        socket_of_port[world->links[link].mapping] = world->links[link].socket;
    return true;
}

static struct world *observed_world(struct world_options options, size_t links)
{
    sighting_count = 0;
    struct world *world = world_new(options);
    world->tap = note_mapping;
    world->observe = observe;
    for (size_t i = 0; i < links; i++)
        world->links[i].present = true;
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    return world;
}

/* A run either begins with a handshake, or far from every run on another socket. */
static void expect_unrelated_numbers(const struct world *world)
{
    for (const struct sighting *a = sightings; a < sightings + sighting_count; a++) {
        if (a->first < FROM_HANDSHAKE) {
            quick_assert(a->first <= 1);
            continue;
        }
        for (const struct sighting *b = sightings; b < a; b++)
            if (a->socket != b->socket && a->lowest < b->highest + NEAR &&
                b->lowest < a->highest + NEAR)
                ck_abort_msg("seed %ju: sockets %u and %u have numbers near %ju",
                             (uintmax_t)world->options.seed, a->socket, b->socket,
                             (uintmax_t)a->lowest);
    }
}

static void finish(struct world *world)
{
    client_close(world->client, "the test is over");
    world_settle(&world->client_end);
    expect_unrelated_numbers(world);
    world_free(world);
}

static void readdress_often(struct world *world, size_t link, size_t times, usec_t pause)
{
    for (size_t i = 0; i < times; i++) {
        world_readdress(world, link);
        world_run(world, pause);
    }
}

static void cut_all(struct world *world, bool dead)
{
    for (size_t link = 0; link < LINK_COUNT; link++)
        world_cut(world, link, dead);
}

static void disturb(struct world *world)
{
    size_t index = (size_t)world_random(world, LINK_COUNT);
    struct link *link = &world->links[index];
    switch (world_random(world, 14)) {
    case 0:
        world_cut(world, index, true);
        break;
    case 1:
        link->directions[world_random(world, 2)].dead = true;
        break;
    case 2:
    case 3:
        cut_all(world, false);
        break;
    case 4:
        world_rebind(world, index);
        break;
    case 5:
        world_readdress(world, index);
        break;
    case 6:
        readdress_often(world, index, (size_t)world_random(world, 40), 20 * MILLISECOND);
        break;
    case 7: /* the supervisor opens a new socket at each change of the carrier */
        link->carrier = !link->carrier;
        world_readdress(world, index);
        break;
    case 8: /* as when a quota is spent or renewed: the socket stays */
        link->present = !link->present;
        world_update_paths(world);
        break;
    case 9:
        world_set_loss(world, index, (double)world_random(world, 3) / 10);
        link->jitter = world_random(world, 30 * MILLISECOND);
        link->duplication = (double)world_random(world, 2) / 10;
        break;
    case 10:
        world_stream(world, 40 * MILLISECOND, 24 + (size_t)world_random(world, 3000));
        break;
    case 11:
        link->blocks_udp = !link->blocks_udp;
        break;
    case 12:
        world_stream(world, 0, 0);
        world_run(world, world_random(world, 2 * OLD_KEYS_LIFETIME));
        break;
    default:
        if (world_random(world, 4) == 0) {
            world_kill_server(world);
            world_start_server(world);
        }
    }
}

static void mend(struct world *world)
{
    cut_all(world, false);
    for (size_t i = 0; i < LINK_COUNT; i++) {
        world->links[i].present = world->links[i].carrier = true;
        world->links[i].blocks_udp = false;
        world_set_loss(world, i, 0);
        world_readdress(world, i);
    }
}

static void expect_whole_stream(struct world *world)
{
    world_restart_count(world);
    world_stream(world, 40 * MILLISECOND, 100);
    world_run(world, SECOND);
    ck_assert_msg(world_drain(world) == 0, "seed %ju: packets are lost",
                  (uintmax_t)world->options.seed);
}

START_TEST(no_cid_or_run_of_numbers_is_on_two_sockets_through_moves_faults_and_rekeys)
{
    static const enum multipath_mode modes[] = {MULTIPATH_FAILOVER, MULTIPATH_BOND,
                                                MULTIPATH_REDUNDANT};
    struct world *world =
        observed_world((struct world_options){.seed = (uint64_t)_i,
                                              .layers = _i % 8 == 7 ? 2 : 1,
                                              .suites = {NULL, "ECDHE-ECDSA-CHACHA20-POLY1305"},
                                              .multipath = modes[(size_t)_i % COUNT_OF(modes)],
                                              .tcp = _i % 2,
                                              .rekey_interval = (_i % 5 < 3 ? 4 : 40) * SECOND},
                       LINK_COUNT);
    world->overlooks_status = true; /* the times to notice one outage after another add up */
    world_stream(world, 40 * MILLISECOND, 100);
    for (size_t round = 0; round < ROUNDS; round++) {
        disturb(world);
        world_run(world, world_random(world, 1500 * MILLISECOND));
    }
    mend(world);
    world_stream(world, 40 * MILLISECOND, 100);
    for (usec_t since = world->now; earlier(world->streams[UP].delivered_at,
                                            world->streams[DOWN].delivered_at) < since + 5 * SECOND;
         world_run(world, SECOND))
        ck_assert_msg(world->now < since + MINUTE, "seed %d: no recovery", _i);
    expect_whole_stream(world);
    ck_assert_uint_gt(world_client_view(world).counts.handshakes, 1);
    ck_assert_uint_gt(sighting_count, (size_t)4 * LINK_COUNT);
    finish(world);
}
END_TEST

START_TEST(a_link_works_at_once_after_any_number_of_dead_sockets_beside_a_working_path)
{
    struct world *world = observed_world((struct world_options){0}, 2);
    world_cut(world, WIFI, true);
    readdress_often(world, WIFI, (size_t)_i * 7, 50 * MILLISECOND);
    world_cut(world, WIFI, false);
    world_readdress(world, WIFI);
    world_run(world, 3 * world->links[WIFI].delay);
    ck_assert_int_eq(world_client_view(world).paths[WIFI].state, PATH_STANDBY);
    world_cut(world, CABLE, true);
    expect_whole_stream(world);
    ck_assert_uint_eq(world_client_view(world).counts.handshakes, 1);
    finish(world);
}
END_TEST

/* The idle client sends nothing there, so the server must go on in the space that it knows. */
START_TEST(the_server_reaches_an_idle_client_however_many_sockets_another_link_has_had)
{
    struct world *world = observed_world((struct world_options){0}, 2);
    readdress_often(world, WIFI, (size_t)3 * NUMBER_SPACES_BEHIND, 50 * MILLISECOND);
    world->streams[DOWN].size = 100;
    stream_send(world, DOWN, 1);
    world_run(world, 2 * world->links[CABLE].delay);
    ck_assert_uint_eq(world->streams[DOWN].delivered, 1);
    finish(world);
}
END_TEST

START_TEST(a_tunnel_resumes_without_a_handshake_after_an_outage_with_many_sockets)
{
    struct world *world = observed_world((struct world_options){0}, LINK_COUNT);
    world_stream(world, 40 * MILLISECOND, 100);
    cut_all(world, true);
    world_run(world, (usec_t)_i * 25 * SECOND);
    ck_assert_uint_gt((size_t)world->refreshes * LINK_COUNT, NUMBER_SPACES_AHEAD);
    cut_all(world, false);
    world->options.server_job_time = HOUR;
    ck_assert(world_await_up(world, DOWN_INTERVAL_MAX_OUTAGE + 200 * MILLISECOND));
    world_run(world, 2 * SECOND);
    expect_whole_stream(world);
    finish(world);
}
END_TEST

START_TEST(a_handshake_ends_an_outage_that_has_used_up_all_spaces)
{
    struct world *world = observed_world((struct world_options){0}, 1);
    world_stream(world, 40 * MILLISECOND, 100);
    world_cut(world, CABLE, true);
    readdress_often(world, CABLE, _i == 0 ? 100 : 300, 10 * MILLISECOND);
    world_cut(world, CABLE, false);
    world_readdress(world, CABLE);
    world_run(world, 2 * SECOND);
    expect_whole_stream(world);
    ck_assert_uint_eq(world->client_end.events[EVENT_DISCONNECTED], 0);
    finish(world);
}
END_TEST

START_TEST(a_bond_uses_all_its_paths_after_the_old_keys_have_gone)
{
    struct world *world = observed_world((struct world_options){.multipath = MULTIPATH_REDUNDANT,
                                                                .keepalive = 2 * MINUTE,
                                                                .rekey_interval = MINUTE},
                                         2);
    world->links[CABLE].nat_timeout = world->links[WIFI].nat_timeout = HOUR;
    world_run(world, 58 * SECOND);
    world_cut(world, WIFI, true);
    while (world->server_end.events[EVENT_KEYS_RENEWED] == 0)
        world_run(world, 10 * MILLISECOND);
    world_cut(world, WIFI, false);
    world_run(world, OLD_KEYS_LIFETIME + SECOND);

    world_cut(world, CABLE, true);
    world->streams[DOWN].size = 100;
    stream_send(world, DOWN, 1);
    world_run(world, 2 * world->links[WIFI].delay);
    ck_assert_uint_eq(world->streams[DOWN].delivered, 1);
    finish(world);
}
END_TEST

void add_tests(TCase *tests)
{
    const char *seed = getenv("SIM_SEED");
    int first = seed ? (int)strtol(seed, NULL, 10) : 0;
    tcase_add_loop_test(tests,
                        no_cid_or_run_of_numbers_is_on_two_sockets_through_moves_faults_and_rekeys,
                        first, seed ? first + 1 : SEEDS);
    if (seed)
        return;
    tcase_add_loop_test(
        tests, a_link_works_at_once_after_any_number_of_dead_sockets_beside_a_working_path, 1, 9);
    tcase_add_test(tests,
                   the_server_reaches_an_idle_client_however_many_sockets_another_link_has_had);
    tcase_add_loop_test(
        tests, a_tunnel_resumes_without_a_handshake_after_an_outage_with_many_sockets, 1, 5);
    tcase_add_loop_test(tests, a_handshake_ends_an_outage_that_has_used_up_all_spaces, 0, 2);
    tcase_add_test(tests, a_bond_uses_all_its_paths_after_the_old_keys_have_gone);
}
