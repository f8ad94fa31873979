/* lab-flood: as many UDP datagrams between two test hosts as the path will carry. */
#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-flood SENDER RECEIVER RECEIVER'S-ADDRESS [SETTING...]\n"
    "Sends UDP in bursts of 32 datagrams, within a window that shrinks at each loss, as QUIC's\n"
    "does. No acknowledgements travel. Prints JSON of what arrived after the warm-up:\n"
    "{received, lost, reads, per_s, mbit_s}\n"
    "\n"
    "  size=BYTES    of each datagram's payload (1252)\n"
    "  offload=1     sends a burst with UDP_SEGMENT, and receives with UDP_GRO\n"
    "  warm-up=S     (0.5)\n"
    "  seconds=S     how long it measures (1)\n";

enum { BURST = 32, WINDOW_MAX = 2048, SIZE_MOST = 2000, READ_MAX = 1 << 16 };
enum { SOCKET_BUFFER = 8 << 20 };

/* After this long without an arrival, all that is on its way counts as lost. */
#define LOSS_TIMEOUT (50 * MILLISECOND)
#define LOSS_FACTOR  0.7

struct statistics {
    uint64_t received, reads;
    uint64_t expected; /* one past the highest number that has arrived */
};

struct flood {
    double size, offload, warm_up, seconds;
    int sender, receiver;
    uint64_t sent;      /* each datagram begins with its number */
    uint64_t settled;   /* those below have arrived or are given up */
    uint64_t recovered; /* losses below this have shrunk the window already */
    double window;
    struct statistics tally;
    uint8_t burst[BURST * SIZE_MOST];
    uint8_t arrivals[BURST][READ_MAX];
};

static void window_shrink(struct flood *flood)
{
    if (flood->settled < flood->recovered)
        return;
    flood->window = fmax(BURST, flood->window * LOSS_FACTOR);
    flood->recovered = flood->sent;
}

/* The window doubles each round trip until the first loss, and then grows by a burst. */
static void flood_note(struct flood *flood, uint64_t number)
{
    if (number > flood->settled)
        window_shrink(flood);
    double growth = flood->recovered == 0 ? 1 : BURST / flood->window;
    flood->window = fmin(WINDOW_MAX, flood->window + growth);
    flood->settled = MAX(flood->settled, number + 1);
    flood->tally.expected = MAX(flood->tally.expected, number + 1);
    flood->tally.received++;
}

static bool flood_send(struct flood *flood, struct error *error)
{
    size_t size = (size_t)flood->size, count = flood->offload > 0 ? 1 : BURST;
    struct iovec parts[BURST];
    struct mmsghdr messages[BURST];
    for (size_t i = 0; i < BURST; i++, flood->sent++)
        memcpy(flood->burst + i * size, &flood->sent, sizeof flood->sent);
    for (size_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){flood->burst + i * size, BURST / count * size};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    return sendmmsg(flood->sender, messages, (unsigned)count, 0) > 0 ||
           fail(error, "cannot send datagrams of %zu bytes: %m", size);
}

static bool flood_receive(struct flood *flood, struct error *error)
{
    size_t size = (size_t)flood->size;
    struct iovec parts[BURST];
    struct mmsghdr messages[BURST];
    for (size_t i = 0; i < BURST; i++) {
        parts[i] = (struct iovec){flood->arrivals[i], READ_MAX};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    int count = recvmmsg(flood->receiver, messages, BURST, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++, flood->tally.reads++) {
        if (messages[i].msg_len % size != 0)
            return fail(error, "%u bytes arrived, in datagrams of %zu", messages[i].msg_len, size);
        for (size_t at = 0; at < messages[i].msg_len; at += size) {
            uint64_t number;
            memcpy(&number, flood->arrivals[i] + at, sizeof number);
            if (number >= flood->sent)
                return fail(error, "a datagram arrived that was never sent");
            flood_note(flood, number);
        }
    }
    return true;
}

static bool flood_until(struct flood *flood, usec_t end, struct error *error)
{
    while (clock_now() < end) {
        if ((double)(flood->sent - flood->settled + BURST) <= flood->window) {
            if (!flood_send(flood, error))
                return false;
        } else {
            struct pollfd arrival = {flood->receiver, POLLIN, 0};
            poll_until(&arrival, 1, clock_now() + LOSS_TIMEOUT);
            if (!arrival.revents) {
                window_shrink(flood);
                flood->settled = flood->sent;
            }
        }
        if (!flood_receive(flood, error))
            return false;
    }
    return true;
}

static bool flood_run(struct flood *flood, struct error *error)
{
    if (!flood_until(flood, clock_now() + from_seconds(flood->warm_up), error))
        return false;
    struct statistics before = flood->tally;
    usec_t start = clock_now();
    if (!flood_until(flood, start + from_seconds(flood->seconds), error))
        return false;
    uint64_t received = flood->tally.received - before.received;
    uint64_t expected = flood->tally.expected - before.expected;
    if (received == 0)
        return fail(error, "no datagram arrived");

    double per_s = (double)received * (double)SECOND / (double)(clock_now() - start);
    printf("{\"received\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"reads\":%" PRIu64
           ",\"per_s\":%.1f,\"mbit_s\":%.3f}\n",
           received, expected - MIN(expected, received), flood->tally.reads - before.reads, per_s,
           per_s * floor(flood->size) * 8 / 1e6);
    return true;
}

static bool option_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool flood_connect(struct flood *flood, char *const *argv, struct error *error)
{
    struct endpoint remote;
    if (!host_bind(argv[2], argv[3], SOCK_DGRAM, &flood->receiver, &remote, error) ||
        !host_enter(argv[1], error))
        return false;
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_sockaddr(&remote, &name);
    flood->sender = socket(ip_family(&remote.ip), SOCK_DGRAM, 0);
    if (connect(flood->sender, (struct sockaddr *)&name, size) < 0)
        return fail(error, "cannot connect from %s to %s: %m", argv[1], argv[3]);
    /* Only the machine's own root may exceed its limit. */
    if (!option_set(flood->receiver, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER))
        option_set(flood->receiver, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
    if (flood->offload > 0 && !(option_set(flood->sender, SOL_UDP, UDP_SEGMENT, (int)flood->size) &&
                                option_set(flood->receiver, SOL_UDP, UDP_GRO, 1)))
        return fail(error, "this kernel has no UDP offload: %m");
    return true;
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 3, usage);
    static struct flood flood;
    flood.size = 1252;
    flood.warm_up = 0.5;
    flood.seconds = 1;
    flood.window = BURST;
    const struct setting table[] = {
        {"size", &flood.size, sizeof flood.sent, SIZE_MOST},
        {"offload", &flood.offload, 0, 1},
        {"warm-up", &flood.warm_up, 0, 86400},
        {"seconds", &flood.seconds, 0.001, 99999},
        {0},
    };
    struct error error;
    bool done = settings_parse(table, argv + 4, &error) && flood_connect(&flood, argv, &error) &&
                flood_run(&flood, &error);
    return done ? EXIT_SUCCESS : error_report(&error);
}
