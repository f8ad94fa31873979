/* Builds the tunnel from the supervisor's messages, connects it to the worker's other parts, and
 * takes it down again. */
#include "worker.h"

#include "client_changes.h"
#include "data_threads.h"
#include "doctor_hint.h"
#include "endpoint_resolver.h"
#include "event_log.h"
#include "handshake_threads.h"
#include "hook_queue.h"
#include "io_loop.h"
#include "last_seen_report.h"
#include "layer_contexts.h"
#include "metered_log.h"
#include "nat64_resolver.h"
#include "node_drain.h"
#include "path_offers.h"
#include "portal_watch.h"
#include "rotation_relay.h"
#include "streams.h"
#include "subscribers.h"
#include "tcp_dialler.h"
#include "tcp_listener.h"

#include "daemon/client_table.h"
#include "daemon/process.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/dtls/fastest_gcm.h"
#include "dtlsvpn/host/process/privilege.h"
#include "dtlsvpn/host/process/sandbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

struct worker {
    struct runtime runtime;
    ev_io channel;
    struct tunnel_io io;
    struct server *server; /* one of these two */
    struct client *client;
    struct profile_name profile;
    char interface[IFNAMSIZ];
    struct tcp_listener *listener;      /* a server's, if it has a TCP port */
    struct packed_clients clients;      /* a server's, as they were last sent */
    struct last_seen_report *last_seen; /* likewise a server's */
    struct data_threads *threads;       /* with several workers */
    uint8_t node;
    struct node_drain drain;

    /* A client's */
    struct endpoint_resolver *resolver;
    struct tcp_dialler *dialler; /* NULL unless it may use TCP */
    struct nat64_resolver *nat64;
    struct rotation_relay rotation;
    struct quota_meter *quotas;
    struct portal_watch *portals;
    struct path_offers offers;
    unsigned accepted; /* the profile's ACCEPT_ bits */
    bool full_tunnel;
    json_t *host;                 /* for the status */
    enum kill_switch kill_switch; /* in force */
    bool no_links;                /* the supervisor has looked for paths, and found none */
    char excluded_link[IFNAMSIZ]; /* that would then be one, or empty */
    char no_link_problem[128];
    unsigned configurations; /* that the supervisor has yet to apply */
    bool configured;

    struct layer_contexts contexts;
    struct handshake_threads *handshake_threads;
    struct subscribers *subscribers;
    struct event_log event_log;
    struct doctor_hint doctor_hint;
    struct health health;
    struct hook_queue hook_queue;
    struct io_loop io_loop;
    uint64_t tun_overflows; /* as the supervisor has last counted them */
};

/* The callbacks of the tunnel and of the other parts. Each gets the worker as its context. */

static void deliver(void *context, struct span packet)
{
    const struct worker *worker = context;
    coalescer_add(worker->io_loop.coalescer, packet);
}

static void flush(void *context)
{
    const struct worker *worker = context;
    coalescer_flush(worker->io_loop.coalescer);
}

static void tell_tunnel_state(struct worker *worker, const struct event *event)
{
    if (event->kind == EVENT_CONNECTED || event->kind == EVENT_RESUMED)
        runtime_send(&worker->runtime, TO_SUPERVISOR_TUNNEL_UP, (struct bytes){0});
    else if (event->kind == EVENT_DISCONNECTED || event->kind == EVENT_STALLED)
        runtime_send(&worker->runtime, TO_SUPERVISOR_TUNNEL_DOWN, (struct bytes){0});
}

static void notify(void *context, const struct event *event)
{
    struct worker *worker = context;
    struct event explained = *event;
    explained.reason = portal_watch_reason(worker->portals, event);
    hook_queue_add(&worker->hook_queue, &explained);
    doctor_hint_take_event(&worker->doctor_hint, event);
    health_take_event(&worker->health, event);
    if (worker->client)
        tell_tunnel_state(worker, event);
    event_log_write(&worker->event_log, &explained);
    last_seen_report_notify(worker->last_seen, event);
    portal_watch_review(worker->portals);
}

static void submit(void *context, struct job *job)
{
    const struct worker *worker = context;
    handshake_threads_submit(worker->handshake_threads, job);
}

static size_t room(void *context, const struct flow *flow)
{
    struct worker *worker = context;
    return streams_room(&worker->io_loop, flow);
}

static void finish_job(void *context, struct job *job)
{
    struct worker *worker = context;
    usec_t now = clock_now();
    if (worker->server)
        data_threads_adopt(worker->threads, server_finish_job(worker->server, job, now), now);
    else if (worker->client)
        client_finish_job(job, now);
    else
        job_discard(job);
    io_loop_advance(&worker->io_loop, now);
}

static void configure(void *context, struct settings *settings)
{
    struct worker *worker = context;
    uint8_t memory[SETTINGS_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    settings_write(&writer, settings);
    worker->configurations++;
    runtime_send(&worker->runtime, TO_SUPERVISOR_CONFIGURE, writer_bytes(&writer));
    settings_keep_accepted(settings, worker->accepted);
}

static void refresh(void *context)
{
    struct worker *worker = context;
    if (worker->offers.stranded) /* neither would help */
        return;
    runtime_send(&worker->runtime, TO_SUPERVISOR_FRESH_SOCKETS, (struct bytes){0});
    endpoint_resolver_refresh(worker->resolver);
}

static void take_crl(void *context, size_t layer, struct bytes der)
{
    struct worker *worker = context;
    layer_contexts_receive_crl(&worker->contexts, layer, der);
}

static void learn(void *context, const struct rotation *learned)
{
    const struct worker *worker = context;
    rotation_relay_learn(&worker->rotation, learned);
}

static bool is_at(void *context, const struct location *location, const struct flow *flow)
{
    const struct worker *worker = context;
    return rotation_relay_is_at(&worker->rotation, location, flow);
}

static void note_rotation(void *context, const char *client, uint32_t id, bool stored)
{
    struct worker *worker = context;
    rotation_relay_receipt(&worker->runtime, client, id, stored);
}

static void dial(void *context, const struct path_spec *route, const struct tcp_dial *how)
{
    const struct worker *worker = context;
    tcp_dialler_dial(worker->dialler, route, how);
}

static void hang_up(void *context, uint32_t route_id)
{
    const struct worker *worker = context;
    tcp_dialler_hang_up(worker->dialler, route_id);
}

static void use_offers(struct worker *worker, usec_t now)
{
    struct path_offers *offers = &worker->offers;
    io_loop_meter_sockets(&worker->io_loop, worker->quotas, offers->items, offers->count);
    tcp_dialler_match_quotas(worker->dialler);
    path_offers_apply(offers, worker->quotas, worker->client, &worker->io_loop.outbox, now);
}

static void on_quotas_changed(void *context)
{
    struct worker *worker = context;
    usec_t now = clock_now();
    use_offers(worker, now);
    io_loop_advance(&worker->io_loop, now);
}

static void advance(void *context)
{
    struct worker *worker = context;
    io_loop_advance(&worker->io_loop, clock_now());
}

static struct status_source get_status(void *context)
{
    const struct worker *worker = context;
    portal_watch_review(worker->portals);
    const char *problem = worker->client ? endpoint_resolver_problem(worker->resolver) : NULL;
    if (!problem && worker->no_links)
        problem = worker->no_link_problem;
    return (struct status_source){.server = worker->server,
                                  .client = worker->client,
                                  .profile = worker->profile.text,
                                  .interface = worker->interface,
                                  .drops = worker->io.drops,
                                  .tun_overflows = worker->tun_overflows,
                                  .threads = worker->threads,
                                  .node = worker->node,
                                  .draining = node_drain_has_begun(&worker->drain),
                                  .clients = &worker->clients,
                                  .health = &worker->health,
                                  .problem = problem,
                                  .quotas = worker->quotas,
                                  .offers = &worker->offers,
                                  .nat64 = nat64_resolver_views(worker->nat64),
                                  .portals = worker->portals,
                                  .full_tunnel = worker->full_tunnel,
                                  .kill_switch = worker->kill_switch,
                                  .host = worker->host,
                                  .configuring = worker->configurations > 0,
                                  .configured = worker->configured};
}

/* The supervisor's messages to a running worker */

/* The first table is no change. */
static void set_clients(struct worker *worker, int fd)
{
    struct packed_clients old = worker->clients;
    worker->clients = (struct packed_clients){0};
    struct client_table before = {0}, after = {0};
    bool done = client_table_map(fd, &worker->clients) &&
                client_table_unpack(&worker->clients, &after) &&
                (!old.memory || client_table_unpack(&old, &before));
    if (done && old.memory)
        client_changes_report(&before, &after, notify, worker);
    client_table_release(&before);
    client_table_unmap(&old);
    struct registry *prepared = done ? server_prepare_clients(worker->server, &after) : NULL;
    if (prepared) {
        data_threads_hold(worker->threads);
        server_set_clients(worker->server, &after, prepared);
        data_threads_release(worker->threads);
    } else {
        runtime_fail(&worker->runtime, "out of memory for the list of clients");
    }
    client_table_release(&after);
    close(fd);
}

static void report_reload(struct worker *worker, const struct ipc_reloaded *reload)
{
    health_take_reload(&worker->health, reload);
    notify(worker, &(struct event){.kind = reload->failed ? EVENT_RELOAD_FAILED : EVENT_RELOADED,
                                   .reason = reload->failed ? reload->error.message : NULL});
}

static void report_no_links(struct worker *worker)
{
    char *text = worker->no_link_problem;
    size_t size = sizeof worker->no_link_problem;
    if (worker->excluded_link[0] != '\0')
        snprintf(text, size,
                 "%s has a route to the server, but the profile's 'exclude' matches it; waiting "
                 "for another link",
                 worker->excluded_link);
    else
        snprintf(text, size, "no link has a route to the server; waiting for one");
    log_at(LOG_WARNING, "%s", text);
}

static void set_paths(struct worker *worker, const struct channel_message *message, usec_t now)
{
    const struct path_spec *offers = (const struct path_spec *)message->body;
    size_t count = message->size / sizeof *offers;
    worker->no_links = count == 0;
    if (worker->no_links)
        report_no_links(worker);
    metered_log_changes(&worker->offers, offers, count);
    memcpy(worker->offers.items, offers, message->size);
    worker->offers.count = count;
    use_offers(worker, now);
    io_loop_close_sockets_except(&worker->io_loop, offers, count);
}

static void update_trust(struct worker *worker, const struct channel_message *message)
{
    struct error error;
    /* Going on with the old CRLs would trust peers that the administrator has revoked. */
    if (message->fd >= 0 && !layer_contexts_set_authorities(&worker->contexts, message, &error))
        runtime_fail(&worker->runtime, error.message);
    else if (worker->server)
        server_recheck_certificates(worker->server);
    else
        client_check_server(worker->client);
}

static void add_socket(struct worker *worker, uint32_t name, int fd)
{
    uint8_t thread = (uint8_t)(name >> IPC_SOCKET_THREAD_SHIFT);
    uint32_t id = name % (1 << IPC_SOCKET_THREAD_SHIFT);
    if (!(thread > 0 ? data_threads_add_socket(worker->threads, thread, id, fd)
                     : io_loop_add_socket(&worker->io_loop, id, fd)))
        runtime_fail(&worker->runtime, "out of memory for a socket");
}

static void dispatch(struct worker *worker, struct channel_message *message, usec_t now)
{
    switch (message->type) {
    case TO_WORKER_SOCKET:
        add_socket(worker, *(const uint32_t *)message->body, message->fd);
        break;
    case TO_WORKER_LISTENER:
        tcp_listener_add_socket(worker->listener, message->fd);
        break;
    case TO_WORKER_DIALLED:
        tcp_dialler_receive(worker->dialler, message);
        break;
    case TO_WORKER_CLIENTS:
        set_clients(worker, message->fd);
        break;
    case TO_WORKER_PATHS:
        set_paths(worker, message, now);
        break;
    case TO_WORKER_EXCLUDED_LINK:
        memcpy(worker->excluded_link, message->body, sizeof worker->excluded_link);
        break;
    case TO_WORKER_CONFIGURED:
        worker->configured |= --worker->configurations == 0;
        break;
    case TO_WORKER_KILL_SWITCH:
        memcpy(&worker->kill_switch, message->body, sizeof worker->kill_switch);
        break;
    case TO_WORKER_ROUTES:
        if (!client_set_routes(worker->client, (const struct prefix *)message->body,
                               message->size / sizeof(struct prefix)))
            runtime_fail(&worker->runtime, "out of memory for the profile's routes");
        break;
    case TO_WORKER_HOST:
        json_decref(worker->host);
        worker->host = json_loadb((const char *)message->body, message->size, 0, NULL);
        break;
    case TO_WORKER_QUOTAS:
        quota_meter_set(worker->quotas, (const struct ipc_quota *)message->body,
                        message->size / sizeof(struct ipc_quota));
        break;
    case TO_WORKER_GATEWAYS:
        portal_watch_set_gateways(worker->portals, (const struct ipc_gateway *)message->body,
                                  message->size / sizeof(struct ipc_gateway));
        break;
    case TO_WORKER_LOGINS:
        portal_watch_set_logins(worker->portals, (const struct ipc_login *)message->body,
                                message->size / sizeof(struct ipc_login));
        break;
    case TO_WORKER_LOOKUP:
        endpoint_resolver_receive(worker->resolver, message);
        break;
    case TO_WORKER_NAT64:
        nat64_resolver_receive(worker->nat64, message);
        break;
    case TO_WORKER_TRUST:
        data_threads_hold(worker->threads);
        update_trust(worker, message);
        data_threads_release(worker->threads);
        break;
    case TO_WORKER_STORED_CRL:
        layer_contexts_load_crl(&worker->contexts, message);
        break;
    case TO_WORKER_IDENTITY:
        data_threads_hold(worker->threads);
        layer_contexts_set_identity(&worker->contexts, message);
        data_threads_release(worker->threads);
        break;
    case TO_WORKER_STORED_ROTATION:
        client_confirm_stored(worker->client, *(const uint32_t *)message->body);
        break;
    case TO_WORKER_STATUS:
        worker->tun_overflows = *(const uint64_t *)message->body;
        if (worker->quotas)
            quota_meter_review(worker->quotas);
        subscribers_add_for_status(worker->subscribers, message->fd);
        break;
    case TO_WORKER_EVENTS:
        subscribers_add_for_events(worker->subscribers, message->fd);
        break;
    case TO_WORKER_RELOADED:
        report_reload(worker, (const struct ipc_reloaded *)message->body);
        break;
    case TO_WORKER_PING:
        runtime_send(&worker->runtime, TO_SUPERVISOR_PONG, (struct bytes){0});
        break;
    case TO_WORKER_STOP:
    default:
        if (worker->node != 0)
            node_drain_start(&worker->drain, &worker->io_loop, worker->listener, worker->threads);
        else
            ev_break(worker->runtime.loop, EVBREAK_ALL);
    }
}

static void on_message(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct worker *worker = watcher->data;
    struct channel_message message;
    enum channel_result result = channel_receive(watcher->fd, &message, false);
    if (result == CHANNEL_CLOSED) {
        runtime_fail(&worker->runtime, "the privileged process has ended");
    } else if (result == CHANNEL_MESSAGE) {
        dispatch(worker, &message, clock_now());
        io_loop_advance(&worker->io_loop, clock_now());
        portal_watch_review(worker->portals);
    }
}

/* Starting and stopping */

static struct server_options server_options_of(const struct worker *worker,
                                               const struct ipc_start *body)
{
    return (struct server_options){.layers = layers_of(worker->contexts.items),
                                   .keepalive = body->keepalive,
                                   .peer_timeout = body->peer_timeout,
                                   .note_rotation = note_rotation,
                                   .node = body->node,
                                   .threads = data_threads_of_first(worker->threads)};
}

static bool make_server(struct worker *worker, const struct ipc_start *body)
{
    struct server_options options = server_options_of(worker, body);
    worker->node = body->node;
    worker->server = server_new(&worker->io, &options);
    if (worker->server)
        worker->last_seen =
            last_seen_report_start(&worker->runtime, worker->server, worker->threads);
    return worker->last_seen != NULL;
}

static bool make_client(struct worker *worker, const struct ipc_start *body)
{
    struct client_options options = {.layers = layers_of(worker->contexts.items),
                                     .server = body->server,
                                     .learned = &body->learned,
                                     .keepalive = body->keepalive,
                                     .peer_timeout = body->peer_timeout,
                                     .rekey_interval = body->rekey_interval,
                                     .multipath = body->multipath,
                                     .full_tunnel = body->full_tunnel,
                                     .configure = configure,
                                     .refresh = refresh,
                                     .take_crl = take_crl,
                                     .learn = learn,
                                     .is_at = is_at,
                                     .dial = dial,
                                     .hang_up = hang_up};
    worker->accepted = body->accepted;
    worker->full_tunnel = body->full_tunnel;
    worker->client = client_new(&worker->io, &options);
    worker->quotas = quota_meter_new(
        &worker->runtime, (struct quota_meter_callbacks){notify, on_quotas_changed, worker});
    if (!worker->client || !worker->quotas)
        return false;
    worker->resolver = endpoint_resolver_new(&worker->runtime, worker->quotas, worker->io.random);
    worker->nat64 = nat64_resolver_new(&worker->runtime, worker->quotas, worker->io.random);
    worker->portals = worker->resolver ? portal_watch_new(&worker->runtime, worker->client,
                                                          worker->resolver, advance, worker)
                                       : NULL;
    return worker->nat64 && worker->portals;
}

static bool make_tunnel(struct worker *worker, const struct ipc_start *body)
{
    enum library outermost = dtls_context_library(worker->contexts.items[0]);
    worker->io = (struct tunnel_io){.context = worker,
                                    .outbox = &worker->io_loop.outbox,
                                    .drops = &worker->io_loop.drops,
                                    .random = entropy_source_of(outermost),
                                    .deliver = deliver,
                                    .notify = notify,
                                    .submit = submit,
                                    .room = room,
                                    .flush = flush};
    return body->role == ROLE_SERVER ? make_server(worker, body) : make_client(worker, body);
}

static bool start_tcp(struct worker *worker, const struct ipc_start *body, struct error *error)
{
    if (body->role == ROLE_SERVER)
        worker->listener = tcp_listener_new(&worker->io_loop, body->workers, error);
    else
        worker->dialler = tcp_dialler_new(&worker->io_loop, &body->tcp, worker->resolver, error);
    return worker->listener || worker->dialler;
}

static bool start(struct worker *worker, struct channel_message *message, struct error *error)
{
    struct ipc_start *body = (struct ipc_start *)message->body;
    struct runtime *runtime = &worker->runtime;
    runtime->verbose = body->verbose;
    if (body->quiet)
        log_only_warnings();
    body->tun.fd = message->fd;
    worker->profile = body->profile;
    health_start(&worker->health, body->role, &worker->contexts);
    memcpy(worker->interface, body->tun.name, sizeof worker->interface);
    if (!body->names_suites && fastest_gcm_choose(clock_now) && body->verbose)
        log_line("libgcrypt's AES-GCM is faster here than OpenSSL's; using it for busy keys");
    if (!privilege_drop(error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* only now, because a change of user clears it */

    doctor_hint_start(&worker->doctor_hint, runtime->loop, body->role == ROLE_SERVER);
    worker->subscribers = subscribers_new(runtime->loop, get_status, worker);
    event_log_start(&worker->event_log, runtime->loop, worker->subscribers,
                    body->role == ROLE_SERVER);
    worker->handshake_threads =
        handshake_threads_start(runtime->loop, MAX(body->workers, 1), finish_job, worker);
    if (!worker->subscribers || !worker->handshake_threads ||
        !io_loop_start(&worker->io_loop, runtime, &body->tun, body->udp_gso, body->udp_gro) ||
        !make_tunnel(worker, body))
        return fail(error, "cannot start the tunnel: %m");
    io_loop_set_tunnel(&worker->io_loop, worker->server, worker->client);
    if (body->uses_tcp && !start_tcp(worker, body, error))
        return false;
    worker->rotation = (struct rotation_relay){runtime, worker->resolver, worker->dialler,
                                               body->tcp, body->transports};
    if (worker->client)
        rotation_relay_use(&worker->rotation, &body->learned);
    struct server_options options = server_options_of(worker, body);
    return data_threads_start(worker->threads, body, &worker->io_loop, worker->listener,
                              &worker->io, &options, error) &&
           sandbox_enter(error);
}

/* This thread will hand TCP sockets to the data threads. libev leaves a socket in its epoll set
 * until the next event, and would then remove one that another thread may be closing. poll() keeps
 * no such set, and this thread watches few descriptors. Nothing uses the old loop yet. */
static bool prepare_threads(struct worker *worker, size_t count, int slots_fd, struct error *error)
{
    struct ev_loop *loop = process_new_loop(EVBACKEND_POLL);
    if (!loop)
        return fail(error, "cannot make an event loop: %m");
    ev_loop_destroy(worker->runtime.loop);
    worker->runtime.loop = loop;
    worker->threads = data_threads_new(count, slots_fd, error);
    return worker->threads != NULL;
}

/* One of the messages before TO_WORKER_START. */
static bool prepare(struct worker *worker, struct channel_message *message, struct error *error)
{
    switch (message->type) {
    case TO_WORKER_KEYLOG:
        worker->contexts.keylog_fd = message->fd;
        return true;
    case TO_WORKER_SIGNER:
        worker->contexts.signer_fd = message->fd;
        return true;
    case TO_WORKER_CID_SLOTS:
        return prepare_threads(worker, *(const size_t *)message->body, message->fd, error);
    case TO_WORKER_TUN_QUEUE:
        data_threads_add_tun_queue(worker->threads, message->fd);
        return true;
    default:
        return layer_contexts_add(&worker->contexts, message, error);
    }
}

static bool await_start(struct worker *worker, struct error *error)
{
    struct channel_message message;
    while (channel_receive(WORKER_CHANNEL_FD, &message, true) == CHANNEL_MESSAGE) {
        if (message.type == TO_WORKER_START)
            return start(worker, &message, error);
        if (!prepare(worker, &message, error))
            return false;
    }
    return fail_usage(error, WORKER_ARGUMENT " is only for the daemon's own use");
}

static void stop(struct worker *worker)
{
    hook_queue_stop(&worker->hook_queue);
    portal_watch_free(worker->portals);
    worker->portals = NULL;
    last_seen_report_stop(worker->last_seen);
    worker->last_seen = NULL;
    data_threads_join(worker->threads);
    /* The tunnel goes first and lets go of its jobs, so those that come back are only freed. */
    io_loop_set_tunnel(&worker->io_loop, NULL, NULL);
    server_free(worker->server);
    client_free(worker->client);
    worker->server = NULL;
    worker->client = NULL;
    handshake_threads_stop(worker->handshake_threads);
    data_threads_free(worker->threads);
    endpoint_resolver_stop(worker->resolver);
    nat64_resolver_free(worker->nat64);
    json_decref(worker->host);
    outbox_flush(&worker->io_loop.outbox);
    tcp_listener_free(worker->listener);
    tcp_dialler_free(worker->dialler);
    explicit_bzero(&worker->rotation, sizeof worker->rotation);
    io_loop_stop(&worker->io_loop);
    quota_meter_free(worker->quotas);
    client_table_unmap(&worker->clients);
    event_log_stop(&worker->event_log);
    subscribers_free(worker->subscribers);
    layer_contexts_free(&worker->contexts);
    ev_loop_destroy(worker->runtime.loop);
}

int worker_run(void)
{
    /* A terminal signals both processes, and the supervisor decides what happens. */
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "dtlsvpnd");
    close_from(WORKER_CHANNEL_FD + 1);

    struct error error = {EXIT_FAILURE, "out of memory"};
    struct worker *worker = calloc(1, sizeof *worker);
    struct ev_loop *loop = worker ? process_begin() : NULL;
    if (!loop) {
        free(worker);
        return error_report(&error);
    }
    struct runtime *runtime = &worker->runtime;
    runtime->loop = loop;
    worker->contexts =
        (struct layer_contexts){.runtime = runtime, .keylog_fd = -1, .signer_fd = -1};
    hook_queue_start(&worker->hook_queue, runtime);
    if (await_start(worker, &error)) {
        ev_io_init(&worker->channel, on_message, WORKER_CHANNEL_FD, EV_READ);
        worker->channel.data = worker;
        ev_io_start(runtime->loop, &worker->channel);
        io_loop_advance(&worker->io_loop, clock_now());
        ev_run(runtime->loop, 0);
    } else {
        runtime->exit_status = error_report(&error);
    }
    int status = runtime->exit_status;
    stop(worker);
    free(worker);
    return status;
}
