/* Every suite, and ends that disagree about their layers. */
#include "world.h"

static void expect_traffic(struct world *world, size_t size)
{
    ck_assert_msg(world_await_up(world, 10 * SECOND), "%s", world->client_end.last_reason);
    world_run(world, 2 * SECOND);
    for (size_t extra = 0; extra < 2 * (size_t)SUITE_BLOCK_SIZE; extra++) {
        world_stream(world, MILLISECOND, size + extra);
        world_run(world, 2 * MILLISECOND);
    }
    ck_assert_uint_eq(world_drain(world), 0);
}

/* libssl checks our Finished with its own record layer, so each is also a test against that. */
START_TEST(each_suite_carries_packets_as_an_outer_or_an_inner_layer)
{
    const struct suite *suite;
    for (size_t i = 0; (suite = suite_at(i)) != NULL; i++) {
        if (_i == 0 && suite->authentication == AUTHENTICATION_PSK)
            continue;
        struct error lack;
        if (suite->exchange == EXCHANGE_DHE && !suite_check_host(suite, &lack))
            continue;
        struct world_options options = {.layers = (size_t)_i + 1};
        options.suites[_i] = suite->name;
        struct world *world = world_new(options);
        expect_traffic(world, 1400);
        ck_assert_str_eq(world_server_view(world).layers[_i].suite, suite->name);
        world_free(world);
    }
}
END_TEST

START_TEST(each_layer_has_its_own_group)
{
    struct world *world = world_new((struct world_options){.layers = LAYERS_MAX});
    expect_traffic(world, 100);
    const char *groups[] = {"X25519", world_modern_layer(1).group, "X448", "brainpoolP384r1"};
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        ck_assert_str_eq(world_client_view(world).layers[i].group, groups[i]);
        ck_assert_str_eq(world_server_view(world).layers[i].group, groups[i]);
    }
    world_free(world);
}
END_TEST

START_TEST(the_costliest_stack_works_on_the_narrowest_paths)
{
    for (size_t mtu = 576; mtu < 576 + 2 * SUITE_BLOCK_SIZE; mtu += 5) {
        struct world *world = world_new((struct world_options){
            .layers = LAYERS_MAX,
            .suites = {"ECDHE-ECDSA-AES256-SHA384", "ECDHE-RSA-AES256-SHA384",
                       "ECDHE-PSK-AES256-CBC-SHA384", "ECDHE-ECDSA-CAMELLIA256-SHA384"}});
        world_set_mtu(world, CABLE, mtu);
        expect_traffic(world, 1400);
        size_t found = active_path(world_client_view(world)).mtu;
        ck_assert(found + SUITE_BLOCK_SIZE > mtu && found < mtu + SUITE_BLOCK_SIZE);
        world_free(world);
    }
}
END_TEST

static void expect_refusal(struct world_options options, size_t layer, const char *words)
{
    struct world *world = world_new(options);
    ck_assert(!world_await_up(world, 3 * SECOND));
    char prefix[16];
    snprintf(prefix, sizeof prefix, "layer %zu: ", layer);
    const char *reasons[] = {world_client_view(world).problem, world->server_end.last_reason};
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        ck_assert_msg(strstr(reasons[i], prefix) && strstr(reasons[i], words), "%s", reasons[i]);
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);
    world_free(world);
}

START_TEST(ends_that_disagree_on_the_number_of_layers_both_name_the_layer)
{
    for (size_t server = 1; server <= LAYERS_MAX; server++)
        for (size_t client = 1; client <= LAYERS_MAX; client++)
            if (client != server)
                expect_refusal((struct world_options){.layers = server, .client_layers = client},
                               MIN(server, client) + 1, "both need the same");
}
END_TEST

START_TEST(ends_that_disagree_on_a_suite_both_name_the_layer)
{
    for (size_t layer = 0; layer < LAYERS_MAX; layer++) {
        struct world_options options = {.layers = LAYERS_MAX};
        options.client_suites[layer] = "ECDHE-ECDSA-AES256-CCM";
        expect_refusal(options, layer + 1, "the same suite");
    }
}
END_TEST

START_TEST(a_registered_outer_key_with_another_inner_one_is_refused)
{
    for (size_t layers = 2; layers <= LAYERS_MAX; layers++)
        expect_refusal((struct world_options){.layers = layers, .client_is_stranger = true}, layers,
                       "`dtlsvpn add");
}
END_TEST

START_TEST(ends_that_disagree_on_a_group_both_name_the_layer)
{
    bool has_dhe = group_named(world_modern_layer(1).group)->exchange == EXCHANGE_DHE;
    const char *others[] = {"P-256", has_dhe ? "ffdhe4096" : "P-521", "X25519", "P-384"};
    for (size_t layer = 0; layer < LAYERS_MAX; layer++) {
        struct world_options options = {.layers = LAYERS_MAX};
        options.client_groups[layer] = others[layer];
        expect_refusal(options, layer + 1, "group");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ends_that_disagree_on_a_group_both_name_the_layer);
    tcase_add_loop_test(tests, each_suite_carries_packets_as_an_outer_or_an_inner_layer, 0, 2);
    tcase_add_test(tests, each_layer_has_its_own_group);
    tcase_add_test(tests, the_costliest_stack_works_on_the_narrowest_paths);
    tcase_add_test(tests, ends_that_disagree_on_the_number_of_layers_both_name_the_layer);
    tcase_add_test(tests, ends_that_disagree_on_a_suite_both_name_the_layer);
    tcase_add_test(tests, a_registered_outer_key_with_another_inner_one_is_refused);
}
