/* The callbacks of both ends, and the clock. */
#include "world.h"

#include "../link/prng.h"
#include "dtls/openssl/library.h"
#include "traffic.h"

#include <malloc.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

enum { CLIENT, SERVER, STRANGER, PARTY_COUNT };

struct world_layer world_modern_layer(size_t layer)
{
    static const struct world_layer modern[LAYERS_MAX] = {
        {SUITE_DEFAULT, "X25519"},
        {"DHE-RSA-CHACHA20-POLY1305", "ffdhe3072"},
        {"ECDHE-PSK-CAMELLIA256-SHA384", "X448"},
        {"ECDHE-ECDSA-ARIA256-GCM-SHA384", "brainpoolP384r1"}};
    struct error lack;
    if (layer == 1 && !suite_check_host(suite_named(modern[layer].suite), &lack))
        return (struct world_layer){"ECDHE-RSA-CHACHA20-POLY1305", "P-384"};
    return modern[layer];
}

/* RSA and DSA keys are as small as is allowed, to be made quickly. */
static bool make_identity(struct identity *identity, enum authentication authentication,
                          struct error *error)
{
    if (authentication == AUTHENTICATION_ECDSA)
        return identity_generate(identity, error);
    static EVP_PKEY *models[AUTHENTICATION_PSK];
    EVP_PKEY **model = &models[authentication];
    if (!*model && authentication == AUTHENTICATION_RSA)
        *model = EVP_RSA_gen(2048);
    if (!*model) {
        EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "DSA", NULL);
        ck_assert(EVP_PKEY_paramgen_init(maker) > 0 && EVP_PKEY_generate(maker, model) > 0);
        EVP_PKEY_CTX_free(maker);
    }
    return identity_generate_like(identity, *model, error);
}

/* Made once: keys take longer than a whole run. */
static const struct identity *identity_of(size_t party, size_t layer, const struct suite *suite)
{
    static struct identity identities[PARTY_COUNT][LAYERS_MAX][AUTHENTICATION_PSK + 1];
    struct identity *identity = &identities[party][layer][suite->authentication];
    struct error error;
    if (!identity->key && suite->authentication != AUTHENTICATION_PSK &&
        !make_identity(identity, suite->authentication, &error))
        ck_abort_msg("%s", error.message);
    return identity;
}

static const struct suite *suite_of(const struct world_options *options, size_t party, size_t layer)
{
    const char *name = party == CLIENT ? options->client_suites[layer] : NULL;
    return suite_named(name ?: options->suites[layer] ?: world_modern_layer(layer).suite);
}

/* Who `party` is to the other end. A stranger has another secret. */
static struct credentials pins_of(const struct world *world, size_t party)
{
    const struct world_options *options = &world->options;
    struct credentials credentials = {.secret.bytes = {options->has_secret}};
    for (size_t i = 0; i < options->layers; i++) {
        const X509 *certificate = identity_of(party, i, suite_of(options, party, i))->certificate;
        if (certificate && !pin_of_certificate(certificate, &credentials.pins[i]))
            abort();
        if (!certificate)
            credentials.pins[i].bytes[0] =
                party == SERVER && options->client_is_stranger && i + 1 == options->layers;
    }
    return credentials;
}

struct credentials world_server_pins(const struct world *world)
{
    return pins_of(world, SERVER);
}

struct layers world_client_layers(const struct world *world)
{
    return layers_of(world->contexts[CLIENT]);
}

SSL_CTX *world_libssl(const struct world *world, enum direction sending, size_t layer)
{
    return openssl_context(world->contexts[sending == UP ? CLIENT : SERVER][layer])->ssl;
}

uint64_t world_random(struct world *world, uint64_t bound)
{
    return prng_next(&world->random_state) % bound;
}

static usec_t server_clock(const struct world_options *options, usec_t at)
{
    int64_t drift = (int64_t)((double)(at - HOUR) * options->server_clock_ppm / 1e6);
    return at + (usec_t)(options->server_clock_offset + drift);
}

usec_t world_server_now(const struct world *world)
{
    return server_clock(&world->options, world->now);
}

/* The first instant, from now on, at which the server's clock shows at least `deadline`. */
static usec_t from_server_clock(const struct world *world, usec_t deadline)
{
    const struct world_options *options = &world->options;
    if (deadline == NEVER)
        return NEVER;
    usec_t now = world_server_now(world), wait = later(deadline, now) - now;
    usec_t estimate = (usec_t)((double)wait / (1 + options->server_clock_ppm / 1e6));
    usec_t at = world->now + later(estimate, 2) - 2; /* below it, however both were rounded */
    while (server_clock(options, at) < deadline)
        at++;
    return at;
}

static void fill_random(void *world, void *out, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = world_random(world, UINT64_MAX);
        memcpy((uint8_t *)out + done, &word, MIN(sizeof word, size - done));
    }
}

static void deliver(void *context, struct span packet)
{
    struct end *end = context;
    stream_receive(end->world, end == &end->world->server_end ? UP : DOWN, span_bytes(packet));
}

static void flush(void *context)
{
    (void)context;
}

static void notify(void *context, const struct event *event)
{
    struct end *end = context;
    end->events[event->kind]++;
    if (event->kind == EVENT_HANDOVER)
        end->last_cause = event->cause;
    if (event->reason)
        snprintf(end->last_reason, sizeof end->last_reason, "%s", event->reason);
    if (getenv("SIM_TRACE"))
        printf("%10.3f %s %s %s %s %s\n", milliseconds(end->world->now - HOUR),
               end == &end->world->server_end ? "server" : "client", event_name(event->kind),
               event->path ? endpoint_text(event->path->link[0] ? &event->path->flow.local
                                                                : &event->path->flow.remote)
                                 .text
                           : "",
               event->kind == EVENT_HANDOVER ? cause_name(event->cause) : "",
               event->reason ? event->reason : "");
}

static void submit(void *context, struct job *job)
{
    struct end *end = context;
    DL_APPEND(end->jobs, job);
}

static void configure(void *context, struct settings *settings)
{
    struct world *world = ((struct end *)context)->world;
    world->settings = *settings;
    world->configurations++;
}

static void refresh(void *context)
{
    struct world *world = ((struct end *)context)->world;
    world->wants_fresh_sockets = true;
    world->refreshes++;
}

static void init_end(struct world *world, struct end *end, outbox_sink *sink)
{
    end->world = world;
    end->outbox.sink = sink;
    end->outbox.context = end;
    end->io = (struct tunnel_io){end,   &end->outbox, &end->drops, {fill_random, world}, deliver,
                                 flush, notify,       submit,      tcp_path_room};
}

static bool has_job_done(struct end *end)
{
    const struct world *world = end->world;
    if (end->jobs && end->job_done_at == 0)
        end->job_done_at =
            world->now + (end == &world->server_end ? world->options.server_job_time : 0);
    return end->jobs && end->job_done_at <= world->now;
}

void world_settle(struct end *end)
{
    struct world *world = end->world;
    bool is_server = end == &world->server_end;
    do {
        while (has_job_done(end)) {
            struct job *job = end->jobs;
            DL_DELETE(end->jobs, job);
            end->job_done_at = 0;
            job_run(job);
            if (is_server)
                server_finish_job(world->server, job, world_server_now(world));
            else
                client_finish_job(job, world->now);
        }
        if (!is_server)
            end->deadline = client_advance(world->client, world->now);
        else if (world->server)
            end->deadline =
                from_server_clock(world, server_advance(world->server, world_server_now(world)));
        else
            end->deadline = NEVER;
    } while (has_job_done(end));
    if (end->jobs)
        end->deadline = earlier(end->deadline, end->job_done_at);
    if (end->deadline <= world->now)
        ck_abort_msg("seed %ju: the %s would spin", (uintmax_t)world->options.seed,
                     is_server ? "server" : "client");
    outbox_flush(&end->outbox);
}

void world_register(struct world *world, bool client, struct prefixes routes)
{
    const struct prefix own = {{{10, 77, 0, 1}, 4}, 16};
    const struct prefix address = {{{10, 77, 0, 2}, 4}, 16};
    struct client_record client_record = {.name = "client",
                                          .credentials = pins_of(world, CLIENT),
                                          .addresses = {&address, 1},
                                          .rate = world->options.rate};
    struct client_table all = {.mtu = world->options.mtu ?: TUNNEL_MTU_MAX,
                               .addresses = {&own, 1},
                               .routes = routes,
                               .clients = &client_record,
                               .client_count = client ? 1 : 0};
    struct registry *prepared = server_prepare_clients(world->server, &all);
    if (!prepared)
        abort();
    server_set_clients(world->server, &all, prepared);
    world_settle(&world->server_end);
}

void world_start_server(struct world *world)
{
    usec_t keepalive = world->options.server_keepalive;
    struct server_options options = {.layers = layers_of(world->contexts[SERVER]),
                                     .keepalive = keepalive,
                                     .node = world->options.node,
                                     .peer_timeout = world->options.peer_timeout
                                                         ?: later(2 * MINUTE, 4 * keepalive)};
    world->server = server_new(&world->server_end.io, &options);
    world_register(world, true, (struct prefixes){0});
}

static void silence(struct end *end)
{
    end->outbox.batch_count = end->outbox.used = 0;
    end->outbox.joinable = false;
    end->deadline = NEVER;
    for (struct job *next; end->jobs; end->jobs = next) {
        next = end->jobs->next;
        job_discard(end->jobs);
    }
    end->job_done_at = 0;
}

void world_kill_server(struct world *world)
{
    server_free(world->server);
    world->server = NULL;
    silence(&world->server_end);
}

void world_kill_and_start_client(struct world *world)
{
    client_free(world->client);
    silence(&world->client_end);
    tcp_paths_clear(world);
    struct client_options options = {.layers = layers_of(world->contexts[CLIENT]),
                                     .server = pins_of(world, SERVER),
                                     .keepalive = world->options.keepalive,
                                     .peer_timeout =
                                         world->options.peer_timeout
                                             ?: later(2 * MINUTE, 4 * world->options.keepalive),
                                     .rekey_interval = world->options.rekey_interval,
                                     .multipath = world->options.multipath,
                                     .configure = configure,
                                     .refresh = refresh,
                                     .dial = tcp_path_dial,
                                     .hang_up = tcp_path_hang_up};
    world->client = client_new(&world->client_end.io, &options);
    world->client_end.deadline = world->now;
    world->paths_changed = true;
}

static void log_key(void *context, const char *line)
{
    const struct world *world = context;
    if (world->keylog)
        fprintf(world->keylog, "%s\n", line);
}

bool key_log_read(const char *line, const char *label, struct key_source *source)
{
    char found[32], random[65], secret[97];
    return sscanf(line, "%31s %64s %96s", found, random, secret) == 3 &&
           strcmp(found, label) == 0 &&
           OPENSSL_hexstr2buf_ex(source->client_random, sizeof source->client_random, NULL, random,
                                 0) &&
           OPENSSL_hexstr2buf_ex(source->master_secret, sizeof source->master_secret, NULL, secret,
                                 0);
}

static struct dtls_context *make_context(struct world *world, size_t party, size_t index)
{
    const struct world_options *options = &world->options;
    bool server = party == SERVER;
    bool false_key = index + 1 == (server ? options->layers : options->client_layers) &&
                     (server ? options->server_is_impostor : options->client_is_stranger);
    const struct suite *suite = suite_of(options, party, index);
    struct layer layer = {.identity = *identity_of(false_key ? STRANGER : party, index, suite)};
    if (options->layers > 1 || index > 0 || options->suites[0] || options->client_suites[0]) {
        struct world_layer modern = world_modern_layer(index);
        layer.suite = suite;
        layer.group = suite == suite_named(modern.suite) ? group_named(modern.group)
                                                         : group_default(suite->exchange);
    }
    if (options->groups[index])
        layer.group = group_named(options->groups[index]);
    if (!server && options->client_groups[index])
        layer.group = group_named(options->client_groups[index]);
    struct dtls_options dtls = {.server = server,
                                .layer = &layer,
                                .prefer_chacha20 = server ? options->server_prefers_chacha20
                                                          : options->client_prefers_chacha20,
                                .keylog = server ? NULL : log_key,
                                .keylog_context = world};
    if (!server && index == 0 && options->plain_handshake) {
        dtls.trust = TRUST_FINGERPRINT;
        dtls.host = "192.0.2.1";
    }
    struct error error;
    struct dtls_context *context = dtls_context_new(&dtls, &error);
    if (!context)
        ck_abort_msg("%s", error.message);
    return context;
}

struct world *world_new(struct world_options options)
{
    options.layers = MAX(options.layers, (size_t)1);
    options.client_layers = options.client_layers ?: options.layers;
    options.keepalive = options.keepalive ?: 25 * SECOND;
    options.server_keepalive = options.server_keepalive ?: options.keepalive;
    options.rekey_interval = options.rekey_interval ?: HOUR;
    struct world *world = calloc(1, sizeof *world);
    if (!world)
        abort();
    world->options = options;
    world->now = HOUR;
    world->random_state = options.seed;
    static const usec_t delays[LINK_COUNT] = {MILLISECOND, 10 * MILLISECOND, 50 * MILLISECOND};
    for (unsigned i = 0; i < LINK_COUNT; i++)
        world->links[i] = (struct link){.present = i == CABLE,
                                        .carrier = true,
                                        .metered = i == CELL,
                                        .rank = i,
                                        .version = 4,
                                        .link_mtu = 1500,
                                        .delay = delays[i],
                                        .directions = {{.mtu = SIZE_MAX}, {.mtu = SIZE_MAX}},
                                        .nat_timeout = 30 * SECOND,
                                        .socket = ++world->last_number};
    for (size_t i = 0; i < options.client_layers; i++)
        world->contexts[CLIENT][i] = make_context(world, CLIENT, i);
    for (size_t i = 0; i < options.layers; i++)
        world->contexts[SERVER][i] = make_context(world, SERVER, i);
    init_end(world, &world->client_end, network_send_up);
    init_end(world, &world->server_end, network_send_down);
    world_start_server(world);
    world_kill_and_start_client(world);
    return world;
}

struct world *world_with_three_links(struct world_options options)
{
    struct world *world = world_new(options);
    world->links[WIFI].present = world->links[CELL].present = true;
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    return world;
}

void world_free(struct world *world)
{
    world_kill_server(world);
    client_free(world->client);
    network_clear(world);
    tcp_paths_clear(world);
    traffic_free_all(world);
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        dtls_context_free(world->contexts[CLIENT][i]);
        dtls_context_free(world->contexts[SERVER][i]);
    }
    free(world);
}

static usec_t stream_deadline(const struct stream *stream)
{
    return stream->interval > 0 ? stream->next_at : NEVER;
}

/* Does one thing that is due. False if there is none. */
static bool step(struct world *world)
{
    if (world->wants_fresh_sockets || world->paths_changed) {
        for (size_t i = 0; i < LINK_COUNT && world->wants_fresh_sockets; i++) {
            world->links[i].socket = ++world->last_number;
            world_rebind(world, i);
        }
        world->wants_fresh_sockets = world->paths_changed = false;
        world_update_paths(world);
    } else if (network_deliver(world) || tcp_paths_step(world)) {
        return true;
    } else if (world->client_end.deadline <= world->now) {
        world_settle(&world->client_end);
    } else if (world->server_end.deadline <= world->now) {
        world_settle(&world->server_end);
    } else if (stream_deadline(&world->streams[UP]) <= world->now) {
        stream_tick(world, UP);
    } else if (stream_deadline(&world->streams[DOWN]) <= world->now) {
        stream_tick(world, DOWN);
    } else {
        return traffic_step(world);
    }
    return true;
}

void world_run(struct world *world, usec_t duration)
{
    for (usec_t end = world->now + duration;;) {
        while (step(world))
            continue;
        if (world->now == end)
            return;
        usec_t next = earlier(world->client_end.deadline, world->server_end.deadline);
        next = earlier(next, timer_heap_deadline(&world->in_flight));
        next = earlier(next, traffic_deadline(world));
        next = earlier(next, tcp_paths_deadline(world));
        next = earlier(next, stream_deadline(&world->streams[UP]));
        world->now = earlier(earlier(next, stream_deadline(&world->streams[DOWN])), end);
    }
}

bool world_await_up(struct world *world, usec_t most)
{
    const usec_t tick = 10 * MILLISECOND;
    for (usec_t waited = 0; world_client_view(world).state != PEER_UP; waited += tick) {
        if (waited >= most)
            return false;
        world_run(world, tick);
    }
    return true;
}

struct peer_view world_client_view(const struct world *world)
{
    struct peer_view view;
    client_describe(world->client, &view);
    return view;
}

static void keep_view(void *kept, const struct peer_view *view)
{
    *(struct peer_view *)kept = *view;
}

struct peer_view world_server_view(const struct world *world)
{
    struct peer_view view = {.state = PEER_DOWN};
    server_describe(world->server, "", 1, keep_view, &view, world_server_now(world));
    return view;
}

size_t world_active_link(const struct world *world)
{
    struct peer_view view = world_client_view(world);
    for (size_t i = 0; i < view.path_count; i++)
        if (view.paths[i].state == PATH_ACTIVE)
            return (size_t)(view.paths[i].link[0] - '0');
    return LINK_COUNT;
}

struct path_view active_path(struct peer_view view)
{
    size_t i = 0;
    while (i < view.path_count && view.paths[i].state != PATH_ACTIVE)
        i++;
    ck_assert_msg(i < view.path_count, "no path is active");
    return view.paths[i];
}

/* A sanitizer has an allocator of its own. */
size_t sanitizer_heap(void) __asm__("__sanitizer_get_current_allocated_bytes")
    __attribute__((weak));

size_t heap_in_use(void)
{
    if (sanitizer_heap)
        return sanitizer_heap();
#ifdef __GLIBC__
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0; /* musl keeps no count */
#endif
}

/* glibc counts what it has in its thread's cache as in use. */
size_t heap_margin(void)
{
    return sanitizer_heap ? 8 * 1024 : 256 * 1024;
}
