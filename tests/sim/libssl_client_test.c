/* A client that is libssl alone, with the registered key, asks for what ours never would. */
#include "raw_client.h"

#include "dtlsvpn/dtls/extension.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static struct world *world;
static SSL_CTX *context;
static SSL *ssl;
static size_t answers; /* datagrams from the server */

static void take(struct world *from, const struct endpoint *to, struct bytes datagram)
{
    (void)from, (void)to;
    answers++;
    BIO_write(SSL_get_rbio(ssl), datagram.data, (int)datagram.size);
}

static void set_up(void)
{
    world = world_new((struct world_options){0});
    world->links[CABLE].present = false;
    world->stray = take;
    const SSL_CTX *ours = world_libssl(world, UP, 0);
    context = SSL_CTX_new(DTLS_client_method());
    SSL_CTX_set_options(context, SSL_OP_NO_QUERY_MTU);
    ck_assert(SSL_CTX_set_cipher_list(context, SUITE_DEFAULT) &&
              SSL_CTX_set1_groups_list(context, "X25519:P-256") &&
              SSL_CTX_use_certificate(context, SSL_CTX_get0_certificate(ours)) &&
              SSL_CTX_use_PrivateKey(context, SSL_CTX_get0_privatekey(ours)));
}

static void tear_down(void)
{
    world->stray = NULL;
    world_free(world);
    SSL_free(ssl);
    SSL_CTX_free(context);
    ssl = NULL;
}

/* Sends what libssl has written, as one datagram. Returns how many came back. */
static size_t post(void)
{
    uint8_t datagram[4096];
    int size = BIO_read(SSL_get_wbio(ssl), datagram, sizeof datagram);
    answers = 0;
    if (size > 0)
        world_inject(world, &elsewhere, (struct bytes){datagram, (size_t)size});
    return answers;
}

static bool shake_hands(SSL_SESSION *to_resume)
{
    SSL_free(ssl);
    ssl = SSL_new(context);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    ck_assert(SSL_set_mtu(ssl, 1200) && SSL_set_session(ssl, to_resume));
    while (SSL_connect(ssl) != 1)
        if (post() == 0)
            return false;
    return true;
}

static void expect_packet_taken(void)
{
    uint8_t memory[100];
    struct stream *stream = &world->streams[UP];
    stream_packet(memory, UP, stream->sent++, sizeof memory);
    ck_assert_int_eq(SSL_write(ssl, memory, sizeof memory), sizeof memory);
    post();
    ck_assert_uint_eq(stream->delivered, stream->sent);
}

START_TEST(the_server_offers_nothing_to_resume_and_an_attempt_gets_a_full_handshake)
{
    ck_assert(shake_hands(NULL));
    SSL_SESSION *session = SSL_SESSION_dup(SSL_get_session(ssl));
    ck_assert(!SSL_SESSION_is_resumable(session)); /* it has neither an ID nor a ticket */
    ck_assert(SSL_SESSION_set1_id(session, (const uint8_t[32]){1}, 32));
    ck_assert(SSL_SESSION_is_resumable(session));
    ck_assert(shake_hands(session));
    ck_assert(!SSL_session_reused(ssl));
    expect_packet_taken();
    SSL_SESSION_free(session);
}
END_TEST

START_TEST(a_renegotiation_is_ignored_and_the_connection_stays)
{
    ck_assert(shake_hands(NULL));
    expect_packet_taken();
    ck_assert(SSL_renegotiate(ssl));
    ck_assert_int_eq(SSL_get_error(ssl, SSL_do_handshake(ssl)), SSL_ERROR_WANT_READ);
    ck_assert_uint_eq(post(), 0);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_UNEXPECTED], 1);
    ck_assert_int_eq(world_server_view(world).state, PEER_UP);
}
END_TEST

START_TEST(no_record_is_larger_than_the_client_has_asked_for)
{
    uint8_t packet[512];
    ck_assert(SSL_CTX_set_tlsext_max_fragment_length(context, TLSEXT_max_fragment_length_512));
    ck_assert(shake_hands(NULL));
    expect_packet_taken();
    for (size_t extra = 0; extra < 2; extra++) {
        world->streams[DOWN].size = sizeof packet + extra;
        stream_send(world, DOWN, 1);
        ck_assert_uint_eq(answers, 1);
        ck_assert_uint_eq(world->server_end.drops.count[DROP_TOO_BIG], extra);
    }
    ck_assert_int_eq(SSL_read(ssl, packet, sizeof packet), sizeof packet);
}
END_TEST

/* NOLINTBEGIN(readability-non-const-parameter): libssl fixes the signature */
static int add_mode(SSL *unused, unsigned type, const uint8_t **body, size_t *size, int *alert,
                    void *mode)
{
    (void)unused, (void)type, (void)alert;
    *body = mode;
    *size = 1;
    return 1;
}
/* NOLINTEND(readability-non-const-parameter) */

static void offer_heartbeats(uint8_t mode)
{
    static uint8_t body;
    body = mode;
    ck_assert(SSL_CTX_add_client_custom_ext(context, EXTENSION_HEARTBEAT, add_mode, NULL, &body,
                                            NULL, NULL));
}

/* RFC 6520, 2 */
START_TEST(an_unknown_heartbeat_mode_is_an_illegal_parameter)
{
    offer_heartbeats(3);
    ck_assert(!shake_hands(NULL));
    ck_assert_int_eq(ERR_GET_REASON(ERR_peek_error()),
                     SSL_AD_REASON_OFFSET + SSL_AD_ILLEGAL_PARAMETER);
}
END_TEST

START_TEST(heartbeats_go_only_to_a_client_that_allows_them)
{
    enum { NOT_OFFERED, PEER_MAY_SEND };
    if (_i != NOT_OFFERED)
        offer_heartbeats((uint8_t)_i);
    ck_assert(shake_hands(NULL));
    expect_packet_taken();
    world_run(world, MINUTE);
    ck_assert_int_eq(answers > 0, _i == PEER_MAY_SEND);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_server_offers_nothing_to_resume_and_an_attempt_gets_a_full_handshake);
    tcase_add_test(tests, a_renegotiation_is_ignored_and_the_connection_stays);
    tcase_add_test(tests, no_record_is_larger_than_the_client_has_asked_for);
    tcase_add_test(tests, an_unknown_heartbeat_mode_is_an_illegal_parameter);
    tcase_add_loop_test(tests, heartbeats_go_only_to_a_client_that_allows_them, 0, 3);
}
