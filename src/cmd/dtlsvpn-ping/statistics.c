/* Keeps the statistics, and prints them in ping's manner or as JSON. */
#include "statistics.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>

static struct address_text server_text(const struct statistics *stats)
{
    return endpoint_text(&stats->target->uplink.remote);
}

void statistics_heading(const struct statistics *stats)
{
    const struct target *target = stats->target;
    if (!stats->options->json)
        printf("DTLS PING %s (%s) from %s\n", target->host, server_text(stats).text,
               ip_text(&target->uplink.local).text);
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
    if (event->searching)
        printf("trying %u bytes: ", event->size);
    else
        printf("%u bytes to %s: seq=%" PRIu64 " ", event->size, server_text(stats).text,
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
        log_line("ICMP says that the port is now closed at %s", server_text(stats).text);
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

static double mean_ms(const struct statistics *stats)
{
    assert(stats->received > 0);
    return stats->sum_ms / (double)stats->received;
}

/* ping's mdev is the standard deviation. */
static double deviation_ms(const struct statistics *stats)
{
    double mean = mean_ms(stats);
    return sqrt(fmax(stats->sum_of_squares / (double)stats->received - mean * mean, 0));
}

static void print_text(const struct statistics *stats, usec_t now)
{
    printf("\n--- %s DTLS ping statistics ---\n", stats->target->host);
    printf("%" PRIu64 " heartbeats transmitted, %" PRIu64 " received, %g%% loss, time %.0f ms\n",
           stats->sent, stats->received, 100 * loss(stats),
           milliseconds(now - stats->connected_at));
    if (stats->received > 0)
        printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", milliseconds(stats->rtt_min),
               mean_ms(stats), milliseconds(stats->rtt_max), deviation_ms(stats));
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
    return json_pack("{sf sf sf sf}", "min", milliseconds(stats->rtt_min), "avg", mean_ms(stats),
                     "max", milliseconds(stats->rtt_max), "mdev", deviation_ms(stats));
}

static json_t *layers_json(const struct statistics *stats)
{
    json_t *array = json_array();
    for (size_t i = 0; i < stats->layer_count; i++)
        json_array_append_new(array, json_pack("{ss ss?}", "suite", stats->layers[i].suite, "group",
                                               stats->layers[i].group));
    return array;
}

static void print_json(const struct statistics *stats, const char *failure)
{
    uint16_t mtu = stats->outcome.mtu;
    json_t *object =
        json_pack("{ss sI sI sf so ss? so so ss*}", "server", server_text(stats).text, "sent",
                  (json_int_t)stats->sent, "received", (json_int_t)stats->received, "loss",
                  loss(stats), "handshake_ms",
                  stats->layer_count > 0 ? json_real(milliseconds(stats->handshake)) : json_null(),
                  "suite", stats->layers[0].suite, "layers", layers_json(stats), "rtt_ms",
                  rtt_of(stats), "error", failure);
    if (stats->options->pmtu)
        json_object_set_new(object, "pmtu", mtu > 0 ? json_integer(mtu) : json_null());
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

void statistics_summary(const struct statistics *stats, const char *failure, usec_t now)
{
    if (stats->options->json)
        print_json(stats, failure);
    else if (stats->sent > 0)
        print_text(stats, now);
}
