/* How accounts share a pool, and that its books balance. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/buffer_pool.h"

enum { BUDGET = 16 << 20, PACKET_SIZE = 1500 };

static struct buffer_pool pool = {.budget = {BUDGET}};

/* An account, and the list of what it holds. */
struct holder {
    struct buffer_account account;
    struct held {
        struct held *next;
        size_t size;
    } * held;
};

static bool take(struct holder *holder, size_t size)
{
    holder->account.pool = &pool;
    struct held *held = buffer_get(&holder->account, size);
    if (!held)
        return false;
    memset(held, 0xff, size);
    *held = (struct held){holder->held, size};
    holder->held = held;
    return true;
}

static bool give_back(struct holder *holder)
{
    struct held *held = holder->held;
    if (!held)
        return false;
    holder->held = held->next;
    buffer_put(&holder->account, held, held->size);
    return true;
}

static void take_all(struct holder *holder)
{
    while (take(holder, PACKET_SIZE))
        continue;
}

static void expect_all_returned(struct holder *holders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        while (give_back(&holders[i]))
            quick_assert(pool.cached <= BUFFERS_CACHED_MAX);
        quick_assert(holders[i].account.used == 0);
    }
    buffer_pool_trim(&pool);
    ck_assert(pool.budget.left == BUDGET && pool.used == 0 && pool.cached == 0);
}

START_TEST(one_account_gets_half_of_the_pool)
{
    struct holder holder = {0};
    take_all(&holder);
    ck_assert_uint_le(holder.account.used, BUDGET / 2 + PACKET_SIZE);
    ck_assert_uint_ge(holder.account.used, BUDGET / 2 - 2 * PACKET_SIZE);
    expect_all_returned(&holder, 1);
}
END_TEST

/* They come one after another, and those before give back what they are overdrawn by. */
START_TEST(greedy_accounts_leave_room_for_a_modest_one)
{
    enum { GREEDY = 100 };
    static struct holder holders[GREEDY + 1];
    for (size_t count = 0; count < GREEDY; count++) {
        take_all(&holders[count]);
        for (size_t i = 0; i < count; i++)
            while (buffer_account_is_overdrawn(&holders[i].account))
                give_back(&holders[i]);
    }
    take_all(&holders[GREEDY]);
    ck_assert_uint_ge(holders[GREEDY].account.used, BUDGET / (GREEDY + 1) / 2 - 2 * PACKET_SIZE);
    expect_all_returned(holders, COUNT_OF(holders));
}
END_TEST

START_TEST(the_books_balance_for_any_mix_of_sizes)
{
    struct holder holders[4] = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < 20000; i++) {
        struct holder *holder = &holders[sample_draw(&seed, COUNT_OF(holders))];
        size_t most = (size_t[]){300, 1700, PATH_MTU_MAX}[sample_draw(&seed, 3)];
        size_t size = sizeof(struct held) + sample_draw(&seed, most), before = holder->account.used;
        if (sample_draw(&seed, 3) == 0)
            give_back(holder);
        else if (take(holder, size))
            quick_assert(holder->account.used >= before + size);
        else
            quick_assert(holder->account.used == before);
        size_t used = 0;
        for (size_t j = 0; j < COUNT_OF(holders); j++)
            used += holders[j].account.used;
        quick_assert(pool.used == used && used <= BUDGET && pool.budget.left == BUDGET - used);
    }
    expect_all_returned(holders, COUNT_OF(holders));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, one_account_gets_half_of_the_pool);
    tcase_add_test(tests, greedy_accounts_leave_room_for_a_modest_one);
    tcase_add_test(tests, the_books_balance_for_any_mix_of_sizes);
}
