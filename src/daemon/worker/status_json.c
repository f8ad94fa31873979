/* Builds the JSON objects for the status, its peers and paths, and events. */
#include "status_json.h"

#include "dtlsvpn/host/io/clock.h"

#include <assert.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { PEERS_PER_PART = 64, DUMP_FLAGS = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13) };

/* An interface's name is any bytes, and JSON takes only UTF-8. */
static json_t *text_json(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char plain[1024] = "";
    for (size_t i = 0; text[i] != '\0' && i < sizeof plain - 1; i++)
        plain[i] = (char)((uint8_t)text[i] < 0x80 ? text[i] : '?');
    return json_string(plain);
}

static json_t *path_ends_json(const struct path_view *path)
{
    return json_pack(
        "{so ss ss ss}", "interface", path->link[0] ? text_json(path->link) : json_null(),
        "transport", transport_name(path->flow.transport), "local",
        endpoint_text(&path->flow.local).text, "remote", endpoint_text(&path->flow.remote).text);
}

static json_t *capacity_json(double bytes_per_second)
{
    double kbit = (double)(uint64_t)(bytes_per_second * 8 / 1e3 + 0.5);
    return bytes_per_second > 0 ? json_real(kbit / 1e3) : json_null();
}

static json_t *measurements_json(const struct path_view *path)
{
    const struct path_counts *counts = &path->counts;
    return json_pack("{so sf sI sI sI sI so so so}", "rtt_ms",
                     path->rtt > 0 ? json_real(milliseconds(path->rtt)) : json_null(), "loss",
                     (double)(int)(path->loss * 1e4 + 0.5) / 1e4, "rx_bytes",
                     (json_int_t)counts->bytes[PATH_INBOUND], "tx_bytes",
                     (json_int_t)counts->bytes[PATH_OUTBOUND], "retransmitted",
                     (json_int_t)counts->retransmitted, "copies", (json_int_t)counts->copies,
                     "capacity_mbit", capacity_json(path->capacity[PATH_OUTBOUND]),
                     "rx_capacity_mbit", capacity_json(path->capacity[PATH_INBOUND]), "queue_ms",
                     path->queue != NEVER ? json_real(milliseconds(path->queue)) : json_null());
}

static json_t *path_json(const struct path_view *path)
{
    json_t *object = path_ends_json(path);
    json_object_set_new(object, "state", json_string(path_state_name(path->state)));
    json_object_update_new(object, measurements_json(path));
    json_object_set_new(object, "mtu", path->mtu > 0 ? json_integer(path->mtu) : json_null());
    if (path->link[0]) {
        json_object_set_new(object, "metered", json_boolean(path->metered));
        json_object_set_new(object, "metered_reason",
                            json_pack("s?", metered_reason(path->metered)));
        json_object_set_new(object, "keepalive_ms",
                            path->keepalive > 0
                                ? json_integer((json_int_t)(path->keepalive / MILLISECOND))
                                : json_null());
    }
    return object;
}

/* Either path of a handover has been used. If it counts no bytes, it has gone with its figures. */
static json_t *handover_path_json(const struct path_view *path)
{
    bool gone = path->counts.bytes[PATH_OUTBOUND] + path->counts.bytes[PATH_INBOUND] == 0;
    json_t *object = path_ends_json(path), *measurements = measurements_json(path), *value;
    const char *name;
    json_object_foreach (measurements, name, value)
        json_object_set(object, name, gone ? json_null() : value);
    json_decref(measurements);
    return object;
}

static json_t *text_or_null_json(const char *text)
{
    return text[0] != '\0' ? text_json(text) : json_null();
}

static json_t *quota_json(const struct quota_view *quota)
{
    return json_pack("{ss sI ss? sI sb so so so so}", "link", quota->link, "limit_bytes",
                     (json_int_t)quota->limit_bytes, "period", quota->period, "used_bytes",
                     (json_int_t)quota->used_bytes, "spent", quota->spent, "resets_at",
                     quota->resets_at != 0 ? json_integer(quota->resets_at) : json_null(),
                     "problem", text_or_null_json(quota->problem), "remedy",
                     text_or_null_json(quota->remedy), "usage_file", text_json(quota->file));
}

static void add_quotas(const struct status_source *source, json_t *head)
{
    json_t *quotas = json_array();
    struct quota_view view;
    for (size_t i = 0; quota_meter_describe(source->quotas, i, &view); i++)
        json_array_append_new(quotas, quota_json(&view));
    json_object_set_new(head, "quotas", quotas);
}

static void add_nat64(const struct nat64_views *views, json_t *head)
{
    json_t *list = json_array();
    for (const struct nat64_view *view = views->items; view < views->items + views->count; view++) {
        bool found = view->prefix.ip.version != 0;
        struct address_text prefix = prefix_text(&view->prefix);
        const char *source = view->source == NAT64_FROM_DNS ? "dns" : "router";
        json_array_append_new(list, json_pack("{so ss? ss?}", "interface", text_json(view->link),
                                              "prefix", found ? prefix.text : NULL, "source",
                                              found ? source : NULL));
    }
    json_object_set_new(head, "nat64", list);
}

static void add_portals(const struct status_source *source, json_t *head)
{
    json_t *portals = json_array();
    struct portal_view view;
    for (size_t i = 0; portal_watch_describe(source->portals, i, &view); i++)
        json_array_append_new(portals,
                              json_pack("{so ss sb so}", "interface", text_json(view.link),
                                        "gateway", ip_text(&view.gateway).text, "server_is_up",
                                        view.server_is_up, "message", text_json(view.message)));
    json_object_set_new(head, "portals", portals);
}

struct peer_list {
    const struct status_source *source;
    json_t *array;
};

static json_t *time_json(int64_t seconds)
{
    return seconds > 0 ? json_integer(seconds) : json_null();
}

static json_t *node_json(uint8_t node)
{
    return node != 0 ? json_integer(node) : json_null();
}

static json_t *times_json(const struct status_source *source, const struct peer_view *view)
{
    bool connected = view->state == PEER_UP || view->state == PEER_STALLED;
    struct client_times stored = client_table_times(source->clients, view->name);
    struct last_seen seen =
        view->heard_at != 0
            ? (struct last_seen){0, clock_calendar_at(view->heard_at), view->certificate_expires}
            : stored.seen;
    return json_pack("{so so so* so*}", "connected_since",
                     time_json(connected ? clock_calendar_at(view->connected_at) : 0), "last_seen",
                     time_json(seen.time), "certificate_expires",
                     source->server ? time_json(seen.certificate_expires) : NULL, "expires",
                     source->server ? time_json(stored.expires) : NULL);
}

static void add_peer(void *context, const struct peer_view *view)
{
    const struct peer_list *peers = context;
    json_t *addresses = json_array();
    json_t *layers = json_array();
    json_t *paths = json_array();
    for (size_t i = 0; i < view->address_count; i++)
        json_array_append_new(addresses, json_string(ip_text(&view->addresses[i]).text));
    for (size_t i = 0; i < view->layer_count; i++)
        json_array_append_new(layers,
                              json_pack("{ss ss? ss}", "suite", view->layers[i].suite, "group",
                                        view->layers[i].group, "library", view->layers[i].library));
    for (size_t i = 0; i < view->path_count; i++)
        json_array_append_new(paths, path_json(&view->paths[i]));
    const struct peer_counts *counts = &view->counts;
    json_t *peer = json_pack(
        "{ss ss so* so sI sI sI sI sI so ss so}", "name", view->name, "state",
        peer_state_name(view->state), "problem", view->problem ? text_json(view->problem) : NULL,
        "addresses", addresses, "handshakes", (json_int_t)counts->handshakes, "handovers",
        (json_int_t)counts->handovers, "rx_bytes", (json_int_t)counts->rx_bytes, "tx_bytes",
        (json_int_t)counts->tx_bytes, "refused", (json_int_t)counts->refused, "layers", layers,
        "multipath", multipath_mode_name(view->multipath), "paths", paths);
    json_object_set_new(peer, "protocol",
                        view->protocol > 0 ? json_integer(view->protocol) : json_null());
    json_object_set_new(peer, "post_quantum",
                        json_pack("s?", post_quantum_name(view->post_quantum)));
    json_object_set_new(peer, "rate_mbit", capacity_json((double)view->rate));
    if (peers->source->server)
        json_object_set_new(peer, "worker", json_integer(MAX(view->thread, 1)));
    else
        json_object_set_new(peer, "node", node_json(view->node));
    json_object_update_new(peer, times_json(peers->source, view));
    json_array_append_new(peers->array, peer);
}

/* `other` is what else is known to be wrong, or NULL. */
static void describe_spent(const struct path_offers *offers, const char *other, char *text,
                           size_t size)
{
    if (offers->stranded)
        snprintf(text, size, "%s is spent, and there is no other link", offers->spent.text);
    else
        snprintf(text, size, "%s is spent, and no other link works%s%s", offers->spent.text,
                 other ? ": " : "", other ?: "");
}

/* The server counts as up only once this host has its tunnel addresses. */
static void add_server_peer(const struct status_source *source, json_t *peers)
{
    struct peer_view view;
    client_describe(source->client, &view);
    if (view.state != PEER_UP)
        view.problem = portal_watch_problem(source->portals) ?: view.problem;
    if (source->problem)
        view.problem = source->problem;
    char with_tcp[640], problem[768];
    if (view.tcp_problem) {
        snprintf(with_tcp, sizeof with_tcp, "%s%sover TCP: %s", view.problem ?: "",
                 view.problem ? "; " : "", view.tcp_problem);
        view.problem = with_tcp;
    }
    const char *spent = source->offers->spent.text;
    if (view.state != PEER_UP && spent[0] != '\0' &&
        !(view.problem && strstr(view.problem, spent))) {
        describe_spent(source->offers, view.problem, problem, sizeof problem);
        view.problem = problem;
    }
    if (view.state == PEER_UP && source->configuring && !source->configured)
        view.state = PEER_CONNECTING;
    add_peer(&(struct peer_list){source, peers}, &view);
}

/* A full tunnel that is up leaves nothing to block. */
static void add_kill_switch(const struct status_source *source, json_t *head)
{
    struct peer_view view;
    client_describe(source->client, &view);
    json_object_set_new(head, "kill_switch", json_string(kill_switch_name(source->kill_switch)));
    if (source->kill_switch != KILL_SWITCH_OFF &&
        !(source->full_tunnel && view.state == PEER_UP && source->configured))
        json_object_set_new(head, "blocked",
                            json_string("the kill switch blocks all traffic outside the tunnel; "
                                        "`dtlsvpn down` stops the daemon and lifts it"));
}

/* All that precedes the peers. JSON_EMBED leaves out the outer braces. */
static void add_rotation(const struct client *client, json_t *head)
{
    bool stored;
    const struct rotation_stage *next = &client_learned(client, &stored)->next;
    json_t *endpoints = json_array();
    for (size_t i = 0; i < next->location.count; i++) {
        const struct host_port *each = &next->location.endpoints[i];
        json_array_append_new(endpoints, json_string(host_port_text(each->host, each->port).text));
    }
    uint16_t port = next->location.tcp_port;
    json_object_set_new(head, "rotation",
                        json_pack("{sb so so sb}", "next_keys", rotation_has_keys(next),
                                  "next_endpoints", endpoints, "next_tcp_port",
                                  port != 0 ? json_integer(port) : json_null(), "stored", stored));
}

/* Without data threads, this thread is the only worker. */
static void add_workers(const struct status_source *source, struct worker_view *views, size_t count,
                        json_t *head)
{
    if (count == 0)
        views[count++] = (struct worker_view){server_tunnel_count(source->server),
                                              clock_cpu_time(pthread_self())};
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{sI sI sf}", "worker", (json_int_t)i + 1, "clients",
                                              (json_int_t)views[i].clients, "cpu_seconds",
                                              (double)views[i].cpu_time / SECOND));
    json_object_update_new(head, json_pack("{so so sb}", "workers", list, "node",
                                           node_json(source->node), "draining", source->draining));
}

static bool write_head(const struct status_source *source, FILE *out)
{
    struct drops counts = *source->drops;
    struct worker_view workers[WORKERS_MAX];
    size_t worker_count = data_threads_describe(source->threads, &counts, workers);
    counts.count[DROP_TUN_OVERFLOW] = source->tun_overflows;
    json_t *drops = json_object();
    for (enum drop reason = 0; reason < DROP_REASON_COUNT; reason++)
        json_object_set_new(drops, drop_name(reason),
                            json_integer((json_int_t)counts.count[reason]));
    json_t *head = json_pack("{ss so so so}", "role", source->server ? "server" : "client",
                             "profile", text_json(source->profile), "interface",
                             text_json(source->interface), "drops", drops);
    health_add_to_status(source->health, head);
    if (source->server) {
        add_workers(source, workers, worker_count, head);
    } else {
        add_kill_switch(source, head);
        json_object_set(head, "host", source->host);
        add_quotas(source, head);
        add_nat64(source->nat64, head);
        add_portals(source, head);
        add_rotation(source->client, head);
    }
    fputc('{', out);
    bool done = json_dumpf(head, out, DUMP_FLAGS | JSON_EMBED) == 0;
    fputs(", \"peers\": [", out);
    json_decref(head);
    return done;
}

static bool write_peers(const struct status_source *source, struct status_cursor *cursor,
                        usec_t now, FILE *out)
{
    json_t *peers = json_array();
    data_threads_hold(source->threads);
    if (source->server)
        server_describe(source->server, cursor->last_peer, PEERS_PER_PART, add_peer,
                        &(struct peer_list){source, peers}, now);
    else
        add_server_peer(source, peers);
    data_threads_release(source->threads);
    size_t count = json_array_size(peers);
    if (count > 0 && cursor->last_peer[0] != '\0')
        fputs(", ", out);
    bool done = json_dumpf(peers, out, DUMP_FLAGS | JSON_EMBED) == 0;
    cursor->ended = count < PEERS_PER_PART;
    if (cursor->ended)
        fputs("]}\n", out);
    else
        snprintf(cursor->last_peer, sizeof cursor->last_peer, "%s",
                 json_string_value(json_object_get(json_array_get(peers, count - 1), "name")));
    json_decref(peers);
    return done;
}

char *status_json_next_part(const struct status_source *source, struct status_cursor *cursor,
                            usec_t now)
{
    assert(!source->server != !source->client);
    assert(!cursor->ended);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    bool done = (cursor->last_peer[0] != '\0' || write_head(source, out)) &&
                write_peers(source, cursor, now, out) && !ferror(out);
    if (fclose(out) == 0 && done)
        return text;
    free(text);
    return NULL;
}

char *status_json_event(const struct event *event)
{
    json_t *object =
        json_pack("{sf ss ss? so*}", "time", clock_calendar(), "event", event_name(event->kind),
                  "peer", event->peer, "reason", event->reason ? text_json(event->reason) : NULL);
    if (event->kind == EVENT_HANDOVER) {
        json_object_set_new(object, "cause", json_string(cause_name(event->cause)));
        json_object_set_new(object, "from", handover_path_json(event->from));
        json_object_set_new(object, "to", handover_path_json(event->path));
        json_object_set_new(object, "detection_ms", json_real(milliseconds(event->detection)));
        json_object_set_new(object, "verification_ms",
                            json_real(milliseconds(event->verification)));
    } else if (event->path) {
        json_object_set_new(object, "path", path_json(event->path));
    } else if (event->quota) {
        json_object_set_new(object, "quota", quota_json(event->quota));
    } else if (event->kind == EVENT_HANDSHAKES_SUPPRESSED) {
        json_object_set_new(object, "count", json_integer((json_int_t)event->count));
    }
    if (event->kind == EVENT_CONNECTED)
        json_object_set_new(object, "post_quantum",
                            json_pack("s?", post_quantum_name(event->post_quantum)));
    if (event->node != 0)
        json_object_set_new(object, "node", json_integer(event->node));
    char *line = object ? json_dumps(object, DUMP_FLAGS) : NULL;
    json_decref(object);
    return line;
}
