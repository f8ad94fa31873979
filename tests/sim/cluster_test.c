/* A client among the nodes of a cluster. The world has one server at a time, so a test plays the
 * balancer by putting one node's in the place of another's. */
#include "world.h"

#include "dtlsvpn/base/timers.h"

/* What the client's latest record in clear has asked for, and the start of its latest CID. */
static uint16_t choice;
static uint8_t cid_node;
static unsigned choices[2]; /* hellos for its own node, and for any other */

static void observe(struct world *world, enum direction direction, const struct flow *flow,
                    struct bytes datagram)
{
    (void)world, (void)flow;
    if (direction != UP)
        return;
    if (datagram.data[0] == CONTENT_CID) {
        cid_node = datagram.data[RECORD_CID_AT];
        return;
    }
    const uint8_t *number = datagram.data + RECORD_SEQUENCE_AT;
    choice = (uint16_t)(number[0] << 8 | number[1]);
    choices[(choice & NODE_CHOICE_AVOID) != 0]++;
}

static struct world *at_node_7(usec_t rekey_interval)
{
    struct world *world = world_with_three_links(
        (struct world_options){.seed = 1, .node = 7, .rekey_interval = rekey_interval});
    world->observe = observe;
    world_stream(world, 10 * MILLISECOND, 200);
    world_run(world, SECOND);
    choices[0] = choices[1] = 0;
    return world;
}

/* Returns the one that was there, which stands still meanwhile. */
static struct server *switch_to_new_node(struct world *world, uint8_t node)
{
    struct server *former = world->server;
    world->options.node = node;
    world_start_server(world);
    return former;
}

static void expect_flowing_at(struct world *world, uint8_t node)
{
    world_restart_count(world);
    world_run(world, SECOND);
    ck_assert_uint_lt(world_longest_gap(world), 50 * MILLISECOND);
    ck_assert_uint_eq(world_client_view(world).node, node);
    ck_assert_uint_eq(cid_node, node);
    ck_assert_uint_eq(world->client_end.events[EVENT_DISCONNECTED], 0);
}

START_TEST(each_path_and_each_renewal_names_the_node)
{
    struct world *world = at_node_7(2 * SECOND);
    for (size_t link = 0; link < CELL; link++) {
        world_cut(world, link, true);
        world_run(world, 4 * SECOND);
        ck_assert_uint_eq(cid_node, 7);
        ck_assert_uint_eq(choice, 7);
    }
    ck_assert_uint_eq(choices[1], 0);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(in_an_outage_it_tries_its_own_node_and_the_others_in_turn)
{
    struct world *world = at_node_7(0);
    for (size_t link = 0; link < LINK_COUNT; link++)
        world_cut(world, link, true);
    world_run(world, NODE_PATIENCE);
    ck_assert(choices[0] > 0 && choices[1] == 0);
    world_run(world, 1500 * MILLISECOND);
    ck_assert_uint_gt(choices[1], 0);
    choices[0] = 0;
    world_run(world, 10 * SECOND);
    ck_assert_uint_gt(choices[0], 0);
    for (size_t link = 0; link < LINK_COUNT; link++)
        world_cut(world, link, false);
    world_run(world, 5 * SECOND);
    expect_flowing_at(world, 7);
    world_free(world);
}
END_TEST

START_TEST(a_node_that_it_comes_back_to_does_not_go_on_with_the_old_connection)
{
    struct world *world = at_node_7(0);
    struct server *first = switch_to_new_node(world, 8);
    world_run(world, 4 * SECOND);
    expect_flowing_at(world, 8);

    world_kill_server(world);
    world->server = first;
    world_run(world, 4 * SECOND);
    expect_flowing_at(world, 7);
    world_free(world);
}
END_TEST

START_TEST(it_stays_with_a_draining_node_until_another_has_answered)
{
    struct world *world = at_node_7(0);
    ck_assert_uint_le(server_drain(world->server, world_server_now(world)), DRAIN_NODE_MAX);
    world_settle(&world->server_end);
    world_run(world, 2 * SECOND);
    expect_flowing_at(world, 7);
    ck_assert(choices[0] == 0 && choice == (7 | NODE_CHOICE_AVOID));
    ck_assert_uint_eq(server_undrained_count(world->server), 1);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_path_and_each_renewal_names_the_node);
    tcase_add_test(tests, in_an_outage_it_tries_its_own_node_and_the_others_in_turn);
    tcase_add_test(tests, a_node_that_it_comes_back_to_does_not_go_on_with_the_old_connection);
    tcase_add_test(tests, it_stays_with_a_draining_node_until_another_has_answered);
}
