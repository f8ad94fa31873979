/* Encrypts records with the daemon's record layer, and wraps them in raw IPv4 packets. */
#include "trace_fixture.h"

#include "literals.h"
#include "trace_packets.h"

#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/dtls/exchange_parts.h"
#include "dtlsvpn/dtls/hello.h"
#include "dtlsvpn/multipath/packet_number.h"
#include "dtlsvpn/tunnel/layer_stack.h"

#include <openssl/crypto.h>
#include <pcap/dlt.h>
#include <stdlib.h>

enum { SERVER_PORT = 4433, HEADERS_SIZE = 28, FINISHED_SIZE = 24, HELLO_MAX = 256 };

void fixture_begin(struct fixture *fixture, size_t memory_max)
{
    *fixture = (struct fixture){.now = 1700000000 * SECOND, .keylog = tmpfile()};
    ck_assert_ptr_nonnull(fixture->keylog);
    setbuf(fixture->keylog, NULL);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(fixture->keylog));
    struct error error;
    fixture->options =
        (struct tracer_options){.port = SERVER_PORT,
                                .keylog = keylog_open(path, &error),
                                .memory_max = memory_max,
                                .output = open_memstream(&fixture->output, &fixture->output_size),
                                .json = true};
    fixture->tracer = tracer_new(&fixture->options);
    ck_assert(fixture->options.keylog && fixture->tracer);
}

void fixture_end(struct fixture *fixture)
{
    tracer_finish(fixture->tracer);
    fclose(fixture->options.output);
    fixture->events = json_array();
    double previous = 0;
    for (char *rest = fixture->output, *line; *(line = strsep(&rest, "\n")) != '\0';) {
        json_t *event = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        double time = json_number_value(json_object_get(event, "time"));
        ck_assert_msg(time > 0 && time >= previous, "malformed or out of order: %s", line);
        previous = time;
        json_array_append_new(fixture->events, event);
    }
}

void fixture_free(struct fixture *fixture)
{
    keylog_close(fixture->options.keylog);
    fclose(fixture->keylog);
    json_decref(fixture->events);
    free(fixture->output);
}

static size_t next_noise(struct fixture *fixture, size_t bound)
{
    fixture->noise = fixture->noise * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(fixture->noise >> 33) % bound;
}

void fixture_capture(struct fixture *fixture, enum sender sender, unsigned path,
                     struct bytes datagram)
{
    struct endpoint ends[] = {endpoint_from("192.0.2.7", (uint16_t)(FIXTURE_CLIENT_PORT + path)),
                              endpoint_from("203.0.113.1", SERVER_PORT)};
    uint8_t memory[HEADERS_SIZE + FIXTURE_DATAGRAM_MAX];
    struct writer packet = writer_of(memory, sizeof memory);
    write_udp_packet(&packet, &ends[sender], &ends[1 - sender], datagram);
    if (fixture->fragments)
        memory[offsetof(struct ip, ip_off)] = IP_MF >> 8;
    if (fixture->noise != 0 && next_noise(fixture, 2) == 0)
        memory[next_noise(fixture, MIN(packet.size, (size_t)160))] =
            (uint8_t)next_noise(fixture, 256);
    if (fixture->noise != 0 && next_noise(fixture, 8) == 0)
        packet.size = next_noise(fixture, packet.size);
    if (fixture->snap_length > 0)
        packet.size = MIN(packet.size, fixture->snap_length);
    tracer_take(fixture->tracer, DLT_RAW, writer_bytes(&packet), fixture->now);
}

static void write_extension(struct writer *list, const struct test_session *session,
                            enum sender sender, enum extension_type type)
{
    struct extensions extensions = {.outermost = true,
                                    .own_cid = session->keys[1 - sender].cid,
                                    .layer_count = session->layer_count,
                                    .offers_key_exchange = !session->old_client,
                                    .clear_instance =
                                        session->clear_instance ?: UINT64_MAX - session->seed,
                                    .features = {.cid = true,
                                                 .tunnel_version = session->version,
                                                 .instance = session->instance,
                                                 .first_ids = session->first_ids}};
    uint8_t memory[HELLO_MAX];
    struct writer body = writer_of(memory, sizeof memory);
    ck_assert(extension_write(&extensions, type, sender == DOWN, &body));
    write_number(list, type, 2);
    write_vector(list, writer_bytes(&body), 2);
}

void fixture_hello(struct fixture *fixture, const struct test_session *session, enum sender sender,
                   unsigned path)
{
    uint8_t memory[3][HELLO_MAX];
    struct writer list = writer_of(memory[0], HELLO_MAX);
    write_extension(&list, session, sender, EXTENSION_CID);
    write_extension(&list, session, sender, EXTENSION_TUNNEL);

    const struct key_source *source = &session->source;
    struct writer hello = writer_of(memory[1], HELLO_MAX);
    write_number(&hello, RECORD_VERSION, 2);
    write_bytes(&hello, sender == UP ? source->client_random : source->server_random,
                HELLO_RANDOM_SIZE);
    write_number(&hello, 0, 1); /* no session */
    if (sender == UP)
        write_number(&hello, 2, 3); /* no cookie, and one suite */
    write_number(&hello, source->suite->code, 2);
    write_number(&hello, sender == UP ? 0x0100 : 0, sender == UP ? 2 : 1); /* no compression */
    write_vector(&hello, writer_bytes(&list), 2);

    struct writer record = writer_of(memory[2], HELLO_MAX);
    record_write_header(
        &record, &(struct record_header){.type = CONTENT_HANDSHAKE, .version = RECORD_VERSION},
        12 + hello.size);
    write_number(&record, sender == UP ? HANDSHAKE_CLIENT_HELLO : HANDSHAKE_SERVER_HELLO, 1);
    write_number(&record, hello.size, 3);
    write_number(&record, 0, 5); /* the message's number, and the fragment's offset */
    write_vector(&record, writer_bytes(&hello), 3);
    fixture_capture(fixture, sender, path, writer_bytes(&record));
}

static bool has_exchange(const struct test_session *session)
{
    return session->version >= TUNNEL_VERSION_KEY_EXCHANGE;
}

static void send_part(struct fixture *fixture, struct test_session *session, enum sender sender,
                      unsigned path, struct bytes part)
{
    fixture_capture(fixture, sender, path,
                    test_session_encrypt_handshake(session, sender, CONTENT_DATA, part));
}

void fixture_finished(struct fixture *fixture, struct test_session *session, enum sender sender,
                      unsigned path)
{
    static const uint8_t finished[FINISHED_SIZE] = {20};
    fixture_capture(fixture, sender, path,
                    test_session_encrypt_handshake(session, sender, CONTENT_HANDSHAKE,
                                                   (struct bytes){finished, sizeof finished}));
    if (has_exchange(session) && sender == DOWN) {
        const uint8_t answer[2 + 1 + 2 + 32] = {0, 1, (uint8_t)session->post_quantum};
        send_part(fixture, session, DOWN, path, (struct bytes){answer, sizeof answer});
    } else if (has_exchange(session)) {
        uint8_t parts[2][2 + EXCHANGE_PART_SIZE] = {{0, 2}, {1, 2}};
        struct writer fields = writer_of(parts[0] + 3, EXCHANGE_PART_SIZE - 1); /* past the flags */
        features_write_client(
            &(struct features){.instance = session->instance, .first_ids = session->first_ids},
            &fields);
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            send_part(fixture, session, UP, path, (struct bytes){parts[i], sizeof parts[i]});
    }
}

void fixture_handshake(struct fixture *fixture, struct test_session *session, unsigned path)
{
    for (enum sender sender = UP; sender <= DOWN; sender++)
        fixture_hello(fixture, session, sender, path);
    for (enum sender sender = UP; sender <= DOWN; sender++)
        fixture_finished(fixture, session, sender, path);
}

void fixture_data(struct fixture *fixture, struct test_session *session, enum sender sender,
                  unsigned path, size_t size)
{
    fixture_capture(fixture, sender, path, test_session_data(session, sender, size));
}

void fixture_numbered(struct fixture *fixture, struct test_session *session, enum sender sender,
                      unsigned path, uint32_t id)
{
    uint8_t content[100] = {[PACKET_NUMBER_SIZE] = 0x45};
    struct writer writer = writer_of(content, sizeof content);
    packet_number_write(&writer, (struct packet_number){.id = id});
    fixture_capture(fixture, sender, path,
                    test_session_encrypt(session, sender, CONTENT_DATA,
                                         (struct bytes){content, sizeof content}));
}

void fixture_message(struct fixture *fixture, struct test_session *session, enum sender sender,
                     unsigned path, const struct message *message)
{
    uint8_t memory[MESSAGE_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    message_write(&writer, message);
    fixture_capture(fixture, sender, path,
                    test_session_encrypt(session, sender, CONTENT_DATA, writer_bytes(&writer)));
}

static void fill_with_zeros(void *context, void *out, size_t size)
{
    (void)context;
    memset(out, 0, size);
}

void fixture_heartbeat(struct fixture *fixture, struct test_session *session, enum sender sender,
                       unsigned path, enum heartbeat_type type,
                       const struct heartbeat_payload *fields)
{
    uint8_t memory[HEARTBEAT_PAYLOAD_SIZE];
    struct writer payload = writer_of(memory, sizeof memory);
    heartbeat_payload_write(&payload, fields);
    uint8_t room[FIXTURE_DATAGRAM_MAX];
    struct span content = {room, HEARTBEAT_PAYLOAD_SIZE + HEARTBEAT_OVERHEAD};
    if (type == HEARTBEAT_REQUEST && fields->probe_size > 0)
        content.size =
            (size_t)fields->probe_size - HEADERS_SIZE - record_key_overhead(&session->keys[sender]);
    heartbeat_write(content, &(struct heartbeat){type, writer_bytes(&payload)},
                    &(struct random_source){.fill = fill_with_zeros});
    fixture_capture(fixture, sender, path,
                    test_session_encrypt(session, sender, CONTENT_HEARTBEAT, span_bytes(content)));
}

json_t *fixture_event(const struct fixture *fixture, const char *event, size_t which)
{
    size_t i;
    json_t *each;
    json_array_foreach (fixture->events, i, each)
        if (strcmp(json_string_value(json_object_get(each, "event")), event) == 0 && which-- == 0)
            return each;
    return NULL;
}

size_t fixture_count(const struct fixture *fixture, const char *event)
{
    size_t count = 0;
    while (fixture_event(fixture, event, count))
        count++;
    return count;
}

double fixture_number(const struct fixture *fixture, const char *event, size_t which,
                      const char *field)
{
    char names[64];
    snprintf(names, sizeof names, "%s", field);
    json_t *value = fixture_event(fixture, event, which);
    for (char *rest = names; rest;)
        value = json_object_get(value, strsep(&rest, "."));
    ck_assert_msg(json_is_number(value), "%s %zu has no %s", event, which, field);
    return json_number_value(value);
}

static void fill_from_seed(uint8_t *out, size_t size, uint16_t seed, uint8_t salt)
{
    memset(out, salt, size);
    memcpy(out, &seed, sizeof seed);
}

void test_session_init(struct test_session *session)
{
    static const uint8_t usual_sizes[] = {SERVER_CID_SIZE, CLIENT_CID_SIZE};
    struct key_source *source = &session->source;
    source->suite = suite_named(session->suite ?: SUITE_DEFAULT);
    fill_from_seed(source->client_random, sizeof source->client_random, session->seed, 0xc1);
    fill_from_seed(source->server_random, sizeof source->server_random, session->seed, 0x5e);
    fill_from_seed(source->master_secret, sizeof source->master_secret, session->seed, 0x3a);
    session->version = session->version ?: TUNNEL_VERSION;
    session->handshake_source = *source;
    session->handshake_source.master_secret[2] ^= has_exchange(session);
    for (enum sender sender = UP; sender <= DOWN; sender++) {
        struct cid cid = {.size = session->cid_sizes[sender] ?: usual_sizes[sender]};
        fill_from_seed(cid.bytes, cid.size, session->seed, (uint8_t)(0xa0 + sender));
        ck_assert(record_key_init(&session->keys[sender], source, sender, &cid));
        ck_assert(record_key_init(&session->handshake_keys[sender], &session->handshake_source,
                                  sender, &cid));
        if (has_exchange(session))
            session->keys[sender].epoch = EPOCH_TRAFFIC;
    }
}

void test_session_free(struct test_session *session)
{
    for (enum sender sender = UP; sender <= DOWN; sender++) {
        record_key_wipe(&session->keys[sender]);
        record_key_wipe(&session->handshake_keys[sender]);
    }
}

static struct bytes encrypt_with(struct record_key *key, struct test_session *session,
                                 enum sender sender, uint8_t type, struct bytes content)
{
    struct record_number number = {cid_bytes(&key->cid),
                                   (uint64_t)session->space << SLICE_BITS |
                                       session->sequences[session->space][sender]++};
    struct path_cids cids;
    if (session->space > 0) {
        struct path_cid_secret secret;
        ck_assert(path_cid_secret_init(&secret, &session->source) &&
                  path_cids_derive(&secret, session->space, &cids));
        number.cid.data = cids.by_sender[sender];
    }
    struct span text = {session->memory + record_key_headroom(key), content.size};
    memcpy(text.data, content.data, content.size);
    return (struct bytes){session->memory,
                          record_key_encrypt_from(key, type, number, session->memory, text)};
}

struct bytes test_session_encrypt(struct test_session *session, enum sender sender, uint8_t type,
                                  struct bytes content)
{
    return encrypt_with(&session->keys[sender], session, sender, type, content);
}

struct bytes test_session_encrypt_handshake(struct test_session *session, enum sender sender,
                                            uint8_t type, struct bytes content)
{
    return encrypt_with(&session->handshake_keys[sender], session, sender, type, content);
}

struct bytes test_session_data(struct test_session *session, enum sender sender, size_t size)
{
    static const uint8_t packet[FIXTURE_DATAGRAM_MAX] = {0x45};
    return test_session_encrypt(session, sender, CONTENT_DATA, (struct bytes){packet, size});
}

static char *write_key_line(char *line, const char *label, const struct key_source *source)
{
    char random[2 * sizeof source->client_random + 1];
    char secret[2 * sizeof source->master_secret + 1];
    OPENSSL_buf2hexstr_ex(random, sizeof random, NULL, source->client_random,
                          sizeof source->client_random, '\0');
    OPENSSL_buf2hexstr_ex(secret, sizeof secret, NULL, source->master_secret,
                          sizeof source->master_secret, '\0');
    return line + sprintf(line, "%s %s %s", label, random, secret);
}

const char *test_session_key_lines(struct test_session *session)
{
    char *end = (char *)session->memory;
    if (has_exchange(session))
        end = stpcpy(write_key_line(end, KEYLOG_HANDSHAKE_LABEL, &session->handshake_source), "\n");
    write_key_line(end, KEYLOG_TRAFFIC_LABEL, &session->source);
    return (const char *)session->memory;
}
