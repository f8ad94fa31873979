/* Runs the handshakes of one stack, with their retransmissions and timeouts. */
#include "dtlsvpn/tunnel/layered_handshake.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/psk.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

void job_run(struct job *job)
{
    handshake_run_job(job->handshake);
}

void job_discard(struct job *job)
{
    handshake_free(job->handshake);
    free(job);
}

static bool is_server(const struct layered_handshake *pending)
{
    return pending->plan->identify != NULL;
}

static void submit_if_ready(struct layered_handshake *pending)
{
    const struct tunnel_io *io = pending->plan->io;
    if (handshake_begin_job(pending->job->handshake))
        io->submit(io->context, pending->job);
}

static void give_up(struct layered_handshake *pending, enum handshake_fault fault,
                    const char *reason)
{
    pending->state = LAYERED_HANDSHAKE_FAILED;
    pending->failure.fault = fault;
    snprintf(pending->failure.reason, sizeof pending->failure.reason, "%s", reason);
}

static bool has_psk(const struct layered_handshake *pending)
{
    return dtls_context_proof(pending->plan->layers.contexts[pending->layer]) == PROOF_PSK;
}

/* The key that the peer must have in the layer under way, and the one that will also do. */
static bool find_keys(struct layered_handshake *pending, struct pin *expected, struct pin *next)
{
    const struct rotation *rotation = pending->plan->rotation;
    *expected = pending->peer.pins[pending->layer];
    if (!rotation)
        return true;
    enum library library = dtls_context_library(pending->plan->layers.contexts[pending->layer]);
    const struct pin *current = &rotation->current.keys[pending->layer];
    if (is_server(pending))
        return !has_psk(pending) ||
               (psk_salt_for_client(library, expected, current, &pending->salt) &&
                psk_salted(library, expected, &pending->salt, expected));
    *next = rotation->next.keys[pending->layer];
    if (!has_psk(pending)) {
        *expected = pin_is_set(current) ? *current : *expected;
        return true;
    }
    pending->salt = *current;
    pending->next_salt = *next;
    return (!pin_is_set(next) || psk_salted(library, expected, &pending->next_salt, next)) &&
           psk_salted(library, expected, &pending->salt, expected);
}

static bool draw_cid(struct layered_handshake *pending)
{
    const struct layered_handshake_plan *plan = pending->plan;
    if (is_server(pending))
        return steering_draw_cid(plan->node, plan->slots, &plan->io->random, &pending->cid,
                                 &pending->stack->slot);
    pending->cid.size = CLIENT_CID_SIZE;
    random_fill(&plan->io->random, pending->cid.bytes, pending->cid.size);
    return true;
}

static bool start_layer(struct layered_handshake *pending)
{
    const struct layered_handshake_plan *plan = pending->plan;
    size_t layer = pending->layer = pending->stack->depth;
    struct pin expected;
    struct handshake_setup setup = {.context = plan->layers.contexts[layer],
                                    .outermost = layer == 0,
                                    .instance = plan->instance,
                                    .first_ids = plan->first_ids,
                                    .layer_count = (uint8_t)plan->layers.count,
                                    .expected =
                                        layer == 0 && is_server(pending) ? NULL : &expected};
    if (setup.outermost) {
        if (!draw_cid(pending))
            return false;
        setup.cid = pending->cid;
        setup.former_node = plan->node;
        setup.first_sequence = (uint64_t)plan->node_choice << 32;
        setup.secret = plan->server.secret;
        setup.clear_instance = plan->clear_instance;
        if (!is_server(pending) && setup.clear_instance == 0)
            random_fill(&plan->io->random, &setup.clear_instance, sizeof setup.clear_instance);
    }
    handshake_free(pending->job->handshake);
    pending->job->handshake =
        find_keys(pending, &expected, &setup.next) ? handshake_new(&setup) : NULL;
    explicit_bzero(&expected, sizeof expected);
    explicit_bzero(&setup, sizeof setup);
    pending->retransmit_at = NEVER;
    if (!pending->job->handshake)
        return false;
    submit_if_ready(pending);
    return true;
}

struct layered_handshake *layered_handshake_new(const struct layered_handshake_plan *plan,
                                                const struct flow *flow, usec_t max_wait,
                                                usec_t now)
{
    struct layered_handshake *pending = malloc(sizeof *pending);
    if (!pending)
        return NULL;
    *pending = (struct layered_handshake){.plan = plan,
                                          .flow = *flow,
                                          .stack = stack_new(),
                                          .peer = plan->server,
                                          .job = calloc(1, sizeof(struct job)),
                                          .max_wait = max_wait,
                                          .flight_at = now};
    if (pending->job)
        pending->job->pending = pending;
    if (pending->stack && pending->job && start_layer(pending))
        return pending;
    layered_handshake_free(pending);
    return NULL;
}

bool layered_handshake_is_working(const struct layered_handshake *pending)
{
    return pending->job && pending->job->handshake && handshake_has_job(pending->job->handshake);
}

void layered_handshake_free(struct layered_handshake *pending)
{
    if (!pending)
        return;
    if (layered_handshake_is_working(pending))
        pending->job->pending = NULL;
    else if (pending->job)
        job_discard(pending->job);
    stack_free(pending->stack);
    explicit_bzero(pending, sizeof *pending);
    free(pending);
}

static void feed(struct layered_handshake *pending, const struct record *record)
{
    if (!handshake_feed(pending->job->handshake, record))
        count_drop(pending->plan->io, DROP_HANDSHAKE_LIMIT);
}

static void receive_wrapped(struct layered_handshake *pending, const struct record *record)
{
    const struct tunnel_io *io = pending->plan->io;
    struct decrypted decrypted;
    enum drop reason = DROP_UNEXPECTED;
    if (record->header.epoch == 0 || !stack_decrypt(pending->stack, record, &decrypted, &reason)) {
        count_drop(io, reason);
    } else if (decrypted.plaintext.type == CONTENT_HANDSHAKE) {
        stack_send_last_flight(pending->stack, decrypted.depth, io, &pending->flow);
    } else if (decrypted.plaintext.type == CONTENT_DATA &&
               decrypted.depth == pending->stack->depth) {
        for (struct record inner; record_read(&decrypted.plaintext.content, 0, &inner);)
            feed(pending, &inner);
    } else {
        count_drop(io, DROP_UNEXPECTED);
    }
}

/* After a restart, a busy peer's old connection goes on sending over the same addresses, and would
 * soon use up all that a handshake may take in. */
static bool is_meant_for(const struct layered_handshake *pending,
                         const struct record_header *header)
{
    if (header->type == CONTENT_CID)
        return cid_is(&pending->cid, header->cid);
    return header->type <= CONTENT_HANDSHAKE || pending->stack->depth > 0;
}

void layered_handshake_receive(struct layered_handshake *pending, const struct record *record)
{
    if (pending->state != LAYERED_HANDSHAKE_UNDER_WAY)
        return;
    if (!is_meant_for(pending, &record->header))
        count_drop(pending->plan->io, DROP_UNKNOWN_CONNECTION);
    else if (pending->stack->depth == 0)
        feed(pending, record);
    else
        receive_wrapped(pending, record);
    submit_if_ready(pending);
}

static void send_flight(struct layered_handshake *pending, usec_t now)
{
    struct flight_sender sender = {pending->stack, pending->stack->depth, pending->plan->io,
                                   &pending->flow};
    struct flight_sink sink = flight_sender_sink(&sender);
    handshake_send_flight(pending->job->handshake, &sink);
    pending->retransmit_at =
        now + backoff(FLIGHT_RETRANSMIT_FIRST, pending->retransmits++, FLIGHT_RETRANSMIT_MAX);
}

/* A server looks the key up only now that the client has proved to hold it, so a stranger cannot
 * learn which keys are registered. */
static bool identify_client(struct layered_handshake *pending, usec_t now)
{
    struct handshake *handshake = pending->job->handshake;
    struct cid_prefix prefix = {.node = pending->plan->node};
    const struct pin *subject = handshake_peer_subject(handshake);
    if (subject && pending->plan->identify(pending->plan->context, subject, &prefix.thread))
        handshake_know_by_subject(handshake);
    const struct pin *pin = handshake_peer(handshake);
    const struct credentials *known =
        pending->plan->identify(pending->plan->context, pin, &prefix.thread);
    if (known) {
        pending->peer = *known;
        if (handshake_answer(handshake, &known->secret, prefix))
            return true;
        give_up(pending, FAULT_OTHER, handshake_failure(handshake)->reason);
    } else {
        pending->peer.pins[0] = *pin; /* so that the refusal can say whose it was */
        give_up(pending, FAULT_WRONG_KEY, handshake_peer_label(handshake));
        handshake_refuse(handshake, ALERT_ACCESS_DENIED);
    }
    send_flight(pending, now);
    return false;
}

/* Only now is the peer's count of layers authentic. There is never a fall-back to fewer layers. */
static bool agrees_on_layers(struct layered_handshake *pending)
{
    const struct session *session = pending->stack->sessions[pending->stack->depth - 1];
    size_t ours = pending->plan->layers.count;
    size_t theirs = MAX(session->features.layer_count, (size_t)1);
    if (theirs == ours)
        return true;
    char reason[sizeof pending->failure.reason];
    snprintf(reason, sizeof reason, "the %s has %zu layer%s and this end %zu; both need the same",
             is_server(pending) ? "client" : "server", theirs, theirs == 1 ? "" : "s", ours);
    give_up(pending, FAULT_OTHER, reason);
    pending->layer = MIN(theirs, ours);
    return false;
}

static bool is_still_registered(const struct layered_handshake *pending)
{
    const struct credentials *known =
        pending->plan->identify(pending->plan->context, &pending->peer.pins[0], &(uint8_t){0});
    return known && memcmp(known, &pending->peer, sizeof *known) == 0;
}

static bool is_too_old(const struct session *session, int64_t issued_from)
{
    return session->chain && issued_from != 0 &&
           ASN1_TIME_cmp_time_t(X509_get0_notBefore(sk_X509_value(session->chain, 0)),
                                (time_t)issued_from) < 0;
}

/* A CRL may have come since a layer's certificate was checked. */
static const char *distrust_reason(const struct layered_handshake *pending)
{
    const struct stack *stack = pending->stack;
    const char *reason = NULL;
    for (size_t i = 0; !reason && i < stack->depth; i++)
        reason =
            is_too_old(stack->sessions[i], pending->peer.issued_from)
                ? "its certificate is older than 'issued-from' in its client file, and so counts "
                  "as revoked"
                : dtls_context_distrust_reason(pending->plan->layers.contexts[i],
                                               stack->sessions[i]);
    return reason;
}

static bool has_retired_key(const struct layered_handshake *pending)
{
    const struct rotation *rotation = pending->plan->rotation;
    return rotation &&
           rotation_has_retired(rotation, &pending->stack->sessions[pending->layer]->peer);
}

static void finish_layer(struct layered_handshake *pending, usec_t now)
{
    struct stack *stack = pending->stack;
    if (is_server(pending) && stack->depth == 0 && !identify_client(pending, now))
        return;
    struct session *session = handshake_accept(pending->job->handshake);
    if (!is_server(pending) && has_psk(pending))
        session->peer =
            handshake_used_next_psk(pending->job->handshake) ? pending->next_salt : pending->salt;
    stack_add_layer(stack, session);
    stack_send_last_flight(stack, stack->depth, pending->plan->io, &pending->flow);
    if (!agrees_on_layers(pending))
        return;
    const char *refusal =
        is_server(pending) && !is_still_registered(pending)
            ? "the client's keys were changed or revoked meanwhile"
        : has_retired_key(pending)
            ? "the server has a key that it has replaced since; was it restored from an old backup?"
            : distrust_reason(pending);
    if (refusal)
        give_up(pending, FAULT_OTHER, refusal);
    else if (stack->depth == pending->plan->layers.count)
        pending->state = LAYERED_HANDSHAKE_DONE;
    else if (!start_layer(pending))
        give_up(pending, FAULT_OTHER, "out of memory");
}

struct layered_handshake *layered_handshake_finish_job(struct job *job, usec_t now)
{
    struct layered_handshake *pending = job->pending;
    if (!pending) {
        job_discard(job);
        return NULL;
    }
    enum handshake_state state = handshake_end_job(job->handshake);
    if (state != HANDSHAKE_WAITING) {
        if (pending->retransmits > 0)
            pending->answered_at = now;
        pending->flight_at = now;
        pending->retransmits = 0;
    }
    if (state == HANDSHAKE_ADVANCED || state == HANDSHAKE_FAILED)
        send_flight(pending, now);
    if (state == HANDSHAKE_FAILED) {
        pending->state = LAYERED_HANDSHAKE_FAILED;
        pending->failure = *handshake_failure(job->handshake);
    } else if (state == HANDSHAKE_DONE) {
        finish_layer(pending, now);
    } else {
        submit_if_ready(pending);
    }
    return pending;
}

usec_t layered_handshake_advance(struct layered_handshake *pending, usec_t now)
{
    if (pending->state != LAYERED_HANDSHAKE_UNDER_WAY || layered_handshake_is_working(pending))
        return NEVER;
    usec_t give_up_at = pending->flight_at + pending->max_wait;
    if (now >= give_up_at) {
        pending->state = LAYERED_HANDSHAKE_TIMED_OUT;
        return NEVER;
    }
    if (now >= pending->retransmit_at)
        send_flight(pending, now);
    return earlier(pending->retransmit_at, give_up_at);
}

struct stack *layered_handshake_take_stack(struct layered_handshake *pending)
{
    struct stack *stack = pending->stack;
    stack->flow = pending->flow;
    pending->stack = NULL;
    return stack;
}

struct layer_text layered_handshake_layer_text(const struct layered_handshake *pending)
{
    struct layer_text out = {""};
    if (pending->layer > 0 ||
        (pending->state == LAYERED_HANDSHAKE_FAILED &&
         (pending->plan->layers.count > 1 || pending->failure.fault == FAULT_OTHER)))
        snprintf(out.text, sizeof out.text, "layer %zu: ", pending->layer + 1);
    return out;
}
