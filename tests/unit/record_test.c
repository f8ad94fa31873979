/* Records, keys and their limits. The interop tests show that others read them as we do. */
#include "suite.h"

#include "dtls/library_ops.h"
#include "dtlsvpn/dtls/fastest_gcm.h"
#include "dtlsvpn/dtls/session.h"

#include <openssl/ssl.h>

static struct session *client;
static struct session *server;
static uint8_t memory[1024];

static const char *const suites[] = {
    SUITE_DEFAULT, SUITE_WITHOUT_AES,    "ARIA256-GCM-SHA384",     "AES128-CCM",
    "AES128-CCM8", "CAMELLIA256-SHA256", "ECDHE-RSA-AES256-SHA384"};
enum { WITH_CIDS = 1, VARIANTS = 2 * COUNT_OF(suites) };

static void connect_sessions(int variant)
{
    struct key_source source = {suite_named(suites[variant / 2]), {1}, {2}, {3}};
    struct cid long_cid = {.size = variant & WITH_CIDS ? CID_MAX : 0, .bytes = {7}};
    struct cid short_cid = {.size = variant & WITH_CIDS ? 1 : 0, .bytes = {9}};
    struct features features = {.cid = variant & WITH_CIDS, .heartbeat = true};
    client = session_new(&source, SENT_BY_CLIENT,
                         &(struct extensions){true, short_cid, long_cid, 1, .features = features});
    server = session_new(&source, SENT_BY_SERVER,
                         &(struct extensions){true, long_cid, short_cid, 1, .features = features});
}

static void tear_down(void)
{
    session_free(client);
    session_free(server);
}

static struct span encrypt_record(uint8_t type, const char *text, size_t size)
{
    memcpy(memory + record_key_headroom(&client->sending), text, size);
    return (struct span){memory, session_encrypt(client, type, memory, size)};
}

/* Decrypts a copy. DROP_REASON_COUNT stands for success. */
static enum drop decrypt_at(struct session *session, struct span encrypted,
                            struct plaintext *plaintext)
{
    static uint8_t copy[sizeof memory];
    struct span rest = {memcpy(copy, encrypted.data, encrypted.size), encrypted.size};
    struct record record;
    enum drop reason = DROP_MALFORMED;
    if (record_read(&rest, server->receiving.cid.size, &record) &&
        session_decrypt(session, &record, plaintext, &reason))
        return DROP_REASON_COUNT;
    return reason;
}

START_TEST(a_record_decrypts_once_and_only_at_the_other_end)
{
    connect_sessions(_i);
    struct span encrypted = encrypt_record(CONTENT_DATA, "text\0\0", 6);
    struct plaintext plaintext;
    size_t most = 6 + record_key_overhead(&client->sending);
    ck_assert(encrypted.size == most ||
              (client->sending.cbc && most - encrypted.size < SUITE_BLOCK_SIZE));
    ck_assert_ptr_null(memmem(encrypted.data, encrypted.size, "text", 4));
    ck_assert_int_eq(decrypt_at(client, encrypted, &plaintext), DROP_UNAUTHENTICATED);
    ck_assert_int_eq(decrypt_at(server, encrypted, &plaintext), DROP_REASON_COUNT);
    ck_assert(plaintext.type == CONTENT_DATA && plaintext.content.size == 6);
    ck_assert_mem_eq(plaintext.content.data, "text\0\0", 6);
    ck_assert_int_eq(decrypt_at(server, encrypted, &plaintext), DROP_REPLAYED);
    ck_assert_uint_eq(server->receiving.blocks, client->sending.blocks);
}
END_TEST

START_TEST(no_bit_of_a_record_can_be_changed)
{
    connect_sessions(_i);
    struct span encrypted = encrypt_record(CONTENT_DATA, "text", 4);
    struct plaintext plaintext;
    for (size_t bit = 0; bit < 8 * encrypted.size; bit++) {
        encrypted.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        ck_assert_int_ne(decrypt_at(server, encrypted, &plaintext), DROP_REASON_COUNT);
        server->forgeries = 0; /* or CCM_8 would give up */
        encrypted.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    ck_assert_int_eq(decrypt_at(server, encrypted, &plaintext), DROP_REASON_COUNT);
}
END_TEST

START_TEST(padding_behind_the_real_type_is_removed)
{
    connect_sessions(WITH_CIDS);
    struct plaintext plaintext;
    ck_assert_int_eq(decrypt_at(server, encrypt_record(0, "hi\x17\0\0", 5), &plaintext),
                     DROP_REASON_COUNT);
    ck_assert(plaintext.type == CONTENT_DATA && plaintext.content.size == 2);
    ck_assert_int_eq(decrypt_at(server, encrypt_record(0, "\0\0", 2), &plaintext),
                     DROP_UNAUTHENTICATED);
}
END_TEST

START_TEST(a_type_that_was_not_agreed_is_refused)
{
    connect_sessions(_i);
    struct plaintext plaintext;
    ck_assert_int_eq(decrypt_at(server, encrypt_record(CONTENT_ROUTABILITY, "x", 1), &plaintext),
                     DROP_UNEXPECTED);
}
END_TEST

START_TEST(a_record_that_is_too_old_is_refused_whatever_its_type)
{
    connect_sessions(WITH_CIDS);
    struct plaintext plaintext;
    uint8_t type = _i == 0 ? CONTENT_DATA : CONTENT_HEARTBEAT;
    client->next_sequence = 500000;
    ck_assert_int_eq(decrypt_at(server, encrypt_record(CONTENT_DATA, "x", 1), &plaintext),
                     DROP_REASON_COUNT);
    client->next_sequence = 500000 - REPLAY_WINDOW_SIZE;
    ck_assert_int_eq(decrypt_at(server, encrypt_record(type, "x", 1), &plaintext), DROP_REPLAYED);
    ck_assert_int_eq(decrypt_at(server, encrypt_record(type, "x", 1), &plaintext),
                     DROP_REASON_COUNT);
}
END_TEST

START_TEST(encrypting_from_elsewhere_keeps_the_content)
{
    connect_sessions(_i);
    uint8_t content[] = "text";
    struct record_number number = {cid_bytes(&client->sending.cid), 7};
    size_t size =
        session_encrypt_from(client, CONTENT_DATA, number, memory, (struct span){content, 4});
    struct plaintext plaintext;
    ck_assert_int_eq(decrypt_at(server, (struct span){memory, size}, &plaintext),
                     DROP_REASON_COUNT);
    ck_assert_uint_eq(plaintext.content.size, 4);
    ck_assert_mem_eq(plaintext.content.data, "text", 4);
    ck_assert_mem_eq(content, "text", 4);
}
END_TEST

START_TEST(keys_ask_for_a_rekey_at_half_their_limit_and_stop_at_the_limit)
{
    connect_sessions(_i);
    uint64_t limit = client->sending.suite->block_limit;
    struct plaintext plaintext;
    server->receiving.blocks = limit / 2 - 1;
    ck_assert_int_eq(session_key_usage(server), KEY_USAGE_LOW);
    ck_assert_int_eq(decrypt_at(server, encrypt_record(CONTENT_DATA, "x", 1), &plaintext),
                     DROP_REASON_COUNT);
    ck_assert_int_eq(session_key_usage(server), KEY_USAGE_HALF);

    server->forgeries = server->sending.suite->failure_limit;
    client->sending.blocks = limit - 1;
    ck_assert_int_eq(decrypt_at(server, encrypt_record(CONTENT_DATA, "x", 1), &plaintext),
                     DROP_UNAUTHENTICATED);
    ck_assert_uint_eq(encrypt_record(CONTENT_DATA, "x", 1).size, 0);
}
END_TEST

START_TEST(the_providers_functions_give_the_same_bytes_as_evp)
{
    const struct suite *suite = suite_named(suites[_i]);
    const uint8_t key[SUITE_KEY_MAX] = {1, 2, 3};
    const uint8_t nonce[SUITE_NONCE_SIZE] = {4, 5};
    uint8_t ours[100 + 16] = {6};
    uint8_t theirs[sizeof ours] = {6};
    struct aead *aead = aead_new(suite, key);
    ck_assert(aead_encrypt(aead, nonce, (struct bytes){key, 5}, (struct bytes){ours, 100}, ours));
    aead_free(aead);

    int size;
    EVP_CIPHER_CTX *evp = EVP_CIPHER_CTX_new();
    ck_assert(EVP_EncryptInit(evp, EVP_get_cipherbyname(suite->cipher), key, nonce) &&
              EVP_EncryptUpdate(evp, NULL, &size, key, 5) &&
              EVP_EncryptUpdate(evp, theirs, &size, theirs, 100) &&
              EVP_EncryptFinal(evp, theirs + 100, &size) &&
              EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, 16, theirs + 100));
    EVP_CIPHER_CTX_free(evp);
    ck_assert_mem_eq(ours, theirs, sizeof ours);
}
END_TEST

START_TEST(the_table_of_suites_agrees_with_libssl)
{
    static const int authentications[] = {NID_auth_ecdsa, NID_auth_rsa, NID_auth_dss, NID_auth_psk};
    SSL_CTX *context = SSL_CTX_new(DTLS_method());
    SSL *ssl = SSL_new(context);
    size_t count = 0;
    for (const struct suite *suite; (suite = suite_at(count)) != NULL; count++) {
        const uint8_t code[] = {(uint8_t)(suite->code >> 8), (uint8_t)suite->code};
        const SSL_CIPHER *theirs = SSL_CIPHER_find(ssl, code);
        ck_assert_str_eq(SSL_CIPHER_get_name(theirs), suite->name);
        ck_assert(
            EVP_CIPHER_is_a(EVP_get_cipherbynid(SSL_CIPHER_get_cipher_nid(theirs)), suite->cipher));
        ck_assert_int_eq(SSL_CIPHER_get_auth_nid(theirs), authentications[suite->authentication]);
        const EVP_MD *digest = SSL_CIPHER_get_handshake_digest(theirs);
        /* The older suites name the digest of older versions. */
        ck_assert(
            EVP_MD_is_a(EVP_MD_is_a(digest, "MD5-SHA1") ? EVP_sha256() : digest, suite->digest));
    }
    ck_assert_uint_gt(count, 50);
    SSL_free(ssl);
    SSL_CTX_free(context);
}
END_TEST

/* Of each round's four readings, the second is the first library's and the last the other's. */
static bool libgcrypt_is_faster;

static usec_t read_rigged_clock(void)
{
    static usec_t now, readings;
    return now += readings++ % 4 == (libgcrypt_is_faster ? 1 : 3) ? 200 : 100;
}

START_TEST(a_busy_key_moves_to_the_faster_library_and_the_peer_notices_nothing)
{
    libgcrypt_is_faster = _i;
    bool moves = fastest_gcm_choose(read_rigged_clock);
    struct error error;
    ck_assert(moves == (libgcrypt_is_faster && library_load(LIBRARY_GNUTLS, &error)));
    connect_sessions(WITH_CIDS);
    client->sending.blocks = FASTEST_GCM_AFTER_BLOCKS - 3;
    for (size_t i = 0; i < 3; i++) {
        struct plaintext plaintext;
        ck_assert_int_eq(decrypt_at(server, encrypt_record(CONTENT_DATA, "text", 4), &plaintext),
                         DROP_REASON_COUNT);
        ck_assert((client->sending.aead->primitives != server->receiving.aead->primitives) ==
                  (moves && i > 0));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_table_of_suites_agrees_with_libssl);
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, a_record_decrypts_once_and_only_at_the_other_end, 0, VARIANTS);
    tcase_add_loop_test(tests, no_bit_of_a_record_can_be_changed, 0, VARIANTS);
    tcase_add_test(tests, padding_behind_the_real_type_is_removed);
    tcase_add_loop_test(tests, a_type_that_was_not_agreed_is_refused, 0, VARIANTS);
    tcase_add_loop_test(tests, a_record_that_is_too_old_is_refused_whatever_its_type, 0, 2);
    tcase_add_loop_test(tests, encrypting_from_elsewhere_keeps_the_content, 0, VARIANTS);
    tcase_add_loop_test(tests, keys_ask_for_a_rekey_at_half_their_limit_and_stop_at_the_limit, 0,
                        VARIANTS);
    tcase_add_loop_test(tests, the_providers_functions_give_the_same_bytes_as_evp, 0, 3);
    tcase_add_loop_test(tests, a_busy_key_moves_to_the_faster_library_and_the_peer_notices_nothing,
                        0, 2);
}
