/* Another implementation's client, with Connection IDs and RFC 9853 but none of our own messages.
 * It has a socket on each of a few ports, and the test says which it sends from and which work. */
#include "raw_client.h"

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/path/routability.h"

enum { OLD = 1, NEW, OTHER, PORT_END };

#define TICK (10 * MILLISECOND)

static struct world *world;
static struct raw_client raw;
static bool offers_heartbeats = true;

static struct port {
    struct recording inbox;
    bool dead;
    unsigned packets; /* new ones */
    unsigned repeats;
    unsigned challenges;
    unsigned responses;
    unsigned closes;
} ports[PORT_END];

bool real_extension_write(const struct extensions *extensions, enum extension_type type,
                          bool server, struct writer *body) __asm__("__real_extension_write");
bool write_standard_extension(const struct extensions *extensions, enum extension_type type,
                              bool server, struct writer *body) __asm__("__wrap_extension_write");

bool write_standard_extension(const struct extensions *extensions, enum extension_type type,
                              bool server, struct writer *body)
{
    return type != EXTENSION_TUNNEL && (type != EXTENSION_HEARTBEAT || offers_heartbeats) &&
           real_extension_write(extensions, type, server, body);
}

static void take(struct world *from, const struct endpoint *to, struct bytes datagram)
{
    (void)from;
    if (!ports[to->port].dead)
        keep(&ports[to->port].inbox, datagram);
}

static struct capture encrypt_record(uint8_t type, struct bytes content)
{
    struct capture encrypted;
    memcpy(encrypted.bytes + stack_headroom(raw.stack, 1), content.data, content.size);
    encrypted.size = stack_encrypt(raw.stack, 1, type, encrypted.bytes, content.size);
    return encrypted;
}

static void post(uint16_t port, struct capture encrypted)
{
    world_inject(world, &(struct endpoint){elsewhere.ip, port}, bytes_of(&encrypted));
}

static void send_packet(uint16_t port)
{
    uint8_t memory[100];
    post(port, encrypt_record(CONTENT_DATA,
                              stream_packet(memory, UP, world->streams[UP].sent++, sizeof memory)));
}

static void read_record(uint16_t number, struct capture capture)
{
    struct port *port = &ports[number];
    struct span rest = {capture.bytes, capture.size};
    struct record record;
    struct decrypted decrypted;
    enum drop reason;
    ck_assert(record_read(&rest, CLIENT_CID_SIZE, &record));
    if (!stack_decrypt(raw.stack, &record, &decrypted, &reason)) {
        port->repeats++;
        return;
    }
    uint8_t type = decrypted.plaintext.type;
    struct span content = decrypted.plaintext.content;
    if (type == CONTENT_DATA) {
        port->packets++;
        stream_receive(world, DOWN, span_bytes(content));
    } else if (type == CONTENT_ALERT) {
        port->closes += content.data[1] == ALERT_CLOSE_NOTIFY;
    } else if (type == CONTENT_HEARTBEAT) {
        content.data[0] = HEARTBEAT_RESPONSE;
        post(number, encrypt_record(type, span_bytes(content)));
    } else if (content.data[0] == PATH_CHALLENGE) {
        port->challenges++;
        content.data[0] = PATH_RESPONSE;
        post(number, encrypt_record(type, span_bytes(content)));
    } else {
        port->responses++;
    }
}

/* Each round trip takes a tick. The newest port is the quickest. */
static void run(usec_t duration)
{
    static struct recording arrived[PORT_END];
    for (usec_t end = world->now + duration; world->now < end;) {
        world_run(world, TICK);
        for (size_t port = OLD; port < PORT_END; port++) {
            struct recording *inbox = &ports[port].inbox;
            memcpy(arrived[port].datagrams, inbox->datagrams,
                   inbox->count * sizeof(struct capture));
            arrived[port].count = inbox->count;
            inbox->count = 0;
        }
        for (uint16_t port = OTHER; port >= OLD; port--)
            for (size_t i = 0; i < arrived[port].count; i++)
                read_record(port, arrived[port].datagrams[i]);
    }
}

static void connect_client(void)
{
    world = world_new((struct world_options){0});
    world->links[CABLE].present = false;
    raw_client_connect(&raw, world, OLD);
    world->stray = take;
    world->streams[DOWN].size = 1000;
    send_packet(OLD);
    run(SECOND);
}

static void tear_down(void)
{
    stack_free(raw.stack);
    world_free(world);
}

static uint16_t served_port(void)
{
    return active_path(world_server_view(world)).flow.remote.port;
}

START_TEST(after_a_change_of_port_new_data_follows_at_once_and_none_is_sent_again)
{
    offers_heartbeats = _i % 2;
    connect_client();
    stream_send(world, DOWN, 100);
    run(_i / 2 ? MINUTE : 500 * MILLISECOND);
    ports[OLD].dead = true;
    stream_send(world, DOWN, 3);
    send_packet(NEW);
    run(2 * TICK);
    stream_send(world, DOWN, 1);
    run(TICK);
    ck_assert_uint_eq(ports[NEW].packets, 1);
    run(SECOND);
    ck_assert_uint_eq(ports[NEW].packets, 1);
    ck_assert_uint_eq(ports[NEW].repeats, 0);
}
END_TEST

START_TEST(an_address_that_has_missed_its_challenges_still_keeps_its_path)
{
    connect_client();
    ports[OLD].dead = ports[NEW].dead = true;
    send_packet(NEW);
    run(10 * SECOND);
    ports[OLD].dead = false;
    if (_i == 1)
        send_packet(OLD);
    run(SECOND);

    ports[OLD].challenges = 0;
    send_packet(OTHER);
    run(100 * MILLISECOND);
    ck_assert_uint_eq(ports[OLD].challenges, 1);
    ck_assert_uint_eq(served_port(), OLD);
}
END_TEST

START_TEST(a_client_whose_old_socket_has_lingered_is_followed_soon_after_it_closes)
{
    bool talks = _i % 2;
    offers_heartbeats = _i / 2 % 2;
    connect_client();
    world->streams[DOWN].interval = 50 * MILLISECOND;
    send_packet(NEW);
    usec_t closes_at = world->now + 16 * SECOND + (usec_t)(_i / 4) * 330 * MILLISECOND;
    while (world->now < closes_at + 20 * SECOND) {
        ports[OLD].dead = world->now >= closes_at;
        if (talks)
            send_packet(NEW);
        run(50 * MILLISECOND);
    }
    ck_assert_uint_eq(served_port(), NEW);
    ck_assert_uint_lt(world->streams[DOWN].longest_gap, 2 * SECOND);
}
END_TEST

START_TEST(a_client_that_sends_but_hears_nothing_is_not_said_to_be_up)
{
    connect_client();
    ports[OLD].dead = true;
    for (int i = 0; i < 45; i++) {
        send_packet(OLD);
        run(SECOND);
    }
    ck_assert_int_eq(world_server_view(world).state, PEER_STALLED);
    ports[OLD].dead = false;
    run(10 * SECOND);
    ck_assert_int_eq(world_server_view(world).state, PEER_UP);
}
END_TEST

/* RFC 5246, 7.2.1 */
START_TEST(close_notify_is_answered_and_a_fatal_alert_is_not)
{
    const uint8_t alerts[][ALERT_SIZE] = {{ALERT_WARNING, ALERT_CLOSE_NOTIFY},
                                          {ALERT_FATAL, ALERT_INTERNAL_ERROR}};
    connect_client();
    post(OLD, encrypt_record(CONTENT_ALERT, (struct bytes){alerts[_i], ALERT_SIZE}));
    run(TICK);
    ck_assert_uint_eq(ports[OLD].closes, _i == 0);
    ck_assert_int_eq(world_server_view(world).state, PEER_DOWN);
}
END_TEST

START_TEST(a_challenge_that_was_overtaken_is_answered_where_it_came_from_and_moves_nothing)
{
    const uint8_t challenge[ROUTABILITY_SIZE] = {PATH_CHALLENGE, 1, 2, 3};
    connect_client();
    struct capture late =
        encrypt_record(CONTENT_ROUTABILITY, (struct bytes){challenge, sizeof challenge});
    send_packet(OLD);
    post(NEW, late);
    post(OTHER, late); /* a replay */
    run(SECOND);
    ck_assert_uint_eq(ports[NEW].responses, 1);
    ck_assert_uint_eq(ports[NEW].challenges + ports[OTHER].responses, 0);
    ck_assert_uint_eq(served_port(), OLD);
}
END_TEST

START_TEST(a_client_that_another_replaces_gets_close_notify)
{
    static struct raw_client other;
    uint8_t memory[100];
    connect_client();
    raw_client_connect(&other, world, NEW);
    world->stray = take;
    struct stack *first = raw.stack;
    raw.stack = other.stack;
    post(NEW, encrypt_record(CONTENT_DATA, stream_packet(memory, UP, 99, sizeof memory)));
    raw.stack = first;
    ports[NEW].inbox.count = 0;
    run(TICK);
    ck_assert_uint_eq(ports[OLD].closes, 1);
    stack_free(other.stack);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(
        tests, after_a_change_of_port_new_data_follows_at_once_and_none_is_sent_again, 0, 4);
    tcase_add_loop_test(tests, an_address_that_has_missed_its_challenges_still_keeps_its_path, 0,
                        2);
    tcase_add_loop_test(
        tests, a_client_whose_old_socket_has_lingered_is_followed_soon_after_it_closes, 0, 12);
    tcase_add_test(tests, a_client_that_sends_but_hears_nothing_is_not_said_to_be_up);
    tcase_add_loop_test(tests, close_notify_is_answered_and_a_fatal_alert_is_not, 0, 2);
    tcase_add_test(tests,
                   a_challenge_that_was_overtaken_is_answered_where_it_came_from_and_moves_nothing);
    tcase_add_test(tests, a_client_that_another_replaces_gets_close_notify);
}
