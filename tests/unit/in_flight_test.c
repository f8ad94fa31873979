/* Which packets an ack takes out of flight, and when the others count as lost. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/path/in_flight.h"

enum { PACKETS = 20000, WIRE_SIZE = 100, OLD_SPACE = 7, NEW_SPACE = 8 };

#define RTT (80 * MILLISECOND)

static struct in_flight flight;
static struct kept_packet *packets[PACKETS]; /* in the order of sending */
static size_t sent;

static void tear_down(void)
{
    while (sent > 0)
        free(packets[--sent]);
}

static struct kept_packet *add_packet(struct kept_packet fields, usec_t now)
{
    struct kept_packet *packet = packets[sent++] = malloc(sizeof *packet);
    if (!packet)
        abort();
    *packet = fields;
    packet->wire_size = WIRE_SIZE;
    in_flight_add(&flight, packet, now);
    return packet;
}

static struct kept_packet *send_packet(uint32_t space, uint64_t sequence, usec_t now)
{
    return add_packet((struct kept_packet){.space = space, .sequence = sequence}, now);
}

static struct kept_packet *send_next(bool is_spare, usec_t now)
{
    return add_packet(
        (struct kept_packet){.space = OLD_SPACE, .sequence = sent, .is_spare = is_spare}, now);
}

/* Of `count` records up to `largest`. Returns how many packets that has taken out. */
static size_t acknowledge(uint32_t space, uint64_t largest, uint16_t count, usec_t now)
{
    struct packet_list acked = {0};
    in_flight_ack(&flight, &(struct ack){space, largest, .run_count = 1, .runs = {count}}, &acked,
                  now);
    size_t taken = 0;
    while (packet_list_remove(&acked, NULL))
        taken++;
    return taken;
}

static struct ack random_ack(uint64_t *seed)
{
    const struct kept_packet *near = packets[sent - 1 - sample_draw(seed, MIN(sent, (size_t)40))];
    struct ack ack = {near->space, near->sequence + sample_draw(seed, 2),
                      .run_count = 1 + sample_draw(seed, 6)};
    for (size_t i = 0; i < ack.run_count; i++)
        ack.runs[i] = (uint16_t)(1 + sample_draw(seed, 5));
    return ack;
}

/* The space changes midway, to one with lower or with higher numbers. */
START_TEST(an_ack_takes_exactly_what_it_covers_and_only_the_overtaken_are_lost)
{
    enum { COUNT = 1000 };
    static bool gone[COUNT];
    uint64_t seed = (uint64_t)_i, sequence = 100000;
    size_t overtaken_below = 0, left = 0, lost = 0;
    for (usec_t now = SECOND; sent < COUNT; now += MILLISECOND) {
        sequence =
            sent == COUNT / 2 ? (uint64_t)(_i % 2) << 40 : sequence + 1 + sample_draw(&seed, 2);
        send_packet(sent < COUNT / 2 ? OLD_SPACE : NEW_SPACE, sequence, now);
        left++;
        struct ack ack = random_ack(&seed);
        struct packet_list acked = {0};
        in_flight_ack(&flight, &ack, &acked, now);
        for (size_t i = 0; i < sent; i++) {
            if (gone[i] || packets[i]->space != ack.space ||
                !ack_covers(&ack, packets[i]->sequence))
                continue;
            quick_assert(packet_list_remove(&acked, NULL) == packets[i]);
            gone[i] = true;
            overtaken_below = MAX(overtaken_below, i);
            left--;
        }
        quick_assert(!acked.first);
        for (struct kept_packet *packet; (packet = in_flight_take_lost(&flight, now));
             left--, lost++) {
            quick_assert(packet->serial <= overtaken_below && !gone[packet->serial - 1]);
            gone[packet->serial - 1] = true;
        }
        quick_assert(flight.bytes == left * WIRE_SIZE && in_flight_loss_at(&flight) > now);
    }
    ck_assert(lost > 0 && lost < COUNT - left);
}
END_TEST

START_TEST(a_packet_is_lost_a_reordering_window_after_its_ack_was_due)
{
    struct kept_packet *first = send_packet(OLD_SPACE, 1, SECOND);
    send_packet(OLD_SPACE, 2, SECOND);
    send_packet(OLD_SPACE, 3, SECOND);
    ck_assert_uint_eq(in_flight_loss_at(&flight), NEVER);
    ck_assert_uint_eq(acknowledge(OLD_SPACE, 2, 1, SECOND + RTT), 1);
    usec_t lost_at = SECOND + RTT + REORDERING_WINDOW_MIN;
    ck_assert_uint_eq(in_flight_loss_at(&flight), lost_at);
    ck_assert_ptr_null(in_flight_take_lost(&flight, lost_at - 1));
    ck_assert_ptr_eq(in_flight_take_lost(&flight, lost_at), first);
    ck_assert_ptr_null(in_flight_take_lost(&flight, HOUR));
}
END_TEST

/* Each time, the first of two packets is overtaken, and its ack comes `lateness` after the other's.
 */
static size_t count_false_losses(usec_t lateness, size_t pairs)
{
    size_t losses = 0;
    for (size_t i = 0; i < pairs; i++) {
        usec_t now = (1 + sent) * SECOND;
        send_packet(OLD_SPACE, sent, now);
        send_packet(OLD_SPACE, sent, now);
        acknowledge(OLD_SPACE, sent - 1, 1, now + RTT);
        losses += in_flight_take_lost(&flight, now + RTT + lateness) != NULL;
        acknowledge(OLD_SPACE, sent - 1, 2, now + RTT + lateness);
    }
    return losses;
}

START_TEST(the_window_learns_a_paths_reordering_up_to_a_round_trip)
{
    ck_assert_uint_gt(count_false_losses(RTT / 2, 20), 0);
    ck_assert_uint_eq(count_false_losses(RTT / 2, 20), 0);
    ck_assert_uint_eq(count_false_losses(2 * RTT, 50), 50);
}
END_TEST

START_TEST(real_losses_do_not_widen_the_window)
{
    for (usec_t now = SECOND; now < MINUTE; now += SECOND) {
        send_packet(OLD_SPACE, sent, now);
        send_packet(OLD_SPACE, sent, now);
        acknowledge(OLD_SPACE, sent - 1, 1, now + RTT);
        quick_assert(in_flight_take_lost(&flight, now + RTT + REORDERING_WINDOW_MIN));
        acknowledge(NEW_SPACE, sent - 1, 2, now + 2 * RTT);
    }
}
END_TEST

START_TEST(after_a_rekey_the_new_space_shows_the_loss_of_the_old_ones_tail)
{
    struct kept_packet *tail = send_packet(OLD_SPACE, 5, SECOND);
    send_packet(NEW_SPACE, 5, SECOND);
    ck_assert_uint_eq(acknowledge(NEW_SPACE + 1, 5, 5, SECOND + RTT), 0);
    ck_assert_uint_eq(acknowledge(NEW_SPACE, 5, 5, SECOND + RTT), 1);
    ck_assert_ptr_eq(in_flight_take_lost(&flight, SECOND + 2 * RTT), tail);
}
END_TEST

/* So a peer cannot make each of its acks cost a search through all that is in flight. */
START_TEST(an_ack_is_read_past_thousands_of_missing_packets_only_once_those_are_lost)
{
    while (sent < PACKETS)
        send_packet(OLD_SPACE, sent, SECOND);
    size_t acks = 0;
    for (size_t taken = 0; taken == 0; acks++) {
        ck_assert_uint_lt(acks, 10);
        taken = acknowledge(OLD_SPACE, PACKETS - 1, 1, SECOND + RTT);
        while (in_flight_take_lost(&flight, SECOND + 2 * RTT + REORDERING_WINDOW_MIN))
            continue;
    }
    ck_assert(acks > 1 && flight.bytes == 0);
}
END_TEST

START_TEST(the_ack_of_a_packet_counts_although_a_probe_has_repeated_it)
{
    send_packet(OLD_SPACE, 7, SECOND);
    for (uint64_t sequence = 8; sequence < 11; sequence++) {
        struct kept_packet *packet = in_flight_take_probe(&flight);
        packet->sequence = sequence;
        in_flight_add(&flight, packet, sequence * SECOND);
    }
    ck_assert_uint_eq(acknowledge(OLD_SPACE, 6, 1, MINUTE), 0);
    ck_assert_uint_eq(acknowledge(OLD_SPACE, 7, 1, MINUTE), 1);
    ck_assert_uint_eq(flight.bytes, 0);
}
END_TEST

START_TEST(a_spare_packet_takes_room_but_is_never_the_probe)
{
    send_next(true, SECOND);
    ck_assert(!flight.needed && !in_flight_take_probe(&flight));
    struct kept_packet *released = send_next(false, SECOND);
    send_next(true, SECOND);
    struct kept_packet *last = send_next(false, SECOND);
    in_flight_release(&flight);
    ck_assert(released->is_spare && flight.bytes == 4 * (size_t)WIRE_SIZE);
    ck_assert_ptr_eq(in_flight_take_probe(&flight), last);
    ck_assert_ptr_null(in_flight_take_probe(&flight));
    send_next(true, SECOND);
    ck_assert_uint_eq(acknowledge(OLD_SPACE, 4, 5, SECOND + RTT), 4);
    ck_assert_uint_eq(flight.bytes, 0);
}
END_TEST

START_TEST(needed_stays_the_oldest_packet_that_is_not_spare)
{
    enum { ANSWER, LOSS, PROBE, OLDEST, RELEASE, SEND, CHOICES = SEND + 8 };
    uint64_t seed = (uint64_t)_i;
    size_t behind_spares = 0;
    send_next(false, SECOND);
    for (usec_t now = SECOND; sent < 2000; now += MILLISECOND) {
        size_t choice = sample_draw(&seed, CHOICES);
        struct ack ack = random_ack(&seed);
        if (choice == ANSWER)
            in_flight_ack(&flight, &ack, &(struct packet_list){0}, now);
        else if (choice == LOSS)
            while (in_flight_take_lost(&flight, now))
                continue;
        else if (choice == PROBE)
            in_flight_take_probe(&flight);
        else if (choice == OLDEST)
            in_flight_take_oldest(&flight);
        else if (choice == RELEASE && flight.needed)
            in_flight_release(&flight);
        else
            send_next(sample_draw(&seed, 2), now);

        const struct kept_packet *expected = flight.packets.first;
        while (expected && expected->is_spare)
            expected = expected->next;
        quick_assert(flight.needed == expected);
        behind_spares += expected && expected != flight.packets.first;
    }
    ck_assert_uint_gt(behind_spares, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, an_ack_takes_exactly_what_it_covers_and_only_the_overtaken_are_lost,
                        0, 8);
    tcase_add_test(tests, a_packet_is_lost_a_reordering_window_after_its_ack_was_due);
    tcase_add_test(tests, the_window_learns_a_paths_reordering_up_to_a_round_trip);
    tcase_add_test(tests, real_losses_do_not_widen_the_window);
    tcase_add_test(tests, after_a_rekey_the_new_space_shows_the_loss_of_the_old_ones_tail);
    tcase_add_test(tests,
                   an_ack_is_read_past_thousands_of_missing_packets_only_once_those_are_lost);
    tcase_add_test(tests, the_ack_of_a_packet_counts_although_a_probe_has_repeated_it);
    tcase_add_test(tests, a_spare_packet_takes_room_but_is_never_the_probe);
    tcase_add_loop_test(tests, needed_stays_the_oldest_packet_that_is_not_spare, 0, 4);
}
