/* A TCP receiver: delayed acks, SACK (RFC 2018), D-SACK (RFC 2883) and timestamps (RFC 7323). */
#include "tcp.h"

enum { QUICK_ACKS = 16, ACK_DELAY_MS = 40 };

void tcp_receiver_init(struct tcp_receiver *receiver, struct tcp_flow *flow, uint64_t window)
{
    *receiver = (struct tcp_receiver){.flow = flow,
                                      .window = window,
                                      .runs = calloc((size_t)window, sizeof *receiver->runs),
                                      .deadline = NEVER,
                                      .quick_acks = QUICK_ACKS};
    if (!receiver->runs)
        abort();
}

static struct tcp_range *run_at(const struct tcp_receiver *receiver, uint64_t number)
{
    return &receiver->runs[number % receiver->window];
}

/* Whether it came ahead of a hole. What an earlier turn of the ring left does not contain it. */
static bool is_held(const struct tcp_receiver *receiver, uint64_t number)
{
    const struct tcp_range *run = run_at(receiver, number);
    return number >= receiver->next && number >= run->start && number < run->end;
}

static void acknowledge(struct tcp_receiver *receiver, const struct tcp_range *duplicate)
{
    struct tcp_ack ack = {.next = receiver->next, .echo = receiver->echo};
    if (duplicate)
        ack.blocks[ack.block_count++] = *duplicate;
    for (size_t i = 0; i < receiver->recent_count && ack.block_count < SACK_BLOCKS_MAX; i++)
        ack.blocks[ack.block_count++] = receiver->recent[i];
    receiver->acked = receiver->next;
    receiver->deadline = NEVER;
    tcp_send_ack(receiver->flow, &ack);
}

/* Puts `run` first among the blocks to report, in place of those that it has swallowed. */
static void note_run(struct tcp_receiver *receiver, struct tcp_range run)
{
    struct tcp_range blocks[SACK_BLOCKS_MAX] = {run};
    size_t count = run.end > receiver->next;
    for (size_t i = 0; i < receiver->recent_count && count < SACK_BLOCKS_MAX; i++)
        if (receiver->recent[i].end < run.start || receiver->recent[i].start > run.end)
            blocks[count++] = receiver->recent[i];
    memcpy(receiver->recent, blocks, sizeof blocks);
    receiver->recent_count = count;
}

static void store(struct tcp_receiver *receiver, uint64_t number)
{
    struct tcp_range run = {number, number + 1};
    if (number > receiver->next && is_held(receiver, number - 1))
        run.start = run_at(receiver, number - 1)->start;
    if (is_held(receiver, number + 1))
        run.end = run_at(receiver, number + 1)->end;
    *run_at(receiver, run.start) = *run_at(receiver, number) = *run_at(receiver, run.end - 1) = run;
    if (run.start == receiver->next)
        receiver->next = run.end;
    receiver->highest = MAX(receiver->highest, run.end);
    note_run(receiver, run);
}

void tcp_receiver_take(struct tcp_receiver *receiver, uint64_t number, usec_t timestamp, usec_t now)
{
    if (number <= receiver->acked)
        receiver->echo = later(receiver->echo, timestamp);
    if (number < receiver->next || is_held(receiver, number)) {
        acknowledge(receiver, &(struct tcp_range){number, number + 1});
        return;
    }
    if (number != receiver->next || receiver->highest > receiver->next)
        receiver->quick_acks = QUICK_ACKS;
    store(receiver, number);
    if (receiver->quick_acks > 0 || receiver->next - receiver->acked >= 2) {
        receiver->quick_acks -= receiver->quick_acks > 0;
        acknowledge(receiver, NULL);
    } else {
        receiver->deadline = now + ACK_DELAY_MS * MILLISECOND;
    }
}

void tcp_receiver_expire(struct tcp_receiver *receiver)
{
    acknowledge(receiver, NULL);
}
