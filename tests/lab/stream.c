/* lab-stream: numbered datagrams between two test hosts, and what became of them.
 *
 * One process holds both ends, so it knows exactly what was sent, and when. */
#include "support.h"

#include "dtlsvpn/base/cursor.h"

#include <linux/sock_diag.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-stream HOST ADDRESS HOST ADDRESS [--log FILE] [SETTING...]\n"
    "Sends numbered UDP datagrams, and says \"flowing\" once they arrive. At SIGTERM it goes on\n"
    "until a newer one has arrived each way, waits for stragglers, and prints JSON:\n"
    "{up, down: {sent, lost, duplicated, reordered, late, gap_ms, gap_end, recovered,\n"
    "overflowed}}. A datagram is reordered if a newer one came before it. Those of the lost that\n"
    "our own socket had no room for are also counted as overflowed.\n"
    "\n"
    "  --log FILE     as lab-transfer's, of both ways together\n"
    "  size=BYTES     of payload (160)\n"
    "  up=N, down=N   datagrams a second from the first host, and to it (200)\n"
    "  deadline=MS    a datagram that takes longer is late (150)\n"
    "  seconds=S      ends by itself after this long (120)\n"
    "  patience=S     how long to wait for that newer one (20)\n";

enum {
    NUMBER_SIZE = 4,
    PAYLOAD_MAX = 65507,
    DATAGRAMS_MAX = 1 << 26,
    SENDS_PER_TURN = 32,
    RECEIVE_BUFFER = 256 << 20,
};

#define STRAGGLER_WAIT (2 * SECOND)

enum { UP, DOWN, DIRECTIONS };

struct direction {
    int from, to;
    struct endpoint destination;
    double rate;
    uint32_t sent, received, duplicated, reordered, late;
    uint32_t reached; /* one more than the highest number that arrived */
    uint32_t awaited; /* `reached` must pass this to prove that the way is open */
    uint8_t *seen;    /* a bit for each number */
    struct gap gap;
};

struct stream {
    struct direction directions[DIRECTIONS];
    double size, deadline_ms, seconds, max_wait;
    struct byte_log log;
    int signals;
    usec_t start;
    bool sending, stopped;
};

static usec_t due_at(const struct direction *direction, const struct stream *stream,
                     uint32_t number)
{
    return stream->start + from_seconds(number / direction->rate);
}

/* Sends what is due, and returns when more will be. A refused datagram counts as lost. */
static usec_t direction_send(struct direction *direction, const struct stream *stream)
{
    if (!stream->sending || direction->rate == 0)
        return NEVER;
    uint8_t data[PAYLOAD_MAX];
    memset(data, 0, (size_t)stream->size);
    struct sockaddr_storage name;
    socklen_t name_size = endpoint_to_sockaddr(&direction->destination, &name);
    for (int i = 0; direction->sent < DATAGRAMS_MAX; i++) {
        usec_t due = due_at(direction, stream, direction->sent);
        if (due > clock_now() || i == SENDS_PER_TURN)
            return due;
        struct writer writer = writer_of(data, NUMBER_SIZE);
        write_number(&writer, direction->sent++, NUMBER_SIZE);
        sendto(direction->from, data, (size_t)stream->size, MSG_DONTWAIT, (struct sockaddr *)&name,
               name_size);
    }
    return NEVER;
}

static void direction_receive(struct direction *direction, const struct stream *stream)
{
    uint8_t data[NUMBER_SIZE];
    ssize_t got;
    while ((got = recv(direction->to, data, sizeof data, MSG_DONTWAIT | MSG_TRUNC)) >= 0) {
        struct reader reader = reader_of((struct bytes){data, MIN((size_t)got, sizeof data)});
        uint32_t number = read_u32(&reader);
        if (got != (ssize_t)stream->size || number >= direction->sent)
            continue;
        uint8_t bit = (uint8_t)(1 << number % 8);
        if (direction->seen[number / 8] & bit) {
            direction->duplicated++;
            continue;
        }
        direction->seen[number / 8] |= bit;
        direction->received++;
        direction->reordered += number < direction->reached;
        direction->reached = MAX(direction->reached, number + 1);
        usec_t now = clock_now();
        direction->late +=
            milliseconds(now - due_at(direction, stream, number)) > stream->deadline_ms;
        gap_note(&direction->gap, now);
    }
}

static bool is_open(const struct direction *direction)
{
    return direction->rate == 0 || direction->reached > direction->awaited;
}

static bool both_open(const struct stream *stream)
{
    return is_open(&stream->directions[UP]) && is_open(&stream->directions[DOWN]);
}

static bool is_stopped(const struct stream *stream)
{
    return stream->stopped;
}

static bool open_or_stopped(const struct stream *stream)
{
    return both_open(stream) || is_stopped(stream);
}

static bool all_arrived(const struct stream *stream)
{
    const struct direction *up = &stream->directions[UP], *down = &stream->directions[DOWN];
    return up->received == up->sent && down->received == down->sent;
}

static void stream_run(struct stream *stream, bool (*done)(const struct stream *), usec_t deadline)
{
    while (!done(stream) && clock_now() < deadline) {
        struct pollfd fds[DIRECTIONS + 1] = {
            [DIRECTIONS] = {.fd = stream->stopped ? -1 : stream->signals, .events = POLLIN}};
        usec_t next = deadline;
        for (int i = 0; i < DIRECTIONS; i++) {
            fds[i] = (struct pollfd){.fd = stream->directions[i].to, .events = POLLIN};
            next = earlier(next, direction_send(&stream->directions[i], stream));
        }
        poll_until(fds, COUNT_OF(fds), next);
        uint64_t received = 0;
        for (int i = 0; i < DIRECTIONS; i++) {
            direction_receive(&stream->directions[i], stream);
            received += stream->directions[i].received;
        }
        byte_log_note(&stream->log, received * (uint64_t)stream->size, clock_now());
        stream->stopped |= fds[DIRECTIONS].revents != 0;
    }
}

static void stream_measure(struct stream *stream)
{
    stream->start = clock_now();
    stream->sending = true;
    usec_t end = stream->start + from_seconds(stream->seconds);
    stream_run(stream, open_or_stopped, end);
    if (both_open(stream))
        fputs("flowing\n", stderr);
    stream_run(stream, is_stopped, end);

    for (int i = 0; i < DIRECTIONS; i++)
        stream->directions[i].awaited = stream->directions[i].sent;
    stream_run(stream, both_open, clock_now() + from_seconds(stream->max_wait));
    for (int i = 0; i < DIRECTIONS; i++) {
        if (!is_open(&stream->directions[i]))
            gap_note(&stream->directions[i].gap, clock_now()); /* it has lasted at least so long */
    }
    stream->sending = false;
    stream_run(stream, all_arrived, clock_now() + STRAGGLER_WAIT);
}

static uint32_t socket_drops(int fd)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof memory});
    return memory[SK_MEMINFO_DROPS];
}

static void direction_print(const char *before, const struct direction *direction)
{
    printf("%s{\"sent\":%u,\"lost\":%u,\"duplicated\":%u,\"reordered\":%u,\"late\":%u,"
           "\"gap_ms\":%.1f,\"gap_end\":%.6f,\"recovered\":%s,\"overflowed\":%u}",
           before, direction->sent, direction->sent - direction->received, direction->duplicated,
           direction->reordered, direction->late, milliseconds(direction->gap.longest),
           clock_unix(direction->gap.ended), is_open(direction) ? "true" : "false",
           socket_drops(direction->to));
}

static bool stream_open(struct stream *stream, char *const *argv, struct error *error)
{
    struct direction *up = &stream->directions[UP], *down = &stream->directions[DOWN];
    const struct setting table[] = {
        {"size", &stream->size, NUMBER_SIZE, PAYLOAD_MAX},
        {"up", &up->rate, 0, 1e6},
        {"down", &down->rate, 0, 1e6},
        {"deadline", &stream->deadline_ms, 0, 86400000},
        {"seconds", &stream->seconds, 0, 86400},
        {"patience", &stream->max_wait, 0, 86400},
        {0},
    };
    char *const *words = argv + 5;
    if (!byte_log_open(&stream->log, &words, error) || !settings_parse(table, words, error) ||
        !stop_signals_open(&stream->signals, error) ||
        !host_bind(argv[1], argv[2], SOCK_DGRAM, &down->to, &down->destination, error) ||
        !host_bind(argv[3], argv[4], SOCK_DGRAM, &up->to, &up->destination, error))
        return false;
    up->from = down->to;
    down->from = up->to;
    for (int i = 0; i < DIRECTIONS; i++) {
        /* Room for the burst after an outage. Only root may pass the system's limit. */
        int fd = stream->directions[i].to, size = RECEIVE_BUFFER;
        if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) < 0)
            setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
        stream->directions[i].seen = calloc(DATAGRAMS_MAX / 8, 1);
    }
    return (up->seen && down->seen) || fail(error, "out of memory");
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 4, usage);
    struct stream stream = {
        .directions = {{.rate = 200}, {.rate = 200}},
        .size = 160,
        .deadline_ms = 150,
        .seconds = 120,
        .max_wait = 20,
    };
    struct error error;
    bool opened = stream_open(&stream, argv, &error);
    if (opened) {
        stream_measure(&stream);
        direction_print("{\"up\":", &stream.directions[UP]);
        direction_print(",\"down\":", &stream.directions[DOWN]);
        puts("}");
    }
    for (int i = 0; i < DIRECTIONS; i++)
        free(stream.directions[i].seen);
    byte_log_close(&stream.log);
    return opened ? EXIT_SUCCESS : error_report(&error);
}
