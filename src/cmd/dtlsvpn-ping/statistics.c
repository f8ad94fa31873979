/* Keeps the statistics, and prints them in ping's manner or as JSON. */
#include "tally.h"

#include "dtlsvpn/base/log.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>

static struct address_text server_text(const struct tally *tally)
{
    return endpoint_text(&tally->target->uplink.remote);
}

void tally_heading(const struct tally *tally)
{
    const struct target *target = tally->target;
    if (!tally->options->json)
        printf("DTLS PING %s (%s) from %s\n", target->host, server_text(tally).text,
               ip_text(&target->uplink.local).text);
}

static void print_handshake(const struct tally *tally, const struct session *session)
{
    printf("handshake in %.3f ms:", milliseconds(tally->handshake));
    if (tally->layer_count > 1)
        printf(" %zu layers\n", tally->layer_count);
    for (size_t i = 0; i < tally->layer_count; i++) {
        const char *group = tally->layers[i].group;
        if (tally->layer_count > 1)
            printf("  layer %zu:", i + 1);
        printf(" %s%s%s\n", tally->layers[i].suite, group ? ", " : "", group ? group : "");
    }
    if (tally->options->trust == TRUST_ANYONE)
        printf("the server's key, unchecked: %s\n", pin_text(&session->peer).text);
}

static void print_result(const struct tally *tally, const struct probe_event *event)
{
    if (event->searching)
        printf("trying %u bytes: ", event->size);
    else
        printf("%u bytes to %s: seq=%" PRIu64 " ", event->size, server_text(tally).text,
               event->sequence);
    if (event->kind == PROBE_ANSWERED)
        printf("time=%.3f ms\n", milliseconds(event->time));
    else
        puts("no answer");
}

static void add_sample(struct tally *tally, usec_t rtt)
{
    tally->least = tally->received++ == 0 ? rtt : earlier(tally->least, rtt);
    tally->most = later(tally->most, rtt);
    tally->sum_ms += milliseconds(rtt);
    tally->sum_of_squares += milliseconds(rtt) * milliseconds(rtt);
}

static void note_layers(struct tally *tally, const struct stack *stack)
{
    tally->layer_count = stack->depth;
    for (size_t i = 0; i < stack->depth; i++) {
        tally->layers[i].suite = stack->sessions[i]->sending.suite->name;
        tally->layers[i].group = stack->sessions[i]->group;
    }
}

void tally_event(struct tally *tally, const struct probe_event *event, usec_t now)
{
    const struct options *options = tally->options;
    if (event->kind == PROBE_CONNECTED) {
        tally->handshake = event->time;
        note_layers(tally, event->stack);
        tally->connected_at = now;
        if (!options->json)
            print_handshake(tally, event->stack->sessions[0]);
    } else if (event->kind == PROBE_SENT) {
        tally->sent += !event->searching;
    } else {
        if (event->kind == PROBE_ANSWERED && !event->searching)
            add_sample(tally, event->time);
        if (!options->json && !options->quiet)
            print_result(tally, event);
    }
}

void tally_port_closed(struct tally *tally)
{
    if (tally->layer_count > 0 && !tally->port_closed && !tally->options->quiet)
        log_line("ICMP says that the port is now closed at %s", server_text(tally).text);
    tally->port_closed = true;
}

void tally_too_big(struct tally *tally, uint16_t mtu)
{
    if (mtu != tally->hinted_mtu && !tally->options->quiet)
        log_line("ICMP says that packets over %u bytes are too big", mtu);
    tally->hinted_mtu = mtu;
}

/* With nothing sent, nothing got through. */
static double loss(const struct tally *tally)
{
    return tally->sent > 0 ? (double)(tally->sent - tally->received) / (double)tally->sent : 1;
}

static double mean_ms(const struct tally *tally)
{
    return tally->sum_ms / (double)tally->received;
}

/* ping's mdev is the standard deviation. */
static double deviation_ms(const struct tally *tally)
{
    double mean = mean_ms(tally);
    return sqrt(fmax(tally->sum_of_squares / (double)tally->received - mean * mean, 0));
}

static void print_text(const struct tally *tally, usec_t now)
{
    printf("\n--- %s DTLS ping statistics ---\n", tally->target->host);
    printf("%" PRIu64 " heartbeats transmitted, %" PRIu64 " received, %g%% loss, time %.0f ms\n",
           tally->sent, tally->received, 100 * loss(tally),
           milliseconds(now - tally->connected_at));
    if (tally->received > 0)
        printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", milliseconds(tally->least),
               mean_ms(tally), milliseconds(tally->most), deviation_ms(tally));
    if (tally->outcome.mtu > 0)
        printf("path MTU %u bytes%s\n", tally->outcome.mtu,
               tally->outcome.mtu == tally->target->uplink.mtu ? ", that of the local link"
               : tally->outcome.mtu == PATH_MTU_MAX            ? " or more"
                                                               : "");
}

static json_t *rtt_of(const struct tally *tally)
{
    if (tally->received == 0)
        return json_null();
    return json_pack("{sf sf sf sf}", "min", milliseconds(tally->least), "avg", mean_ms(tally),
                     "max", milliseconds(tally->most), "mdev", deviation_ms(tally));
}

static json_t *layers_json(const struct tally *tally)
{
    json_t *array = json_array();
    for (size_t i = 0; i < tally->layer_count; i++)
        json_array_append_new(array, json_pack("{ss ss?}", "suite", tally->layers[i].suite, "group",
                                               tally->layers[i].group));
    return array;
}

static void print_json(const struct tally *tally, const char *failure)
{
    uint16_t mtu = tally->outcome.mtu;
    json_t *object =
        json_pack("{ss sI sI sf so ss? so so ss*}", "server", server_text(tally).text, "sent",
                  (json_int_t)tally->sent, "received", (json_int_t)tally->received, "loss",
                  loss(tally), "handshake_ms",
                  tally->layer_count > 0 ? json_real(milliseconds(tally->handshake)) : json_null(),
                  "suite", tally->layers[0].suite, "layers", layers_json(tally), "rtt_ms",
                  rtt_of(tally), "error", failure);
    if (tally->options->pmtu)
        json_object_set_new(object, "pmtu", mtu > 0 ? json_integer(mtu) : json_null());
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

void tally_summary(const struct tally *tally, const char *failure, usec_t now)
{
    if (tally->options->json)
        print_json(tally, failure);
    else if (tally->sent > 0)
        print_text(tally, now);
}
