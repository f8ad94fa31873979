/* The number spaces of a client and a server that share a handshake's secret. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/tunnel/layer_stack.h"

#include <openssl/hmac.h>
#include <openssl/kdf.h>

static struct key_source source = {NULL, {1, 2, 3}, {4, 5}, {6, 7}};
static struct stack *client, *server;
static struct number_space *table; /* the server's */
static uint64_t seed;
static uint8_t needed_index;

static void fill_random(void *context, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)sample_draw(context, 256);
}

static const struct random_source randomness = {fill_random, &seed};

static struct stack *stack_for(enum sender self)
{
    struct cid to_server = {.size = SERVER_CID_SIZE, .bytes = {1, 2, 3, 4, 5, 6, 7, 8}};
    struct cid to_client = {.size = CLIENT_CID_SIZE, .bytes = {9, 10, 11, 12}};
    struct extensions extensions = {true, self == SENT_BY_CLIENT ? to_client : to_server,
                                    self == SENT_BY_CLIENT ? to_server : to_client, 1,
                                    .features = {.cid = true, .tunnel_version = TUNNEL_VERSION}};
    struct stack *stack = stack_new();
    stack_add_layer(stack, session_new(&source, self, &extensions));
    return stack;
}

static void connect_ends(const char *suite)
{
    needed_index = 0;
    source.suite = suite_named(suite);
    client = stack_for(SENT_BY_CLIENT);
    server = stack_for(SENT_BY_SERVER);
    ck_assert(number_spaces_register(&server->spaces, &table));
    number_spaces_extend(&server->spaces, NUMBER_SPACES_AHEAD);
}

static void tear_down(void)
{
    stack_free(client);
    stack_free(server);
    ck_assert_ptr_null(table);
}

struct datagram {
    size_t size;
    uint8_t bytes[128];
};

enum { CID_AT = 11 };

static struct datagram encrypt_in(struct number_space *space)
{
    struct datagram datagram;
    uint8_t content[] = "text";
    datagram.size = stack_encrypt_from(space->pool->stack, 1, CONTENT_DATA,
                                       number_space_take(space, &randomness), datagram.bytes,
                                       (struct span){content, 4});
    return datagram;
}

#define ACCEPTED DROP_REASON_COUNT

static bool is_needed(const void *context, const struct number_space *space)
{
    (void)context;
    return space->index == needed_index;
}

/* As an end does it: the server by its table, and the client by its list. */
static enum drop receive(struct stack *end, struct datagram datagram)
{
    struct span rest = {datagram.bytes, datagram.size};
    struct record record;
    quick_assert(record_read(&rest, end == server ? SERVER_CID_SIZE : CLIENT_CID_SIZE, &record));
    struct number_space *space;
    if (end == server)
        HASH_FIND(hh, table, record.header.cid.data, SERVER_CID_SIZE, space);
    else
        space = number_spaces_find(&client->spaces, record.header.cid);
    struct decrypted decrypted;
    enum drop reason = DROP_UNKNOWN_CONNECTION;
    if (!space || !stack_decrypt_in(space, &record, &decrypted, &reason))
        return reason;
    number_spaces_advance(space->pool, space->index);
    number_spaces_trim(&end->spaces, is_needed, NULL);
    return ACCEPTED;
}

/* A record each way in the client's next space. Returns them, by their sender. */
static void exchange_in_next_space(struct datagram datagrams[2])
{
    struct number_space *ours = number_spaces_issue(&client->spaces);
    quick_assert(ours);
    datagrams[SENT_BY_CLIENT] = encrypt_in(ours);
    quick_assert(receive(server, datagrams[SENT_BY_CLIENT]) == ACCEPTED);
    struct number_space *theirs = number_spaces_get(&server->spaces, ours->index);
    datagrams[SENT_BY_SERVER] = encrypt_in(theirs);
    quick_assert(receive(client, datagrams[SENT_BY_SERVER]) == ACCEPTED);
    quick_assert(number_space_sending_name(ours) == number_space_receiving_name(theirs));
    quick_assert(number_space_sending_name(theirs) == number_space_receiving_name(ours));
}

/* RFC 5705, 4. */
static void export_secret(const EVP_MD *digest, uint8_t secret[32])
{
    static const uint8_t label[] = "EXPERIMENTAL dtlsvpn cid";
    size_t size = 32;
    EVP_PKEY_CTX *prf = EVP_PKEY_CTX_new_id(EVP_PKEY_TLS1_PRF, NULL);
    ck_assert(EVP_PKEY_derive_init(prf) > 0 && EVP_PKEY_CTX_set_tls1_prf_md(prf, digest) > 0 &&
              EVP_PKEY_CTX_set1_tls1_prf_secret(prf, source.master_secret, 48) > 0 &&
              EVP_PKEY_CTX_add1_tls1_prf_seed(prf, label, sizeof label - 1) > 0 &&
              EVP_PKEY_CTX_add1_tls1_prf_seed(prf, source.client_random, 32) > 0 &&
              EVP_PKEY_CTX_add1_tls1_prf_seed(prf, source.server_random, 32) > 0 &&
              EVP_PKEY_derive(prf, secret, &size) > 0);
    EVP_PKEY_CTX_free(prf);
}

START_TEST(both_ends_use_the_documented_cids_in_all_spaces)
{
    connect_ends(_i == 0 ? SUITE_DEFAULT : "ARIA256-GCM-SHA384");
    uint8_t secret[32], mac[32];
    export_secret(_i == 0 ? EVP_sha256() : EVP_sha384(), secret);
    for (uint8_t index = 1; index != 0; index++) {
        struct datagram datagrams[2];
        exchange_in_next_space(datagrams);
        quick_assert(HMAC(EVP_sha256(), secret, sizeof secret, &index, 1, mac, NULL));
        mac[0] = mac[1] = 0; /* the node and the thread */
        quick_assert(memcmp(datagrams[SENT_BY_CLIENT].bytes + CID_AT, mac, SERVER_CID_SIZE) == 0);
        quick_assert(memcmp(datagrams[SENT_BY_SERVER].bytes + CID_AT, mac + 16, CLIENT_CID_SIZE) ==
                     0);
    }
    ck_assert_uint_eq(number_space_sending_name(&client->spaces.first), 0x05060708);
    ck_assert_uint_eq(number_space_sending_name(&server->spaces.first), 0x090a0b0c);
}
END_TEST

START_TEST(no_slice_is_used_twice_and_keys_are_due_well_before_the_spaces_run_out)
{
    enum { SLICE_AT = 5 };
    connect_ends(SUITE_DEFAULT);
    seed = (uint64_t)_i;
    bool used[2][256] = {{true}, {true}};
    for (size_t index = 1; index <= UINT8_MAX; index++) {
        struct datagram datagrams[2];
        exchange_in_next_space(datagrams);
        for (size_t sender = 0; sender < 2; sender++) {
            const uint8_t *number = datagrams[sender].bytes + SLICE_AT;
            quick_assert(!used[sender][number[0]] && number[1] < 0x80);
            used[sender][number[0]] = true;
        }
        quick_assert(stack_key_usage(client) == (index < 128 ? KEY_USAGE_LOW : KEY_USAGE_HALF));
        quick_assert(HASH_COUNT(table) <= 2 + NUMBER_SPACES_BEHIND + NUMBER_SPACES_AHEAD);
    }
    ck_assert_ptr_null(number_spaces_issue(&client->spaces));
}
END_TEST

START_TEST(keys_stop_before_a_slice_can_run_into_the_next)
{
    connect_ends(SUITE_DEFAULT);
    struct number_space *space = number_spaces_issue(&client->spaces);
    client->sessions[0]->records_sent = (UINT64_C(1) << 39) - 1;
    ck_assert_uint_gt(encrypt_in(space).size, 0);
    ck_assert_uint_eq(encrypt_in(space).size, 0);
    ck_assert_uint_eq(encrypt_in(&client->spaces.first).size, 0);
}
END_TEST

START_TEST(a_server_knows_a_space_beyond_its_window_once_it_has_heard_of_a_nearer_one)
{
    connect_ends(SUITE_DEFAULT);
    struct number_space *last = NULL;
    for (size_t i = 0; i <= NUMBER_SPACES_AHEAD; i++)
        last = number_spaces_issue(&client->spaces);
    ck_assert_int_eq(receive(server, encrypt_in(last)), DROP_UNKNOWN_CONNECTION);
    number_spaces_advance(&server->spaces, 1);
    ck_assert_int_eq(receive(server, encrypt_in(last)), ACCEPTED);
}
END_TEST

START_TEST(a_server_keeps_an_old_space_that_is_needed)
{
    connect_ends(SUITE_DEFAULT);
    needed_index = 2;
    struct datagram datagrams[2];
    for (size_t i = 0; i < (size_t)2 * NUMBER_SPACES_BEHIND; i++)
        exchange_in_next_space(datagrams);
    for (uint8_t index = 1; index <= 3; index++)
        ck_assert_int_eq(receive(server, encrypt_in(number_spaces_get(&client->spaces, index))),
                         index == needed_index ? ACCEPTED : DROP_UNKNOWN_CONNECTION);
}
END_TEST

START_TEST(a_record_counts_once_and_in_its_own_space_alone)
{
    connect_ends(_i == 0 ? SUITE_DEFAULT : "CAMELLIA256-SHA256");
    struct number_space *slow = number_spaces_issue(&client->spaces);
    struct number_space *fast = number_spaces_issue(&client->spaces);
    struct datagram late = encrypt_in(slow);
    for (size_t i = 0; i <= REPLAY_WINDOW_SIZE; i++)
        quick_assert(receive(server, encrypt_in(fast)) == ACCEPTED);
    ck_assert_int_eq(receive(server, late), ACCEPTED);
    ck_assert_int_eq(receive(server, late), DROP_REPLAYED);
    memcpy(late.bytes + CID_AT, number_spaces_issue(&client->spaces)->peer_cid, SERVER_CID_SIZE);
    ck_assert_int_eq(receive(server, late), DROP_UNAUTHENTICATED);
}
END_TEST

START_TEST(a_dropped_space_never_comes_back_and_the_first_is_never_dropped)
{
    connect_ends(SUITE_DEFAULT);
    struct datagram oldest[2], others[2];
    exchange_in_next_space(oldest);
    for (size_t newer = 1; newer < UINT8_MAX; newer++) {
        exchange_in_next_space(others);
        bool kept = newer <= NUMBER_SPACES_BEHIND;
        quick_assert(receive(server, oldest[SENT_BY_CLIENT]) ==
                     (kept ? DROP_REPLAYED : DROP_UNKNOWN_CONNECTION));
        quick_assert(receive(client, oldest[SENT_BY_SERVER]) == DROP_REPLAYED);
        quick_assert(number_spaces_is_far_behind(&client->spaces, 1) != kept);
    }
    ck_assert_int_eq(receive(server, encrypt_in(&client->spaces.first)), ACCEPTED);
    ck_assert_int_eq(receive(client, encrypt_in(&server->spaces.first)), ACCEPTED);
}
END_TEST

START_TEST(a_cid_that_is_taken_stays_with_its_owner)
{
    connect_ends(SUITE_DEFAULT);
    struct stack *twin = stack_for(SENT_BY_SERVER);
    ck_assert(!number_spaces_register(&twin->spaces, &table));
    number_spaces_extend(&twin->spaces, NUMBER_SPACES_AHEAD);
    stack_free(twin);
    ck_assert_int_eq(receive(server, encrypt_in(&client->spaces.first)), ACCEPTED);
    ck_assert_int_eq(receive(server, encrypt_in(number_spaces_issue(&client->spaces))), ACCEPTED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, both_ends_use_the_documented_cids_in_all_spaces, 0, 2);
    tcase_add_loop_test(
        tests, no_slice_is_used_twice_and_keys_are_due_well_before_the_spaces_run_out, 0, 3);
    tcase_add_test(tests, keys_stop_before_a_slice_can_run_into_the_next);
    tcase_add_test(tests,
                   a_server_knows_a_space_beyond_its_window_once_it_has_heard_of_a_nearer_one);
    tcase_add_test(tests, a_server_keeps_an_old_space_that_is_needed);
    tcase_add_loop_test(tests, a_record_counts_once_and_in_its_own_space_alone, 0, 2);
    tcase_add_test(tests, a_dropped_space_never_comes_back_and_the_first_is_never_dropped);
    tcase_add_test(tests, a_cid_that_is_taken_stays_with_its_owner);
}
