/* The search makes no use of how the layers ought to be nested. */
#include "eavesdropper.h"

#include "dtlsvpn/dtls/hello.h"
#include "dtlsvpn/tunnel/message.h"

enum { FINDS_MAX = 64, ADDRESSES_OFFSET = 12, ADDRESSES_SIZE = 8, PAYLOAD_STRETCH = 12 };

const struct prefix eavesdropper_route = {
    {{0x20, 0x01, 0x0d, 0xb8, 's', 'e', 'c', 'r', 'e', 't'}, 6}, 80};

/* The search of one datagram. Each find is searched in its turn. */
struct search {
    struct eavesdropper *eve;
    unsigned held;
    enum direction direction;
    struct reassembly reassemblies[2];
    struct find {
        struct span bytes;
        size_t depth;
    } finds[FINDS_MAX];
    size_t find_count;
    struct findings findings;
};

static struct span duplicate(struct bytes bytes)
{
    struct span copy = {malloc(bytes.size + 1), bytes.size};
    if (!copy.data)
        abort();
    memcpy(copy.data, bytes.data, bytes.size);
    return copy;
}

static bool tap(struct world *world, size_t link, enum direction direction, struct bytes datagram)
{
    (void)link;
    struct eavesdropper *eve = world->test_data;
    ck_assert_uint_lt(eve->count, EAVESDROPPER_DATAGRAMS_MAX);
    eve->recording[eve->count++] = (struct tapped){direction, duplicate(datagram)};
    return !eve->intercepts;
}

struct eavesdropper *eavesdropper_new(struct world *world)
{
    struct eavesdropper *eve = calloc(1, sizeof *eve);
    world->keylog = tmpfile();
    if (!eve || !world->keylog)
        abort();
    eve->world = world;
    world->tap = tap;
    world->test_data = eve;
    return eve;
}

void eavesdropper_free(struct eavesdropper *eve)
{
    FILE *keylog = eve->world->keylog;
    world_free(eve->world);
    fclose(keylog);
    for (size_t i = 0; i < eve->count; i++)
        free(eve->recording[i].datagram.data);
    for (size_t i = 0; i < eve->secret_count; i++) {
        for (enum direction each = UP; each <= DOWN; each++) {
            record_key_wipe(&eve->secrets[i].keys[each]);
            record_key_wipe(&eve->secrets[i].handshake_keys[each]);
        }
    }
    free(eve);
}

struct secret *eavesdropper_secret(struct eavesdropper *eve, size_t layer)
{
    for (size_t i = eve->secret_count; i-- > 0;)
        if (eve->secrets[i].layer == layer)
            return &eve->secrets[i];
    abort();
}

static struct cid cid_wanted(const struct hello *hello, enum handshake_type type, size_t layer)
{
    struct extensions extensions = {.outermost = layer == 0, .offers_key_exchange = layer == 0};
    ck_assert(hello->complete && hello_read_extensions(hello, type, &extensions));
    return extensions.peer_cid;
}

static void learn_client_hello(struct eavesdropper *eve, const struct hello *hello, size_t layer)
{
    for (size_t i = 0; i < eve->secret_count; i++)
        if (memcmp(eve->secrets[i].source.client_random, hello->random.data, HELLO_RANDOM_SIZE) ==
            0)
            return;
    ck_assert_uint_lt(eve->secret_count, EAVESDROPPER_HANDSHAKES_MAX);
    struct secret *secret = &eve->secrets[eve->secret_count++];
    secret->layer = layer;
    secret->cids[DOWN] = cid_wanted(hello, HANDSHAKE_CLIENT_HELLO, layer);
    memcpy(secret->source.client_random, hello->random.data, HELLO_RANDOM_SIZE);
}

/* Makes both keys from the key log's line with that label, if the handshake has one. */
static bool learn_keys(FILE *keylog, const char *label, struct secret *secret,
                       struct record_key keys[2])
{
    bool found = false;
    rewind(keylog);
    for (char line[256]; fgets(line, sizeof line, keylog);) {
        struct key_source source = secret->source;
        if (key_log_read(line, label, &source) &&
            memcmp(source.client_random, secret->source.client_random, HELLO_RANDOM_SIZE) == 0) {
            secret->source = source;
            found = true;
        }
    }
    for (enum direction each = UP; found && each <= DOWN; each++)
        ck_assert(
            record_key_init(&keys[each], &secret->source, sender_of(each), &secret->cids[each]));
    return found;
}

/* The world's client has one handshake under way at a time, if its first link works. */
static void learn_server_hello(struct eavesdropper *eve, const struct hello *hello, size_t layer)
{
    struct secret *secret = eavesdropper_secret(eve, layer);
    if (secret->source.suite)
        return;
    secret->source.suite = suite_find(hello->suite);
    secret->cids[UP] = cid_wanted(hello, HANDSHAKE_SERVER_HELLO, layer);
    memcpy(secret->source.server_random, hello->random.data, HELLO_RANDOM_SIZE);
    FILE *keylog = eve->world->keylog;
    bool exchanged = learn_keys(keylog, KEYLOG_HANDSHAKE_LABEL, secret, secret->handshake_keys);
    ck_assert(learn_keys(keylog, KEYLOG_TRAFFIC_LABEL, secret, secret->keys));
    if (exchanged)
        secret->keys[UP].epoch = secret->keys[DOWN].epoch = EPOCH_TRAFFIC;
}

static void add_find(struct search *search, struct bytes bytes, size_t depth)
{
    if (search->find_count == FINDS_MAX)
        abort();
    search->finds[search->find_count++] = (struct find){duplicate(bytes), depth};
} /* NOLINT(clang-analyzer-unix.Malloc): eavesdropper_search() frees each find */

static bool try_key(struct search *search, const struct secret *secret, struct record_key *key,
                    const struct record *found)
{
    struct span copy = duplicate(span_bytes(found->whole));
    struct span rest = copy;
    struct record record;
    struct plaintext plaintext;
    bool fits = key->suite && record_read(&rest, found->header.cid.size, &record) &&
                record_key_decrypt(key, &record, &plaintext);
    if (fits)
        add_find(search, span_bytes(plaintext.content), secret->layer + 1);
    free(copy.data);
    return fits;
}

static void try_record(struct search *search, const struct record *record, size_t depth)
{
    struct eavesdropper *eve = search->eve;
    struct hello hello;
    if (hello_read(record, HANDSHAKE_CLIENT_HELLO, &hello))
        learn_client_hello(eve, &hello, depth);
    else if (hello_read(record, HANDSHAKE_SERVER_HELLO, &hello))
        learn_server_hello(eve, &hello, depth);
    for (struct secret *each = eve->secrets; each < eve->secrets + eve->secret_count; each++) {
        for (enum direction way = UP; way <= DOWN; way++) {
            if (search->held & 1U << each->layer)
                search->findings.decrypted[each->layer] +=
                    try_key(search, each, &each->keys[way], record);
            if (search->held & HELD_HANDSHAKE_KEYS)
                search->findings.decrypted_in_handshakes +=
                    try_key(search, each, &each->handshake_keys[way], record);
        }
    }
}

static bool contains(struct span bytes, const uint8_t *wanted, size_t size)
{
    return memmem(bytes.data, bytes.size, wanted, size) != NULL;
}

/* A stream's payload counts upward. */
static bool contains_payload(struct span bytes)
{
    size_t run = 1;
    for (size_t i = 1; i < bytes.size && run < PAYLOAD_STRETCH; i++)
        run = bytes.data[i] == (uint8_t)(bytes.data[i - 1] + 1) ? run + 1 : 1;
    return run == PAYLOAD_STRETCH;
}

static void examine(struct search *search, struct find find)
{
    enum direction direction = search->direction;
    struct findings *findings = &search->findings;
    uint8_t packet[32];
    stream_packet(packet, direction, 0, sizeof packet);
    findings->headers[direction] += contains(find.bytes, packet + ADDRESSES_OFFSET, ADDRESSES_SIZE);
    findings->payloads[direction] += contains_payload(find.bytes);
    findings->routes[direction] +=
        contains(find.bytes, eavesdropper_route.ip.bytes, eavesdropper_route.length / 8);

    struct message message;
    struct span whole;
    if (message_read(span_bytes(find.bytes), &message) && message.type == MESSAGE_FRAGMENT &&
        reassembly_add(&search->reassemblies[direction], &message.fragment, &whole, SECOND) &&
        whole.size > 0) {
        findings->reassembled[direction]++;
        add_find(search, span_bytes(whole), 0);
    }
    for (size_t offset = 0; offset < find.bytes.size; offset++) {
        struct span rest = {find.bytes.data + offset, find.bytes.size - offset};
        struct record record;
        if (record_read(&rest, direction == UP ? SERVER_CID_SIZE : CLIENT_CID_SIZE, &record))
            try_record(search, &record, find.depth);
    }
}

struct findings eavesdropper_search(struct eavesdropper *eve, unsigned held, size_t first)
{
    struct search search = {.eve = eve, .held = held};
    for (size_t i = first; i < eve->count; i++) {
        search.direction = eve->recording[i].direction;
        search.find_count = 0;
        add_find(&search, span_bytes(eve->recording[i].datagram), 0);
        for (size_t next = 0; next < search.find_count; next++) {
            examine(&search, search.finds[next]);
            free(search.finds[next].bytes.data);
        }
    }
    reassembly_clear(&search.reassemblies[UP]);
    reassembly_clear(&search.reassemblies[DOWN]);
    return search.findings;
}
