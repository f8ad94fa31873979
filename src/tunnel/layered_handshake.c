/* Runs the handshakes of one stack, and keeps their time. */
#include "dtlsvpn/tunnel/opening.h"

#include <stdio.h>
#include <stdlib.h>

/* RFC 6347 starts at a second. Flights are small, and a roaming client cannot wait that long. */
#define RESEND_FIRST (250 * MILLISECOND)
#define RESEND_MOST  (2 * SECOND)

void job_run(struct job *job)
{
    handshake_work(job->handshake);
}

void job_discard(struct job *job)
{
    handshake_free(job->handshake);
    free(job);
}

static bool is_server(const struct opening *opening)
{
    return opening->plan->identify != NULL;
}

static void submit_if_ready(struct opening *opening)
{
    const struct tunnel_host *host = opening->plan->host;
    if (handshake_lend(opening->job->handshake))
        host->submit(host->context, opening->job);
}

static void give_up(struct opening *opening, enum handshake_fault fault, const char *reason)
{
    opening->state = OPENING_FAILED;
    opening->failure.fault = fault;
    snprintf(opening->failure.reason, sizeof opening->failure.reason, "%s", reason);
}

static bool start_layer(struct opening *opening)
{
    const struct opening_plan *plan = opening->plan;
    size_t layer = opening->layer = opening->stack->depth;
    struct handshake_setup setup = {
        .context = plan->layers.contexts[layer],
        .outermost = layer == 0,
        .instance = plan->instance,
        .layer_count = (uint8_t)plan->layers.count,
        .expected = layer == 0 && is_server(opening) ? NULL : &opening->peer.pins[layer]};
    if (setup.outermost) {
        setup.cid.size = is_server(opening) ? SERVER_CID_SIZE : CLIENT_CID_SIZE;
        random_fill(&plan->host->random, setup.cid.bytes, setup.cid.size);
        opening->cid = setup.cid;
    }
    handshake_free(opening->job->handshake);
    opening->job->handshake = handshake_new(&setup);
    opening->resend_at = NEVER;
    if (!opening->job->handshake)
        return false;
    submit_if_ready(opening);
    return true;
}

struct opening *opening_new(const struct opening_plan *plan, const struct flow *flow,
                            usec_t patience, usec_t now)
{
    struct opening *opening = malloc(sizeof *opening);
    if (!opening)
        return NULL;
    *opening = (struct opening){.plan = plan,
                                .flow = *flow,
                                .stack = stack_new(),
                                .peer = plan->server,
                                .job = calloc(1, sizeof(struct job)),
                                .patience = patience,
                                .flight_at = now};
    if (opening->job)
        opening->job->opening = opening;
    if (opening->stack && opening->job && start_layer(opening))
        return opening;
    opening_free(opening);
    return NULL;
}

bool opening_is_working(const struct opening *opening)
{
    return opening->job && opening->job->handshake && handshake_is_out(opening->job->handshake);
}

void opening_free(struct opening *opening)
{
    if (!opening)
        return;
    if (opening_is_working(opening))
        opening->job->opening = NULL;
    else if (opening->job)
        job_discard(opening->job);
    stack_free(opening->stack);
    explicit_bzero(&opening->peer, sizeof opening->peer);
    free(opening);
}

static void feed(struct opening *opening, const struct record *record)
{
    if (!handshake_feed(opening->job->handshake, record))
        host_drop(opening->plan->host, DROP_HANDSHAKE_LIMIT);
}

static void receive_wrapped(struct opening *opening, const struct record *record)
{
    const struct tunnel_host *host = opening->plan->host;
    struct opened opened;
    enum drop reason = DROP_UNEXPECTED;
    if (record->header.epoch == 0 || !stack_open(opening->stack, record, &opened, &reason)) {
        host_drop(host, reason);
    } else if (opened.plaintext.type == CONTENT_HANDSHAKE) {
        stack_send_last_flight(opening->stack, opened.depth, host, &opening->flow);
    } else if (opened.plaintext.type == CONTENT_DATA && opened.depth == opening->stack->depth) {
        for (struct record inner; record_read(&opened.plaintext.content, 0, &inner);)
            feed(opening, &inner);
    } else {
        host_drop(host, DROP_UNEXPECTED);
    }
}

/* After a restart, a busy peer's old connection goes on sending over the same addresses, and would
 * soon use up all that a handshake may take in. */
static bool is_meant_for(const struct opening *opening, const struct record_header *header)
{
    if (header->type == CONTENT_CID)
        return cid_is(&opening->cid, header->cid);
    return header->type <= CONTENT_HANDSHAKE || opening->stack->depth > 0;
}

void opening_receive(struct opening *opening, const struct record *record)
{
    if (opening->state != OPENING_UNDER_WAY)
        return;
    if (!is_meant_for(opening, &record->header))
        host_drop(opening->plan->host, DROP_UNKNOWN_CONNECTION);
    else if (opening->stack->depth == 0)
        feed(opening, record);
    else
        receive_wrapped(opening, record);
    submit_if_ready(opening);
}

static void send_flight(struct opening *opening, usec_t now)
{
    struct courier courier = {opening->stack, opening->stack->depth, opening->plan->host,
                              &opening->flow};
    struct flight_sink sink = courier_sink(&courier);
    handshake_send_flight(opening->job->handshake, &sink);
    opening->resend_at = now + backoff(RESEND_FIRST, opening->resends++, RESEND_MOST);
}

/* A server looks the key up only now that the client has proved to hold it, so a stranger cannot
 * learn which keys are registered. */
static bool recognise(struct opening *opening, usec_t now)
{
    struct handshake *handshake = opening->job->handshake;
    const struct pin *pin = handshake_peer(handshake);
    const struct credentials *known = opening->plan->identify(opening->plan->context, pin);
    if (known) {
        opening->peer = *known;
        return true;
    }
    give_up(opening, FAULT_WRONG_KEY, handshake_peer_label(handshake));
    handshake_refuse(handshake, ALERT_ACCESS_DENIED);
    send_flight(opening, now);
    return false;
}

/* Only now is the peer's word authentic. There is never a fall-back to fewer layers. */
static bool agrees_on_layers(struct opening *opening)
{
    const struct session *session = opening->stack->sessions[opening->stack->depth - 1];
    size_t ours = opening->plan->layers.count;
    size_t theirs = MAX(session->features.layer_count, (size_t)1);
    if (theirs == ours)
        return true;
    char reason[sizeof opening->failure.reason];
    snprintf(reason, sizeof reason, "the %s has %zu layer%s and this end %zu; both need the same",
             is_server(opening) ? "client" : "server", theirs, theirs == 1 ? "" : "s", ours);
    give_up(opening, FAULT_OTHER, reason);
    opening->layer = MIN(theirs, ours);
    return false;
}

static bool is_still_registered(const struct opening *opening)
{
    const struct credentials *known =
        opening->plan->identify(opening->plan->context, &opening->peer.pins[0]);
    return known && memcmp(known, &opening->peer, sizeof *known) == 0;
}

static bool is_too_old(const struct session *session, int64_t issued_from)
{
    return session->chain && issued_from != 0 &&
           ASN1_TIME_cmp_time_t(X509_get0_notBefore(sk_X509_value(session->chain, 0)),
                                (time_t)issued_from) < 0;
}

/* A CRL may have come since a layer's certificate was checked. */
static const char *objection_to(const struct opening *opening)
{
    const struct stack *stack = opening->stack;
    const char *reason = NULL;
    for (size_t i = 0; !reason && i < stack->depth; i++)
        reason =
            is_too_old(stack->sessions[i], opening->peer.issued_from)
                ? "its certificate is older than 'issued-from' in its client file, and so counts "
                  "as revoked"
                : dtls_context_objection(opening->plan->layers.contexts[i], stack->sessions[i]);
    return reason;
}

static void finish_layer(struct opening *opening, usec_t now)
{
    struct stack *stack = opening->stack;
    if (is_server(opening) && stack->depth == 0 && !recognise(opening, now))
        return;
    stack->sessions[stack->depth++] = handshake_accept(opening->job->handshake);
    stack_send_last_flight(stack, stack->depth, opening->plan->host, &opening->flow);
    if (!agrees_on_layers(opening))
        return;
    const char *objection = is_server(opening) && !is_still_registered(opening)
                                ? "the client's keys were changed or revoked meanwhile"
                                : objection_to(opening);
    if (objection)
        give_up(opening, FAULT_OTHER, objection);
    else if (stack->depth == opening->plan->layers.count)
        opening->state = OPENING_DONE;
    else if (!start_layer(opening))
        give_up(opening, FAULT_OTHER, "out of memory");
}

struct opening *opening_finish_job(struct job *job, usec_t now)
{
    struct opening *opening = job->opening;
    if (!opening) {
        job_discard(job);
        return NULL;
    }
    enum handshake_state state = handshake_collect(job->handshake);
    if (state != HANDSHAKE_WAITING) {
        if (opening->resends > 0)
            opening->answered_at = now;
        opening->flight_at = now;
        opening->resends = 0;
    }
    if (state == HANDSHAKE_ADVANCED || state == HANDSHAKE_FAILED)
        send_flight(opening, now);
    if (state == HANDSHAKE_FAILED) {
        opening->state = OPENING_FAILED;
        opening->failure = *handshake_failure(job->handshake);
    } else if (state == HANDSHAKE_DONE) {
        finish_layer(opening, now);
    } else {
        submit_if_ready(opening);
    }
    return opening;
}

usec_t opening_advance(struct opening *opening, usec_t now)
{
    if (opening->state != OPENING_UNDER_WAY || opening_is_working(opening))
        return NEVER;
    usec_t give_up_at = opening->flight_at + opening->patience;
    if (now >= give_up_at) {
        opening->state = OPENING_TIMED_OUT;
        return NEVER;
    }
    if (now >= opening->resend_at)
        send_flight(opening, now);
    return earlier(opening->resend_at, give_up_at);
}

struct stack *opening_take_stack(struct opening *opening)
{
    struct stack *stack = opening->stack;
    stack->flow = opening->flow;
    opening->stack = NULL;
    return stack;
}

struct layer_text opening_layer_text(const struct opening *opening)
{
    struct layer_text out = {""};
    if (opening->layer > 0 ||
        (opening->state == OPENING_FAILED &&
         (opening->plan->layers.count > 1 || opening->failure.fault == FAULT_OTHER)))
        snprintf(out.text, sizeof out.text, "layer %zu: ", opening->layer + 1);
    return out;
}
