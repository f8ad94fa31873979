/* Keeps the statistics, and prints them in ping's manner or as JSON. */
#include "statistics.h"

#include "dtlsvpn/base/log.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

static struct address_text server_text(const struct statistics *statistics)
{
    return endpoint_text(&statistics->target->uplink.remote);
}

void statistics_heading(const struct statistics *statistics)
{
    const struct target *target = statistics->target;
    if (!statistics->options->json)
        printf("DTLS PING %s (%s) from %s\n", target->host, server_text(statistics).text,
               ip_text(&target->uplink.local).text);
}

static void print_handshake(const struct statistics *statistics, const struct session *session)
{
    printf("handshake in %.3f ms:", milliseconds(statistics->handshake));
    if (statistics->layer_count > 1)
        printf(" %zu layers\n", statistics->layer_count);
    for (size_t i = 0; i < statistics->layer_count; i++) {
        const char *group = statistics->layers[i].group;
        if (statistics->layer_count > 1)
            printf("  layer %zu:", i + 1);
        printf(" %s%s%s\n", statistics->layers[i].suite, group ? ", " : "", group ? group : "");
    }
    if (statistics->options->trust == TRUST_ANYONE)
        printf("the server's key, unchecked: %s\n", pin_text(&session->peer).text);
}

static void print_result(const struct statistics *statistics,
                         const struct ping_session_event *event)
{
    if (event->searching)
        printf("trying %u bytes: ", event->size);
    else
        printf("%u bytes to %s: seq=%" PRIu64 " ", event->size, server_text(statistics).text,
               event->sequence);
    if (event->kind == PING_ANSWERED)
        printf("time=%.3f ms\n", milliseconds(event->time));
    else
        puts("no answer");
}

static void add_sample(struct statistics *statistics, usec_t rtt)
{
    statistics->least = statistics->received++ == 0 ? rtt : earlier(statistics->least, rtt);
    statistics->most = later(statistics->most, rtt);
    statistics->sum_ms += milliseconds(rtt);
    statistics->sum_of_squares += milliseconds(rtt) * milliseconds(rtt);
}

static void note_layers(struct statistics *statistics, const struct stack *stack)
{
    statistics->layer_count = stack->depth;
    for (size_t i = 0; i < stack->depth; i++) {
        statistics->layers[i].suite = stack->sessions[i]->sending.suite->name;
        statistics->layers[i].group = stack->sessions[i]->group;
    }
}

void statistics_event(struct statistics *statistics, const struct ping_session_event *event,
                      usec_t now)
{
    const struct options *options = statistics->options;
    if (event->kind == PING_CONNECTED) {
        statistics->handshake = event->time;
        note_layers(statistics, event->stack);
        statistics->connected_at = now;
        if (!options->json)
            print_handshake(statistics, event->stack->sessions[0]);
    } else if (event->kind == PING_SENT) {
        statistics->sent += !event->searching;
    } else {
        if (event->kind == PING_ANSWERED && !event->searching)
            add_sample(statistics, event->time);
        if (!options->json && !options->quiet)
            print_result(statistics, event);
    }
}

void statistics_port_closed(struct statistics *statistics)
{
    if (statistics->layer_count > 0 && !statistics->port_closed && !statistics->options->quiet)
        log_line("ICMP says that the port is now closed at %s", server_text(statistics).text);
    statistics->port_closed = true;
}

void statistics_too_big(struct statistics *statistics, uint16_t mtu)
{
    if (mtu != statistics->hinted_mtu && !statistics->options->quiet)
        log_line("ICMP says that packets over %u bytes are too big", mtu);
    statistics->hinted_mtu = mtu;
}

/* With nothing sent, nothing got through. */
static double loss(const struct statistics *statistics)
{
    return statistics->sent > 0
               ? (double)(statistics->sent - statistics->received) / (double)statistics->sent
               : 1;
}

static double mean_ms(const struct statistics *statistics)
{
    return statistics->sum_ms / (double)statistics->received;
}

/* ping's mdev is the standard deviation. */
static double deviation_ms(const struct statistics *statistics)
{
    double mean = mean_ms(statistics);
    return sqrt(fmax(statistics->sum_of_squares / (double)statistics->received - mean * mean, 0));
}

static void print_text(const struct statistics *statistics, usec_t now)
{
    printf("\n--- %s DTLS ping statistics ---\n", statistics->target->host);
    printf("%" PRIu64 " heartbeats transmitted, %" PRIu64 " received, %g%% loss, time %.0f ms\n",
           statistics->sent, statistics->received, 100 * loss(statistics),
           milliseconds(now - statistics->connected_at));
    if (statistics->received > 0)
        printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", milliseconds(statistics->least),
               mean_ms(statistics), milliseconds(statistics->most), deviation_ms(statistics));
    if (statistics->outcome.mtu > 0)
        printf("path MTU %u bytes%s\n", statistics->outcome.mtu,
               statistics->outcome.mtu == statistics->target->uplink.mtu
                   ? ", that of the local link"
               : statistics->outcome.mtu == PATH_MTU_MAX ? " or more"
                                                         : "");
}

static json_t *rtt_of(const struct statistics *statistics)
{
    if (statistics->received == 0)
        return json_null();
    return json_pack("{sf sf sf sf}", "min", milliseconds(statistics->least), "avg",
                     mean_ms(statistics), "max", milliseconds(statistics->most), "mdev",
                     deviation_ms(statistics));
}

static json_t *layers_json(const struct statistics *statistics)
{
    json_t *array = json_array();
    for (size_t i = 0; i < statistics->layer_count; i++)
        json_array_append_new(array, json_pack("{ss ss?}", "suite", statistics->layers[i].suite,
                                               "group", statistics->layers[i].group));
    return array;
}

static void print_json(const struct statistics *statistics, const char *failure)
{
    uint16_t mtu = statistics->outcome.mtu;
    json_t *object = json_pack(
        "{ss sI sI sf so ss? so so ss*}", "server", server_text(statistics).text, "sent",
        (json_int_t)statistics->sent, "received", (json_int_t)statistics->received, "loss",
        loss(statistics), "handshake_ms",
        statistics->layer_count > 0 ? json_real(milliseconds(statistics->handshake)) : json_null(),
        "suite", statistics->layers[0].suite, "layers", layers_json(statistics), "rtt_ms",
        rtt_of(statistics), "error", failure);
    if (statistics->options->pmtu)
        json_object_set_new(object, "pmtu", mtu > 0 ? json_integer(mtu) : json_null());
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

void statistics_summary(const struct statistics *statistics, const char *failure, usec_t now)
{
    if (statistics->options->json)
        print_json(statistics, failure);
    else if (statistics->sent > 0)
        print_text(statistics, now);
}
