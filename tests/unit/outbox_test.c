/* How datagrams are gathered into GSO batches. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/outbox.h"

enum { DATAGRAMS_MAX = 5000 };

/* Each datagram is filled with the low byte of its number. */
static struct {
    size_t size;
    uint32_t socket;
} queued[DATAGRAMS_MAX];
static size_t queued_count;
static size_t sent_count;
static size_t gso_batch_lengths[DATAGRAMS_MAX];
static size_t batch_count;
static struct outbox outbox;
static struct send_options send_options;

static void check_batches(void *context, const struct gso_batch *batches, size_t count)
{
    (void)context;
    ck_assert(count > 0 && count <= OUTBOX_BATCHES_MAX);
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        ck_assert(batch->bytes.size <= GSO_BATCH_SIZE_MAX &&
                  gso_batch_length(batch) <= GSO_BATCH_DATAGRAMS_MAX);
        gso_batch_lengths[batch_count++] = gso_batch_length(batch);
        for (size_t i = 0; i < gso_batch_length(batch); i++, sent_count++) {
            struct span datagram = gso_batch_datagram(batch, i);
            ck_assert_uint_eq(datagram.size, queued[sent_count].size);
            ck_assert_uint_eq(batch->flow.socket, queued[sent_count].socket);
            ck_assert_uint_eq(datagram.data[0], sent_count % 256);
            ck_assert_uint_eq(datagram.data[datagram.size - 1], sent_count % 256);
        }
    }
}

static void set_up(void)
{
    outbox = (struct outbox){.sink = check_batches};
    queued_count = sent_count = batch_count = 0;
    send_options = (struct send_options){.by_gso = true};
}

static void queue(uint32_t socket, size_t size)
{
    static uint8_t datagram[GSO_BATCH_SIZE_MAX];
    memset(datagram, (uint8_t)queued_count, size);
    queued[queued_count].size = size;
    queued[queued_count++].socket = socket;
    outbox_add(&outbox, &(struct flow){.socket = socket}, (struct bytes){datagram, size},
               send_options);
}

START_TEST(a_batch_ends_after_a_shorter_datagram_and_before_a_longer_one_or_another_flow)
{
    const size_t sizes[] = {100, 100, 60, 60, 60, 100};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        queue(1, sizes[i]);
    queue(2, 100);
    ck_assert_uint_eq(sent_count, 0);
    outbox_flush(&outbox);
    const size_t expected[] = {3, 2, 1, 1};
    ck_assert_uint_eq(batch_count, COUNT_OF(expected));
    ck_assert_mem_eq(gso_batch_lengths, expected, sizeof expected);
}
END_TEST

START_TEST(a_batch_has_one_ecn_field_and_no_control_record)
{
    const struct send_options cases[] = {{true, 0},  {true, 0},  {true, 2}, {true, 2},
                                         {false, 2}, {false, 2}, {true, 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        send_options = cases[i];
        queue(1, 100);
    }
    ck_assert_uint_eq(outbox.batches[1].ecn, 2);
    outbox_flush(&outbox);
    const size_t expected[] = {2, 2, 1, 1, 1};
    ck_assert_uint_eq(batch_count, COUNT_OF(expected));
    ck_assert_mem_eq(gso_batch_lengths, expected, sizeof expected);
}
END_TEST

START_TEST(a_batch_is_as_long_as_the_kernel_allows)
{
    size_t size = _i == 0 ? 100 : 1400;
    for (size_t i = 0; i < 70; i++)
        queue(1, size);
    outbox_flush(&outbox);
    ck_assert_uint_eq(gso_batch_lengths[0],
                      _i == 0 ? GSO_BATCH_DATAGRAMS_MAX : GSO_BATCH_SIZE_MAX / size);
}
END_TEST

START_TEST(a_long_burst_leaves_in_full_batches_only)
{
    const size_t sizes[] = {1100, 1446, 9000}, size = sizes[_i];
    for (size_t i = 0; i < 1000; i++)
        queue(1, size);
    ck_assert_uint_gt(batch_count, OUTBOX_SIZE / GSO_BATCH_SIZE_MAX);
    for (size_t i = 0; i < batch_count; i++)
        ck_assert_uint_eq(gso_batch_lengths[i], GSO_BATCH_SIZE_MAX / size);
}
END_TEST

START_TEST(any_sequence_leaves_once_and_in_order)
{
    uint64_t seed = 1;
    while (queued_count < DATAGRAMS_MAX - 100) {
        const size_t limits[] = {10, 1500, GSO_BATCH_SIZE_MAX};
        size_t size = 1 + sample_draw(&seed, limits[sample_draw(&seed, COUNT_OF(limits))]);
        for (uint32_t repeats = sample_draw(&seed, 100); repeats > 0; repeats--)
            queue(_i == 0 ? 0 : sample_draw(&seed, 2), size);
    }
    outbox_flush(&outbox);
    outbox_flush(&outbox);
    ck_assert_uint_eq(sent_count, queued_count);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests,
                   a_batch_ends_after_a_shorter_datagram_and_before_a_longer_one_or_another_flow);
    tcase_add_test(tests, a_batch_has_one_ecn_field_and_no_control_record);
    tcase_add_loop_test(tests, a_batch_is_as_long_as_the_kernel_allows, 0, 2);
    tcase_add_loop_test(tests, a_long_burst_leaves_in_full_batches_only, 0, 3);
    tcase_add_loop_test(tests, any_sequence_leaves_once_and_in_order, 0, 2);
}
