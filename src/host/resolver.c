/* Runs one c-ares channel for each look-up, with its sockets and timeouts on a libev loop. */
#include "dtlsvpn/host/resolver.h"

#include "dtlsvpn/base/limits.h"

#include <ares.h>
#include <ev.h>
#include <stdlib.h>

enum {
    FIRST_TIMEOUT_MS = 1000, /* for each name server; c-ares doubles it in each round */
    ROUNDS = 2,
    DEADLINE_SECONDS = 10, /* however many name servers and search domains there are */
    SOCKETS_MAX = 16,
};

struct lookup {
    struct ev_loop *loop;
    lookup_callback *done;
    void *context;
    ares_channel channel;
    ev_io sockets[SOCKETS_MAX];
    ev_timer retry;
    ev_timer end; /* the deadline, brought forward to now when the outcome is known */
    int status;
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    size_t count;
};

static void start_timer(struct ev_loop *loop, ev_timer *timer, double seconds)
{
    ev_timer_stop(loop, timer);
    ev_timer_set(timer, seconds, 0);
    ev_timer_start(loop, timer);
}

/* A channel must not be destroyed from its own callback, so the end waits for the loop. */
static void conclude(struct lookup *lookup, int status)
{
    lookup->status = status;
    start_timer(lookup->loop, &lookup->end, 0);
}

static void on_end(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct lookup outcome = *(struct lookup *)timer->data;
    lookup_cancel(timer->data);
    int cause = outcome.status == ARES_SUCCESS ? ARES_ENODATA : outcome.status;
    outcome.done(outcome.context, outcome.addresses, outcome.count,
                 outcome.count > 0 ? NULL : ares_strerror(cause));
}

static void schedule_retry(struct lookup *lookup)
{
    struct timeval wait;
    if (ares_timeout(lookup->channel, NULL, &wait))
        start_timer(lookup->loop, &lookup->retry, (double)wait.tv_sec + (double)wait.tv_usec / 1e6);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct lookup *lookup = timer->data;
    ares_process_fd(lookup->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    schedule_retry(lookup);
}

static void on_socket_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop;
    struct lookup *lookup = watcher->data;
    ares_process_fd(lookup->channel, events & EV_READ ? watcher->fd : ARES_SOCKET_BAD,
                    events & EV_WRITE ? watcher->fd : ARES_SOCKET_BAD);
    schedule_retry(lookup);
}

/* The watcher of `fd`, or else an idle one, or else NULL: that socket's query then times out. */
static ev_io *find_watcher(struct lookup *lookup, int fd)
{
    ev_io *idle = NULL;
    for (ev_io *watcher = lookup->sockets; watcher < lookup->sockets + SOCKETS_MAX; watcher++) {
        if (!ev_is_active(watcher))
            idle = watcher;
        else if (watcher->fd == fd)
            return watcher;
    }
    return idle;
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
    struct lookup *lookup = context;
    ev_io *watcher = find_watcher(lookup, fd);
    if (!watcher)
        return;
    ev_io_stop(lookup->loop, watcher);
    if (!readable && !writable)
        return;
    ev_io_init(watcher, on_socket_ready, fd, (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    watcher->data = lookup;
    ev_io_start(lookup->loop, watcher);
}

static bool is_listed(const struct lookup *lookup, const struct ip_address *ip)
{
    for (size_t i = 0; i < lookup->count; i++) {
        if (ip_equal(&lookup->addresses[i], ip))
            return true;
    }
    return false;
}

/* Lists the first new address whose version is not `version`, if there is one and room for it. */
static bool take_address(struct lookup *lookup, const struct ares_addrinfo *answer,
                         uint16_t version)
{
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        struct ip_address ip = endpoint_from_sockaddr(node->ai_addr).ip;
        if (ip.version != version && !is_listed(lookup, &ip) &&
            lookup->count < SERVER_ADDRESSES_MAX) {
            lookup->addresses[lookup->count++] = ip;
            return true;
        }
    }
    return false;
}

/* c-ares sorts as RFC 6724 says. The versions then take turns (RFC 8305, section 4), so that one
 * that is broken can neither delay the other nor crowd it out. */
static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct lookup *lookup = context;
    if (answer) {
        uint16_t last = 0;
        while (take_address(lookup, answer, last) || take_address(lookup, answer, 0))
            last = lookup->addresses[lookup->count - 1].version;
        ares_freeaddrinfo(answer);
    }
    conclude(lookup, status);
}

static void start_query(struct lookup *lookup, const char *host)
{
    struct ares_options options = {
        .timeout = FIRST_TIMEOUT_MS,
        .tries = ROUNDS,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = lookup,
    };
    int status = ares_init_options(&lookup->channel, &options,
                                   ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB);
    if (status != ARES_SUCCESS) {
        lookup->channel = NULL;
        conclude(lookup, status);
        return;
    }
    struct ares_addrinfo_hints hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_DGRAM};
    ares_getaddrinfo(lookup->channel, host, NULL, &hints, on_answer, lookup);
    schedule_retry(lookup);
}

struct lookup *lookup_start(struct ev_loop *loop, const char *host, lookup_callback *done,
                            void *context)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return NULL;
    *lookup =
        (struct lookup){.loop = loop, .done = done, .context = context, .status = ARES_ETIMEOUT};
    ev_init(&lookup->retry, on_retry);
    ev_init(&lookup->end, on_end);
    lookup->retry.data = lookup->end.data = lookup;
    ev_now_update(loop);
    start_timer(loop, &lookup->end, DEADLINE_SECONDS);

    if (ip_parse(host, &lookup->addresses[0])) {
        lookup->count = 1;
        conclude(lookup, ARES_SUCCESS);
    } else {
        start_query(lookup, host);
    }
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    /* This calls on_socket_state() for each socket and may call on_answer(), so timers stop last.
     */
    if (lookup->channel)
        ares_destroy(lookup->channel);
    ev_timer_stop(lookup->loop, &lookup->retry);
    ev_timer_stop(lookup->loop, &lookup->end);
    free(lookup);
}
