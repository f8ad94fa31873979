/* Layers on GnuTLS: against either library, on bad links, and beside an OpenSSL that is broken. */
#define OPENSSL_SUPPRESS_DEPRECATED /* for RAND_set_rand_method() */

#include "world.h"

#include "dtls/engine.h"

#include "dtlsvpn/base/timers.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#define AES       "ECDHE-ECDSA-AES128-GCM-SHA256"
#define CHACHA    "ECDHE-ECDSA-CHACHA20-POLY1305"
#define CBC_PSK   "ECDHE-PSK-CAMELLIA256-SHA384"
#define CCM       "ECDHE-ECDSA-AES256-CCM"
#define ON_GNUTLS "gnutls:"

enum pairing { GNUTLS_AT_BOTH, GNUTLS_AT_CLIENT, GNUTLS_AT_SERVER, PAIRING_COUNT };

static const char *const four_suites[LAYERS_MAX] = {ON_GNUTLS AES, ON_GNUTLS CHACHA,
                                                    ON_GNUTLS CBC_PSK, ON_GNUTLS CCM};

static void set_suite(struct world_options *options, size_t layer, const char *name, int pairing)
{
    const char *bare = name + strlen(ON_GNUTLS);
    options->suites[layer] = pairing == GNUTLS_AT_CLIENT ? bare : name;
    options->client_suites[layer] = pairing == GNUTLS_AT_SERVER ? bare : name;
    /* The world's own choice of a group depends on the library. */
    const struct group *group = group_default(suite_named(name)->exchange);
    options->groups[layer] = group ? group->name : NULL;
}

static struct world_options stack_of(size_t layers, int pairing)
{
    struct world_options options = {.layers = layers};
    for (size_t i = 0; i < layers; i++)
        set_suite(&options, i, four_suites[i], pairing);
    return options;
}

static void expect_traffic(struct world *world)
{
    ck_assert_msg(world_await_up(world, 10 * SECOND), "%s; %s", world->client_end.last_reason,
                  world->server_end.last_reason);
    world_run(world, SECOND);
    for (size_t size = 1380; size < 1380 + SUITE_BLOCK_SIZE; size++) {
        world_stream(world, MILLISECOND, size);
        world_run(world, 2 * MILLISECOND);
    }
    ck_assert_uint_eq(world_drain(world), 0);
}

/* Each library checks our Finished with its own ciphers, and the other end has other ones again. */
START_TEST(each_suite_carries_packets_to_either_library)
{
    const struct suite *suite;
    for (size_t i = 0; (suite = suite_of_library(LIBRARY_GNUTLS, i)) != NULL; i++) {
        if ((_i == GNUTLS_AT_BOTH) != !suite_named(suite->name))
            continue;
        size_t layer = suite->authentication == AUTHENTICATION_PSK;
        struct world_options options = {.layers = layer + 1};
        struct suite_setting name = suite_setting(suite);
        set_suite(&options, layer, name.text, _i);
        struct world *world = world_new(options);
        expect_traffic(world);
        struct peer_view client = world_client_view(world), server = world_server_view(world);
        ck_assert_str_eq(server.layers[layer].suite, suite->name);
        ck_assert_pstr_eq(client.layers[layer].group, options.groups[layer]);
        ck_assert_str_eq(client.layers[layer].library,
                         _i == GNUTLS_AT_SERVER ? "openssl" : "gnutls");
        ck_assert_str_eq(server.layers[layer].library,
                         _i == GNUTLS_AT_CLIENT ? "openssl" : "gnutls");
        world_free(world);
    }
}
END_TEST

static void expect_roaming_and_renewal(struct world_options options, void (*before)(struct world *))
{
    options.rekey_interval = 4 * SECOND;
    struct world *world = world_new(options);
    world->links[WIFI].present = true;
    if (before)
        before(world);
    expect_traffic(world);
    world_stream(world, 10 * MILLISECOND, 1000);
    world_cut(world, CABLE, true);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    ck_assert_uint_ge(world_client_view(world).counts.handshakes, 3);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}

START_TEST(four_layers_roam_and_renew_with_no_loss)
{
    expect_roaming_and_renewal(stack_of(LAYERS_MAX, _i), NULL);
}
END_TEST

START_TEST(links_are_bonded)
{
    struct world_options options = stack_of(2, GNUTLS_AT_BOTH);
    options.multipath = MULTIPATH_REDUNDANT;
    struct world *world = world_with_three_links(options);
    uint64_t before = world->links[WIFI].directions[UP].bytes;
    world_stream(world, 10 * MILLISECOND, 1000);
    world_run(world, SECOND);
    ck_assert_uint_gt(world->links[WIFI].directions[UP].bytes - before, 90000);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

/* So the first sending of each flight is enough. */
START_TEST(reordered_and_duplicated_records_cost_no_retransmission)
{
    for (uint64_t seed = 1; seed <= 8; seed++) {
        struct world_options options = stack_of(3, GNUTLS_AT_BOTH);
        options.seed = seed;
        struct world *world = world_new(options);
        world->links[CABLE].jitter = 10 * MILLISECOND;
        world->links[CABLE].duplication = 0.2;
        ck_assert_msg(world_await_up(world, FLIGHT_RETRANSMIT_FIRST - MILLISECOND), "seed %ju",
                      (uintmax_t)seed);
        world_free(world);
    }
}
END_TEST

START_TEST(handshakes_survive_loss_on_a_narrow_path)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct world_options options = stack_of(3, _i);
        options.seed = seed;
        struct world *world = world_new(options);
        world_set_loss(world, CABLE, 0.1);
        world_set_mtu(world, CABLE, 576);
        world->links[CABLE].jitter = 10 * MILLISECOND;
        ck_assert_msg(world_await_up(world, 60 * SECOND), "seed %ju", (uintmax_t)seed);
        world_free(world);
    }
}
END_TEST

static void expect_refusal(struct world_options options, const char *client, const char *server)
{
    struct world *world = world_new(options);
    ck_assert(!world_await_up(world, 2 * SECOND));
    ck_assert_msg(strstr(world->client_end.last_reason, client), "%zu layers, client: %s",
                  options.layers, world->client_end.last_reason);
    ck_assert_msg(strstr(world->server_end.last_reason, server), "%zu layers, server: %s",
                  options.layers, world->server_end.last_reason);
    world_free(world);
}

START_TEST(a_wrong_key_is_refused_and_named)
{
    for (size_t layers = 1; layers <= 3; layers++) {
        struct world_options options = stack_of(layers, _i);
        options.client_is_stranger = true;
        expect_refusal(options, "refuses", "is not registered");
        options = stack_of(layers, _i);
        options.server_is_impostor = true;
        if (layers < 3)
            expect_refusal(options, "key sha256:", "refuses this server's key");
    }
}
END_TEST

START_TEST(another_suite_or_group_is_named_at_both_ends)
{
    for (size_t layers = 1; layers <= 2; layers++) {
        struct world_options options = stack_of(layers, _i);
        options.client_groups[layers - 1] = "P-384";
        expect_refusal(options, "group", "group");
        options = stack_of(layers, _i);
        const char *other = ON_GNUTLS CCM;
        options.client_suites[layers - 1] =
            other + (_i == GNUTLS_AT_SERVER ? strlen(ON_GNUTLS) : 0);
        expect_refusal(options, "same suite", "same suite");
    }
}
END_TEST

/* A broken OpenSSL */

static unsigned random_calls;

static int give_zeros(unsigned char *out, int size)
{
    random_calls++;
    memset(out, 0, (size_t)size);
    return 1;
}

/* After this it finds no cipher, digest, MAC, key exchange or signature. */
static void break_openssl(struct world *world)
{
    static const RAND_METHOD zeros = {.bytes = give_zeros, .pseudorand = give_zeros};
    for (size_t end = 0; end < COUNT_OF(world->contexts); end++)
        world->contexts[end][0]->uses_kem = false; /* the KEM is always OpenSSL's */
    ck_assert(RAND_set_rand_method(&zeros));
    ck_assert(EVP_set_default_properties(NULL, "provider=none"));
}

static void mend_openssl(void)
{
    ck_assert(EVP_set_default_properties(NULL, ""));
    ck_assert(RAND_set_rand_method(NULL));
}

START_TEST(gnutls_layers_need_nothing_of_openssl)
{
    random_calls = 0;
    struct world_options options = stack_of(LAYERS_MAX, GNUTLS_AT_BOTH);
    set_suite(&options, 3, ON_GNUTLS "ECDHE-RSA-CAMELLIA256-GCM-SHA384", GNUTLS_AT_BOTH);
    expect_roaming_and_renewal(options, break_openssl);
    mend_openssl();
    ck_assert_uint_eq(random_calls, 0);
}
END_TEST

/* So the test above would notice. */
START_TEST(an_openssl_layer_fails_when_that_is_broken)
{
    random_calls = 0;
    struct world *world = world_new(stack_of(1, GNUTLS_AT_SERVER));
    break_openssl(world);
    bool up = world_await_up(world, 2 * SECOND);
    mend_openssl();
    ck_assert(!up);
    ck_assert_uint_gt(random_calls, 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_suite_carries_packets_to_either_library, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, four_layers_roam_and_renew_with_no_loss, 0, PAIRING_COUNT);
    tcase_add_test(tests, links_are_bonded);
    tcase_add_test(tests, reordered_and_duplicated_records_cost_no_retransmission);
    tcase_add_loop_test(tests, handshakes_survive_loss_on_a_narrow_path, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, a_wrong_key_is_refused_and_named, 0, PAIRING_COUNT);
    tcase_add_loop_test(tests, another_suite_or_group_is_named_at_both_ends, 0, PAIRING_COUNT);
    tcase_add_test(tests, gnutls_layers_need_nothing_of_openssl);
    tcase_add_test(tests, an_openssl_layer_fails_when_that_is_broken);
}
