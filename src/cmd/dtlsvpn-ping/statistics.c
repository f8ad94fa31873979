/* Keeps the statistics, and prints them in ping's manner or as JSON. */
#include "statistics.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

void statistics_heading(const struct statistics *stats)
{
    const struct target *target = stats->target;
    if (stats->options->json)
        return;
    printf("DTLS PING %s (%s) from %s%s", target->server->name, target_server_text(target).text,
           ip_text(&target->uplink.local).text, target->tcp ? " over TCP" : "");
    if (target_has_proxy(target))
        printf(", through the proxy %s", endpoint_text(&target->uplink.remote).text);
    putchar('\n');
}

static void print_handshake(const struct statistics *stats, const struct session *session)
{
    printf("handshake in %.3f ms:", milliseconds(stats->handshake));
    if (stats->layer_count > 1)
        printf(" %zu layers\n", stats->layer_count);
    for (size_t i = 0; i < stats->layer_count; i++) {
        const char *group = stats->layers[i].group;
        if (stats->layer_count > 1)
            printf("  layer %zu:", i + 1);
        printf(" %s%s%s\n", stats->layers[i].suite, group ? ", " : "", group ? group : "");
    }
    if (stats->options->trust == TRUST_ANYONE)
        printf("the server's key, unchecked: %s\n", pin_text(&session->peer).text);
}

static void print_result(const struct statistics *stats, const struct ping_session_event *event)
{
    const struct target *target = stats->target;
    /* In a stream, a heartbeat has no IP packet of its own. */
    size_t size =
        event->size - (target->tcp ? udp_header_size(target->uplink.remote.ip.version) : 0);
    if (event->searching)
        printf("trying %zu bytes: ", size);
    else
        printf("%zu bytes to %s: seq=%" PRIu64 " ", size, target_text(target).text,
               event->sequence);
    if (event->kind == PING_ANSWERED)
        printf("time=%.3f ms\n", milliseconds(event->time));
    else
        puts("no answer");
}

static void add_sample(struct statistics *stats, usec_t rtt)
{
    stats->rtt_min = stats->received++ == 0 ? rtt : earlier(stats->rtt_min, rtt);
    stats->rtt_max = later(stats->rtt_max, rtt);
    stats->sum_ms += milliseconds(rtt);
    stats->sum_of_squares += milliseconds(rtt) * milliseconds(rtt);
}

static void record_layers(struct statistics *stats, const struct stack *stack)
{
    stats->layer_count = stack->depth;
    stats->protocol = stack_features(stack).tunnel_version;
    for (size_t i = 0; i < stack->depth; i++) {
        stats->layers[i].suite = stack->sessions[i]->sending.suite->name;
        stats->layers[i].group = stack->sessions[i]->group;
    }
}

void statistics_event(struct statistics *stats, const struct ping_session_event *event, usec_t now)
{
    const struct options *options = stats->options;
    if (event->kind == PING_CONNECTED) {
        stats->handshake = event->time;
        record_layers(stats, event->stack);
        stats->connected_at = now;
        if (!options->json)
            print_handshake(stats, event->stack->sessions[0]);
        if (stats->notice)
            log_line("%s", stats->notice);
    } else if (event->kind == PING_SENT) {
        stats->sent += !event->searching;
    } else {
        if (event->kind == PING_ANSWERED && !event->searching)
            add_sample(stats, event->time);
        if (!options->json && !options->quiet)
            print_result(stats, event);
    }
}

void statistics_port_closed(struct statistics *stats)
{
    if (stats->layer_count > 0 && !stats->port_closed && !stats->options->quiet)
        log_line("ICMP says that the port is now closed at %s", target_text(stats->target).text);
    stats->port_closed = true;
}

void statistics_too_big(struct statistics *stats, uint16_t mtu)
{
    if (mtu != stats->hinted_mtu && !stats->options->quiet)
        log_line("ICMP says that packets over %u bytes are too big", mtu);
    stats->hinted_mtu = mtu;
}

/* With nothing sent, nothing got through. */
static double loss(const struct statistics *stats)
{
    return stats->sent > 0 ? (double)(stats->sent - stats->received) / (double)stats->sent : 1;
}

double statistics_mean_ms(const struct statistics *stats)
{
    assert(stats->received > 0);
    return stats->sum_ms / (double)stats->received;
}

/* ping's mdev is the standard deviation. */
static double deviation_ms(const struct statistics *stats)
{
    double mean = statistics_mean_ms(stats);
    return sqrt(fmax(stats->sum_of_squares / (double)stats->received - mean * mean, 0));
}

void statistics_summary(const struct statistics *stats, usec_t now)
{
    if (stats->options->json || stats->sent == 0)
        return;
    printf("\n--- %s DTLS ping statistics%s ---\n", stats->target->server->name,
           stats->target->tcp ? ", over TCP" : "");
    printf("%" PRIu64 " heartbeats transmitted, %" PRIu64 " received, %g%% loss, time %.0f ms\n",
           stats->sent, stats->received, 100 * loss(stats),
           milliseconds(now - stats->connected_at));
    if (stats->received > 0)
        printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", milliseconds(stats->rtt_min),
               statistics_mean_ms(stats), milliseconds(stats->rtt_max), deviation_ms(stats));
    if (stats->outcome.mtu > 0)
        printf("path MTU %u bytes%s\n", stats->outcome.mtu,
               stats->outcome.mtu == stats->target->uplink.mtu ? ", that of the local link"
               : stats->outcome.mtu == PATH_MTU_MAX            ? " or more"
                                                               : "");
}

static json_t *rtt_of(const struct statistics *stats)
{
    if (stats->received == 0)
        return json_null();
    return json_pack("{sf sf sf sf}", "min", milliseconds(stats->rtt_min), "avg",
                     statistics_mean_ms(stats), "max", milliseconds(stats->rtt_max), "mdev",
                     deviation_ms(stats));
}

static json_t *layers_json(const struct statistics *stats)
{
    json_t *array = json_array();
    for (size_t i = 0; i < stats->layer_count; i++)
        json_array_append_new(array, json_pack("{ss ss?}", "suite", stats->layers[i].suite, "group",
                                               stats->layers[i].group));
    return array;
}

json_t *statistics_json(const struct statistics *stats, const char *failure)
{
    const struct target *target = stats->target;
    struct address_text remote = endpoint_text(&target->uplink.remote);
    uint16_t mtu = stats->outcome.mtu;
    json_t *object = json_pack(
        "{ss ss ss* sI sI sf so ss? so so ss*}", "server", target_server_text(target).text,
        "transport", transport_name(target->tcp ? TRANSPORT_TCP : TRANSPORT_UDP), "proxy",
        target_has_proxy(target) ? remote.text : NULL, "sent", (json_int_t)stats->sent, "received",
        (json_int_t)stats->received, "loss", loss(stats), "handshake_ms",
        stats->layer_count > 0 ? json_real(milliseconds(stats->handshake)) : json_null(), "suite",
        stats->layers[0].suite, "layers", layers_json(stats), "rtt_ms", rtt_of(stats), "error",
        failure);
    if (stats->options->pmtu)
        json_object_set_new(object, "pmtu", mtu > 0 ? json_integer(mtu) : json_null());
    return object;
}
