/* lab-link: a link of the model in tests/link, between TUN devices on two test hosts.
 *
 * The devices have no offloads, so the kernel hands over packets as a wire would carry them. */
#include "../link/link_model.h"
#include "support.h"

#include <errno.h>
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
#include <utlist.h>

static const char usage[] =
    "Usage: lab-link SOCKET HOST INTERFACE HOST INTERFACE [--log UP --log DOWN] [SETTING...]\n"
    "       lab-link SOCKET [SETTING...]\n"
    "The first form runs a link. The second changes it, and prints its counts as JSON.\n"
    "A setting holds both ways, unless it begins with up- (from the first host) or down-.\n"
    "The files UP and DOWN are as lab-transfer's log, of the IP packets that have crossed.\n"
    "\n";

enum {
    PACKET_MAX = 65535,
    HELD_BYTES_MAX = 64 << 20,
    READS_PER_TURN = 64,
    MESSAGE_MAX = 8192,
    NICENESS = -15,
};

enum { UP, DOWN, DIRECTIONS };

struct packet {
    struct packet *prev, *next;
    usec_t due;
    size_t size;
    uint8_t data[];
};

struct direction {
    int from, to;
    struct link_model *model;
    struct packet *packets; /* in the order in which they are due */
    size_t held_bytes;
    uint64_t delivered_bytes;
    struct byte_log log;
};

struct link {
    struct link_model models[DIRECTIONS];
    struct direction directions[DIRECTIONS];
};

/* Only a reordered packet is ever overtaken, so the search from the end is short. */
static bool direction_hold(struct direction *direction, struct bytes bytes, usec_t due)
{
    if (direction->held_bytes + bytes.size > HELD_BYTES_MAX)
        return false;
    struct packet *packet = malloc(sizeof *packet + bytes.size);
    if (!packet)
        return false;
    *packet = (struct packet){.due = due, .size = bytes.size};
    memcpy(packet->data, bytes.data, bytes.size);
    direction->held_bytes += bytes.size;

    struct packet *before = direction->packets ? direction->packets->prev : NULL;
    while (before && before->due > due)
        before = before == direction->packets ? NULL : before->prev;
    DL_APPEND_ELEM(direction->packets, before, packet);
    return true;
}

static void direction_read(struct direction *direction)
{
    uint8_t data[PACKET_MAX];
    ssize_t size;
    for (int i = 0; i < READS_PER_TURN && (size = read(direction->from, data, sizeof data)) > 0;
         i++) {
        usec_t due = link_model_offer(direction->model, (size_t)size, clock_now());
        if (due != NEVER && !direction_hold(direction, (struct bytes){data, (size_t)size}, due))
            direction->model->counters.dropped++;
    }
}

/* Delivers what is due at `now`, and returns when more will be. */
static usec_t direction_deliver(struct direction *direction, usec_t now)
{
    while (direction->packets && direction->packets->due <= now) {
        struct packet *packet = direction->packets;
        /* EIO is a device that is down, as at the start: the host's loss, and not the link's. */
        if (write(direction->to, packet->data, packet->size) < 0 && errno != EIO)
            direction->model->counters.dropped++;
        direction->delivered_bytes += packet->size;
        byte_log_note(&direction->log, direction->delivered_bytes, packet->due);
        DL_DELETE(direction->packets, packet);
        direction->held_bytes -= packet->size;
        free(packet);
    }
    return direction->packets ? direction->packets->due : NEVER;
}

static void counts_format(const struct link *link, char text[MESSAGE_MAX])
{
    size_t size = 0;
    for (int i = 0; i < DIRECTIONS; i++) {
        const struct link_counters *counts = &link->models[i].counters;
        size += (size_t)snprintf(
            text + size, MESSAGE_MAX - size,
            "%s:{\"packets\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"dropped\":%" PRIu64
            ",\"policed\":%" PRIu64 ",\"overflowed\":%" PRIu64 ",\"queue_peak_ms\":%.1f}%s",
            i == UP ? "{\"up\"" : "\"down\"", counts->packets, counts->bytes, counts->dropped,
            counts->policed, counts->overflowed, counts->queue_peak_ms, i == UP ? "," : "}");
    }
}

/* A request is one setting, or empty. The answer is the counts, or what was wrong. */
static void control_answer(int fd, struct link *link)
{
    char text[MESSAGE_MAX] = "";
    struct sockaddr_un caller;
    socklen_t size = sizeof caller;
    if (recvfrom(fd, text, sizeof text - 1, 0, (struct sockaddr *)&caller, &size) < 0)
        return;
    struct error error;
    if (link_models_set(link->models, text, clock_now(), &error))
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

static void link_relay(struct link *link, int control, int signals)
{
    enum { CONTROL = DIRECTIONS, SIGNALS };
    struct pollfd fds[] = {
        [UP] = {.fd = link->directions[UP].from, .events = POLLIN},
        [DOWN] = {.fd = link->directions[DOWN].from, .events = POLLIN},
        [CONTROL] = {.fd = control, .events = POLLIN},
        [SIGNALS] = {.fd = signals, .events = POLLIN},
    };
    while (!fds[SIGNALS].revents) {
        usec_t deadline = NEVER;
        for (int i = 0; i < DIRECTIONS; i++) {
            if (fds[i].revents & POLLIN)
                direction_read(&link->directions[i]);
            else if (fds[i].revents)
                fds[i].fd = -1; /* the device was deleted */
            deadline = earlier(deadline, direction_deliver(&link->directions[i], clock_now()));
        }
        if (fds[CONTROL].revents)
            control_answer(control, link);
        poll_until(fds, COUNT_OF(fds), deadline);
    }
    for (int i = 0; i < DIRECTIONS; i++)
        direction_deliver(&link->directions[i], NEVER);
}

static bool link_run(char *const *argv, struct error *error)
{
    int control, signals, first, second;
    if (!stop_signals_open(&signals, error) || !control_open(argv[1], true, &control, error) ||
        !device_open(argv[2], argv[3], &first, error) ||
        !device_open(argv[4], argv[5], &second, error))
        return false;
    struct link link = {.directions = {
                            [UP] = {.from = first, .to = second, .model = &link.models[UP]},
                            [DOWN] = {.from = second, .to = first, .model = &link.models[DOWN]},
                        }};
    link_models_init(link.models, clock_now());
    bool valid = true;
    char *const *setting = argv + 6;
    for (int i = 0; valid && i < DIRECTIONS; i++) {
        valid = byte_log_open(&link.directions[i].log, &setting, error);
        byte_log_note(&link.directions[i].log, 0, clock_now());
    }
    for (; valid && *setting; setting++)
        valid = link_models_set(link.models, *setting, clock_now(), error);
    if (valid) {
        /* A link that waits for the processor looks like one that stalls. Both are best effort. */
        setpriority(PRIO_PROCESS, 0, NICENESS);
        prctl(PR_SET_TIMERSLACK, 1);
        fputs("ready\n", stderr);
        link_relay(&link, control, signals);
    }
    for (int i = 0; i < DIRECTIONS; i++)
        byte_log_close(&link.directions[i].log);
    link_models_free(link.models);
    unlink(argv[1]);
    return valid;
}

int main(int argc, char **argv)
{
    bool asking = argc < 3 || strchr(argv[2], '=');
    char help[MESSAGE_MAX];
    snprintf(help, sizeof help, "%s%s", usage, link_settings_help);
    usage_check(argc, argv, asking ? 1 : 5, help);
    struct error error;
    bool done = asking ? control_ask(argv[1], argv + 2, &error) : link_run(argv, &error);
    return done ? EXIT_SUCCESS : error_report(&error);
}
