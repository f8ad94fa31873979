/* Who gets a TCP connection's slot on a full server, and whose turn it is. */
#include "suite.h"

#include "daemon/worker/tcp_admission.h"

#include "dtlsvpn/base/timers.h"

#include <stdio.h>

static struct tcp_admission admission;
static struct tcp_slot slots[8192]; /* `owner` is set while one is taken */
static size_t slots_used;
static usec_t now;

static void leave(struct tcp_slot *slot)
{
    tcp_admission_leave(&admission, slot);
    slot->owner = NULL;
}

static void set_up(void)
{
    admission = (struct tcp_admission){.capacity = COUNT_OF(slots)};
    slots_used = 0;
    now = HOUR;
}

static void tear_down(void)
{
    for (size_t i = 0; i < slots_used; i++)
        if (slots[i].owner)
            leave(&slots[i]);
    ck_assert(admission.count == 0 && admission.stranger_count == 0);
    ck_assert(!admission.strangers && !admission.sources.shares && !admission.holders);
}

/* Returns NULL if it is refused. */
static struct tcp_slot *call(const char *address, bool promising)
{
    struct ip_address ip;
    struct tcp_slot *evicted;
    quick_assert(ip_parse(address, &ip) && slots_used < COUNT_OF(slots));
    if (!tcp_admission_find(&admission, &ip, &evicted, now))
        return NULL;
    if (evicted)
        leave(evicted);
    struct tcp_slot *slot = &slots[slots_used++];
    *slot = (struct tcp_slot){.owner = slot, .promising = promising};
    quick_assert(tcp_admission_take(&admission, slot, &ip, now));
    quick_assert(admission.stranger_count <= TCP_STRANGERS_MAX);
    quick_assert(admission.count <= admission.capacity);
    return slot;
}

/* From PREFIX0SUFFIX, PREFIX1SUFFIX and so on, through `sources` of them in turn. */
static void flood(const char *prefix, const char *suffix, size_t sources, size_t count,
                  bool promising)
{
    for (size_t i = 0; i < count; i++) {
        char address[64];
        snprintf(address, sizeof address, "%s%zu%s", prefix, i % sources, suffix);
        call(address, promising);
    }
}

static struct tcp_slot *connect_as(const char *client)
{
    struct tcp_slot *slot = call("127.0.0.1", true);
    quick_assert(slot);
    struct tcp_slot *surplus = tcp_admission_promote(&admission, slot, client, now);
    if (surplus)
        leave(surplus);
    return slot;
}

START_TEST(one_network_holds_no_more_than_its_quota)
{
    flood(_i ? "2001:db8:1:" : "192.0.2.", _i ? "::1" : "", 250, 1000, false);
    ck_assert_uint_eq(admission.stranger_count, TCP_STRANGERS_PER_NETWORK_MAX);
}
END_TEST

START_TEST(idle_callers_from_its_own_address_never_displace_a_caller_that_gets_on)
{
    flood("127.0.0.", "", 1, 1000, false);
    struct tcp_slot *client = call("127.0.0.0", true);
    flood("127.0.0.", "", 1, 1000, false);
    ck_assert(client && client->owner);
}
END_TEST

START_TEST(a_crowd_from_one_address_waits_until_those_before_it_are_overdue)
{
    flood("127.0.0.", "", 1, TCP_STRANGERS_PER_NETWORK_MAX, true);
    now += TCP_STRANGER_EVICTABLE_AFTER - 1;
    ck_assert(!call("127.0.0.0", true));
    now++;
    struct tcp_slot *client = call("127.0.0.0", false);
    ck_assert(client && !slots[0].owner);
    ck_assert(call("127.0.0.0", false) && client->owner && !slots[1].owner);
}
END_TEST

START_TEST(a_neighbour_of_a_flood_gets_in_and_stays)
{
    flood("192.0.2.", "", 4, 1000, true);
    struct tcp_slot *client = call("192.0.2.99", false);
    now += TCP_STRANGER_EVICTABLE_AFTER;
    flood("192.0.2.", "", 4, 1000, true);
    ck_assert(client && client->owner);
}
END_TEST

START_TEST(a_flood_from_a_hundred_networks_leaves_room_for_another)
{
    flood("10.0.", ".1", 100, 1000, true);
    ck_assert_uint_eq(admission.stranger_count, TCP_STRANGERS_MAX);
    struct tcp_slot *client = call("192.0.2.1", false);
    now += TCP_STRANGER_EVICTABLE_AFTER;
    flood("10.0.", ".1", 100, 1000, true);
    ck_assert(client && client->owner);
}
END_TEST

START_TEST(idle_callers_from_any_number_of_networks_leave_room_for_another)
{
    flood("2001:db8:", "::1", 2000, 2000, false);
    struct tcp_slot *client = call("192.0.2.1", true);
    flood("2001:db9:", "::1", 2000, 2000, false);
    ck_assert(client && client->owner);
}
END_TEST

START_TEST(clients_behind_one_address_are_bounded_only_by_the_descriptors)
{
    admission.capacity = 3000;
    struct tcp_slot *stranger = call("192.0.2.1", false);
    for (size_t i = 0; i < admission.capacity; i++) {
        char name[32];
        snprintf(name, sizeof name, "client%zu", i);
        connect_as(name);
    }
    now += HOUR;
    ck_assert(!stranger->owner && !call("192.0.2.1", true));
    ck_assert_uint_eq(admission.count, admission.capacity);
}
END_TEST

START_TEST(a_client_with_too_many_connections_loses_its_quietest)
{
    struct tcp_slot *other = connect_as("other"), *busy = connect_as("greedy"), *last = NULL;
    for (size_t i = 0; i < 100; i++) {
        busy->heard_at = ++now;
        last = connect_as("greedy");
    }
    ck_assert(other->owner && busy->owner && last->owner);
    ck_assert_uint_eq(admission.count, 1 + TCP_STREAMS_PER_CLIENT_MAX);
}
END_TEST

START_TEST(some_descriptors_are_always_spare)
{
    ck_assert_uint_eq(tcp_admission_capacity(1024), 1024 - DESCRIPTORS_SPARE);
    ck_assert_uint_eq(tcp_admission_capacity(64), 32);
    ck_assert_uint_eq(tcp_admission_capacity(UINT64_MAX), INT32_MAX);
}
END_TEST

START_TEST(the_turn_goes_to_the_source_that_holds_least_and_then_to_the_oldest)
{
    flood("192.0.2.", "", 1, 3, true);
    struct tcp_slot *order[] = {call("198.51.100.1", true), call("192.0.2.9", true), &slots[1],
                                &slots[2]};
    for (size_t i = 1; i < slots_used; i++)
        slots[i].wants_turn = true;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        ck_assert_ptr_eq(tcp_admission_take_turn(&admission), order[i]);
    ck_assert(!tcp_admission_take_turn(&admission));
}
END_TEST

START_TEST(an_older_caller_that_never_stops_does_not_take_every_turn)
{
    flood("127.0.0.", "", 1, 2, true);
    for (size_t i = 0; i < 100; i++) {
        slots[0].wants_turn = slots[1].wants_turn = true;
        tcp_admission_take_turn(&admission);
    }
    ck_assert_uint_ge(slots[1].turns, 40);
}
END_TEST

START_TEST(strangers_get_their_share_of_the_time_and_cannot_save_it_up)
{
    const usec_t turn = 500, end = now + SECOND;
    usec_t used = 0;
    for (; now < end; used += turn) {
        tcp_admission_charge(&admission, now, now + turn);
        now = later(now + turn, admission.next_turn_at);
    }
    ck_assert_uint_ge(used * TCP_STRANGER_TIME_DIVISOR, SECOND);
    ck_assert_uint_le(used * TCP_STRANGER_TIME_DIVISOR, SECOND + 2 * TCP_STRANGER_TIME_SAVED);

    tcp_admission_charge(&admission, now, now + MINUTE);
    ck_assert_uint_eq(admission.next_turn_at, now + MINUTE + TCP_STRANGER_PAUSE_MAX);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, one_network_holds_no_more_than_its_quota, 0, 2);
    tcase_add_test(tests, idle_callers_from_its_own_address_never_displace_a_caller_that_gets_on);
    tcase_add_test(tests, a_crowd_from_one_address_waits_until_those_before_it_are_overdue);
    tcase_add_test(tests, a_neighbour_of_a_flood_gets_in_and_stays);
    tcase_add_test(tests, a_flood_from_a_hundred_networks_leaves_room_for_another);
    tcase_add_test(tests, idle_callers_from_any_number_of_networks_leave_room_for_another);
    tcase_add_test(tests, clients_behind_one_address_are_bounded_only_by_the_descriptors);
    tcase_add_test(tests, a_client_with_too_many_connections_loses_its_quietest);
    tcase_add_test(tests, some_descriptors_are_always_spare);
    tcase_add_test(tests, the_turn_goes_to_the_source_that_holds_least_and_then_to_the_oldest);
    tcase_add_test(tests, an_older_caller_that_never_stops_does_not_take_every_turn);
    tcase_add_test(tests, strangers_get_their_share_of_the_time_and_cannot_save_it_up);
}
