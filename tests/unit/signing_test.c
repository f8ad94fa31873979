/* The supervisor's channel for signatures, against a worker that misbehaves. */
#include "captured_log.h"

#include "daemon/supervisor/tpm_signing.h"

#include "dtlsvpn/dtls/tpm_key.h"

static struct tpm_object key;
static struct worker_process process;
static struct tpm_signing *signing;
static struct captured_log captured;
static int worker_end;

void worker_process_send_fd(struct worker_process *worker, enum to_worker type, uint32_t id, int fd)
{
    (void)worker, (void)id;
    ck_assert_int_eq(type, TO_WORKER_SIGNER);
    worker_end = fd;
}

void worker_process_kill(struct worker_process *worker)
{
    worker->stopping = true;
}

static void start(void)
{
    struct error error;
    process.loop = ev_loop_new(EVFLAG_NOENV);
    signing = tpm_signing_start(&process, &key, "device:/dev/null/no-tpm", &error);
    ck_assert_ptr_nonnull(signing);
    capture_start(&captured);
}

static void stop(void)
{
    tpm_signing_stop(signing);
    ev_loop_destroy(process.loop);
}

static void ask(size_t size, int fd)
{
    static const uint8_t zeros[1000];
    ck_assert(channel_send(worker_end, 0, zeros, size, fd));
}

static void expect_refusal(void)
{
    ck_assert(process.stopping);
    capture_stop(&captured);
    expect_within(captured.text, "misused its channel for signatures");
}

START_TEST(each_digest_is_answered_and_a_failure_is_logged_once)
{
    for (int i = 0; i < 3; i++)
        ask(sizeof(struct digest), -1);
    struct channel_message answer;
    for (int i = 0; i < 3; i++) {
        while (channel_receive(worker_end, &answer, false) != CHANNEL_MESSAGE)
            ev_run(process.loop, EVRUN_ONCE);
        ck_assert_uint_eq(answer.size, 0);
    }
    ck_assert(!process.stopping);
    ck_assert_uint_eq(capture_stop(&captured), 1);
    expect_within(captured.text, "cannot sign with layer 1's key");
}
END_TEST

START_TEST(anything_but_a_digest_stops_the_daemon)
{
    static const size_t sizes[] = {0, 31, 33, 1000, 32};
    ask(sizes[_i], sizes[_i] == sizeof(struct digest) ? STDOUT_FILENO : -1);
    ev_run(process.loop, EVRUN_ONCE);
    expect_refusal();
}
END_TEST

START_TEST(unread_answers_never_block_the_supervisor)
{
    /* While it stops it answers at once, which fills the channel without a child for each. */
    process.stopping = true;
    for (int i = 0; i < 1000000 && lseek(STDERR_FILENO, 0, SEEK_CUR) == 0; i++) {
        ask(sizeof(struct digest), -1);
        ev_run(process.loop, EVRUN_ONCE);
    }
    expect_refusal();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, each_digest_is_answered_and_a_failure_is_logged_once);
    tcase_add_loop_test(tests, anything_but_a_digest_stops_the_daemon, 0, 5);
    tcase_add_test(tests, unread_answers_never_block_the_supervisor);
}
