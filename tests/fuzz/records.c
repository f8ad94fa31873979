/* Targets for records, their protection, and the hellos with their extensions. */
#include "fuzz.h"

#include "dtlsvpn/dtls/cbc.h"
#include "dtlsvpn/dtls/cookie.h"
#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/hello.h"
#include "dtlsvpn/dtls/session.h"

#include <openssl/hmac.h>

static const struct suite *take_suite(struct reader *input)
{
    return suite_at(read_u8(input)) ?: suite_named(SUITE_DEFAULT);
}

static void expect_well_framed(const struct record *record, struct bytes datagram)
{
    expect_inside(span_bytes(record->whole), datagram);
    expect_inside(span_bytes(record->body), span_bytes(record->whole));
    uint8_t memory[RECORD_HEADER_SIZE + CID_MAX];
    struct writer header = writer_of(memory, sizeof memory);
    record_write_header(&header, &record->header, record->body.size);
    ck_assert(
        same_bytes(writer_bytes(&header),
                   (struct bytes){record->whole.data, record->whole.size - record->body.size}));
}

/* Returns whether the whole datagram is records. */
static bool expect_no_forgery(struct session *receiver, struct bytes datagram)
{
    struct span copy = exact_copy(datagram);
    struct span rest = copy;
    for (struct record record; record_read(&rest, receiver->receiving.cid.size, &record);) {
        struct plaintext plaintext;
        enum drop reason;
        expect_well_framed(&record, span_bytes(copy));
        ck_assert(!session_decrypt(receiver, &record, &plaintext, &reason));
        ck_assert(reason == DROP_UNAUTHENTICATED);
    }
    free(copy.data);
    return rest.size == 0;
}

/* A type of 0 is padding, which lets the content's end pose as the type. */
static void expect_round_trip(struct session *sender, struct session *receiver, uint8_t type,
                              struct bytes content)
{
    struct span room =
        exact_memory((struct bytes){0}, content.size + record_key_overhead(&sender->sending));
    memcpy(room.data + record_key_headroom(&sender->sending), content.data, content.size);
    struct span rest = {room.data, session_encrypt(sender, type, room.data, content.size)};
    struct record record;
    struct plaintext plaintext;
    enum drop reason;
    if (record_read(&rest, receiver->receiving.cid.size, &record) &&
        session_decrypt(receiver, &record, &plaintext, &reason)) {
        expect_inside(span_bytes(plaintext.content), span_bytes(record.body));
        ck_assert(type == 0 ||
                  (plaintext.type == type && same_bytes(span_bytes(plaintext.content), content)));
    } else {
        /* One datagram can hold all the forgeries that CCM_8 allows. */
        ck_assert(type != CONTENT_DATA || content.size >= RECORD_CONTENT_MAX ||
                  session_key_usage(receiver) == KEY_USAGE_EXHAUSTED);
    }
    free(room.data);
}

/* A suite, a CID's size and a type; then bytes that are tried as a datagram and as content. */
bool fuzz_record(struct reader *input)
{
    struct key_source source = {.suite = take_suite(input)};
    struct cid cid = {.size = read_u8(input)};
    uint8_t type = read_u8(input);
    struct bytes bytes = take_rest(input);
    struct extensions extensions = {
        .own_cid = cid,
        .peer_cid = cid,
        .features = {.cid = cid.size > 0, .heartbeat = true, .routability = true}};
    struct session *sender = session_new(&source, SENT_BY_CLIENT, &extensions);
    struct session *receiver = session_new(&source, SENT_BY_SERVER, &extensions);
    if (!sender || !receiver)
        abort();
    bool framed = expect_no_forgery(receiver, bytes);
    expect_round_trip(sender, receiver, type, bytes);
    session_free(sender);
    session_free(receiver);
    return framed;
}

/* A suite, and then an IV and a ciphertext, which get a genuine MAC. */
bool fuzz_padding(struct reader *input)
{
    static const uint8_t key[SUITE_MAC_MAX];
    const struct suite *suite = take_suite(input);
    struct bytes encrypted = take_rest(input);
    if (suite->mode != MODE_CBC)
        return false;
    struct cbc *cbc = cbc_new(suite, key, key);
    struct span body = exact_memory(encrypted, encrypted.size + suite->tag_size);
    ck_assert(cbc && HMAC(EVP_get_digestbyname(suite->digest), key, (int)suite->tag_size, body.data,
                          encrypted.size, body.data + encrypted.size, NULL));
    struct span text;
    bool decrypted =
        cbc_decrypt(cbc, (struct bytes){key, 0}, (struct span){body.data, encrypted.size}, &text);
    if (decrypted) {
        uint8_t filler = body.data[encrypted.size - 1];
        ck_assert(SUITE_BLOCK_SIZE + text.size + filler + 1 == encrypted.size);
        for (size_t i = 0; i <= filler; i++)
            ck_assert(text.data[text.size + i] == filler);
    }
    free(body.data);
    cbc_free(cbc);
    return decrypted;
}

static void expect_no_amplification(const struct record *record)
{
    static const uint8_t cookie[COOKIE_SIZE];
    struct client_hello hello;
    if (!client_hello_read(record, &hello))
        return;
    expect_inside(hello.random, hello.before_cookie);
    expect_inside(hello.before_cookie, span_bytes(record->body));
    expect_inside(hello.cookie, span_bytes(record->body));
    uint8_t memory[VERIFY_REQUEST_SIZE];
    struct writer answer = writer_of(memory, sizeof memory);
    hello_write_verify_request(&answer, record, (struct bytes){cookie, sizeof cookie});
    ck_assert(!answer.failed && answer.size <= record->whole.size);
}

static bool take_hello(const struct record *record, enum handshake_type type, bool outermost)
{
    struct hello hello;
    struct extensions extensions = {.outermost = outermost, .offers_key_exchange = outermost};
    if (!hello_read(record, type, &hello) || !hello.complete ||
        !hello_read_extensions(&hello, type, &extensions))
        return false;
    const struct features *features = &extensions.features;
    expect_inside(hello.extensions, span_bytes(record->body));
    ck_assert(features->tunnel_version <= TUNNEL_VERSION);
    ck_assert(outermost || !(features->cid || features->heartbeat || features->routability));
    return features->tunnel_version > 0;
}

/* Whether the layer is the outermost, and then the body of a handshake record. */
bool fuzz_hello(struct reader *input)
{
    bool outermost = read_u8(input) & 1;
    struct span body = exact_copy(take_rest(input));
    struct record record = {.header.type = CONTENT_HANDSHAKE,
                            .body = body,
                            .whole.size = RECORD_HEADER_SIZE + body.size};
    expect_no_amplification(&record);
    bool accepted = take_hello(&record, HANDSHAKE_CLIENT_HELLO, outermost) ||
                    take_hello(&record, HANDSHAKE_SERVER_HELLO, outermost);
    free(body.data);
    return accepted;
}
