/* The key exchange against a party that knows the handshake's master secret, as a quantum computer
 * or a trusted server would. That party computes the keys itself, from SHA-256 and HMAC alone.
 *
 * The first tests show that it does so correctly, so that its forgeries fail for want of a key. */
#include "handshake_pair.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

enum { HASH_SIZE = 32, SHARE_SIZE = 1216, CIPHERTEXT_SIZE = 1120, SHARED_SIZE = 64 };
enum { HAS_SECRET = 1, SAYS_OFF = 2 }; /* an offer's flags */
enum { NO_SECRET, SECRET };

static const struct pair_options with_secret = {.secrets = {SECRET, SECRET}};

struct schedule {
    uint8_t transcript[HASH_SIZE];
    uint8_t input[HASH_SIZE + SHARED_SIZE];
    size_t input_size;
};

static void mac(struct bytes key, const struct writer *text, uint8_t out[HASH_SIZE])
{
    quick_assert(!text->failed &&
                 HMAC(EVP_sha256(), key.data, (int)key.size, text->start, text->size, out, NULL));
}

/* RFC 5705 over RFC 5246, 5: one block, from A(1) and the seed. */
static void export(const struct key_source *source, const char *label, uint8_t out[HASH_SIZE])
{
    uint8_t memory[256];
    struct bytes key = {source->master_secret, sizeof source->master_secret};
    struct writer seed = writer_of(memory + HASH_SIZE, sizeof memory - HASH_SIZE);
    quick_assert(strcmp(source->suite->digest, "SHA256") == 0);
    write_bytes(&seed, label, strlen(label));
    write_bytes(&seed, source->client_random, sizeof source->client_random);
    write_bytes(&seed, source->server_random, sizeof source->server_random);
    mac(key, &seed, memory);
    mac(key, &(struct writer){memory, .size = HASH_SIZE + seed.size}, out);
}

static struct schedule schedule_of(const struct pair *pair)
{
    struct schedule schedule = {.input_size = HASH_SIZE};
    export(&pair->ends[UP].secret, "EXPERIMENTAL dtlsvpn context", schedule.transcript);
    export(&pair->ends[UP].secret, "EXPERIMENTAL dtlsvpn secret", schedule.input);
    return schedule;
}

static void add(struct schedule *schedule, const uint8_t *part, size_t size)
{
    uint8_t text[HASH_SIZE + PAIR_MESSAGE_MAX];
    memcpy(mempcpy(text, schedule->transcript, HASH_SIZE), part, size);
    quick_assert(
        EVP_Digest(text, HASH_SIZE + size, schedule->transcript, NULL, EVP_sha256(), NULL));
}

/* RFC 5869 */
static void derive(struct schedule schedule, uint8_t secret, const char *label, uint8_t *out,
                   size_t size)
{
    struct pin salt = stored_secret(secret);
    uint8_t key[HASH_SIZE], block[HASH_SIZE], memory[128];
    mac((struct bytes){salt.bytes, sizeof salt.bytes},
        &(struct writer){schedule.input, .size = schedule.input_size}, key);
    for (size_t done = 0; done < size; done += HASH_SIZE) {
        struct writer text = writer_of(memory, sizeof memory);
        if (done > 0)
            write_bytes(&text, block, sizeof block);
        write_bytes(&text, label, strlen(label));
        write_bytes(&text, schedule.transcript, HASH_SIZE);
        write_number(&text, done / HASH_SIZE + 1, 1);
        mac((struct bytes){key, sizeof key}, &text, block);
        memcpy(out + done, block, MIN(size - done, sizeof block));
    }
}

/* Whether those are the keys of what the end sends. */
static bool reads_traffic(struct pair *pair, enum direction direction, struct schedule schedule,
                          uint8_t secret)
{
    struct session *session = pair->ends[direction].session;
    struct capture capture = {0};
    capture.size = session_encrypt(session, CONTENT_DATA, capture.bytes, 1);
    struct record record = record_in(&capture, direction);
    struct key_source source = pair->ends[UP].secret;
    derive(schedule, secret, "dtlsvpn traffic", source.master_secret, sizeof source.master_secret);
    struct record_key key;
    struct plaintext plaintext;
    ck_assert(record_key_init(&key, &source, sender_of(direction), &session->sending.cid));
    key.epoch = EPOCH_TRAFFIC;
    bool read = record_key_decrypt(&key, &record, &plaintext);
    record_key_wipe(&key);
    return read;
}

/* The offer */

struct offer {
    uint8_t flags;
    struct bytes ids; /* the instance and the first ids */
    struct bytes share;
    struct bytes chain;
    struct bytes signature;
    struct bytes finished;
    size_t claims_size;
    size_t size; /* without its padding */
};

static struct offer read_offer(const struct pair_message *message)
{
    struct reader reader = reader_of((struct bytes){message->bytes, message->size});
    struct offer offer = {.flags = read_u8(&reader)};
    offer.ids = read_bytes(&reader, 8 + 3 + 3 + 1); /* and the node */
    offer.share = read_vector(&reader, 2);
    offer.chain = read_vector(&reader, 3);
    offer.claims_size = message->size - reader.left;
    offer.signature = read_vector(&reader, 2);
    offer.finished = read_bytes(&reader, HASH_SIZE);
    offer.size = message->size - reader.left;
    quick_assert(!reader.failed &&
                 offer.share.size ==
                     (can_test_ml_kem() && !(offer.flags & SAYS_OFF) ? SHARE_SIZE : 0));
    return offer;
}

static struct schedule schedule_after(const struct pair *pair, const struct pair_message *message)
{
    struct offer offer = read_offer(message);
    struct schedule schedule = schedule_of(pair);
    add(&schedule, message->bytes, offer.claims_size);
    add(&schedule, message->bytes + offer.claims_size, 2 + offer.signature.size);
    return schedule;
}

/* RFC 9261, 5.2.2 */
static size_t sign(enum party signer, const struct schedule *schedule, uint8_t *out, size_t size)
{
    static const char label[] = "Exported Authenticator";
    uint8_t content[64 + sizeof label + HASH_SIZE];
    memset(content, ' ', 64);
    memcpy(mempcpy(content + 64, label, sizeof label), schedule->transcript, HASH_SIZE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    ck_assert(EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, party_identity(signer)->key) >
                  0 &&
              EVP_DigestSign(context, out, &size, content, sizeof content) > 0);
    EVP_MD_CTX_free(context);
    return size;
}

#define KEEP_SIGNATURE PARTY_END

/* Sends an offer with these fields, and a MAC that is right if `secret` is. */
static void forge_offer(struct pair *pair, struct offer offer, enum party signer, uint8_t secret)
{
    struct pair_message message = {0};
    struct writer writer = writer_of(message.bytes, sizeof message.bytes);
    struct schedule schedule = schedule_of(pair);
    write_number(&writer, offer.flags, 1);
    write_bytes(&writer, offer.ids.data, offer.ids.size);
    write_vector(&writer, offer.share, 2);
    write_vector(&writer, offer.chain, 3);
    add(&schedule, message.bytes, writer.size);

    uint8_t signature[80];
    size_t start = writer.size;
    if (signer != KEEP_SIGNATURE)
        offer.signature =
            (struct bytes){signature, sign(signer, &schedule, signature, sizeof signature)};
    write_vector(&writer, offer.signature, 2);
    add(&schedule, message.bytes + start, writer.size - start);
    derive(schedule, secret, "dtlsvpn client finished", write_room(&writer, HASH_SIZE), HASH_SIZE);
    message.size = writer.size;
    pair_put_message(pair, UP, &message);
    pair_finish(pair);
}

/* The answer */

static void encapsulate(struct bytes share, uint8_t ciphertext[CIPHERTEXT_SIZE],
                        struct schedule *schedule)
{
    size_t size = CIPHERTEXT_SIZE, shared_size = SHARED_SIZE;
    EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key_ex(NULL, "X25519MLKEM768", NULL, share.data, share.size);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    ck_assert(EVP_PKEY_encapsulate_init(context, NULL) > 0 &&
              EVP_PKEY_encapsulate(context, ciphertext, &size, schedule->input + HASH_SIZE,
                                   &shared_size) > 0);
    schedule->input_size += shared_size;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
}

/* Lets the message pass, and returns it. */
static struct pair_message overhear(struct pair *pair, enum direction direction)
{
    struct pair_message message = pair_take_message(pair, direction);
    pair_put_message(pair, direction, &message);
    pair_carry(pair, direction);
    return message;
}

/* Answers the unsent offer in the server's place. Returns the schedule for the traffic. */
static struct schedule forge_answer(struct pair *pair, enum post_quantum protection, uint8_t secret)
{
    struct pair_message offer = overhear(pair, UP), answer = pair_take_message(pair, DOWN);
    struct schedule schedule = schedule_after(pair, &offer);
    struct writer writer = writer_of(answer.bytes, sizeof answer.bytes);
    write_number(&writer, protection, 1);
    write_number(&writer, 0, 2); /* the node and the thread */
    write_number(&writer, protection == POST_QUANTUM_ML_KEM ? CIPHERTEXT_SIZE : 0, 2);
    if (protection == POST_QUANTUM_ML_KEM)
        encapsulate(read_offer(&offer).share, write_room(&writer, CIPHERTEXT_SIZE), &schedule);
    add(&schedule, answer.bytes, writer.size);
    derive(schedule, secret, "dtlsvpn server finished", write_room(&writer, HASH_SIZE), HASH_SIZE);
    answer.size = writer.size;
    pair_put_message(pair, DOWN, &answer);
    pair_carry(pair, DOWN);
    return schedule;
}

static void expect_refusal(struct pair *pair, enum direction by, const char *words)
{
    ck_assert_msg(strstr(pair_failure(pair, by), words), "'%s'", pair_failure(pair, by));
    ck_assert(!pair->ends[by].session && !pair->ends[UP].session);
    pair_free(pair);
}

/* With all the keys */

START_TEST(a_server_takes_an_offer_that_was_computed_here)
{
    struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
    struct pair_message message = pair_take_message(pair, UP);
    ck_assert_uint_eq(message.size % PART_SIZE, 0);
    forge_offer(pair, read_offer(&message), _i ? ALICE : KEEP_SIGNATURE, SECRET);
    struct pin alice = party_pin(ALICE);
    ck_assert(pair->ends[DOWN].session && pin_equal(&pair->ends[DOWN].session->peer, &alice));
    /* A new signature gives another transcript than the client's. */
    ck_assert_int_eq(pair_agrees(pair), !_i);
    pair_free(pair);
}
END_TEST

START_TEST(a_client_takes_an_answer_that_was_computed_here_and_has_the_same_traffic_keys)
{
    for (enum post_quantum each = POST_QUANTUM_NONE; each <= strongest(); each++) {
        struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
        struct schedule schedule = forge_answer(pair, each, SECRET);
        ck_assert(pair->ends[UP].session && pair->ends[UP].session->post_quantum == each);
        ck_assert_int_eq(reads_traffic(pair, UP, schedule, SECRET), each != POST_QUANTUM_NONE);
        ck_assert_int_eq(reads_traffic(pair, UP, schedule, NO_SECRET), each == POST_QUANTUM_NONE);
        pair_free(pair);
    }
}
END_TEST

/* With the master secret, later */

START_TEST(a_recording_stays_secret_without_the_stored_secret_or_without_the_kem_s)
{
    uint8_t secret = _i & 1 ? SECRET : NO_SECRET;
    bool off = _i & 2, has_kem = can_test_ml_kem() && !off;
    struct pair *pair = pair_new(
        (struct pair_options){.secrets = {secret, secret},
                              .policies[DOWN] = off ? POST_QUANTUM_OFF : POST_QUANTUM_AUTO},
        FLIGHT_OFFER);
    struct pair_message offer = overhear(pair, UP), answer = overhear(pair, DOWN);
    struct schedule schedule = schedule_after(pair, &offer);
    add(&schedule, answer.bytes, answer.size - HASH_SIZE);
    ck_assert(pair_agrees(pair));
    for (enum direction each = UP; each <= DOWN; each++) {
        ck_assert_int_eq(reads_traffic(pair, each, schedule, NO_SECRET),
                         off || (!has_kem && !secret));
        /* Only the KEM protects a recording from a secret that is stolen later. */
        if (!off)
            ck_assert_int_eq(reads_traffic(pair, each, schedule, secret), !has_kem);
    }
    pair_free(pair);
}
END_TEST

/* With the master secret, live */

START_TEST(no_answer_can_be_forged_for_a_client_with_a_secret)
{
    for (enum post_quantum each = POST_QUANTUM_NONE; each <= strongest(); each++) {
        struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
        forge_answer(pair, each, NO_SECRET);
        expect_refusal(pair, UP, "has not proved");
    }
}
END_TEST

START_TEST(a_client_takes_no_protection_that_it_has_not_offered_nor_less_than_it_requires)
{
    struct pair *pair = pair_new((struct pair_options){0}, FLIGHT_OFFER);
    forge_answer(pair, POST_QUANTUM_PSK, NO_SECRET);
    expect_refusal(pair, UP, "malformed");
    for (enum post_quantum each = POST_QUANTUM_NONE;
         can_test_ml_kem() && each < POST_QUANTUM_ML_KEM; each++) {
        pair = pair_new((struct pair_options){.policies[UP] = POST_QUANTUM_REQUIRED,
                                              .secrets = {SECRET, SECRET}},
                        FLIGHT_OFFER);
        forge_answer(pair, each, SECRET);
        expect_refusal(pair, UP, "is required");
    }
}
END_TEST

START_TEST(an_offer_cannot_be_weakened_without_the_client_s_key)
{
    struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
    struct pair_message message = pair_take_message(pair, UP);
    struct offer offer = read_offer(&message);
    offer.flags = _i & 1 ? SAYS_OFF : 0;
    offer.share.size = _i & 2 ? 0 : offer.share.size;
    forge_offer(pair, offer, KEEP_SIGNATURE, NO_SECRET);
    expect_refusal(pair, DOWN, "bad signature");
}
END_TEST

/* A quantum computer finds that key too. The server takes an offer that claims no secret. */
START_TEST(a_client_with_a_secret_refuses_what_comes_of_an_offer_that_was_weakened_with_its_key)
{
    struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
    struct pair_message message = pair_take_message(pair, UP);
    struct offer offer = read_offer(&message);
    offer.flags = SAYS_OFF | (_i ? HAS_SECRET : 0);
    offer.share.size = 0;
    forge_offer(pair, offer, ALICE, NO_SECRET);
    expect_refusal(pair, _i ? DOWN : UP, _i ? "not the one in its file" : "has not proved");
}
END_TEST

START_TEST(no_byte_of_an_offer_or_an_answer_can_be_changed)
{
    enum { HEAD = 20, STRIDE = 29 }; /* the small fields, and each MAC at least once */
    enum flight_name flight = (enum flight_name)_i;
    enum direction direction = direction_of(flight);
    for (size_t at = 0, size = 1; at < size; at += at < HEAD ? 1 : STRIDE) {
        struct pair *pair = pair_new(with_secret, flight);
        struct pair_message message = pair_take_message(pair, direction);
        size = direction == UP ? read_offer(&message).size : message.size;
        message.bytes[MIN(at, size - 1)] ^= 1;
        pair_put_message(pair, direction, &message);
        pair_finish(pair);
        ck_assert_msg(*pair_failure(pair, opposite(direction)) && !pair->ends[UP].session,
                      "byte %zu", at);
        pair_free(pair);
    }
}
END_TEST

START_TEST(an_answer_holds_for_no_other_connection_of_the_same_client)
{
    struct pair *first = pair_new(with_secret, FLIGHT_ANSWER),
                *second = pair_new(with_secret, FLIGHT_ANSWER);
    struct pair_message answer = overhear(first, DOWN);
    ck_assert(pair_agrees(first));
    pair_take_message(second, DOWN);
    pair_put_message(second, DOWN, &answer);
    pair_finish(second);
    expect_refusal(second, UP, "has not proved");
    pair_free(first);
}
END_TEST

START_TEST(the_client_s_own_mac_does_not_pass_for_the_server_s)
{
    struct pair *pair = pair_new(with_secret, FLIGHT_OFFER);
    struct pair_message offer = overhear(pair, UP), answer = {.size = 5 + HASH_SIZE};
    pair_take_message(pair, DOWN);
    memcpy(answer.bytes + 5, read_offer(&offer).finished.data, HASH_SIZE);
    pair_put_message(pair, DOWN, &answer);
    pair_finish(pair);
    expect_refusal(pair, UP, "has not proved");
}
END_TEST

START_TEST(a_server_that_is_done_takes_nothing_but_a_finished_under_the_handshake_s_keys)
{
    static const uint8_t types[] = {CONTENT_DATA, CONTENT_ALERT, CONTENT_HEARTBEAT,
                                    CONTENT_ROUTABILITY, CONTENT_HANDSHAKE};
    struct pair *pair = pair_new(with_secret, FLIGHT_END);
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            pair_put_record(pair, UP, types[i], (struct bytes){types, sizeof types});
            struct record record =
                record_in(&pair->ends[UP].unsent.each[--pair->ends[UP].unsent.count], UP);
            struct plaintext plaintext;
            enum drop reason;
            ck_assert_int_eq(
                session_decrypt(pair->ends[DOWN].session, &record, &plaintext, &reason),
                round == 0 && types[i] == CONTENT_HANDSHAKE);
        }
        ck_assert(pair_agrees(pair)); /* the first traffic ends even that */
    }
    pair_free(pair);
}
END_TEST

/* With a registered key of its own, as a server that Alice trusts */

START_TEST(an_offer_cannot_be_relayed_to_another_server_even_with_the_stored_secret)
{
    enum { AS_IT_IS, WITH_NEW_MAC, WITH_OWN_SIGNATURE };
    struct pair *victim = pair_new(
        (struct pair_options){.mallory_serves = true, .secrets = {SECRET, SECRET}}, FLIGHT_OFFER);
    struct pair *own =
        pair_new((struct pair_options){MALLORY, .secrets = {SECRET, SECRET}}, FLIGHT_OFFER);
    struct pair_message stolen = overhear(victim, UP);
    pair_take_message(own, UP);
    if (_i == AS_IT_IS)
        pair_put_message(own, UP, &stolen);
    else
        forge_offer(own, read_offer(&stolen), _i == WITH_OWN_SIGNATURE ? MALLORY : KEEP_SIGNATURE,
                    SECRET);
    pair_finish(own);
    expect_refusal(own, DOWN, "bad signature");
    pair_free(victim);
}
END_TEST

/* Or the server would take what Alice sends for Mallory's. */
START_TEST(a_client_refuses_the_answer_to_an_offer_in_another_s_name)
{
    struct pair *pair = pair_new((struct pair_options){0}, FLIGHT_OFFER);
    struct pair *own = pair_new((struct pair_options){.client = MALLORY}, FLIGHT_OFFER);
    struct pair_message message = pair_take_message(pair, UP), hers = pair_take_message(own, UP);
    struct offer offer = read_offer(&message);
    offer.chain = read_offer(&hers).chain;
    forge_offer(pair, offer, MALLORY, NO_SECRET);
    struct pin mallory = party_pin(MALLORY);
    ck_assert(pair->ends[DOWN].session && pin_equal(&pair->ends[DOWN].session->peer, &mallory));
    expect_refusal(pair, UP, "has not proved");
    pair_free(own);
}
END_TEST

START_TEST(an_offer_without_a_certificate_or_without_a_signature_is_refused)
{
    struct pair *pair = pair_new((struct pair_options){0}, FLIGHT_OFFER);
    struct pair_message message = pair_take_message(pair, UP);
    struct offer offer = read_offer(&message);
    (_i ? &offer.signature : &offer.chain)->size = 0;
    forge_offer(pair, offer, KEEP_SIGNATURE, NO_SECRET);
    expect_refusal(pair, DOWN, _i ? "bad signature" : "certificate is malformed");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_server_takes_an_offer_that_was_computed_here, 0, 2);
    tcase_add_test(tests,
                   a_client_takes_an_answer_that_was_computed_here_and_has_the_same_traffic_keys);
    tcase_add_loop_test(
        tests, a_recording_stays_secret_without_the_stored_secret_or_without_the_kem_s, 0, 4);
    tcase_add_test(tests, no_answer_can_be_forged_for_a_client_with_a_secret);
    tcase_add_test(tests,
                   a_client_takes_no_protection_that_it_has_not_offered_nor_less_than_it_requires);
    tcase_add_loop_test(tests, an_offer_cannot_be_weakened_without_the_client_s_key, 0, 4);
    tcase_add_loop_test(
        tests, a_client_with_a_secret_refuses_what_comes_of_an_offer_that_was_weakened_with_its_key,
        0, 2);
    tcase_add_loop_test(tests, no_byte_of_an_offer_or_an_answer_can_be_changed, FLIGHT_OFFER,
                        FLIGHT_END);
    tcase_add_test(tests, an_answer_holds_for_no_other_connection_of_the_same_client);
    tcase_add_test(tests, the_client_s_own_mac_does_not_pass_for_the_server_s);
    tcase_add_test(tests,
                   a_server_that_is_done_takes_nothing_but_a_finished_under_the_handshake_s_keys);
    tcase_add_loop_test(
        tests, an_offer_cannot_be_relayed_to_another_server_even_with_the_stored_secret, 0, 3);
    tcase_add_test(tests, a_client_refuses_the_answer_to_an_offer_in_another_s_name);
    tcase_add_loop_test(tests, an_offer_without_a_certificate_or_without_a_signature_is_refused, 0,
                        2);
}
