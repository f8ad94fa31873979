/* No key encrypts twice with one nonce. The linker routes the ciphers' calls through this file. */
#include "world.h"

#include "dtlsvpn/dtls/aead.h"
#include "dtlsvpn/dtls/cbc.h"

enum { KEYS_MAX = 4096, USES_MAX = 1 << 18, ROUNDS = 40 };

/* CBC's IVs stand under a key of zeros, so they must differ whatever their keys. */
struct use {
    uint8_t key[SUITE_KEY_MAX];
    uint8_t nonce[SUITE_BLOCK_SIZE];
};

static struct {
    const struct aead *aead;
    struct use use;
} keys[KEYS_MAX];
static size_t key_count;
static struct use uses[USES_MAX];
static size_t use_count;

/* A job translates Finished for libssl, under the peer's number, and that never leaves the job.
 * Jobs send nothing: they have no outbox. */
static bool in_job;

#define INTERCEPT(name)                                                                            \
    __typeof__(name) real_##name __asm__("__real_" #name), watch_##name __asm__("__wrap_" #name)
INTERCEPT(job_run);
INTERCEPT(aead_new);
INTERCEPT(aead_encrypt);
INTERCEPT(cbc_encrypt);

void watch_job_run(struct job *job)
{
    in_job = true;
    real_job_run(job);
    in_job = false;
}

struct aead *watch_aead_new(const struct suite *suite, const uint8_t *key)
{
    if (key_count == KEYS_MAX)
        abort();
    memcpy(keys[key_count].use.key, key, suite->key_size);
    struct aead *aead = real_aead_new(suite, key);
    keys[key_count++].aead = aead;
    return aead;
}

static void record_use(struct use use, struct bytes nonce)
{
    if (use_count == USES_MAX)
        abort();
    memcpy(use.nonce, nonce.data, nonce.size);
    if (!in_job)
        uses[use_count++] = use;
}

bool watch_aead_encrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE],
                        struct bytes additional, struct bytes text, uint8_t *out)
{
    size_t newest = key_count - 1;
    while (keys[newest].aead != aead)
        newest--;
    record_use(keys[newest].use, (struct bytes){nonce, SUITE_NONCE_SIZE});
    return real_aead_encrypt(aead, nonce, additional, text, out);
}

bool watch_cbc_encrypt(struct cbc *cbc, struct bytes additional, struct span text)
{
    bool done = real_cbc_encrypt(cbc, additional, text);
    record_use((struct use){{0}, {0}},
               (struct bytes){text.data - SUITE_BLOCK_SIZE, SUITE_BLOCK_SIZE});
    return done;
}

static int compare_uses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct use));
}

/* Each makes an end send something again, in fragments, on another path or under other keys. */
static void disturb(struct world *world, size_t round)
{
    size_t link = (size_t)world_random(world, LINK_COUNT);
    world_cut(world, link, world_random(world, 3) == 0);
    world_set_mtu(world, link, 1280 + (size_t)world_random(world, 300));
    world_rebind(world, (size_t)world_random(world, LINK_COUNT));
    world_stream(world, 20 * MILLISECOND, 24 + (size_t)world_random(world, 3000));
    if (round == ROUNDS / 3)
        world_kill_and_start_client(world);
    if (round == 2 * ROUNDS / 3) {
        world_kill_server(world);
        world_start_server(world);
    }
}

static const struct world_options stacks[] = {
    {.suites = {SUITE_DEFAULT}},
    {.suites = {SUITE_WITHOUT_AES}},
    {.suites = {SUITE_DEFAULT}, .plain_handshake = true},
    {.layers = 3,
     .suites = {SUITE_DEFAULT, "ECDHE-ECDSA-AES256-CCM", "ECDHE-PSK-CAMELLIA256-SHA384"}},
};

START_TEST(no_key_and_nonce_are_used_twice_through_loss_moves_rekeys_and_restarts)
{
    struct world_options options = stacks[(size_t)_i % COUNT_OF(stacks)];
    options.seed = (uint64_t)_i;
    options.rekey_interval = 5 * SECOND;
    struct world *world = world_with_three_links(options);
    for (size_t link = 0; link < LINK_COUNT; link++) {
        world_set_loss(world, link, 0.15);
        world->links[link].duplication = 0.1;
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        disturb(world, round);
        world_run(world, SECOND);
    }
    ck_assert_uint_gt(world->client_end.events[EVENT_HANDOVER], 0);
    ck_assert_uint_gt(world->client_end.events[EVENT_KEYS_RENEWED], 0);
    world_free(world);

    ck_assert_uint_gt(use_count, 2000);
    qsort(uses, use_count, sizeof *uses, compare_uses);
    for (size_t i = 1; i < use_count; i++)
        if (compare_uses(&uses[i - 1], &uses[i]) == 0)
            ck_abort_msg("seed %d: a key and a nonce were used twice", _i);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests,
                        no_key_and_nonce_are_used_twice_through_loss_moves_rekeys_and_restarts, 0,
                        2 * COUNT_OF(stacks));
}
