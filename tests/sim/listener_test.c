/* Cookies, and strangers who open handshakes and abandon them. */
#include "raw_client.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/cookie.h"

#include <utlist.h>

/* Offsets in a record with a ClientHello, and in one with its answer. */
enum {
    SEQUENCE_END = 10,
    MESSAGE_TYPE = RECORD_HEADER_SIZE,
    FRAGMENT_SIZE_END = MESSAGE_TYPE + 11,
    HELLO_RANDOM = MESSAGE_TYPE + 14,
    HELLO_COOKIE = HELLO_RANDOM + HELLO_RANDOM_SIZE + 2,
    ANSWER_COOKIE = MESSAGE_TYPE + 15,
};

/* A stranger's datagrams pass no link, and the world keeps no account of its many addresses. */
enum { STRANGERS_FIRST_PORT = 10000 };

static struct world *world;
static struct capture hello;  /* a real one, with a cookie */
static struct capture answer; /* the latest datagram to a stranger */
static size_t answered_bytes;

static void send_down(void *end, const struct gso_batch *batches, size_t count)
{
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        if (batch->flow.remote.port < STRANGERS_FIRST_PORT) {
            network_send_down(end, batch, 1);
            continue;
        }
        for (size_t i = 0; i < gso_batch_length(batch); i++) {
            struct span datagram = gso_batch_datagram(batch, i);
            memcpy(answer.bytes, datagram.data, datagram.size);
            answered_bytes += answer.size = datagram.size;
        }
    }
}

/* The client waits without a link. */
static void open_world(usec_t job_time)
{
    static struct raw_client raw;
    world = world_new((struct world_options){.server_job_time = job_time});
    world->links[CABLE].present = false;
    world->server_end.outbox.sink = send_down;
    raw_client_begin(&raw, world, 1);
    raw_client_proceed(&raw);
    hello = raw.flight.datagrams[0];
    layered_handshake_free(raw.pending);
    world->stray = NULL;
}

/* Returns the type of the answer's first message, or 0 without an answer. */
static uint8_t send_from(struct endpoint from, struct bytes datagram)
{
    uint8_t copy[sizeof hello.bytes];
    struct flow flow = network_server_flow(&from);
    memcpy(copy, datagram.data, datagram.size);
    answer.bytes[MESSAGE_TYPE] = 0;
    server_receive(world->server, &flow, (struct span){copy, datagram.size}, 0, world->now);
    world_settle(&world->server_end);
    return answer.bytes[MESSAGE_TYPE];
}

/* Makes `hello` a new one, with the cookie for that address. */
static void fetch_cookie(struct endpoint from)
{
    random_fill(&world->client_end.io.random, hello.bytes + HELLO_RANDOM, HELLO_RANDOM_SIZE);
    send_from(from, bytes_of(&hello));
    memcpy(hello.bytes + HELLO_COOKIE, answer.bytes + ANSWER_COOKIE, COOKIE_SIZE);
}

/* Whether a handshake begins, if the server's jobs take no time. */
static bool try_handshake(struct endpoint from)
{
    fetch_cookie(from);
    return send_from(from, bytes_of(&hello)) == HANDSHAKE_SERVER_HELLO;
}

/* Network 0 is that of the client's cable, where the client is host 2. */
static struct endpoint stranger(uint16_t version, size_t network, size_t host, size_t port)
{
    struct endpoint from = {{{198, (uint8_t)(18 + network / 256), (uint8_t)network}, version},
                            (uint16_t)(STRANGERS_FIRST_PORT + port % 50000)};
    from.ip.bytes[3] = version == 4 ? (uint8_t)host : 2;
    if (version == 6) {
        from.ip.bytes[6] = (uint8_t)(host >> 8);
        from.ip.bytes[7] = (uint8_t)host;
    }
    return from;
}

static void expect_only_a_cookie(struct endpoint from, const struct capture *datagram)
{
    ck_assert_uint_eq(send_from(from, bytes_of(datagram)), HANDSHAKE_VERIFY_REQUEST);
}

START_TEST(a_cookie_is_good_only_unchanged_for_its_own_address_hello_and_server)
{
    open_world(0);
    struct endpoint own = stranger(4, 9, 1, 0);
    fetch_cookie(own);
    for (size_t i = HELLO_RANDOM; i < HELLO_COOKIE + COOKIE_SIZE; i++) {
        struct capture changed = hello;
        changed.bytes[i] ^= 1;
        if (i < HELLO_RANDOM + HELLO_RANDOM_SIZE || i >= HELLO_COOKIE)
            expect_only_a_cookie(own, &changed);
    }
    struct capture shortened = hello;
    shortened.bytes[HELLO_COOKIE - 1] = 0;
    expect_only_a_cookie(own, &shortened);
    expect_only_a_cookie(stranger(4, 9, 2, 0), &hello);
    expect_only_a_cookie(stranger(4, 9, 1, 1), &hello);

    world_run(world, COOKIE_PERIOD);
    ck_assert_uint_eq(send_from(own, bytes_of(&hello)), HANDSHAKE_SERVER_HELLO);
    world_kill_server(world);
    world_start_server(world);
    expect_only_a_cookie(own, &hello);
    world_free(world);
}
END_TEST

/* RFC 6347, 4.2.1 */
START_TEST(both_answers_to_a_hello_take_its_record_number)
{
    open_world(0);
    hello.bytes[SEQUENCE_END] = 7;
    fetch_cookie(stranger(4, 9, 1, 0));
    ck_assert_uint_eq(answer.bytes[SEQUENCE_END], 7);
    hello.bytes[SEQUENCE_END] = 12;
    ck_assert_uint_eq(send_from(stranger(4, 9, 1, 0), bytes_of(&hello)), HANDSHAKE_SERVER_HELLO);
    ck_assert_uint_eq(answer.bytes[SEQUENCE_END], 12);
    world_free(world);
}
END_TEST

/* The hello's first `size` bytes, as a fragment that says so. */
static struct capture fragment_of_hello(size_t size)
{
    struct capture fragment = hello;
    fragment.size = size;
    fragment.bytes[HELLO_COOKIE - 1] = 0;
    fragment.bytes[RECORD_HEADER_SIZE - 1] = (uint8_t)(size - RECORD_HEADER_SIZE);
    fragment.bytes[FRAGMENT_SIZE_END] = (uint8_t)(size - FRAGMENT_SIZE_END - 1);
    return fragment;
}

START_TEST(without_a_cookie_a_stranger_gets_less_than_it_sent_and_costs_no_memory)
{
    open_world(0);
    ck_assert_uint_lt(hello.size, UINT8_MAX);
    size_t heap = 0;
    for (size_t round = 0; round < 20; round++) {
        for (size_t size = 1; size <= hello.size; size++) {
            struct capture datagram = fragment_of_hello(size);
            for (size_t i = 0; i < round % 5; i++, datagram.size += size)
                memcpy(datagram.bytes + datagram.size, datagram.bytes, size);
            answered_bytes = 0;
            send_from(stranger(4, round, size, 0), bytes_of(&datagram));
            ck_assert_uint_eq(answered_bytes, size < HELLO_COOKIE ? 0 : VERIFY_REQUEST_SIZE);
            ck_assert_uint_lt(answered_bytes, size);
        }
        heap = heap ?: heap_in_use();
    }
    ck_assert_uint_le(heap_in_use(), heap);
    world_free(world);
}
END_TEST

static size_t count_admitted(uint16_t version, size_t networks, size_t hosts, size_t ports)
{
    static size_t next_port;
    size_t admitted = 0;
    for (size_t port = 0; port < ports; port++, next_port++)
        for (size_t i = 0; i < networks * hosts; i++)
            admitted += try_handshake(stranger(version, i / hosts, i % hosts, next_port));
    return admitted;
}

START_TEST(an_address_keeps_to_its_quota_and_displaces_only_its_own_silent_handshakes)
{
    open_world(0);
    ck_assert_uint_eq(count_admitted(4, 1, 1, 50), HALF_OPEN_PER_NETWORK_MAX);
    ck_assert_uint_eq(world->server_end.drops.count[DROP_HANDSHAKE_LIMIT],
                      50 - HALF_OPEN_PER_NETWORK_MAX);
    world_run(world, 1900 * MILLISECOND);
    ck_assert_uint_eq(count_admitted(4, 1, 1, 50), 0);
    ck_assert(try_handshake(stranger(4, 0, 1, 0)));
    world_run(world, 3 * SECOND);
    ck_assert_uint_eq(count_admitted(4, 1, 1, 50), HALF_OPEN_PER_NETWORK_MAX);
    world_free(world);
}
END_TEST

START_TEST(one_network_cannot_take_all_slots_and_gives_all_memory_back)
{
    open_world(0);
    ck_assert(
        try_handshake(stranger(6, 1, 0, 0))); /* OpenSSL keeps some things from its first use */
    size_t heap = heap_in_use();
    ck_assert_uint_eq(count_admitted(6, 1, HALF_OPEN_MAX, 1),
                      HALF_OPEN_PER_NETWORK_MAX + FIRST_HALF_OPEN_MAX);
    world_run(world, 10 * SECOND);
    ck_assert_uint_le(heap_in_use(), heap + (size_t)128 * 1024 + heap_margin());
    world_free(world);
}
END_TEST

/* As after a restart, when all clients come back and are slow to answer. */
START_TEST(a_crowd_of_equals_waits_its_turn_and_displaces_nobody)
{
    open_world(0);
    size_t each = _i == 0 ? 1 : 4;
    size_t networks = HALF_OPEN_MAX / each * 4;
    ck_assert_uint_eq(count_admitted(4, networks, each, 1), HALF_OPEN_MAX);
    world_run(world, _i == 0 ? 7 * SECOND : SECOND);
    ck_assert_uint_eq(count_admitted(4, networks, each, 1), 0);
    world_free(world);
}
END_TEST

/* Each of so many hosts in so many networks opens handshakes, 5000 a second in all. */
static const struct flood {
    uint16_t version;
    unsigned first_network;
    unsigned networks;
    unsigned first_host;
    unsigned hosts;
    enum {
        FRESH_PORTS,
        SAME_PORTS,    /* each handshake replaces one, and the server is never idle */
        EMPTY_RECORDS, /* each opens just one, and then keeps it at work with empty records */
    } kind;
} floods[] = {
    /* Another network */
    {4, 9, 1, 0, 256, FRESH_PORTS},
    {4, 9, 1, 0, 256, SAME_PORTS},
    {6, 9, 1, 0, 65536, FRESH_PORTS},
    /* Enough of them to take all slots */
    {4, 9, 2, 0, 256, FRESH_PORTS},
    {4, 9, 40, 0, 16, FRESH_PORTS},
    {4, 9, 400, 0, 1, FRESH_PORTS},
    {4, 9, 73, 0, 8, SAME_PORTS},
    {4, 9, 2, 0, 256, EMPTY_RECORDS},
    /* The client's own, and that among others */
    {4, 0, 1, 3, 1, FRESH_PORTS},
    {4, 0, 1, 3, 253, FRESH_PORTS},
    {4, 0, 1, 3, 253, SAME_PORTS},
    {6, 0, 1, 1, 200, FRESH_PORTS},
    {4, 0, 20, 3, 4, FRESH_PORTS},
};

#define FLOOD_INTERVAL 200 /* microseconds */
#define JOB_TIME       (2 * MILLISECOND)

static struct endpoint flood_source(const struct flood *flood, size_t turn)
{
    return stranger(flood->version, flood->first_network + turn % flood->networks,
                    flood->first_host + turn / flood->networks % flood->hosts,
                    flood->kind == FRESH_PORTS ? turn : 0);
}

static void run_flood(const struct flood *flood, size_t *turn, usec_t duration)
{
    static const uint8_t empty[RECORD_HEADER_SIZE] = {CONTENT_HANDSHAKE, 0xfe, 0xfd};
    for (usec_t end = world->now + duration; world->now < end; ++*turn) {
        if (flood->kind == EMPTY_RECORDS)
            send_from(flood_source(flood, *turn), (struct bytes){empty, sizeof empty});
        else
            try_handshake(flood_source(flood, *turn));
        world_run(world, FLOOD_INTERVAL);
    }
}

static size_t count_jobs(void)
{
    size_t count;
    const struct job *job;
    DL_COUNT(world->server_end.jobs, job, count);
    return count;
}

static void start_flood(const struct flood *flood, size_t *turn)
{
    for (; flood->kind == EMPTY_RECORDS && *turn < HALF_OPEN_MAX; ++*turn) {
        try_handshake(flood_source(flood, *turn));
        world_run(world, JOB_TIME);
    }
    run_flood(flood, turn, SECOND);
    if (flood->kind == EMPTY_RECORDS)
        ck_assert_uint_eq(count_jobs(), HALF_OPEN_MAX);
    else
        ck_assert_uint_gt(world->server_end.drops.count[DROP_HANDSHAKE_LIMIT], *turn / 2);
}

START_TEST(a_client_on_a_slow_link_gets_in_while_others_abandon_handshakes)
{
    const struct flood *flood = &floods[_i];
    open_world(JOB_TIME);
    size_t turn = 0;
    start_flood(flood, &turn);
    /* With a job from every place, each of the client's waits a second, and attempts run out. */
    bool all_work = flood->kind != FRESH_PORTS && flood->networks > 1;
    usec_t allowed = all_work ? 20 * SECOND : 5 * SECOND;
    /* The job of a handshake that has lost its slot still waits. */
    size_t most_jobs = flood->kind == EMPTY_RECORDS || flood->networks > 4
                           ? 2 * HALF_OPEN_MAX
                           : flood->networks * JOBS_PER_NETWORK_MAX + 1;

    struct link *link = &world->links[CABLE];
    link->present = true;
    link->version = flood->version;
    link->delay = 100 * MILLISECOND;
    world_update_paths(world);
    usec_t began = world->now;
    while (world_client_view(world).state != PEER_UP) {
        ck_assert_uint_lt(world->now - began, allowed);
        run_flood(flood, &turn, 10 * MILLISECOND);
        ck_assert_uint_le(count_jobs(), most_jobs);
    }
    world_free(world);
}
END_TEST

START_TEST(a_hello_that_is_steered_to_a_data_thread_starts_nothing_there)
{
    open_world(0);
    struct endpoint stranger = {{{198, 51, 100, 7}, 4}, STRANGERS_FIRST_PORT};
    struct bytes datagram = {hello.bytes, hello.size};
    ck_assert_uint_ne(send_from(stranger, datagram), 0);
    struct server *first = world->server;
    struct server_options options = {.layers = world_client_layers(world),
                                     .threads = {.workers = 2, .own = 1, .first = first}};
    world->server = server_new(&world->server_end.io, &options);
    ck_assert_uint_eq(send_from(stranger, datagram), 0);
    ck_assert_uint_gt(world->server_end.drops.count[DROP_UNKNOWN_CONNECTION], 0);
    server_free(world->server);
    world->server = first;
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_cookie_is_good_only_unchanged_for_its_own_address_hello_and_server);
    tcase_add_test(tests, both_answers_to_a_hello_take_its_record_number);
    tcase_add_test(tests, without_a_cookie_a_stranger_gets_less_than_it_sent_and_costs_no_memory);
    tcase_add_test(tests,
                   an_address_keeps_to_its_quota_and_displaces_only_its_own_silent_handshakes);
    tcase_add_test(tests, one_network_cannot_take_all_slots_and_gives_all_memory_back);
    tcase_add_loop_test(tests, a_crowd_of_equals_waits_its_turn_and_displaces_nobody, 0, 2);
    tcase_add_loop_test(tests, a_client_on_a_slow_link_gets_in_while_others_abandon_handshakes, 0,
                        COUNT_OF(floods));
    tcase_add_test(tests, a_hello_that_is_steered_to_a_data_thread_starts_nothing_there);
}
