/* lab-transfer: one TCP connection between two test hosts, with every byte checked. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-transfer SENDER RECEIVER ADDRESS [--log FILE] [SETTING...]\n"
    "Sends over TCP to the receiver's address, says \"flowing\" once bytes arrive, and checks\n"
    "each of them. At the end, or at SIGTERM, prints JSON: {bytes, mbit_s, gap_ms}\n"
    "\n"
    "  --log FILE    lines of \"UNIX-TIME BYTES-SO-FAR\", for lab-stats and plots\n"
    "  bytes=N       ends when so many have arrived, and fails if they do not\n"
    "  seconds=S     ends after this long (120)\n"
    "  bbr=1         sends with BBR, not with cubic\n"
    "  pull=1        the receiver connects, as from behind a NAT, and ADDRESS is the sender's\n";

enum { CHUNK_WORDS = 8192, WORD = sizeof(uint64_t), CHUNK = CHUNK_WORDS * WORD };

struct transfer {
    double bytes, seconds, bbr, pull;
    struct byte_log log;
    int signals, listener, sender, receiver;
    uint64_t goal, sent, received;
    usec_t start;
    struct gap gap;
};

/* Fills `words` and returns the `size` bytes that belong at `offset`. No two words are alike. */
static const uint8_t *content(uint64_t words[CHUNK_WORDS + 1], uint64_t offset, size_t size)
{
    for (size_t i = 0; i <= (offset % WORD + size - 1) / WORD; i++)
        words[i] = (offset / WORD + i + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (const uint8_t *)words + offset % WORD;
}

static bool transfer_send(struct transfer *transfer, struct error *error)
{
    uint64_t words[CHUNK_WORDS + 1];
    size_t size = (size_t)MIN(CHUNK, transfer->goal - transfer->sent);
    ssize_t sent = send(transfer->sender, content(words, transfer->sent, size), size, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || fail(error, "cannot send: %m");
    transfer->sent += (size_t)sent;
    return true;
}

static bool transfer_receive(struct transfer *transfer, struct error *error)
{
    uint8_t data[CHUNK];
    uint64_t words[CHUNK_WORDS + 1];
    ssize_t size = recv(transfer->receiver, data, sizeof data, 0);
    if (size < 0 && errno == EAGAIN)
        return true;
    if (size <= 0)
        return fail(error, "the connection broke after %" PRIu64 " bytes", transfer->received);
    if (memcmp(data, content(words, transfer->received, (size_t)size), (size_t)size) != 0)
        return fail(error, "wrong content after %" PRIu64 " bytes", transfer->received);
    if (transfer->received == 0)
        fputs("flowing\n", stderr);
    transfer->received += (size_t)size;

    usec_t now = clock_now();
    gap_note(&transfer->gap, now);
    byte_log_note(&transfer->log, transfer->received, now);
    return true;
}

static bool transfer_accept(struct transfer *transfer, struct error *error)
{
    int *fd = transfer->pull > 0 ? &transfer->sender : &transfer->receiver;
    *fd = accept4(transfer->listener, NULL, NULL, SOCK_NONBLOCK);
    return *fd >= 0 || fail(error, "cannot accept: %m");
}

static bool transfer_run(struct transfer *transfer, struct error *error)
{
    transfer->goal = transfer->bytes > 0 ? (uint64_t)transfer->bytes : UINT64_MAX;
    transfer->start = clock_now();
    usec_t end = transfer->start + from_seconds(transfer->seconds);
    while (transfer->received < transfer->goal && clock_now() < end) {
        struct pollfd fds[] = {
            {transfer->signals, POLLIN, 0},
            {transfer->sent < transfer->goal ? transfer->sender : -1, POLLOUT, 0},
            {transfer->receiver, POLLIN, 0},
            {transfer->sender < 0 || transfer->receiver < 0 ? transfer->listener : -1, POLLIN, 0},
        };
        poll_until(fds, COUNT_OF(fds), end);
        if (fds[0].revents)
            break;
        if ((fds[1].revents && !transfer_send(transfer, error)) ||
            (fds[2].revents && !transfer_receive(transfer, error)) ||
            (fds[3].revents && !transfer_accept(transfer, error)))
            return false;
    }
    if (transfer->received < MAX((uint64_t)transfer->bytes, 1))
        return fail(error, "only %" PRIu64 " bytes arrived", transfer->received);

    usec_t now = clock_now();
    gap_note(&transfer->gap, now);
    printf("{\"bytes\":%" PRIu64 ",\"mbit_s\":%.3f,\"gap_ms\":%.1f}\n", transfer->received,
           8 * (double)transfer->received / (double)(now - transfer->start),
           milliseconds(transfer->gap.longest));
    return true;
}

static bool transfer_connect(struct transfer *transfer, char *const *argv, struct error *error)
{
    bool pull = transfer->pull > 0;
    const char *caller = argv[pull ? 2 : 1], *called = argv[pull ? 1 : 2];
    struct endpoint remote;
    if (!host_bind(called, argv[3], SOCK_STREAM, &transfer->listener, &remote, error) ||
        !host_enter(caller, error))
        return false;
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_sockaddr(&remote, &name);
    int fd = socket(ip_family(&remote.ip), SOCK_STREAM | SOCK_NONBLOCK, 0);
    *(pull ? &transfer->receiver : &transfer->sender) = fd;
    /* Named, so that figures do not depend on this machine's default. A listener hands it on. */
    const char *control = transfer->bbr > 0 ? "bbr" : "cubic";
    if (setsockopt(pull ? transfer->listener : fd, IPPROTO_TCP, TCP_CONGESTION, control,
                   (socklen_t)strlen(control)) < 0)
        return fail(error, "cannot use TCP's congestion control %s: %m", control);
    if (listen(transfer->listener, 1) < 0 ||
        (connect(fd, (struct sockaddr *)&name, size) < 0 && errno != EINPROGRESS))
        return fail(error, "cannot connect from %s to %s: %m", caller, argv[3]);
    return true;
}

static bool transfer_parse(struct transfer *transfer, char *const *words, struct error *error)
{
    const struct setting table[] = {
        {"bytes", &transfer->bytes, 1, 1e15},
        {"seconds", &transfer->seconds, 0, 86400},
        {"bbr", &transfer->bbr, 0, 1},
        {"pull", &transfer->pull, 0, 1},
        {0},
    };
    return byte_log_open(&transfer->log, &words, error) && settings_parse(table, words, error);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 3, usage);
    struct transfer transfer = {.seconds = 120, .sender = -1, .receiver = -1};
    struct error error;
    bool done = transfer_parse(&transfer, argv + 4, &error) &&
                stop_signals_open(&transfer.signals, &error) &&
                transfer_connect(&transfer, argv, &error) && transfer_run(&transfer, &error);
    byte_log_close(&transfer.log);
    return done ? EXIT_SUCCESS : error_report(&error);
}
