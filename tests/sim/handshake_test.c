/* Handshakes that lack a proof, or that do not keep to their order. */
#include "raw_client.h"

#include "dtlsvpn/path/heartbeat.h"

#include <openssl/ec.h>
#include <openssl/ssl.h>

enum { MESSAGE_NUMBER_OFFSET = RECORD_HEADER_SIZE + 5, RECORD_NUMBER_OFFSET = 10 }; /* low bytes */
enum { CERTIFICATE, KEY_EXCHANGE, CERTIFICATE_VERIFY, CHANGE_CIPHER_SPEC, FINISHED, RECORD_COUNT };

/* Two layers, both with ECDSA keys. The inner one has no list of clients to fall back on. */
static struct world *two_layers(bool plain_handshake)
{
    return world_new(
        (struct world_options){.layers = 2,
                               .suites = {SUITE_DEFAULT, "ECDHE-ECDSA-AES256-GCM-SHA384"},
                               .plain_handshake = plain_handshake});
}

/* Its client's last flight has the five records above. */
static struct world *plain_world(void)
{
    return world_new((struct world_options){.plain_handshake = true});
}

static void expect_refusal(struct world *world, const struct end *by, const char *words)
{
    ck_assert(!world_await_up(world, SECOND));
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);
    ck_assert_msg(strstr(by->last_reason, words), "%s", by->last_reason);
    world_free(world);
}

static int withhold_certificate(SSL *ssl, void *unused)
{
    (void)unused;
    SSL_certs_clear(ssl);
    return 1;
}

START_TEST(a_client_without_a_certificate_is_refused_at_any_layer)
{
    struct world *world = two_layers(true);
    SSL_CTX_set_cert_cb(world_libssl(world, UP, (size_t)_i), withhold_certificate, NULL);
    expect_refusal(world, &world->server_end, "did not return a certificate");
}
END_TEST

/* libssl compares only the public half with the certificate. */
static void replace_private_half(SSL_CTX *libssl)
{
    uint8_t *public = NULL;
    size_t size = EVP_PKEY_get1_encoded_public_key(SSL_CTX_get0_privatekey(libssl), &public);
    EVP_PKEY *key = EVP_EC_gen("P-256");
    ck_assert(EVP_PKEY_set1_encoded_public_key(key, public, size));
    ck_assert(SSL_CTX_use_PrivateKey(libssl, key));
    EVP_PKEY_free(key);
    OPENSSL_free(public);
}

START_TEST(the_right_certificate_without_its_private_key_is_refused_by_either_end_at_any_layer)
{
    struct world *world = two_layers(_i & 4);
    enum direction cheat = _i & 1 ? DOWN : UP;
    replace_private_half(world_libssl(world, cheat, (size_t)_i / 2 % 2));
    expect_refusal(world, cheat == UP ? &world->server_end : &world->client_end, "bad signature");
}
END_TEST

START_TEST(a_client_without_the_extended_master_secret_is_refused_at_any_layer)
{
    struct world *world = two_layers(_i & 2);
    SSL_CTX_set_options(world_libssl(world, UP, (size_t)_i % 2), SSL_OP_NO_EXTENDED_MASTER_SECRET);
    expect_refusal(world, &world->server_end, "extended master secret");
}
END_TEST

static void check_alert(const SSL *ssl, int where, int alert)
{
    if (where == SSL_CB_READ_ALERT)
        ck_assert_int_eq(alert, ALERT_FATAL << 8 | ALERT_BAD_RECORD_MAC);
    (void)ssl;
}

/* RFC 6347, 4.1.2.1 allows no other. */
START_TEST(a_wrong_pre_shared_key_gets_the_alert_for_a_bad_mac)
{
    struct world *world = world_new((struct world_options){
        .layers = 2, .suites[1] = "ECDHE-PSK-CHACHA20-POLY1305", .client_is_stranger = true});
    SSL_CTX_set_info_callback(world_libssl(world, UP, 1), check_alert);
    expect_refusal(world, &world->client_end, "refuses this client's key");
}
END_TEST

static void write_length_before(struct capture *record, size_t start)
{
    struct writer field = writer_of(record->bytes + start - 2, 2);
    write_number(&field, record->size - start, 2);
}

/* libssl cuts a message wherever its datagram is full. This leaves one record for each. */
static void join_fragments(struct recording *flight)
{
    enum { FRAGMENT_AT = RECORD_HEADER_SIZE + 12 };
    size_t count = 1;
    for (size_t i = 1; i < flight->count; i++) {
        const struct capture *next = &flight->datagrams[i];
        struct capture *last = &flight->datagrams[count - 1];
        if (next->bytes[0] != CONTENT_HANDSHAKE ||
            next->bytes[MESSAGE_NUMBER_OFFSET] != last->bytes[MESSAGE_NUMBER_OFFSET]) {
            memmove(&flight->datagrams[count++], next, sizeof *next);
            continue;
        }
        memcpy(last->bytes + last->size, next->bytes + FRAGMENT_AT, next->size - FRAGMENT_AT);
        last->size += next->size - FRAGMENT_AT;
        write_length_before(last, RECORD_HEADER_SIZE);
        write_length_before(last, FRAGMENT_AT);
    }
    flight->count = count;
}

/* Stops with the client's last flight unsent, and takes its keys as if it had been answered. */
static void approach(struct raw_client *raw, struct world *world, uint16_t port)
{
    raw_client_begin(raw, world, port);
    raw_client_proceed(raw);
    raw_client_proceed(raw);
    join_fragments(&raw->flight);
    ck_assert_uint_eq(raw->flight.count, RECORD_COUNT);
    raw->stack = layered_handshake_take_stack(raw->pending);
    stack_add_layer(raw->stack, handshake_accept(raw->pending->job->handshake));
    layered_handshake_free(raw->pending);
}

/* Whether the server takes a packet. It answers a heartbeat just if it does. */
static bool is_served(struct raw_client *raw)
{
    struct stream *stream = &raw->world->streams[UP];
    uint32_t before = stream->delivered;
    uint8_t memory[100] = {HEARTBEAT_REQUEST};
    size_t answers =
        raw_client_send(raw, 1, CONTENT_HEARTBEAT, (struct bytes){memory, sizeof memory});
    raw_client_send(raw, 1, CONTENT_DATA, stream_packet(memory, UP, stream->sent++, sizeof memory));
    ck_assert_uint_eq(answers, stream->delivered - before);
    return answers > 0;
}

/* `order` has a digit for each record to send. With `renumber`, the messages in clear are numbered
 * as they are sent, so that they seem to be meant that way and not shuffled by the network. */
static bool is_served_after(const char *order, bool renumber)
{
    static struct raw_client raw;
    struct world *world = plain_world();
    approach(&raw, world, 1);
    struct capture real[RECORD_COUNT];
    memcpy(real, raw.flight.datagrams, sizeof real);
    uint8_t message_number = real[CERTIFICATE].bytes[MESSAGE_NUMBER_OFFSET];
    uint8_t record_number = real[CERTIFICATE].bytes[RECORD_NUMBER_OFFSET];
    for (raw.flight.count = 0; *order; order++) {
        int which = *order - '0';
        struct capture record = real[which];
        if (which < FINISHED)
            record.bytes[RECORD_NUMBER_OFFSET] = record_number++;
        if (renumber && which < CHANGE_CIPHER_SPEC)
            record.bytes[MESSAGE_NUMBER_OFFSET] = message_number++;
        keep(&raw.flight, bytes_of(&record));
    }
    raw_client_flush(&raw);
    bool served = is_served(&raw);
    stack_free(raw.stack);
    world_free(world);
    return served;
}

START_TEST(no_message_can_be_skipped)
{
    static const char *const orders[] = {"1234", "0234", "0134", "0124", "0123", "134", "34"};
    ck_assert(is_served_after("01234", _i));
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        ck_assert_msg(!is_served_after(orders[i], _i), "%s", orders[i]);
}
END_TEST

START_TEST(messages_may_arrive_twice_or_shuffled_but_cannot_be_meant_so)
{
    static const char *const orders[] = {"001234", "011234", "012234", "10234", "02134", "21034"};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        ck_assert_msg(is_served_after(orders[i], false), "%s", orders[i]);
        ck_assert_msg(!is_served_after(orders[i], true), "%s", orders[i]);
    }
    ck_assert(is_served_after("40123", false));
}
END_TEST

START_TEST(an_early_change_of_cipher_spec_gains_nothing)
{
    static const char *const orders[] = {"30124", "03124", "01324"};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        ck_assert_msg(!is_served_after(orders[i], false), "%s", orders[i]);
}
END_TEST

START_TEST(data_before_finished_is_dropped_and_spoils_nothing)
{
    static struct raw_client raw;
    struct world *world = plain_world();
    approach(&raw, world, 1);
    struct capture finished = raw.flight.datagrams[--raw.flight.count];
    ck_assert_uint_eq(raw_client_flush(&raw), 0);
    ck_assert(!is_served(&raw));
    keep(&raw.flight, bytes_of(&finished));
    ck_assert_uint_eq(raw_client_flush(&raw), 1);
    ck_assert_uint_eq(world->streams[UP].delivered, 0);
    ck_assert(is_served(&raw));
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

START_TEST(the_finished_that_ended_a_handshake_cannot_be_replayed)
{
    static struct raw_client raw;
    struct world *world = plain_world();
    approach(&raw, world, 1);
    struct capture finished = raw.flight.datagrams[FINISHED];
    ck_assert_uint_eq(raw_client_flush(&raw), 1);
    keep(&raw.flight, bytes_of(&finished));
    ck_assert_uint_eq(raw_client_flush(&raw), 0);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_REPLAYED], 1);
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

START_TEST(a_handshake_takes_in_only_so_much)
{
    static struct raw_client raw;
    struct world *world = plain_world();
    approach(&raw, world, 1);
    const struct capture *repeat = &raw.flight.datagrams[CERTIFICATE];
    for (size_t sent = 0; sent <= HANDSHAKE_INPUT_MAX; sent += repeat->size)
        world_inject(world, &raw.flow.local, bytes_of(repeat));
    ck_assert_uint_gt(world->server_end.drops.count[DROP_HANDSHAKE_LIMIT], 0);
    stack_free(raw.stack);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_client_without_a_certificate_is_refused_at_any_layer, 0, 2);
    tcase_add_loop_test(
        tests, the_right_certificate_without_its_private_key_is_refused_by_either_end_at_any_layer,
        0, 8);
    tcase_add_loop_test(tests, a_client_without_the_extended_master_secret_is_refused_at_any_layer,
                        0, 4);
    tcase_add_test(tests, a_wrong_pre_shared_key_gets_the_alert_for_a_bad_mac);
    tcase_add_loop_test(tests, no_message_can_be_skipped, 0, 2);
    tcase_add_test(tests, messages_may_arrive_twice_or_shuffled_but_cannot_be_meant_so);
    tcase_add_test(tests, an_early_change_of_cipher_spec_gains_nothing);
    tcase_add_test(tests, data_before_finished_is_dropped_and_spoils_nothing);
    tcase_add_test(tests, the_finished_that_ended_a_handshake_cannot_be_replayed);
    tcase_add_test(tests, a_handshake_takes_in_only_so_much);
}
