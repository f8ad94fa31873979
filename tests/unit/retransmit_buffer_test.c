/* The retransmit buffer. Each record is filled with the low byte of its id. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/multipath/retransmit_buffer.h"

#include <string.h>

static struct retransmit_buffer records;

static void tear_down(void)
{
    retransmit_buffer_clear(&records);
}

static void add(uint64_t record_id, size_t size, usec_t now)
{
    static uint8_t record[PATH_MTU_MAX];
    memset(record, (uint8_t)record_id, size);
    ck_assert(retransmit_buffer_add(&records, record_id, (struct bytes){record, size}, now));
}

/* The ids of everything that a rewind sends, as digits. */
static void expect_retransmitted(const char *expected, usec_t now)
{
    char record_ids[16] = "";
    retransmit_buffer_rewind(&records);
    for (struct bytes record; (record = retransmit_buffer_next(&records, now)).size > 0;)
        record_ids[strlen(record_ids)] = (char)('0' + record.data[0]);
    ck_assert_str_eq(record_ids, expected);
}

START_TEST(what_an_ack_lacks_is_sent_again_unless_it_was_lost_long_ago)
{
    for (uint64_t record_id = 0; record_id < 6; record_id++)
        add(record_id, 10, SECOND);
    retransmit_buffer_confirm(&records, 4, 0xb, SECOND); /* 3, 2 and 0 */
    expect_retransmitted("145", 2 * SECOND);
    expect_retransmitted("45", 10 * SECOND);
    retransmit_buffer_confirm(&records, 6, 0x3, 10 * SECOND);
    expect_retransmitted("", 10 * SECOND);
    ck_assert_uint_eq(retransmit_buffer_advance(&records, 10 * SECOND), NEVER);
    ck_assert_ptr_null(records.store);
}
END_TEST

START_TEST(the_newest_records_stay_whole_as_the_ring_turns)
{
    uint64_t seed = (uint64_t)_i;
    size_t most = (size_t[]){50, 1500, PATH_MTU_MAX}[_i];
    size_t sizes[3000];
    for (size_t record_id = 0; record_id < COUNT_OF(sizes); record_id++) {
        sizes[record_id] = 1 + sample_draw(&seed, most);
        add(record_id, sizes[record_id], SECOND);
        if (record_id % 37 != 0 || record_id < RETRANSMIT_RECORDS_MAX)
            continue;
        retransmit_buffer_rewind(&records);
        size_t total = 0;
        size_t first = records.first;
        for (size_t i = first; i <= record_id; i++) {
            struct bytes record = retransmit_buffer_next(&records, SECOND);
            if (record.size != sizes[i] || record.data[0] != (uint8_t)i ||
                memcmp(record.data, record.data + 1, record.size - 1) != 0)
                ck_abort_msg("record %zu is damaged", i);
            total += record.size;
        }
        ck_assert(record_id + 1 - first == RETRANSMIT_RECORDS_MAX ||
                  total > RETRANSMIT_BYTES_MAX - 2 * most);
    }
}
END_TEST

START_TEST(new_records_wait_behind_old_ones_until_the_buffer_is_full)
{
    add(0, 1000, SECOND);
    ck_assert(!retransmit_buffer_has_waiting(&records));
    retransmit_buffer_rewind(&records);
    uint64_t record_id = 1;
    while (!retransmit_buffer_is_blocked(&records, 1000))
        add(record_id++, 1000, SECOND);
    ck_assert_uint_eq(record_id, RETRANSMIT_BYTES_MAX / 1000);
    for (uint64_t i = 0; i < record_id; i++)
        ck_assert_uint_eq(retransmit_buffer_next(&records, SECOND).data[0], i);
    ck_assert(!retransmit_buffer_has_waiting(&records));
}
END_TEST

START_TEST(buffers_grow_with_their_data_and_share_one_budget)
{
    enum { TOTAL = 8 << 20 };
    struct budget budget = {TOTAL};
    records.budget = &budget;
    add(0, 100, SECOND);
    ck_assert_uint_gt(budget.left, TOTAL - 4096);
    for (uint64_t record_id = 1; record_id < 200; record_id++)
        add(record_id, 1000, SECOND);
    retransmit_buffer_rewind(&records);
    for (uint64_t record_id = 200 - 32; record_id < 200; record_id++)
        ck_assert_uint_eq(retransmit_buffer_next(&records, SECOND).data[0], record_id);

    retransmit_buffer_clear(&records);
    ck_assert_uint_eq(budget.left, TOTAL);

    static const uint8_t large[PATH_MTU_MAX];
    budget.left = sizeof large;
    ck_assert(!retransmit_buffer_add(&records, 0, (struct bytes){large, sizeof large}, SECOND));
    records.budget = NULL;
}
END_TEST

START_TEST(a_thousand_busy_clients_each_get_a_buffer_and_leave_room_for_fragments)
{
    static struct retransmit_buffer buffers[1000];
    static const uint8_t record[1500];
    struct budget budget = {SERVER_BUFFERS_SIZE};
    size_t refused = 0;
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i].budget = &budget;
        for (uint64_t record_id = 0; record_id < 100; record_id++)
            refused += !retransmit_buffer_add(&buffers[i], record_id, (struct bytes){record, 1500},
                                              SECOND);
    }
    ck_assert_uint_eq(refused, 0);
    ck_assert_uint_gt(budget.left, 200 * sizeof record);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        retransmit_buffer_clear(&buffers[i]);
}
END_TEST

START_TEST(a_trickle_does_not_keep_the_memory_of_a_burst)
{
    struct budget budget = {SERVER_BUFFERS_SIZE};
    records.budget = &budget;
    uint64_t record_id = 0;
    while (record_id < 240)
        add(record_id++, 1000, SECOND);
    ck_assert_uint_lt(budget.left, SERVER_BUFFERS_SIZE - RETRANSMIT_BYTES_MAX);
    usec_t now = SECOND;
    for (; record_id < 260; now += SECOND) {
        add(record_id++, 100, now);
        retransmit_buffer_confirm(&records, record_id - 2, UINT64_MAX,
                                  now); /* two are always under way */
        retransmit_buffer_advance(&records, now);
        retransmit_buffer_rewind(&records);
        for (struct bytes record; (record = retransmit_buffer_next(&records, now)).size > 0;)
            ck_assert_uint_eq(record.data[record.size - 1], (uint8_t)(records.waiting - 1));
    }
    ck_assert_uint_gt(budget.left, SERVER_BUFFERS_SIZE - 4096);
    expect_retransmitted("23", now);
    retransmit_buffer_clear(&records);
    records.budget = NULL;
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_test(tests, buffers_grow_with_their_data_and_share_one_budget);
    tcase_add_test(tests, a_thousand_busy_clients_each_get_a_buffer_and_leave_room_for_fragments);
    tcase_add_test(tests, a_trickle_does_not_keep_the_memory_of_a_burst);
    tcase_add_test(tests, what_an_ack_lacks_is_sent_again_unless_it_was_lost_long_ago);
    tcase_add_loop_test(tests, the_newest_records_stay_whole_as_the_ring_turns, 0, 3);
    tcase_add_test(tests, new_records_wait_behind_old_ones_until_the_buffer_is_full);
}
