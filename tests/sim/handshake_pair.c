/* Does for one handshake what the listener and the layered handshake do. */
#include "handshake_pair.h"

#include "dtlsvpn/dtls/hello.h"

#include <openssl/evp.h>

enum { PART_HEADER_SIZE = 2, FIRST_FORGED_NUMBER = 100 };

/* On the records of each direction. */
static const struct cid cids[2] = {{SERVER_CID_SIZE, "upstream"}, {CLIENT_CID_SIZE, "down"}};

bool can_test_ml_kem(void)
{
    EVP_KEM *kem = EVP_KEM_fetch(NULL, "X25519MLKEM768", NULL);
    bool found = kem != NULL;
    EVP_KEM_free(kem);
    quick_assert(found || !getenv("EXPECT_ML_KEM"));
    return found;
}

const struct identity *party_identity(enum party party)
{
    static struct identity identities[PARTY_END];
    struct error error;
    quick_assert(identities[party].key || identity_generate(&identities[party], &error));
    return &identities[party];
}

struct pin party_pin(enum party party)
{
    struct pin pin;
    quick_assert(pin_of_certificate(party_identity(party)->certificate, &pin));
    return pin;
}

struct pin stored_secret(uint8_t each_byte)
{
    struct pin secret;
    memset(secret.bytes, each_byte, sizeof secret.bytes);
    return secret;
}

void records_insert(struct records *records, size_t index, const struct capture *record)
{
    quick_assert(index <= records->count && records->count < COUNT_OF(records->each));
    memmove(&records->each[index + 1], &records->each[index],
            (records->count++ - index) * sizeof *record);
    records->each[index] = *record;
}

void records_remove(struct records *records, size_t index)
{
    quick_assert(index < records->count);
    memmove(&records->each[index], &records->each[index + 1],
            (--records->count - index) * sizeof *records->each);
}

struct record record_in(struct capture *capture, enum direction direction)
{
    struct record record = {0};
    quick_assert(
        record_read(&(struct span){capture->bytes, capture->size}, cids[direction].size, &record));
    return record;
}

static void write_datagram(void *context, struct bytes datagram)
{
    struct pair_end *end = context;
    uint8_t *grown = realloc(end->sent.data, end->sent.size + datagram.size);
    if (!grown)
        abort();
    struct span rest = {memcpy(grown + end->sent.size, datagram.data, datagram.size),
                        datagram.size};
    end->sent = (struct span){grown, end->sent.size + datagram.size};
    for (struct record record; record_read(&rest, end->cid_size, &record);) {
        struct capture capture = {.size = record.whole.size};
        memcpy(capture.bytes, record.whole.data, capture.size);
        records_insert(&end->unsent, end->unsent.count, &capture);
    }
}

void pair_retransmit(struct pair *pair, enum direction direction)
{
    struct pair_end *end = &pair->ends[direction];
    struct flight_sink sink = {.send = write_datagram, .context = end};
    if (end->session)
        flight_send(&end->session->last_flight, end->session, &sink);
    else
        handshake_send_flight(end->handshake, &sink);
}

static void run_job(struct pair *pair, enum direction direction)
{
    struct pair_end *end = &pair->ends[direction];
    if (!handshake_begin_job(end->handshake))
        return;
    handshake_run_job(end->handshake);
    end->state = handshake_end_job(end->handshake);
    struct pin secret = stored_secret(pair->options.secrets[DOWN]);
    if (end->state == HANDSHAKE_DONE && direction == DOWN &&
        !handshake_answer(end->handshake, &secret, (struct cid_prefix){0}))
        end->state = HANDSHAKE_FAILED;
    if (end->state == HANDSHAKE_DONE)
        end->session = handshake_accept(end->handshake);
    if (end->state != HANDSHAKE_WAITING)
        pair_retransmit(pair, direction);
}

/* Whether the record is for the server's handshake, which begins with a hello that has a cookie. */
static bool passes_listener(struct pair *pair, const struct record *record)
{
    struct client_hello hello;
    if (!client_hello_read(record, &hello))
        return pair->has_hello;
    if (hello.cookie.size > 0)
        return pair->has_hello = true;
    uint8_t memory[64];
    struct writer writer = writer_of(memory, sizeof memory);
    hello_write_verify_request(&writer, record, (struct bytes){(const uint8_t *)"cookie", 6});
    write_datagram(&pair->ends[DOWN], writer_bytes(&writer));
    return false;
}

/* The client's Finished shows the server that its last flight is lost. */
static void receive_in_session(struct pair *pair, const struct record *record)
{
    struct plaintext plaintext;
    enum drop reason;
    if (session_decrypt(pair->ends[DOWN].session, record, &plaintext, &reason)) {
        quick_assert(plaintext.type == CONTENT_HANDSHAKE);
        pair_retransmit(pair, DOWN);
    }
}

void pair_carry(struct pair *pair, enum direction direction)
{
    struct records *unsent = &pair->ends[direction].unsent;
    struct pair_end *to = &pair->ends[opposite(direction)];
    for (size_t i = 0; i < unsent->count; i++) {
        struct record record = record_in(&unsent->each[i], direction);
        if (to->session && direction == UP)
            receive_in_session(pair, &record);
        else if ((direction == DOWN || passes_listener(pair, &record)) &&
                 handshake_feed(to->handshake, &record))
            run_job(pair, opposite(direction));
    }
    unsent->count = 0;
}

void pair_finish(struct pair *pair)
{
    while (pair->ends[UP].unsent.count + pair->ends[DOWN].unsent.count > 0) {
        pair_carry(pair, UP);
        pair_carry(pair, DOWN);
    }
}

static void log_key(void *context, const char *line)
{
    struct pair_end *end = context;
    quick_assert(key_log_read(line, KEYLOG_HANDSHAKE_LABEL, &end->secret) ||
                 key_log_read(line, KEYLOG_TRAFFIC_LABEL, &end->traffic));
}

static void start_end(struct pair *pair, enum direction direction)
{
    const struct pair_options *options = &pair->options;
    struct pair_end *end = &pair->ends[direction];
    enum party server = options->mallory_serves ? MALLORY : REAL_SERVER;
    struct layer layer = {.identity = *party_identity(direction == UP ? options->client : server)};
    if (getenv("PAIR_ON_GNUTLS")) {
        layer.suite = suite_named_in(LIBRARY_GNUTLS, SUITE_DEFAULT);
        layer.group = group_default(EXCHANGE_ECDHE);
    }
    struct dtls_options dtls = {
        .server = direction == DOWN,
        .trust = direction == UP && options->plain_handshake ? TRUST_FINGERPRINT : TRUST_LAYER,
        .layer = &layer,
        .post_quantum = options->policies[direction],
        .refuses_old_server = !options->allows_old_server,
        .host = "192.0.2.1",
        .keylog = log_key,
        .keylog_context = end};
    struct error error;
    end->context = dtls_context_new(&dtls, &error);
    if (!end->context)
        ck_abort_msg("%s", error.message);
    end->cid_size = cids[direction].size;

    struct pin expected = party_pin(server);
    struct handshake_setup setup = {.context = end->context,
                                    .outermost = true,
                                    .cid = cids[opposite(direction)],
                                    .layer_count = 1};
    if (direction == UP) {
        setup.instance = pair->instance;
        setup.first_ids = pair->first_ids;
        setup.secret = stored_secret(options->secrets[UP]);
        setup.expected = &expected;
    }
    end->handshake = handshake_new(&setup);
    run_job(pair, direction);
}

/* What a key log leaves out. */
static void note_server_hello(struct pair *pair)
{
    struct record record = record_in(&pair->ends[DOWN].unsent.each[0], DOWN);
    struct hello hello;
    quick_assert(hello_read(&record, HANDSHAKE_SERVER_HELLO, &hello));
    for (struct pair_end *end = pair->ends; end < pair->ends + 2; end++) {
        end->secret.suite = suite_find(hello.suite);
        memcpy(end->secret.server_random, hello.random.data, HELLO_RANDOM_SIZE);
        end->traffic = end->secret;
    }
}

struct pair *pair_new(struct pair_options options, enum flight_name until)
{
    static uint32_t count;
    struct pair *pair = calloc(1, sizeof *pair);
    if (!pair)
        abort();
    pair->options = options;
    pair->instance = UINT64_C(0x9e3779b97f4a7c15) * ++count;
    pair->first_ids = (struct packet_ids){2 * count, 2 * count + 1};
    start_end(pair, DOWN);
    start_end(pair, UP);
    for (enum flight_name flight = FLIGHT_FIRST_HELLO; flight < until; flight++) {
        pair_carry(pair, direction_of(flight));
        if (flight == FLIGHT_CLIENT_HELLO)
            note_server_hello(pair);
    }
    return pair;
}

void pair_free(struct pair *pair)
{
    for (struct pair_end *end = pair->ends; end < pair->ends + 2; end++) {
        handshake_free(end->handshake);
        session_free(end->session);
        dtls_context_free(end->context);
        free(end->sent.data);
    }
    free(pair);
}

static bool can_read(struct session *receiver, struct session *sender, enum direction direction)
{
    struct capture capture = {0};
    capture.size = session_encrypt(sender, CONTENT_DATA, capture.bytes, 1);
    struct record record = record_in(&capture, direction);
    struct plaintext plaintext;
    enum drop reason;
    return session_decrypt(receiver, &record, &plaintext, &reason);
}

bool pair_agrees(const struct pair *pair)
{
    struct session *client = pair->ends[UP].session, *server = pair->ends[DOWN].session;
    struct pin pin = party_pin(pair->options.client);
    return client && server && pin_equal(&server->peer, &pin) &&
           server->features.instance == pair->instance &&
           memcmp(&server->features.first_ids, &pair->first_ids, sizeof pair->first_ids) == 0 &&
           server->post_quantum == client->post_quantum && can_read(server, client, UP) &&
           can_read(client, server, DOWN);
}

const char *pair_failure(const struct pair *pair, enum direction direction)
{
    const struct pair_end *end = &pair->ends[direction];
    return end->state == HANDSHAKE_FAILED ? handshake_failure(end->handshake)->reason : "";
}

static struct record_key handshake_key(const struct pair *pair, enum direction direction)
{
    struct record_key key;
    quick_assert(
        record_key_init(&key, &pair->ends[UP].secret, sender_of(direction), &cids[direction]));
    return key;
}

struct pair_message pair_take_message(struct pair *pair, enum direction direction)
{
    struct records *unsent = &pair->ends[direction].unsent;
    struct record_key key = handshake_key(pair, direction);
    struct pair_message message = {0};
    struct writer writer = writer_of(message.bytes, sizeof message.bytes);
    for (size_t i = 0; i < unsent->count;) {
        struct capture copy = unsent->each[i];
        struct record record = record_in(&copy, direction);
        struct plaintext part;
        if (record_key_decrypt(&key, &record, &part) && part.type == CONTENT_DATA) {
            write_bytes(&writer, part.content.data + PART_HEADER_SIZE,
                        part.content.size - PART_HEADER_SIZE);
            records_remove(unsent, i);
        } else {
            i++;
        }
    }
    record_key_wipe(&key);
    quick_assert(!writer.failed && writer.size > 0);
    message.size = writer.size;
    return message;
}

void pair_put_record(struct pair *pair, enum direction direction, uint8_t type,
                     struct bytes content)
{
    struct pair_end *end = &pair->ends[direction];
    struct record_key key = handshake_key(pair, direction);
    struct capture capture;
    quick_assert(content.size + record_key_overhead(&key) <= sizeof capture.bytes);
    if (content.size > 0)
        memcpy(capture.bytes + record_key_headroom(&key), content.data, content.size);
    capture.size = record_key_encrypt(&key, type, FIRST_FORGED_NUMBER + end->forged++,
                                      capture.bytes, content.size);
    record_key_wipe(&key);
    records_insert(&end->unsent, end->unsent.count, &capture);
}

void pair_put_message(struct pair *pair, enum direction direction,
                      const struct pair_message *message)
{
    size_t count = howmany(message->size, PART_SIZE);
    for (size_t i = 0; i < count; i++) {
        uint8_t part[PART_HEADER_SIZE + PART_SIZE] = {(uint8_t)i, (uint8_t)count};
        size_t size = MIN(message->size - i * PART_SIZE, (size_t)PART_SIZE);
        memcpy(part + PART_HEADER_SIZE, message->bytes + i * PART_SIZE, size);
        pair_put_record(pair, direction, CONTENT_DATA,
                        (struct bytes){part, PART_HEADER_SIZE + size});
    }
}
