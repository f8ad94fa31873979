/* lab-link: a link with delay, rate and loss, between TUN devices on two test hosts.
 *
 * The devices have no offloads, so the kernel hands over packets as a wire would carry them. */
#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

static const char usage[] =
    "Usage: lab-link SOCKET HOST INTERFACE HOST INTERFACE [SETTING...]\n"
    "       lab-link SOCKET [SETTING...]\n"
    "The first form runs a link. The second changes it, and prints its counts as JSON.\n"
    "\n"
    "  delay=MS       one way\n"
    "  rate=MBIT/S    of IP packets; 0, the default, for no limit\n"
    "  queue=MS       a packet that would wait longer for its turn is dropped (100)\n"
    "  loss=PERCENT   at random\n"
    "  seed=N         starts the random sequence anew\n"
    "  mtu=BYTES      larger packets vanish, with no ICMP\n"
    "\n"
    "A setting holds both ways, unless it begins with up- (from the first host) or down-.\n";

enum {
    PACKET_MAX = 65535,
    HELD_BYTES_MAX = 64 << 20,
    READS_PER_TURN = 64,
    MESSAGE_MAX = 1024,
    NICENESS = -15,
};

enum { UP, DOWN, DIRECTIONS };

struct packet {
    struct packet *next;
    usec_t due;
    size_t size;
    uint8_t data[];
};

struct direction {
    int from, to;
    double delay_ms, rate_mbit_s, queue_ms, loss_percent, mtu;
    unsigned short random[3];

    double busy_until; /* in microseconds; a fast link needs their fractions */
    struct packet *first, *last;
    size_t held_bytes;

    uint64_t packets, bytes, dropped; /* the first two as offered, the dropped included */
    double queue_peak_ms;
};

static bool direction_set(struct direction *direction, const char *text, struct error *error)
{
    double seed = -1;
    const struct setting table[] = {
        {"delay", &direction->delay_ms, 0, 60000},
        {"rate", &direction->rate_mbit_s, 0, 100000},
        {"queue", &direction->queue_ms, 0, 60000},
        {"loss", &direction->loss_percent, 0, 100},
        {"mtu", &direction->mtu, 0, PACKET_MAX},
        {"seed", &seed, 0, UINT16_MAX},
        {0},
    };
    if (!setting_parse(table, text, error))
        return false;
    if (seed >= 0) {
        /* The descriptor keeps the two directions from losing in step. */
        direction->random[0] = (unsigned short)direction->from;
        direction->random[1] = direction->random[2] = (unsigned short)seed;
    }
    return true;
}

static bool link_set(struct direction link[DIRECTIONS], const char *text, struct error *error)
{
    if (strncmp(text, "up-", strlen("up-")) == 0)
        return direction_set(&link[UP], text + strlen("up-"), error);
    if (strncmp(text, "down-", strlen("down-")) == 0)
        return direction_set(&link[DOWN], text + strlen("down-"), error);
    return direction_set(&link[UP], text, error) && direction_set(&link[DOWN], text, error);
}

/* Gives the packet its turn on the wire. Returns false if it is dropped. */
static bool direction_admit(struct direction *direction, struct bytes bytes, usec_t now)
{
    double start = MAX(direction->busy_until, (double)now);
    double wait_ms = (start - (double)now) / (double)MILLISECOND;
    if (100 * erand48(direction->random) < direction->loss_percent ||
        (double)bytes.size > direction->mtu || wait_ms > direction->queue_ms ||
        direction->held_bytes + bytes.size > HELD_BYTES_MAX)
        return false;
    struct packet *packet = malloc(sizeof *packet + bytes.size);
    if (!packet)
        return false;

    direction->queue_peak_ms = MAX(direction->queue_peak_ms, wait_ms);
    direction->busy_until = start;
    if (direction->rate_mbit_s > 0)
        direction->busy_until += 8 * (double)bytes.size / direction->rate_mbit_s;
    packet->next = NULL;
    packet->due = (usec_t)(direction->busy_until + direction->delay_ms * (double)MILLISECOND);
    packet->size = bytes.size;
    memcpy(packet->data, bytes.data, bytes.size);
    *(direction->first ? &direction->last->next : &direction->first) = packet;
    direction->last = packet;
    direction->held_bytes += bytes.size;
    return true;
}

static void direction_read(struct direction *direction)
{
    uint8_t data[PACKET_MAX];
    ssize_t size;
    for (int i = 0; i < READS_PER_TURN && (size = read(direction->from, data, sizeof data)) > 0;
         i++) {
        direction->packets++;
        direction->bytes += (size_t)size;
        if (!direction_admit(direction, (struct bytes){data, (size_t)size}, clock_now()))
            direction->dropped++;
    }
}

/* Delivers what is due at `now`, and returns when more will be. */
static usec_t direction_deliver(struct direction *direction, usec_t now)
{
    while (direction->first && direction->first->due <= now) {
        struct packet *packet = direction->first;
        if (write(direction->to, packet->data, packet->size) < 0)
            direction->dropped++;
        direction->first = packet->next;
        direction->held_bytes -= packet->size;
        free(packet);
    }
    return direction->first ? direction->first->due : NEVER;
}

static void counts_format(const struct direction link[DIRECTIONS], char text[MESSAGE_MAX])
{
    size_t size = 0;
    for (int i = 0; i < DIRECTIONS; i++)
        size += (size_t)snprintf(text + size, MESSAGE_MAX - size,
                                 "%s:{\"packets\":%" PRIu64 ",\"bytes\":%" PRIu64
                                 ",\"dropped\":%" PRIu64 ",\"queue_peak_ms\":%.1f}%s",
                                 i == UP ? "{\"up\"" : "\"down\"", link[i].packets, link[i].bytes,
                                 link[i].dropped, link[i].queue_peak_ms, i == UP ? "," : "}");
}

/* A request is one setting, or empty. The answer is the counts, or what was wrong. */
static void control_answer(int fd, struct direction link[DIRECTIONS])
{
    char text[MESSAGE_MAX] = "";
    struct sockaddr_un caller;
    socklen_t size = sizeof caller;
    if (recvfrom(fd, text, sizeof text - 1, 0, (struct sockaddr *)&caller, &size) < 0)
        return;
    struct error error;
    if (text[0] == '\0' || link_set(link, text, &error))
        counts_format(link, text);
    else
        snprintf(text, sizeof text, "%s", error.message);
    sendto(fd, text, strlen(text), MSG_DONTWAIT, (struct sockaddr *)&caller, size);
}

static bool control_open(const char *path, bool serve, int *fd, struct error *error)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof name.sun_path)
        return fail_usage(error, "%s is too long for a socket's name", path);
    memcpy(name.sun_path, path, strlen(path));
    /* A caller binds to no name, for which the kernel makes one up. */
    *fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    if (*fd < 0 ||
        bind(*fd, (struct sockaddr *)&name, serve ? sizeof name : sizeof name.sun_family) < 0 ||
        (!serve && connect(*fd, (struct sockaddr *)&name, sizeof name) < 0))
        return fail(error, "cannot use the socket %s: %m", path);
    return true;
}

static bool control_ask(const char *path, char *const *settings, struct error *error)
{
    int fd;
    if (!control_open(path, false, &fd, error))
        return false;
    for (;; settings++) {
        const char *request = *settings ? *settings : "";
        char answer[MESSAGE_MAX] = "";
        if (send(fd, request, strlen(request), 0) < 0 || recv(fd, answer, sizeof answer - 1, 0) < 0)
            return fail(error, "cannot ask the link at %s: %m", path);
        if (answer[0] != '{')
            return fail_usage(error, "%s", answer);
        if (!*settings)
            return puts(answer) >= 0 || fail(error, "cannot print: %m");
    }
}

static bool device_open(const char *host, const char *name, int *fd, struct error *error)
{
    if (!host_enter(host, error))
        return false;
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    *fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (*fd < 0 || ioctl(*fd, TUNSETIFF, &request) < 0)
        return fail(error, "cannot make the TUN device %s on %s: %m", name, host);
    return true;
}

static void link_relay(struct direction link[DIRECTIONS], int control, int signals)
{
    enum { CONTROL = DIRECTIONS, SIGNALS };
    struct pollfd fds[] = {
        [UP] = {.fd = link[UP].from, .events = POLLIN},
        [DOWN] = {.fd = link[DOWN].from, .events = POLLIN},
        [CONTROL] = {.fd = control, .events = POLLIN},
        [SIGNALS] = {.fd = signals, .events = POLLIN},
    };
    while (!fds[SIGNALS].revents) {
        usec_t deadline = NEVER;
        for (int i = 0; i < DIRECTIONS; i++) {
            if (fds[i].revents & POLLIN)
                direction_read(&link[i]);
            else if (fds[i].revents)
                fds[i].fd = -1; /* the device was deleted */
            deadline = earlier(deadline, direction_deliver(&link[i], clock_now()));
        }
        if (fds[CONTROL].revents)
            control_answer(control, link);
        poll_until(fds, COUNT_OF(fds), deadline);
    }
    for (int i = 0; i < DIRECTIONS; i++)
        direction_deliver(&link[i], NEVER);
}

static bool link_run(char *const *argv, struct error *error)
{
    int control, signals, first, second;
    if (!stop_signals_open(&signals, error) || !control_open(argv[1], true, &control, error) ||
        !device_open(argv[2], argv[3], &first, error) ||
        !device_open(argv[4], argv[5], &second, error))
        return false;
    struct direction link[DIRECTIONS] = {
        [UP] = {.from = first, .to = second, .queue_ms = 100, .mtu = PACKET_MAX},
        [DOWN] = {.from = second, .to = first, .queue_ms = 100, .mtu = PACKET_MAX},
    };
    bool valid = link_set(link, "seed=1", error);
    for (char *const *setting = argv + 6; valid && *setting; setting++)
        valid = link_set(link, *setting, error);
    if (!valid)
        return false;

    /* A link that waits for the processor looks like one that stalls. Both are best effort. */
    setpriority(PRIO_PROCESS, 0, NICENESS);
    prctl(PR_SET_TIMERSLACK, 1);
    fputs("ready\n", stderr);
    link_relay(link, control, signals);
    unlink(argv[1]);
    return true;
}

int main(int argc, char **argv)
{
    bool asking = argc < 3 || strchr(argv[2], '=');
    usage_check(argc, argv, asking ? 1 : 5, usage);
    struct error error;
    bool done = asking ? control_ask(argv[1], argv + 2, &error) : link_run(argv, &error);
    return done ? EXIT_SUCCESS : error_report(&error);
}
