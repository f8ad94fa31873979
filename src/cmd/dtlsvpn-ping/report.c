/* Weighs the transports' results against each other, and prints the conclusion. */
#include "report.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

bool found_no_server(const struct statistics *stats)
{
    enum ping_session_state state = stats->outcome.state;
    return state == PING_NO_ANSWER || state == PING_PORT_CLOSED || state == PING_NOT_DTLS;
}

bool attempt_reached_server(const struct attempt *attempt)
{
    const struct statistics *stats = &attempt->stats;
    return stats->layer_count > 0 || stats->outcome.state == PING_HANDSHAKE_FAILED;
}

/* What is left to suspect, once the server is known to run. */
static const char *remedy_for(const struct statistics *stats)
{
    bool stalled = stats->outcome.state == PING_HANDSHAKE_STALLED;
    if (!stats->target->tcp)
        return stalled ? "the server answers over TCP, so the path may lose large UDP packets"
                       : "the server answers over TCP, so this network or a firewall on the way "
                         "blocks UDP to that port, unless its number is wrong";
    if (stats->stream.reached != TCP_STREAM_CONNECTING)
        return NULL;
    return "the server answers over UDP, so it has another 'tcp-port' or none, or a firewall "
           "blocks TCP to that port";
}

const char *attempt_diagnose(const struct attempt *attempt, bool other_answers, struct error *error)
{
    if (attempt->targets.count > 0)
        return diagnose(&attempt->stats, other_answers ? remedy_for(&attempt->stats) : NULL, error);
    *error = attempt->unsent;
    return "not_sent";
}

struct result {
    const struct attempt *attempt; /* NULL if it was not made */
    const char *failure;
    struct error error;
};

static bool works(const struct result *result)
{
    return result->attempt && result->attempt->stats.received > 0;
}

/* The result that stands for the whole run: UDP's, unless TCP has come further. */
static const struct result *choose(const struct result *udp, const struct result *tcp,
                                   const struct options *options)
{
    if (!udp->attempt || !tcp->attempt)
        return udp->attempt ? udp : tcp;
    if (options_need_udp(options) || works(udp))
        return udp;
    bool further =
        works(tcp) ||
        (attempt_reached_server(tcp->attempt) && !attempt_reached_server(udp->attempt)) ||
        (tcp->attempt->targets.count > 0 && udp->attempt->targets.count == 0);
    return further ? tcp : udp;
}

static json_t *transport_json(const struct result *result)
{
    const struct attempt *attempt = result->attempt;
    json_t *object = attempt->targets.count > 0 ? statistics_json(&attempt->stats, result->failure)
                                                : json_pack("{ss}", "error", result->failure);
    json_object_set_new(object, "works", json_boolean(works(result)));
    if (result->failure) /* a name that is not UTF-8 leaves it to standard error */
        json_object_set_new(object, "message", json_string(result->error.message) ?: json_null());
    return object;
}

static void print_json(const struct result results[TRANSPORT_COUNT], const struct result *chosen)
{
    json_t *transports = json_object();
    for (enum transport each = 0; each < TRANSPORT_COUNT; each++)
        if (results[each].attempt)
            json_object_set_new(transports, transport_name(each), transport_json(&results[each]));
    json_t *object = statistics_json(&chosen->attempt->stats, chosen->failure);
    json_object_set_new(object, "transports", transports);
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(object);
}

static void print_verdict(const char *label, const struct result *result)
{
    if (works(result))
        printf("%s works, rtt %.3f ms\n", label, statistics_mean_ms(&result->attempt->stats));
    else if (result->attempt)
        printf("%s does not work: %s\n", label, result->failure);
}

/* Not UDP's if TCP's handshake has already logged it, and one message only once. */
static void log_failures(const struct result *udp, const struct result *tcp)
{
    bool noticed =
        tcp->attempt && tcp->attempt->stats.notice && tcp->attempt->stats.layer_count > 0;
    if (udp->failure && !noticed)
        log_line("%s", udp->error.message);
    if (tcp->failure && !(udp->failure && strcmp(udp->error.message, tcp->error.message) == 0))
        log_line("%s", tcp->error.message);
}

int report(const struct attempt attempts[TRANSPORT_COUNT], const struct options *options)
{
    struct result results[TRANSPORT_COUNT] = {0};
    for (enum transport each = 0; each < TRANSPORT_COUNT; each++) {
        const struct attempt *other =
            &attempts[each == TRANSPORT_UDP ? TRANSPORT_TCP : TRANSPORT_UDP];
        if (!attempts[each].made)
            continue;
        results[each].attempt = &attempts[each];
        results[each].failure =
            attempt_diagnose(&attempts[each], attempt_reached_server(other), &results[each].error);
    }
    const struct result *udp = &results[TRANSPORT_UDP], *tcp = &results[TRANSPORT_TCP];
    const struct result *chosen = choose(udp, tcp, options);
    assert(chosen->attempt);
    bool sent = chosen->attempt->targets.count > 0;
    if (sent && options->json) {
        print_json(results, chosen);
    } else if (sent && options->transport == CHOICE_BOTH) {
        puts("\n--- transports from here ---");
        print_verdict("UDP", udp);
        print_verdict("TCP", tcp);
    }
    log_failures(udp, tcp);
    if (!sent)
        return EXIT_USAGE;
    /* As with ping, one answer makes a success, whatever came after it. */
    return !chosen->failure || (works(chosen) && !options->pmtu) ? EXIT_SUCCESS
                                                                 : chosen->error.exit_status;
}
