/* Encrypts records with the daemon's record layer, and wraps them in raw IPv4 packets. */
#include "trace_scene.h"

#include "literals.h"
#include "trace_packets.h"

#include "dtlsvpn/dtls/hello.h"
#include "dtlsvpn/tunnel/layer_stack.h"

#include <openssl/crypto.h>
#include <pcap/dlt.h>
#include <stdlib.h>

enum { SERVER_PORT = 4433, HEADERS_SIZE = 28, FINISHED_SIZE = 24, HELLO_MAX = 256 };

void scene_begin(struct scene *scene, size_t memory_max)
{
    *scene = (struct scene){.now = 1700000000 * SECOND, .keylog = tmpfile()};
    ck_assert_ptr_nonnull(scene->keylog);
    setbuf(scene->keylog, NULL);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(scene->keylog));
    struct error error;
    scene->options =
        (struct tracer_options){.port = SERVER_PORT,
                                .keylog = keylog_open(path, &error),
                                .memory_max = memory_max,
                                .output = open_memstream(&scene->output, &scene->output_size),
                                .json = true};
    scene->tracer = tracer_new(&scene->options);
    ck_assert(scene->options.keylog && scene->tracer);
}

void scene_end(struct scene *scene)
{
    tracer_finish(scene->tracer);
    fclose(scene->options.output);
    scene->events = json_array();
    double previous = 0;
    for (char *rest = scene->output, *line; *(line = strsep(&rest, "\n")) != '\0';) {
        json_t *event = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        double time = json_number_value(json_object_get(event, "time"));
        ck_assert_msg(time > 0 && time >= previous, "malformed or out of order: %s", line);
        previous = time;
        json_array_append_new(scene->events, event);
    }
}

void scene_free(struct scene *scene)
{
    keylog_close(scene->options.keylog);
    fclose(scene->keylog);
    json_decref(scene->events);
    free(scene->output);
}

static size_t next_noise(struct scene *scene, size_t bound)
{
    scene->noise = scene->noise * 6364136223846793005U + 1442695040888963407U;
    return (scene->noise >> 33) % bound;
}

void scene_show(struct scene *scene, enum sender sender, unsigned path, struct bytes datagram)
{
    struct endpoint ends[] = {endpoint_from("192.0.2.7", (uint16_t)(SCENE_CLIENT_PORT + path)),
                              endpoint_from("203.0.113.1", SERVER_PORT)};
    uint8_t memory[HEADERS_SIZE + SCENE_DATAGRAM_MAX];
    struct writer packet = writer_of(memory, sizeof memory);
    write_udp_packet(&packet, &ends[sender], &ends[1 - sender], datagram);
    if (scene->fragments)
        memory[offsetof(struct ip, ip_off)] = IP_MF >> 8;
    if (scene->noise != 0 && next_noise(scene, 2) == 0)
        memory[next_noise(scene, MIN(packet.size, (size_t)160))] = (uint8_t)next_noise(scene, 256);
    if (scene->noise != 0 && next_noise(scene, 8) == 0)
        packet.size = next_noise(scene, packet.size);
    if (scene->snap_length > 0)
        packet.size = MIN(packet.size, scene->snap_length);
    tracer_take(scene->tracer, DLT_RAW, writer_bytes(&packet), scene->now);
}

static void write_extension(struct writer *list, const struct actor *actor, enum sender sender,
                            enum extension_type type)
{
    struct extensions extensions = {
        .outermost = true,
        .own_cid = actor->keys[1 - sender].cid,
        .layer_count = actor->layer_count,
        .features = {.cid = true, .tunnel_version = TUNNEL_VERSION, .instance = actor->instance}};
    uint8_t memory[HELLO_MAX];
    struct writer body = writer_of(memory, sizeof memory);
    ck_assert(extension_write(&extensions, type, sender == DOWN, &body));
    write_number(list, type, 2);
    write_vector(list, writer_bytes(&body), 2);
}

void scene_hello(struct scene *scene, const struct actor *actor, enum sender sender, unsigned path)
{
    uint8_t memory[3][HELLO_MAX];
    struct writer list = writer_of(memory[0], HELLO_MAX);
    write_extension(&list, actor, sender, EXTENSION_CID);
    write_extension(&list, actor, sender, EXTENSION_TUNNEL);

    const struct key_source *source = &actor->source;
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
    scene_show(scene, sender, path, writer_bytes(&record));
}

void scene_handshake(struct scene *scene, struct actor *actor, unsigned path)
{
    static const uint8_t finished[FINISHED_SIZE] = {20};
    for (enum sender sender = UP; sender <= DOWN; sender++)
        scene_hello(scene, actor, sender, path);
    for (enum sender sender = UP; sender <= DOWN; sender++)
        scene_show(scene, sender, path,
                   actor_encrypt(actor, sender, CONTENT_HANDSHAKE,
                                 (struct bytes){finished, sizeof finished}));
}

void scene_data(struct scene *scene, struct actor *actor, enum sender sender, unsigned path,
                size_t size)
{
    scene_show(scene, sender, path, actor_data(actor, sender, size));
}

static void fill_with_zeros(void *context, void *out, size_t size)
{
    (void)context;
    memset(out, 0, size);
}

void scene_heartbeat(struct scene *scene, struct actor *actor, enum sender sender, unsigned path,
                     enum heartbeat_type type, const struct heartbeat_payload *fields)
{
    uint8_t memory[HEARTBEAT_PAYLOAD_SIZE];
    struct writer payload = writer_of(memory, sizeof memory);
    heartbeat_payload_write(&payload, fields);
    uint8_t room[SCENE_DATAGRAM_MAX];
    struct span content = {room, HEARTBEAT_PAYLOAD_SIZE + HEARTBEAT_OVERHEAD};
    if (type == HEARTBEAT_REQUEST && fields->probe_size > 0)
        content.size =
            (size_t)fields->probe_size - HEADERS_SIZE - record_key_overhead(&actor->keys[sender]);
    heartbeat_write(content, &(struct heartbeat){type, writer_bytes(&payload)},
                    &(struct random_source){.fill = fill_with_zeros});
    scene_show(scene, sender, path,
               actor_encrypt(actor, sender, CONTENT_HEARTBEAT, span_bytes(content)));
}

json_t *scene_event(const struct scene *scene, const char *event, size_t which)
{
    size_t i;
    json_t *each;
    json_array_foreach (scene->events, i, each)
        if (strcmp(json_string_value(json_object_get(each, "event")), event) == 0 && which-- == 0)
            return each;
    return NULL;
}

size_t scene_count(const struct scene *scene, const char *event)
{
    size_t count = 0;
    while (scene_event(scene, event, count))
        count++;
    return count;
}

double scene_number(const struct scene *scene, const char *event, size_t which, const char *field)
{
    char names[64];
    snprintf(names, sizeof names, "%s", field);
    json_t *value = scene_event(scene, event, which);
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

void actor_init(struct actor *actor)
{
    static const uint8_t usual_sizes[] = {SERVER_CID_SIZE, CLIENT_CID_SIZE};
    struct key_source *source = &actor->source;
    source->suite = suite_named(actor->suite ?: SUITE_DEFAULT);
    fill_from_seed(source->client_random, sizeof source->client_random, actor->seed, 0xc1);
    fill_from_seed(source->server_random, sizeof source->server_random, actor->seed, 0x5e);
    fill_from_seed(source->master_secret, sizeof source->master_secret, actor->seed, 0x3a);
    for (enum sender sender = UP; sender <= DOWN; sender++) {
        struct cid cid = {.size = actor->cid_sizes[sender] ?: usual_sizes[sender]};
        fill_from_seed(cid.bytes, cid.size, actor->seed, (uint8_t)(0xa0 + sender));
        ck_assert(record_key_init(&actor->keys[sender], source, sender, &cid));
    }
}

void actor_free(struct actor *actor)
{
    record_key_wipe(&actor->keys[UP]);
    record_key_wipe(&actor->keys[DOWN]);
}

struct bytes actor_encrypt(struct actor *actor, enum sender sender, uint8_t type,
                           struct bytes content)
{
    struct record_key *key = &actor->keys[sender];
    memcpy(actor->memory + record_key_headroom(key), content.data, content.size);
    return (struct bytes){actor->memory, record_key_encrypt(key, type, actor->sequences[sender]++,
                                                            actor->memory, content.size)};
}

struct bytes actor_data(struct actor *actor, enum sender sender, size_t size)
{
    static const uint8_t packet[SCENE_DATAGRAM_MAX] = {0x45};
    return actor_encrypt(actor, sender, CONTENT_DATA, (struct bytes){packet, size});
}

const char *actor_key_line(struct actor *actor)
{
    const struct key_source *source = &actor->source;
    char random[2 * sizeof source->client_random + 1];
    char secret[2 * sizeof source->master_secret + 1];
    OPENSSL_buf2hexstr_ex(random, sizeof random, NULL, source->client_random,
                          sizeof source->client_random, '\0');
    OPENSSL_buf2hexstr_ex(secret, sizeof secret, NULL, source->master_secret,
                          sizeof source->master_secret, '\0');
    snprintf((char *)actor->memory, sizeof actor->memory, "CLIENT_RANDOM %s %s", random, secret);
    return (const char *)actor->memory;
}
