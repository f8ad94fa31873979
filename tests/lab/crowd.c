/* lab-crowd: thousands of real clients in one process, each with its own key and address. */
#include "support.h"

#include "dtlsvpn/base/timer_heap.h"
#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/tunnel/client.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <utlist.h>

static const char usage[] =
    "Usage: lab-crowd PROFILE CLIENTS-FOLDER [SETTING...]\n"
    "Registers idle clients in a one-layer server's folder, and says \"registered\". They have "
    "the\n"
    "profile's server and timers, inner addresses in 10.77.0.0/16 and fd77::/64, and each a /25 "
    "of\n"
    "its own in 10.128.0.0/9, which must be local to this host. At SIGUSR1 they all connect. At\n"
    "each SIGUSR2 some get a new address. Whenever the totals have changed, it prints JSON:\n"
    "{up, handshakes, handovers}\n"
    "\n"
    "  clients=N    (100)\n"
    "  movers=N     how many get a new address (all)\n"
    "  seconds=S    ends by itself after this long (600)\n";

enum { CROWD_MAX = 62500, PORT = 4433, SOCKET_BUFFER = 64 << 20 };

#define TELL_INTERVAL (50 * MILLISECOND)

struct totals {
    int64_t up, handshakes, handovers;
};

struct person {
    struct crowd *crowd;
    struct tunnel_io host;
    struct dtls_context *context;
    struct client *client;
    struct flow flow;
    struct heap_timer timer;
    struct totals counted;
};

struct crowd {
    double size, movers, seconds;
    struct config *profile;
    struct person *people;
    struct udp_socket udp; /* everyone's: the local address tells them apart */
    struct udp_inbox *inbox;
    struct timer_heap timers;
    struct job *jobs;
    struct totals totals, reported;
    usec_t tell_at;
    struct drops drops;
    struct outbox outbox;
};

static void send_batches(void *context, const struct gso_batch *batches, size_t count)
{
    udp_send(&((struct crowd *)context)->udp, batches, count);
}

static void submit(void *context, struct job *job)
{
    DL_APPEND(((struct person *)context)->crowd->jobs, job);
}

/* These people have no TUN device, no log, and no other link to try. */

static void deliver(void *context, struct span packet)
{
    (void)context, (void)packet;
}

static void flush(void *context)
{
    (void)context;
}

static void notify(void *context, const struct event *event)
{
    (void)context, (void)event;
}

static void configure(void *context, struct settings *settings)
{
    (void)context, (void)settings;
}

static void refresh(void *context)
{
    (void)context;
}

/* It keeps a rotation's keys in memory, and cannot follow a move. */
static void learn(void *context, const struct rotation *learned)
{
    const struct person *person = context;
    client_confirm_stored(person->client, learned->id);
}

static bool is_at(void *context, const struct location *location, const struct flow *flow)
{
    (void)context, (void)location, (void)flow;
    return false;
}

static void count(struct person *person)
{
    struct peer_view view;
    client_describe(person->client, &view);
    struct totals own = {view.state == PEER_UP, (int64_t)view.counts.handshakes,
                         (int64_t)view.counts.handovers};
    struct totals *all = &person->crowd->totals;
    all->up += own.up - person->counted.up;
    all->handshakes += own.handshakes - person->counted.handshakes;
    all->handovers += own.handovers - person->counted.handovers;
    person->counted = own;
}

static void settle(struct person *person)
{
    struct crowd *crowd = person->crowd;
    usec_t deadline;
    do {
        for (struct job *job; (job = crowd->jobs) != NULL;) {
            DL_DELETE(crowd->jobs, job);
            job_run(job);
            client_finish_job(job, clock_now());
        }
        deadline = client_advance(person->client, clock_now());
    } while (crowd->jobs);
    outbox_flush(&crowd->outbox);
    timer_heap_move(&crowd->timers, &person->timer, deadline);
    count(person);
}

/* Gives it the next address of its network, as a new socket. */
static void readdress(struct person *person)
{
    person->flow.local.ip.bytes[3]++;
    person->flow.socket++;
    struct path_spec offer = {
        .link = "crowd", .flow = person->flow, .link_mtu = 1500, .carrier = true};
    client_set_paths(person->client, &offer, 1, clock_now());
    timer_heap_move(&person->crowd->timers, &person->timer, 0);
}

static bool write_client_file(const char *folder, size_t number, const struct identity *identity,
                              struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/crowd-%zu.conf", folder, number);
    struct pin pin;
    FILE *file = pin_of_certificate(identity->certificate, &pin) ? fopen(path, "we") : NULL;
    if (!file)
        return fail(error, "cannot make %s: %m", path);
    fprintf(file,
            "format = 1\nallow = routes\npublic-key = %s\naddress = 10.77.%zu.%zu\naddress = "
            "fd77::1:%zx\n",
            pin_text(&pin).text, 1 + number / 250, 1 + number % 250, number);
    return fclose(file) == 0 || fail(error, "cannot write %s: %m", path);
}

static bool add_person(struct crowd *crowd, size_t number, const char *folder, struct error *error)
{
    const struct config *profile = crowd->profile;
    struct person *person = &crowd->people[number];
    struct layer layer = {0};
    if (identity_generate(&layer.identity, error) &&
        write_client_file(folder, number, &layer.identity, error))
        person->context = dtls_context_new(&(struct dtls_options){.layer = &layer}, error);
    layer_free(&layer);
    if (!person->context)
        return false;

    person->crowd = crowd;
    person->host = (struct tunnel_io){.context = person,
                                      .outbox = &crowd->outbox,
                                      .drops = &crowd->drops,
                                      .random = entropy_source(),
                                      .deliver = deliver,
                                      .flush = flush,
                                      .notify = notify,
                                      .submit = submit};
    person->flow.local = (struct endpoint){
        {{10, (uint8_t)(128 | number >> 8), (uint8_t)number, (uint8_t)(number >> 15 << 7)}, 4},
        PORT};
    person->flow.remote.port = profile->endpoints[0].port;
    if (!ip_parse(profile->endpoints[0].host, &person->flow.remote.ip))
        return fail_usage(error, "the profile's endpoint must be an IPv4 address");
    struct client_options options = {.layers = {1, {person->context}},
                                     .server = profile->server,
                                     .keepalive = profile->keepalive,
                                     .peer_timeout = profile->peer_timeout,
                                     .rekey_interval = profile->renew_keys,
                                     .configure = configure,
                                     .refresh = refresh,
                                     .learn = learn,
                                     .is_at = is_at};
    options.server.secret = (struct pin){0}; /* the profile's is not this client's */
    person->client = client_new(&person->host, &options);
    return (person->client && timer_heap_add(&crowd->timers, &person->timer, person, NEVER)) ||
           fail(error, "out of memory");
}

static void receive(struct crowd *crowd)
{
    struct udp_received received = udp_receive(&crowd->udp, crowd->inbox);
    for (const struct gso_batch *batch = received.batches;
         batch < received.batches + received.count; batch++) {
        const uint8_t *ip = batch->flow.local.ip.bytes;
        size_t number = (size_t)(ip[3] >> 7) << 15 | (size_t)(ip[1] & 127) << 8 | ip[2];
        if (number >= (size_t)crowd->size)
            continue;
        struct person *person = &crowd->people[number];
        if (!ip_equal(&person->flow.local.ip, &batch->flow.local.ip))
            continue;
        for (size_t i = 0; i < gso_batch_length(batch); i++)
            client_receive(person->client, person->flow.socket, gso_batch_datagram(batch, i),
                           batch->ecn, clock_now());
        settle(person);
    }
}

/* Returns when to call again. */
static usec_t tell(struct crowd *crowd)
{
    const struct totals *totals = &crowd->totals;
    if (memcmp(totals, &crowd->reported, sizeof *totals) == 0)
        return NEVER;
    if (clock_now() < crowd->tell_at)
        return crowd->tell_at;
    printf("{\"up\": %" PRId64 ", \"handshakes\": %" PRId64 ", \"handovers\": %" PRId64 "}\n",
           totals->up, totals->handshakes, totals->handovers);
    crowd->reported = *totals;
    crowd->tell_at = clock_now() + TELL_INTERVAL;
    return NEVER;
}

/* False at a signal to stop. */
static bool obey(struct crowd *crowd, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return true;
    if (signal.ssi_signo != SIGUSR1 && signal.ssi_signo != SIGUSR2)
        return false;
    double number = signal.ssi_signo == SIGUSR1 ? crowd->size : MIN(crowd->movers, crowd->size);
    for (size_t i = 0; i < (size_t)number; i++)
        readdress(&crowd->people[i]);
    return true;
}

static void run(struct crowd *crowd, int signals)
{
    struct pollfd fds[] = {{crowd->udp.fd, POLLIN, 0}, {signals, POLLIN, 0}};
    for (usec_t end = clock_now() + from_seconds(crowd->seconds); clock_now() < end;) {
        poll_until(fds, COUNT_OF(fds),
                   earlier(earlier(timer_heap_deadline(&crowd->timers), tell(crowd)), end));
        if (fds[0].revents)
            receive(crowd);
        if (fds[1].revents && !obey(crowd, signals))
            return;
        /* Real clients have a processor each, so none times out while its answer lies unread. */
        struct person *due = fds[0].revents ? NULL : timer_heap_due(&crowd->timers, clock_now());
        if (due)
            settle(due);
    }
}

static bool gather(struct crowd *crowd, char *const *argv, struct error *error)
{
    int fd;
    crowd->profile = config_load(argv[1], NULL, 0, error);
    if (!crowd->profile || !udp_listen(4, PORT, &fd, error))
        return false;
    udp_adopt(&crowd->udp, fd, 0, true, true);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BUFFER}, sizeof(int));
    crowd->outbox.sink = send_batches;
    crowd->outbox.context = crowd;
    crowd->inbox = udp_inbox_new();
    crowd->people = calloc((size_t)crowd->size, sizeof *crowd->people);
    if (!crowd->inbox || !crowd->people)
        return fail(error, "out of memory");
    for (size_t i = 0; i < (size_t)crowd->size; i++)
        if (!add_person(crowd, i, argv[2], error))
            return false;
    puts("registered");
    return true;
}

static void disperse(struct crowd *crowd)
{
    for (size_t i = 0; crowd->people && i < (size_t)crowd->size; i++) {
        client_free(crowd->people[i].client);
        dtls_context_free(crowd->people[i].context);
    }
    outbox_flush(&crowd->outbox);
    timer_heap_free(&crowd->timers);
    udp_inbox_free(crowd->inbox);
    free(crowd->people);
    config_free(crowd->profile);
}

static bool open_signals(int *fd, struct error *error)
{
    sigset_t set;
    sigemptyset(&set);
    const int numbers[] = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    *fd = signalfd(-1, &set, SFD_CLOEXEC);
    return *fd >= 0 || fail(error, "cannot watch for signals: %m");
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 2, usage);
    setlinebuf(stdout);
    static struct crowd crowd = {.size = 100, .movers = CROWD_MAX, .seconds = 600};
    const struct setting settings[] = {{"clients", &crowd.size, 1, CROWD_MAX},
                                       {"movers", &crowd.movers, 1, CROWD_MAX},
                                       {"seconds", &crowd.seconds, 1, 86400},
                                       {0}};
    struct error error;
    int signals;
    bool done = settings_parse(settings, argv + 3, &error) && open_signals(&signals, &error) &&
                gather(&crowd, argv, &error);
    if (done)
        run(&crowd, signals);
    disperse(&crowd);
    return done ? EXIT_SUCCESS : error_report(&error);
}
