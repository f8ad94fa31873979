/* What the tracer makes of traffic whose every record and instant the test chooses. */
#include "trace/limits.h"

#include "suite.h"
#include "trace_fixture.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/multipath/packet_number.h"
#include "dtlsvpn/path/routability.h"

enum { SMALL = 100, LARGE = 1400, ROOM = 1 << 20 };

/* Loop tests run with each of these, without keys and with them, and then again with ends
 * that lack the key exchange. */
static const char *const suites[] = {SUITE_DEFAULT, SUITE_WITHOUT_AES, "ECDHE-ARIA256-GCM-SHA384",
                                     "AES128-CCM8", "ECDHE-ECDSA-CAMELLIA256-SHA384"};
enum { NEW_VARIANTS = 2 * COUNT_OF(suites), VARIANTS = 2 * NEW_VARIANTS };
enum { OLD_VERSION = TUNNEL_VERSION_KEY_EXCHANGE - 1 };

static struct fixture fixture;
static struct test_session session;
static struct test_session next; /* a further handshake, in tests that have one */

static void log_keys(struct test_session *whose)
{
    fprintf(fixture.keylog, "%s\n", test_session_key_lines(whose));
}

static struct test_session variant_of(int variant, uint16_t seed, uint64_t instance)
{
    bool old = variant >= NEW_VARIANTS;
    return (struct test_session){.seed = seed,
                                 .instance = instance,
                                 .suite = suites[variant % NEW_VARIANTS / 2],
                                 .version = old ? OLD_VERSION : 0,
                                 .old_client = old};
}

static void prepare_next(int variant, uint64_t instance)
{
    next = variant_of(variant, 2, instance);
    test_session_init(&next);
    if (variant % 2)
        log_keys(&next);
}

/* The client's records in the handshake. */
static int handshake_records(int variant)
{
    return variant < NEW_VARIANTS ? 3 : 1;
}

static void prepare(int variant)
{
    fixture_begin(&fixture, ROOM);
    session = variant_of(variant, 1, 7);
    test_session_init(&session);
    if (variant % 2)
        log_keys(&session);
}

/* A connection whose data flows on path 1. */
static void connect_as(int variant)
{
    prepare(variant);
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    fixture_data(&fixture, &session, DOWN, 1, SMALL);
}

static void connect_with_keys(void)
{
    connect_as(1);
}

static void clean_up(void)
{
    test_session_free(&session);
    test_session_free(&next);
    fixture_free(&fixture);
}

static void pass_ms(unsigned count)
{
    fixture.now += count * MILLISECOND;
}

static const char *text_of(const char *event, size_t which, const char *field)
{
    return json_string_value(json_object_get(fixture_event(&fixture, event, which), field))
               ?: "(none)";
}

static void expect_number(const char *event, size_t which, const char *field, double expected)
{
    ck_assert_double_eq_tol(fixture_number(&fixture, event, which, field), expected, 1e-6);
}

static void expect_one_move(double gap_ms)
{
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "summary"), 1);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 1);
    expect_number("move", 0, "from.path", 1);
    expect_number("move", 0, "to.path", 2);
    expect_number("move", 0, "gap_ms", gap_ms);
}

static void exchange(unsigned path, struct heartbeat_payload fields, unsigned rtt_ms)
{
    fields.stamp = (uint32_t)fixture.now;
    fixture_heartbeat(&fixture, &session, UP, path, HEARTBEAT_REQUEST, &fields);
    pass_ms(rtt_ms);
    fixture_heartbeat(&fixture, &session, DOWN, path, HEARTBEAT_RESPONSE, &fields);
}

static void send_routability(enum sender sender, unsigned path, uint8_t type, uint64_t cookie)
{
    uint8_t memory[ROUTABILITY_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    routability_write(&writer, &(struct routability){type, cookie});
    fixture_capture(
        &fixture, sender, path,
        test_session_encrypt(&session, sender, CONTENT_ROUTABILITY, writer_bytes(&writer)));
}

static void measure_capacity(unsigned path, enum sender way, uint16_t first_serial)
{
    uint16_t up = way == UP ? CAPACITY_PROBE_PADDING : 0;
    uint16_t down = CAPACITY_PROBE_PADDING - up;
    for (unsigned i = 0; i < CAPACITY_PROBE_TRAIN; i++) {
        uint16_t serial = (uint16_t)(first_serial + i);
        fixture_message(
            &fixture, &session, UP, path,
            &(struct message){MESSAGE_CAPACITY_PROBE, .probe = {serial, down, .padding = up}});
        fixture_message(
            &fixture, &session, DOWN, path,
            &(struct message){MESSAGE_CAPACITY_ANSWER, .probe = {serial, .padding = down}});
    }
}

/* Path 1 has the handshake's number space, and each further one the next. */
static void send_numbered(enum sender sender, unsigned path, uint32_t id)
{
    session.space = (uint8_t)(path - 1);
    fixture_numbered(&fixture, &session, sender, path, id);
}

static void announce(unsigned path, uint16_t switches)
{
    session.space = (uint8_t)(path - 1);
    exchange(path, (struct heartbeat_payload){.active = true, .switches = switches}, 1);
}

/* A heartbeat tells the client's id for the path. */
static void introduce(unsigned path, uint16_t id)
{
    session.space = (uint8_t)(path - 1);
    exchange(path, (struct heartbeat_payload){.path = id}, 1);
}

static void list_bond(unsigned path, struct bond_list list)
{
    session.space = (uint8_t)(path - 1);
    fixture_message(&fixture, &session, UP, path, &(struct message){MESSAGE_BOND, .bond = list});
    list.count = 0;
    fixture_message(&fixture, &session, DOWN, path,
                    &(struct message){MESSAGE_BOND_ACK, .bond = list});
}

/* The number of a path in a `bond` event, or 0 for an unseen one. */
static json_int_t bonded_path(size_t which, size_t place)
{
    json_t *path =
        json_array_get(json_object_get(fixture_event(&fixture, "bond", which), "paths"), place);
    ck_assert_ptr_nonnull(path);
    return json_integer_value(json_object_get(path, "path"));
}

static void check_standby(unsigned path)
{
    exchange(path, (struct heartbeat_payload){.path = 2}, 1);
    send_routability(DOWN, path, PATH_CHALLENGE, fixture.now);
    send_routability(UP, path, PATH_DROP, fixture.now);
    for (uint16_t size = 576; size < 1500; size += 100)
        exchange(path, (struct heartbeat_payload){.path = 2, .probe_size = size}, 1);
    measure_capacity(path, UP, 32);
    measure_capacity(path, DOWN, 48);
    for (int i = 0; i < 4; i++, pass_ms(50))
        fixture_heartbeat(
            &fixture, &session, UP, path, HEARTBEAT_REQUEST,
            &(struct heartbeat_payload){.stamp = (uint32_t)fixture.now, .probe_size = 1500});
}

START_TEST(a_handshake_shows_its_suite_and_cids_of_any_size)
{
    fixture_begin(&fixture, ROOM);
    session =
        (struct test_session){.seed = 0x0101, .suite = SUITE_WITHOUT_AES, .cid_sizes = {3, 11}};
    test_session_init(&session);
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, DOWN, 1, SMALL);
    pass_ms(5);
    fixture_data(&fixture, &session, DOWN, 2, SMALL);
    expect_one_move(5);
    ck_assert_str_eq(text_of("handshake", 0, "suite"), "ECDHE-ECDSA-CHACHA20-POLY1305");
    ck_assert_str_eq(text_of("handshake", 0, "server_cid"), "0101a0");
    ck_assert_str_eq(text_of("handshake", 0, "client_cid"), "0101a1a1a1a1a1a1a1a1a1");
}
END_TEST

START_TEST(heartbeats_on_a_standby_are_no_move)
{
    connect_as(_i);
    check_standby(2);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "path"), 2);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 0);
}
END_TEST

START_TEST(inner_handshakes_on_two_paths_at_once_are_neither_a_move_nor_a_rekey)
{
    enum { LAYERS = 3, INNER_FLIGHTS = 4 * (LAYERS - 1) };
    int variant = _i < NEW_VARIANTS ? _i | 1 : _i; /* only keys show that the two are one client */
    prepare(variant);
    prepare_next(variant, session.instance);
    session.layer_count = next.layer_count = LAYERS;
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    fixture_handshake(&fixture, &next, 2);
    for (unsigned flight = 0; flight < 2 * INNER_FLIGHTS; flight++) {
        fixture_data(&fixture, &next, flight / 2 % 2 ? DOWN : UP, 2, SMALL);
        fixture_data(&fixture, &session, flight / 2 % 2 ? DOWN : UP, 1, SMALL);
    }
    fixture_data(&fixture, &session, UP, 1, SMALL);
    pass_ms(40);
    fixture_data(&fixture, &session, UP, 2, SMALL);
    expect_one_move(40);
    expect_number("summary", 0, "renewals", 0);
    expect_number("summary", 0, "layers", LAYERS);
}
END_TEST

START_TEST(large_packets_alone_make_a_move_dated_by_the_first)
{
    connect_as(_i);
    pass_ms(10);
    exchange(2, (struct heartbeat_payload){.probe_size = 1500}, 20);
    pass_ms(40);
    for (int i = 0; i < 3; i++, pass_ms(2))
        fixture_data(&fixture, &session, UP, 2, LARGE);
    expect_one_move(70);
}
END_TEST

START_TEST(a_late_record_on_the_old_path_is_no_move_back)
{
    connect_as(_i);
    session.sequences[0][UP] = 20000;
    pass_ms(3);
    fixture_data(&fixture, &session, UP, 2, SMALL);
    session.sequences[0][UP] = 19999;
    fixture_data(&fixture, &session, UP, 1, SMALL);
    session.sequences[0][UP] = 10; /* further behind than a replay window reaches */
    struct bytes straggler = test_session_data(&session, UP, SMALL);
    fixture_capture(&fixture, UP, 1, straggler);
    fixture_capture(&fixture, UP, 1, straggler);
    expect_one_move(3);
    expect_number("summary", 0, "repeats", 1);
    expect_number("summary", 0, "up.records", handshake_records(_i) + 4);
}
END_TEST

START_TEST(a_record_seen_twice_counts_once_even_past_a_nat)
{
    connect_as(_i);
    for (int i = 0; i < 5; i++, pass_ms(1)) {
        struct bytes record = test_session_data(&session, UP, SMALL);
        fixture_capture(&fixture, UP, 1, record);
        fixture_capture(&fixture, UP, 1, record);
        fixture_capture(&fixture, UP, 2, record);
    }
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 0);
    expect_number("summary", 0, "up.records", handshake_records(_i) + 1 + 5);
    expect_number("summary", 0, "repeats", 10);
}
END_TEST

START_TEST(a_record_sent_again_on_the_new_path_ends_the_gap)
{
    connect_as(_i);
    struct bytes record = test_session_data(&session, UP, SMALL);
    fixture_capture(&fixture, UP, 1, record);
    pass_ms(60);
    fixture_capture(&fixture, UP, 2, record);
    pass_ms(30);
    fixture_data(&fixture, &session, UP, 2, SMALL);
    expect_one_move(60);
}
END_TEST

START_TEST(a_batch_is_its_records_and_no_mtu)
{
    connect_as(_i);
    uint8_t memory[FIXTURE_DATAGRAM_MAX];
    struct writer batch = writer_of(memory, sizeof memory);
    for (int i = 0; i < 10; i++) {
        struct bytes record = test_session_data(&session, UP, LARGE);
        write_bytes(&batch, record.data, record.size);
    }
    fixture_capture(&fixture, UP, 1, writer_bytes(&batch));
    fixture_end(&fixture);
    expect_number("summary", 0, "up.records", handshake_records(_i) + 1 + 10);
    expect_number("summary", 0, "up.largest", 28 + (double)batch.size / 10);
}
END_TEST

START_TEST(a_late_start_and_a_short_snap_length_still_show_the_move)
{
    prepare(_i);
    fixture.snap_length = 54;
    session.sequences[0][UP] = session.sequences[0][DOWN] = 5000;
    fixture_data(&fixture, &session, DOWN, 1, SMALL);
    check_standby(1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    exchange(2, (struct heartbeat_payload){0}, 20);
    fixture_data(&fixture, &session, UP, 2, SMALL);
    expect_one_move(20);
    ck_assert_uint_eq(fixture_count(&fixture, "under-way"), 1);
}
END_TEST

START_TEST(fragments_are_all_counted_and_reported_once_a_path)
{
    connect_as(0);
    fixture.fragments = true;
    fixture_data(&fixture, &session, UP, 1, LARGE);
    fixture_data(&fixture, &session, DOWN, 1, LARGE);
    fixture_data(&fixture, &session, UP, 2, LARGE);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "fragment"), 2);
    expect_number("fragment", 0, "connection", 1);
    expect_number("summary", 0, "fragmented", 3);
    expect_number("summary", 0, "may_fragment", 3);
}
END_TEST

START_TEST(the_instance_tells_a_rekey_from_another_client)
{
    static const int variants[] = {1, NEW_VARIANTS}; /* it is in the offer, or in the hello */
    bool same = _i & 1;
    unsigned path = _i & 2 ? 1 : 2;
    connect_as(variants[_i / 4]);
    prepare_next(variants[_i / 4], session.instance + !same);
    fixture_handshake(&fixture, &next, path);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "renewal"), same);
    ck_assert_uint_eq(fixture_count(&fixture, "summary"), same ? 1 : 2);
    expect_number("hello", 1, "connection", same ? 1 : 2);
    ck_assert(json_is_null(json_object_get(fixture_event(&fixture, "hello", 1), "may_renew")));
}
END_TEST

START_TEST(a_renewal_keeps_its_place_in_time_among_the_old_keys_records)
{
    connect_with_keys();
    prepare_next(1, session.instance);
    pass_ms(1000);
    fixture_hello(&fixture, &next, UP, 1);
    exchange(1, (struct heartbeat_payload){.active = true}, 20);
    fixture_hello(&fixture, &next, DOWN, 1);
    fixture_finished(&fixture, &next, UP, 1);
    exchange(1, (struct heartbeat_payload){.active = true}, 30);
    fixture_finished(&fixture, &next, DOWN, 1);
    pass_ms(5);
    next.space = 1; /* the first traffic has a CID that only the traffic's secret explains */
    fixture_data(&fixture, &next, UP, 2, SMALL);
    expect_one_move(35);
    expect_number("renewal", 0, "duration_ms", 50);
    expect_number("hello", 1, "time", fixture_number(&fixture, "heartbeat", 0, "time"));
    expect_number("summary", 0, "up.missing", 0);
}
END_TEST

START_TEST(without_keys_a_handshake_is_a_renewal_only_beside_the_clients_old_records)
{
    enum { BESIDE, SERVER_ALONE, OTHER_PATH };
    connect_as(0);
    prepare_next(0, session.instance);
    unsigned path = _i == OTHER_PATH ? 2 : 1;
    fixture_hello(&fixture, &next, UP, path);
    fixture_data(&fixture, &session, _i == SERVER_ALONE ? DOWN : UP, 1, SMALL);
    fixture_handshake(&fixture, &next, path);
    fixture_data(&fixture, &next, UP, path, SMALL);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "renewal"), _i == BESIDE);
    ck_assert_uint_eq(fixture_count(&fixture, "summary"), _i == BESIDE ? 1 : 2);
    json_t *may_renew = json_object_get(fixture_event(&fixture, "hello", 1), "may_renew");
    ck_assert_int_eq(json_integer_value(may_renew), _i == SERVER_ALONE);
}
END_TEST

START_TEST(toward_an_older_server_the_hellos_instance_ties_a_renewal)
{
    fixture_begin(&fixture, ROOM);
    session = (struct test_session){.seed = 1, .version = 1, .clear_instance = 9};
    next = (struct test_session){.seed = 2, .version = 1, .clear_instance = 9};
    test_session_init(&session);
    test_session_init(&next);
    if (_i)
        log_keys(&session);
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    fixture_handshake(&fixture, &next, 2);
    fixture_end(&fixture);
    expect_number("renewal", 0, "connection", 1);
    expect_number("renewal", 0, "tunnel_version", 1);
    expect_number("summary", 0, "up.packets", _i);
}
END_TEST

START_TEST(the_answer_names_the_protection_and_the_exchange_is_no_data)
{
    static const char *const names[] = {"none", "psk", "ml-kem-768"};
    prepare(1);
    session.post_quantum = (enum post_quantum)_i;
    fixture_handshake(&fixture, &session, 1);
    static const uint8_t starts[] = {MESSAGE_SETTINGS, CONTENT_DATA, 0x45};
    for (size_t i = 0; i < COUNT_OF(starts); i++) /* as the later parts of a long offer begin */
        fixture_capture(
            &fixture, UP, 1,
            test_session_encrypt_handshake(&session, UP, CONTENT_DATA,
                                           (struct bytes){(uint8_t[SMALL]){starts[i]}, SMALL}));
    fixture_end(&fixture);
    ck_assert_str_eq(text_of("handshake", 0, "post_quantum"), names[_i]);
    expect_number("summary", 0, "opened", 3 + 2 + 3); /* the two flights, and those */
    expect_number("summary", 0, "up.packets", 0);
    json_t *paths = json_object_get(fixture_event(&fixture, "summary", 0), "paths");
    ck_assert(json_is_null(
        json_object_get(json_object_get(json_array_get(paths, 0), "up"), "first_data")));
}
END_TEST

START_TEST(each_secret_opens_its_own_epoch)
{
    bool traffic = _i;
    prepare(0);
    const char *lines = test_session_key_lines(&session), *second = strchr(lines, '\n') + 1;
    fprintf(fixture.keylog, "%.*s\n", traffic ? -1 : (int)(second - lines),
            traffic ? second : lines);
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    fixture_end(&fixture);
    ck_assert_str_eq(text_of("handshake", 0, "post_quantum"), traffic ? "(none)" : "none");
    ck_assert(json_is_true(json_object_get(fixture_event(&fixture, "handshake", 0), "keys")) ==
              traffic);
    expect_number("summary", 0, "up.packets", traffic);
    expect_number("summary", 0, "layers_opened", traffic);
    expect_number("summary", 0, "forged", 0);
}
END_TEST

START_TEST(secrets_that_are_logged_after_the_exchange_was_captured_still_count)
{
    connect_with_keys();
    prepare_next(0, session.instance);
    fixture_handshake(&fixture, &next, 2);
    log_keys(&next);
    fixture_data(&fixture, &next, UP, 2, SMALL);
    expect_one_move(0);
    ck_assert_str_eq(text_of("renewal", 0, "post_quantum"), "none");
}
END_TEST

static void refuse(struct test_session *whose, enum sender sender)
{
    static const uint8_t alert[] = {ALERT_FATAL, ALERT_ACCESS_DENIED};
    fixture_capture(&fixture, sender, 1,
                    test_session_encrypt_handshake(whose, sender, CONTENT_ALERT,
                                                   (struct bytes){alert, sizeof alert}));
}

START_TEST(a_refused_offer_is_no_handshake_and_the_next_attempt_no_renewal)
{
    prepare(_i);
    prepare_next(_i, session.instance);
    fixture_hello(&fixture, &session, UP, 1);
    fixture_hello(&fixture, &session, DOWN, 1);
    fixture_finished(&fixture, &session, UP, 1);
    refuse(&session, DOWN);
    refuse(&session, DOWN);
    fixture_handshake(&fixture, &next, 1);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "alert"), 1);
    ck_assert_str_eq(text_of("alert", 0, "alert"), _i % 2 ? "access denied" : "(none)");
    expect_number("summary", 0, "hellos", 2);
    expect_number("summary", 0, "handshakes", 1);
    expect_number("summary", 0, "renewals", 0);
}
END_TEST

START_TEST(a_client_that_refuses_a_renewals_answer_does_not_close_the_connection)
{
    connect_with_keys();
    prepare_next(1, session.instance);
    fixture_handshake(&fixture, &next, 1);
    refuse(&next, UP);
    fixture_end(&fixture);
    ck_assert_str_eq(text_of("alert", 0, "sender"), "client");
    ck_assert_uint_eq(fixture_count(&fixture, "close"), 0);
}
END_TEST

START_TEST(an_unanswered_hello_holds_the_timeline_back_for_a_limited_time)
{
    prepare(1);
    fixture_hello(&fixture, &session, UP, 1);
    fixture.now += HALF_OPEN_TIMEOUT;
    tracer_advance(fixture.tracer, fixture.now);
    fflush(fixture.options.output);
    ck_assert_ptr_nonnull(strstr(fixture.output, "hello"));

    fixture_handshake(&fixture, &session, 1); /* the offer still names the connection */
    fixture_data(&fixture, &session, UP, 1, SMALL);
    prepare_next(1, session.instance);
    fixture_handshake(&fixture, &next, 2);
    fixture_end(&fixture);
    expect_number("renewal", 0, "connection", 1);
}
END_TEST

START_TEST(keys_add_heartbeats_probes_verifications_and_the_close)
{
    connect_with_keys();
    exchange(1, (struct heartbeat_payload){.active = true}, 21);
    exchange(1, (struct heartbeat_payload){.active = true, .probe_size = 1300}, 22);
    fixture_heartbeat(&fixture, &session, UP, 1, HEARTBEAT_REQUEST,
                      &(struct heartbeat_payload){.active = true, .probe_size = 1301});
    send_routability(DOWN, 2, PATH_CHALLENGE, 1);
    pass_ms(1);
    send_routability(DOWN, 3, PATH_CHALLENGE, 2);
    pass_ms(23);
    send_routability(UP, 3, PATH_RESPONSE, 2);
    pass_ms(10000);
    static const uint8_t alert[] = {ALERT_FATAL, ALERT_ACCESS_DENIED};
    fixture_capture(
        &fixture, DOWN, 1,
        test_session_encrypt(&session, DOWN, CONTENT_ALERT, (struct bytes){alert, sizeof alert}));
    fixture_end(&fixture);

    expect_number("heartbeat", 0, "rtt_ms", 21);
    expect_number("mtu-probe", 0, "size", 1300);
    ck_assert_str_eq(text_of("mtu-probe", 0, "outcome"), "answered");
    expect_number("mtu-probe", 1, "size", 1301);
    ck_assert_str_eq(text_of("mtu-probe", 1, "outcome"), "unanswered");
    ck_assert_str_eq(text_of("verification", 0, "outcome"), "unanswered");
    expect_number("verification", 1, "rtt_ms", 23);
    expect_number("close", 0, "code", ALERT_ACCESS_DENIED);
}
END_TEST

START_TEST(a_nat_probe_is_told_from_the_heartbeat_that_asks_for_it)
{
    connect_with_keys();
    exchange(1, (struct heartbeat_payload){.active = true, .nat_silence = 9 * SECOND}, 21);
    pass_ms(9000);
    fixture_heartbeat(&fixture, &session, DOWN, 1, HEARTBEAT_REQUEST,
                      &(struct heartbeat_payload){.nat_silence = 9 * SECOND});
    fixture_end(&fixture);

    ck_assert_uint_eq(fixture_count(&fixture, "heartbeat"), 1);
    ck_assert_uint_eq(fixture_count(&fixture, "mtu-probe"), 0);
    ck_assert_str_eq(text_of("nat-probe", 0, "sender"), "server");
}
END_TEST

START_TEST(with_keys_an_idle_client_moves_by_saying_so)
{
    connect_with_keys();
    pass_ms(500);
    exchange(2, (struct heartbeat_payload){.active = true, .switches = 1}, 20);
    expect_one_move(500);
}
END_TEST

START_TEST(with_keys_a_forged_record_moves_nothing)
{
    connect_with_keys();
    struct bytes record = test_session_data(&session, UP, SMALL);
    session.memory[record.size - 1] ^= 1;
    fixture_capture(&fixture, UP, 2, record);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "path"), 1);
    expect_number("summary", 0, "forged", 1);
}
END_TEST

START_TEST(keys_tie_together_every_space_of_the_pool)
{
    connect_with_keys();
    for (unsigned path = 2; path <= UINT8_MAX + 1; path += path < 200 ? POOL_SPACES_AHEAD : 1) {
        send_numbered(UP, path, path);
        send_numbered(DOWN, path, path);
    }
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "summary"), 1);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 2 * (fixture_count(&fixture, "path") - 1));
    expect_number("summary", 0, "up.missing", 0);
    json_t *spaces = json_object_get(fixture_event(&fixture, "summary", 0), "spaces");
    json_t *last = json_array_get(spaces, json_array_size(spaces) - 1);
    ck_assert_int_eq(json_integer_value(json_object_get(last, "index")), UINT8_MAX);
}
END_TEST

START_TEST(without_keys_each_space_is_a_flow_of_its_own)
{
    connect_as(0);
    for (uint32_t id = 0; id < 3; id++) {
        send_numbered(UP, 2, id);
        send_numbered(DOWN, 2, id);
    }
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "summary"), 2);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 0);
    ck_assert(
        json_is_true(json_object_get(fixture_event(&fixture, "under-way", 0), "further_path")));
    expect_number("summary", 1, "up.records", 3);
    expect_number("summary", 1, "down.records", 3);
    expect_number("summary", 1, "up.missing", 0);
}
END_TEST

START_TEST(without_keys_a_rekey_on_a_further_path_invents_no_gap)
{
    connect_as(_i * NEW_VARIANTS);
    send_numbered(UP, 2, 0);
    pass_ms(60000);
    prepare_next(_i * NEW_VARIANTS, session.instance);
    fixture_handshake(&fixture, &next, 2);
    fixture_numbered(&fixture, &next, UP, 2, 1);
    pass_ms(7);
    fixture_numbered(&fixture, &next, UP, 3, 2); /* its NAT picks another port */
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 1);
    expect_number("move", 0, "gap_ms", 7);
}
END_TEST

START_TEST(a_path_that_was_left_is_regained_only_by_an_announcement)
{
    connect_with_keys();
    announce(1, 1);
    announce(2, 2);
    send_numbered(DOWN, 2, 0);
    announce(1, 1); /* these three were held up on the old path */
    send_numbered(UP, 1, 1);
    send_numbered(DOWN, 1, 1);
    send_numbered(UP, 2, 2);
    send_numbered(DOWN, 2, 2);
    pass_ms(50);
    announce(1, 3);
    send_numbered(DOWN, 1, 3);
    fixture_end(&fixture);
    expect_number("summary", 0, "up.moves", 2);
    expect_number("summary", 0, "down.moves", 2);
    expect_number("move", 2, "gap_ms", 50);
}
END_TEST

START_TEST(each_space_has_its_own_missing_and_reordered_records)
{
    static const uint64_t arrivals[] = {100, 101, 104, 102, 102, 107};
    connect_as(_i);
    for (uint32_t i = 0; i < COUNT_OF(arrivals); i++) {
        session.sequences[1][UP] = arrivals[i];
        send_numbered(UP, 2, 2 * i);
        send_numbered(UP, 1, 2 * i + 1);
    }
    fixture_end(&fixture);
    size_t last = fixture_count(&fixture, "summary") - 1;
    expect_number("summary", last, "up.missing", 3);
    expect_number("summary", last, "up.reordered", 1);
    expect_number("summary", last, "repeats", 1);
}
END_TEST

START_TEST(an_id_seen_before_is_a_retransmission_across_paths_and_the_wrap)
{
    enum { FIRST = PACKET_ID_MASK - 5, FAR = PACKET_IDS_KEPT / 2 };
    connect_with_keys();
    for (uint32_t id = FIRST; id < FIRST + 10; id++)
        send_numbered(UP, 1, id);
    send_numbered(UP, 1, FIRST + FAR);
    send_numbered(UP, 1, FIRST + 10); /* late, but new */
    for (uint32_t id = FIRST + 4; id < FIRST + 8; id++)
        send_numbered(UP, 2, id);
    fixture_end(&fixture);
    expect_number("summary", 0, "up.packets", 1 + 12);
    expect_number("summary", 0, "up.retransmitted", 4);
    expect_number("summary", 0, "repeats", 0);
}
END_TEST

START_TEST(ids_that_a_handshake_begins_anew_are_no_retransmissions)
{
    int variant = 1 + _i / 2 * NEW_VARIANTS;
    bool anew = _i % 2;
    connect_as(variant);
    send_numbered(UP, 1, 0);
    prepare_next(variant, session.instance);
    next.first_ids.to_server = anew ? 0 : 1;
    fixture_handshake(&fixture, &next, 1);
    fixture_numbered(&fixture, &next, UP, 1, 0);
    fixture_end(&fixture);
    expect_number("summary", 0, "up.retransmitted", !anew);
}
END_TEST

START_TEST(ids_that_go_on_between_the_hello_and_the_offer_have_not_begun_anew)
{
    connect_with_keys();
    prepare_next(1, session.instance);
    fixture_hello(&fixture, &next, UP, 1);
    pass_ms(1);
    send_numbered(UP, 1, 0);
    fixture_handshake(&fixture, &next, 1);
    fixture_numbered(&fixture, &next, UP, 1, 0);
    fixture_end(&fixture);
    expect_number("summary", 0, "up.retransmitted", 1);
}
END_TEST

START_TEST(keys_name_acks_rate_reports_and_capacity_probes)
{
    connect_with_keys();
    fixture_message(&fixture, &session, DOWN, 1, &(struct message){.type = MESSAGE_ACK});
    fixture_message(&fixture, &session, UP, 1,
                    &(struct message){MESSAGE_RATE_REPORT, .report = {62500, 0.25, true, false}});
    session.space = 1;
    check_standby(2);
    measure_capacity(2, UP, 64);
    fixture_end(&fixture);
    expect_number("summary", 0, "down.acks", 1);
    expect_number("rate-report", 0, "rate_mbit", 0.5);
    expect_number("rate-report", 0, "loss", 0.25);
    ck_assert_uint_eq(fixture_count(&fixture, "capacity-probe"), 3);
    ck_assert_str_eq(text_of("capacity-probe", 1, "direction"), "down");
    expect_number("summary", 0, "down.capacity_probes", 3 * CAPACITY_PROBE_TRAIN);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 0);
}
END_TEST

START_TEST(each_new_list_of_bonded_paths_is_reported_once)
{
    const struct bond_list second = {0, MULTIPATH_REDUNDANT, 3, {52, 53, 51}};
    connect_with_keys();
    list_bond(1, (struct bond_list){UINT16_MAX, MULTIPATH_BOND, 1, {51}});
    introduce(2, 52);
    list_bond(2, second);
    list_bond(1, second);
    list_bond(1, (struct bond_list){UINT16_MAX, MULTIPATH_BOND, 1, {51}}); /* it was held up */
    introduce(3, 52); /* a NAT has picked another port */
    list_bond(3, (struct bond_list){1, MULTIPATH_BOND, 2, {51, 52}});
    fixture_message(&fixture, &session, DOWN, 3,
                    &(struct message){MESSAGE_BOND, .bond = {2, MULTIPATH_BOND}});
    fixture_end(&fixture);

    ck_assert_uint_eq(fixture_count(&fixture, "bond"), 3);
    ck_assert_str_eq(text_of("bond", 0, "mode"), "bond");
    ck_assert_int_eq(bonded_path(0, 0), 1);
    ck_assert_str_eq(text_of("bond", 1, "mode"), "redundant");
    ck_assert(bonded_path(1, 0) == 2 && bonded_path(1, 1) == 0 && bonded_path(1, 2) == 1);
    ck_assert_int_eq(bonded_path(2, 1), 3);
    expect_number("summary", 0, "up.capacity_probes", 0);
    expect_number("summary", 0, "down.capacity_probes", 0);
}
END_TEST

START_TEST(data_that_alternates_between_bonded_paths_is_no_move)
{
    connect_with_keys();
    list_bond(1, (struct bond_list){1, MULTIPATH_BOND, 2, {51, 52}});
    for (uint32_t id = 0; id < 6; id++, pass_ms(3000)) {
        send_numbered(UP, 1 + id % 2, id);
        send_numbered(DOWN, 1 + id % 2, id);
    }
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "move"), 0);
    expect_number("summary", 0, "down.packets", 1 + 6);
}
END_TEST

START_TEST(a_bonds_copies_are_no_retransmissions_however_late_they_come)
{
    enum { FIRST = PACKET_ID_MASK - 2, COUNT = 6 };
    bool bonded = _i;
    connect_with_keys();
    if (bonded)
        list_bond(1, (struct bond_list){1, MULTIPATH_REDUNDANT, 2, {51, 52}});
    for (unsigned path = 1; path <= 2; path++, pass_ms(300))
        for (uint32_t id = FIRST; id < FIRST + COUNT; id++)
            send_numbered(DOWN, path, id);
    send_numbered(DOWN, 1, FIRST + COUNT - 1);
    send_numbered(DOWN, 2, FIRST + 1);
    fixture_end(&fixture);
    expect_number("summary", 0, "down.packets", 1 + COUNT);
    expect_number("summary", 0, "down.copies", bonded ? COUNT : 0);
    expect_number("summary", 0, "down.retransmitted", bonded ? 2 : 2 + COUNT);
    json_t *path =
        json_array_get(json_object_get(fixture_event(&fixture, "summary", 0), "paths"), 1);
    ck_assert_int_eq(json_integer_value(json_object_get(json_object_get(path, "down"), "copies")),
                     bonded ? COUNT : 0);
}
END_TEST

START_TEST(a_key_log_may_hold_junk_and_grow_in_the_middle_of_a_line)
{
    connect_as(NEW_VARIANTS);
    fprintf(fixture.keylog, "# a comment\nCLIENT_RANDOM 12 zz\n%09999d\n%.100s", 0,
            test_session_key_lines(&session));
    exchange(1, (struct heartbeat_payload){.active = true}, 5);
    fprintf(fixture.keylog, "%s\r\n", test_session_key_lines(&session) + 100);
    exchange(1, (struct heartbeat_payload){.active = true}, 6);
    fixture_end(&fixture);
    ck_assert_uint_eq(fixture_count(&fixture, "heartbeat"), 1);
    expect_number("heartbeat", 0, "rtt_ms", 6);
}
END_TEST

START_TEST(a_wrong_secret_is_as_good_as_none)
{
    prepare(0);
    session.source.master_secret[47] ^= 1;
    session.handshake_source.master_secret[47] ^= 1;
    log_keys(&session);
    fixture_handshake(&fixture, &session, 1);
    fixture_data(&fixture, &session, UP, 1, SMALL);
    pass_ms(4);
    fixture_data(&fixture, &session, UP, 2, SMALL);
    expect_one_move(4);
    expect_number("summary", 0, "opened", 0);
}
END_TEST

START_TEST(a_flood_of_hellos_and_addresses_leaves_a_live_connection_alone)
{
    connect_as(0);
    static struct test_session stranger;
    for (uint16_t i = 2; i < 1000; i++, pass_ms(1)) {
        stranger = (struct test_session){.seed = i, .instance = 100U + i};
        test_session_init(&stranger);
        fixture_hello(&fixture, &stranger, UP, 1000U + i);
        test_session_free(&stranger);
        exchange(i, (struct heartbeat_payload){0}, 0);
        fixture_data(&fixture, &session, UP, 1, SMALL);
    }
    fixture_end(&fixture);
    size_t forgotten = (size_t)fixture_number(&fixture, "capture", 0, "forgotten");
    ck_assert_uint_gt(forgotten, 500);
    expect_number("summary", forgotten, "connection", 1);
    expect_number("summary", forgotten, "up.moves", 0);
    ck_assert_uint_le(
        json_array_size(json_object_get(fixture_event(&fixture, "summary", forgotten), "paths")),
        CONVERSATION_PATHS_MAX);
}
END_TEST

/* fixture_end() checks that each line is JSON, in the order of time. */
START_TEST(damaged_packets_give_well_formed_output)
{
    prepare(_i);
    fixture.noise = 1 + (uint64_t)_i;
    for (uint16_t i = 0; i < 300; i++) {
        test_session_free(&session);
        session = variant_of(_i, i, i % 5);
        test_session_init(&session);
        if (_i % 2)
            log_keys(&session);
        fixture_handshake(&fixture, &session, i % 50);
        fixture_data(&fixture, &session, DOWN, i % 47, SMALL);
        check_standby(i % 43);
    }
    fixture_end(&fixture);
    ck_assert_double_gt(fixture_number(&fixture, "capture", 0, "unreadable"), 0);
    bool shows_instance = _i % 2 || _i >= NEW_VARIANTS;
    ck_assert_uint_gt(fixture_count(&fixture, shows_instance ? "renewal" : "handshake"), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    tcase_add_test(tests, a_handshake_shows_its_suite_and_cids_of_any_size);
    tcase_add_loop_test(tests, heartbeats_on_a_standby_are_no_move, 0, VARIANTS);
    tcase_add_loop_test(tests, inner_handshakes_on_two_paths_at_once_are_neither_a_move_nor_a_rekey,
                        0, VARIANTS);
    tcase_add_loop_test(tests, large_packets_alone_make_a_move_dated_by_the_first, 0, VARIANTS);
    tcase_add_loop_test(tests, a_late_record_on_the_old_path_is_no_move_back, 0, VARIANTS);
    tcase_add_loop_test(tests, a_record_seen_twice_counts_once_even_past_a_nat, 0, VARIANTS);
    tcase_add_loop_test(tests, a_record_sent_again_on_the_new_path_ends_the_gap, 0, VARIANTS);
    tcase_add_loop_test(tests, a_batch_is_its_records_and_no_mtu, 0, VARIANTS);
    tcase_add_loop_test(tests, a_late_start_and_a_short_snap_length_still_show_the_move, 0,
                        VARIANTS);
    tcase_add_test(tests, fragments_are_all_counted_and_reported_once_a_path);
    tcase_add_loop_test(tests, the_instance_tells_a_rekey_from_another_client, 0, 8);
    tcase_add_test(tests, a_renewal_keeps_its_place_in_time_among_the_old_keys_records);
    tcase_add_loop_test(
        tests, without_keys_a_handshake_is_a_renewal_only_beside_the_clients_old_records, 0, 3);
    tcase_add_loop_test(tests, toward_an_older_server_the_hellos_instance_ties_a_renewal, 0, 2);
    tcase_add_loop_test(tests, the_answer_names_the_protection_and_the_exchange_is_no_data, 0, 3);
    tcase_add_loop_test(tests, each_secret_opens_its_own_epoch, 0, 2);
    tcase_add_test(tests, secrets_that_are_logged_after_the_exchange_was_captured_still_count);
    tcase_add_loop_test(tests, a_refused_offer_is_no_handshake_and_the_next_attempt_no_renewal, 0,
                        NEW_VARIANTS);
    tcase_add_test(tests, a_client_that_refuses_a_renewals_answer_does_not_close_the_connection);
    tcase_add_test(tests, an_unanswered_hello_holds_the_timeline_back_for_a_limited_time);
    tcase_add_test(tests, keys_add_heartbeats_probes_verifications_and_the_close);
    tcase_add_test(tests, a_nat_probe_is_told_from_the_heartbeat_that_asks_for_it);
    tcase_add_test(tests, with_keys_an_idle_client_moves_by_saying_so);
    tcase_add_test(tests, with_keys_a_forged_record_moves_nothing);
    tcase_add_test(tests, keys_tie_together_every_space_of_the_pool);
    tcase_add_test(tests, without_keys_each_space_is_a_flow_of_its_own);
    tcase_add_loop_test(tests, without_keys_a_rekey_on_a_further_path_invents_no_gap, 0, 2);
    tcase_add_test(tests, a_path_that_was_left_is_regained_only_by_an_announcement);
    tcase_add_loop_test(tests, each_space_has_its_own_missing_and_reordered_records, 0, 2);
    tcase_add_test(tests, an_id_seen_before_is_a_retransmission_across_paths_and_the_wrap);
    tcase_add_loop_test(tests, ids_that_a_handshake_begins_anew_are_no_retransmissions, 0, 4);
    tcase_add_test(tests, ids_that_go_on_between_the_hello_and_the_offer_have_not_begun_anew);
    tcase_add_test(tests, keys_name_acks_rate_reports_and_capacity_probes);
    tcase_add_test(tests, each_new_list_of_bonded_paths_is_reported_once);
    tcase_add_test(tests, data_that_alternates_between_bonded_paths_is_no_move);
    tcase_add_loop_test(tests, a_bonds_copies_are_no_retransmissions_however_late_they_come, 0, 2);
    tcase_add_test(tests, a_key_log_may_hold_junk_and_grow_in_the_middle_of_a_line);
    tcase_add_test(tests, a_wrong_secret_is_as_good_as_none);
    tcase_add_test(tests, a_flood_of_hellos_and_addresses_leaves_a_live_connection_alone);
    tcase_add_loop_test(tests, damaged_packets_give_well_formed_output, 0, VARIANTS);
}
