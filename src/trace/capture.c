/* Opens and reads captures. Signals arrive as a descriptor, which every wait also watches. */
#include "capture.h"

#include "frame.h"

#include "dtlsvpn/base/log.h"

#include <cap-ng.h>
#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    KERNEL_BUFFER_SIZE = 32 << 20,
    BATCH_MS = 50,           /* the kernel holds frames back for this long, to batch them */
    QUIET_MS = 4 * BATCH_MS, /* so by now it has delivered all */
    FRAMES_PER_TURN = 4096,
};

struct capture {
    const char *name;
    bool live;
    int file;
    int signals;
    bool interrupted;
    pcap_t *pcap;
    struct tracer *tracer;
    usec_t frame_at; /* of the latest */
};

static usec_t instant_of(struct timeval time)
{
    return MIN((usec_t)MAX(time.tv_sec, 0), UINT32_MAX) * SECOND + (usec_t)time.tv_usec % SECOND;
}

static usec_t wall_clock(void)
{
    struct timeval time;
    gettimeofday(&time, NULL);
    return instant_of(time);
}

static struct capture *capture_new(const char *name, struct error *error)
{
    struct capture *capture = malloc(sizeof *capture);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    int signals = capture ? signalfd(-1, &set, SFD_CLOEXEC) : -1;
    if (signals < 0) {
        error_set(error, EXIT_FAILURE, "cannot start: %m");
        free(capture);
        return NULL;
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    *capture = (struct capture){.name = name, .file = -1, .signals = signals};
    return capture;
}

/* Until `fd` can be read, the time is up, or a signal asks for the end. */
static void wait_for(struct capture *capture, int fd, int timeout_ms)
{
    fflush(stdout);
    struct pollfd watched[] = {{.fd = fd, .events = POLLIN},
                               {.fd = capture->signals, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), timeout_ms) < 0 && errno == EINTR)
        continue;
    capture->interrupted |= watched[1].revents != 0;
}

static bool check_link(const struct capture *capture, struct error *error)
{
    int link_type = pcap_datalink(capture->pcap);
    return frame_link_is_known(link_type) ||
           fail_usage(error,
                      "%s has the link type %s; only Ethernet, raw IP and Linux cooked frames can "
                      "be read, such as those of the interface `any`",
                      capture->name, pcap_datalink_val_to_description_or_dlt(link_type));
}

static ssize_t read_file(void *context, char *buffer, size_t size)
{
    struct capture *capture = context;
    wait_for(capture, capture->file, -1);
    return capture->interrupted ? 0 : read(capture->file, buffer, size);
}

static bool start_file(struct capture *capture, struct error *error)
{
    FILE *stream = fopencookie(capture, "r", (cookie_io_functions_t){.read = read_file});
    if (!stream)
        return fail(error, "cannot read %s: %m", capture->name);
    char reason[PCAP_ERRBUF_SIZE];
    capture->pcap = pcap_fopen_offline(stream, reason);
    if (capture->pcap)
        return check_link(capture, error);
    fclose(stream);
    return fail_usage(error, "%s is not a pcap or pcapng capture (%s); `tcpdump -w FILE` makes one",
                      capture->name, reason);
}

struct capture *capture_open_file(const char *path, struct error *error)
{
    bool piped = strcmp(path, "-") == 0;
    int file = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    const char *name = piped ? "standard input" : path;
    if (file < 0) {
        error_set(error, EXIT_USAGE, "cannot read %s: %m", name);
        return NULL;
    }
    struct capture *capture = capture_new(name, error);
    if (!capture) {
        close(file);
        return NULL;
    }
    capture->file = file;
    if (start_file(capture, error))
        return capture;
    capture_close(capture);
    return NULL;
}

static bool activate(struct capture *capture, struct error *error)
{
    char reason[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = capture->pcap = pcap_create(capture->name, reason);
    if (!pcap)
        return fail(error, "cannot capture on %s: %s", capture->name, reason);
    pcap_set_timeout(pcap, BATCH_MS);
    pcap_set_buffer_size(pcap, KERNEL_BUFFER_SIZE);
    int status = pcap_activate(pcap);
    if (status == PCAP_ERROR_PERM_DENIED)
        return fail(error,
                    "capturing on %s needs the capability CAP_NET_RAW: run this with sudo, or read "
                    "a file with -r",
                    capture->name);
    if (status == PCAP_ERROR_NO_SUCH_DEVICE)
        return fail_usage(error, "there is no interface %s; `ip link` lists them", capture->name);
    if (status < 0)
        return fail(error, "cannot capture on %s: %s", capture->name,
                    status == PCAP_ERROR ? pcap_geterr(pcap) : pcap_statustostr(status));
    return pcap_setnonblock(pcap, 1, reason) == 0 ||
           fail(error, "cannot capture on %s: %s", capture->name, reason);
}

/* The kernel passes the port's datagrams, and whatever hides its ports: later fragments, IPv6
 * extension headers and stacked VLAN tags. */
static bool set_filter(struct capture *capture, uint16_t port, struct error *error)
{
    char filter[256];
    snprintf(filter, sizeof filter,
             "udp port %u or ip[6:2] & 0x1fff != 0 or ip6[6] = 0 or ip6[6] = 43 or ip6[6] = 44 or "
             "ip6[6] = 60%s",
             port,
             pcap_datalink(capture->pcap) == DLT_EN10MB
                 ? " or ether proto 0x8100 or ether proto 0x88a8 or ether proto 0x9100"
                 : "");
    struct bpf_program program = {0};
    bool done = pcap_compile(capture->pcap, &program, filter, 1, PCAP_NETMASK_UNKNOWN) == 0 &&
                pcap_setfilter(capture->pcap, &program) == 0;
    pcap_freecode(&program);
    return done || fail(error, "cannot filter %s: %s", capture->name, pcap_geterr(capture->pcap));
}

static bool drop_capabilities(struct error *error)
{
    capng_clear(CAPNG_SELECT_CAPS);
    return capng_apply(CAPNG_SELECT_CAPS) == 0 || fail(error, "cannot give up privileges: %m");
}

struct capture *capture_open_interface(const char *name, uint16_t port, struct error *error)
{
    struct capture *capture = capture_new(name, error);
    if (capture && activate(capture, error) && check_link(capture, error) &&
        set_filter(capture, port, error) && drop_capabilities(error)) {
        capture->live = true;
        log_line("listening on %s for UDP port %u; Ctrl-C ends with a summary", name, port);
        return capture;
    }
    capture_close(capture);
    return NULL;
}

/* Returns how many frames there were, or a negative number. */
static int take_frames(struct capture *capture)
{
    for (int count = 0; count < FRAMES_PER_TURN; count++) {
        struct pcap_pkthdr *header;
        const uint8_t *frame;
        int status = pcap_next_ex(capture->pcap, &header, &frame);
        if (status <= 0)
            return status < 0 ? status : count;
        capture->frame_at = instant_of(header->ts);
        tracer_take(capture->tracer, pcap_datalink(capture->pcap),
                    (struct bytes){frame, header->caplen}, capture->frame_at);
    }
    return FRAMES_PER_TURN;
}

static bool run_file(struct capture *capture, struct error *error)
{
    int status;
    while ((status = take_frames(capture)) > 0)
        continue;
    if (status != PCAP_ERROR || capture->interrupted)
        return true;
    if (!feof(pcap_file(capture->pcap)))
        return fail_usage(error, "%s cannot be read to its end: %s", capture->name,
                          pcap_geterr(capture->pcap));
    log_line("warning: %s is cut off in the middle of a frame; showing the frames before that",
             capture->name);
    return true;
}

static bool run_live(struct capture *capture, struct error *error)
{
    int count = 0;
    while (count >= 0 && !capture->interrupted) {
        wait_for(capture, pcap_get_selectable_fd(capture->pcap), count > 0 ? 0 : QUIET_MS);
        count = take_frames(capture);
        if (count == 0)
            tracer_advance(capture->tracer, wall_clock() - QUIET_MS * MILLISECOND);
    }

    /* What came before the signal is still in the kernel. */
    usec_t ended_at = wall_clock();
    if (count >= 0)
        poll(NULL, 0, QUIET_MS);
    while (count >= 0 && capture->frame_at < ended_at && (count = take_frames(capture)) > 0)
        continue;
    if (count < 0)
        return fail(error, "the capture on %s has ended: %s", capture->name,
                    pcap_geterr(capture->pcap));

    struct pcap_stat counts;
    if (pcap_stats(capture->pcap, &counts) == 0 && counts.ps_drop > 0)
        log_line("warning: %u frames came too fast and were missed, so gaps may look longer",
                 counts.ps_drop);
    return true;
}

bool capture_run(struct capture *capture, struct tracer *tracer, struct error *error)
{
    capture->tracer = tracer;
    return capture->live ? run_live(capture, error) : run_file(capture, error);
}

void capture_close(struct capture *capture)
{
    if (!capture)
        return;
    if (capture->pcap)
        pcap_close(capture->pcap);
    if (capture->file >= 0)
        close(capture->file);
    close(capture->signals);
    free(capture);
}
