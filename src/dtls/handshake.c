/* Carries records between the wire and the layer's library.
 *
 * A library knows no CIDs, and would number its protected records without regard to ours. So each
 * protected record is decrypted on one side and encrypted again for the other. */
#include "dtlsvpn/dtls/handshake.h"

#include "engine.h"
#include "failure.h"
#include "key_exchange.h"
#include "keylog.h"
#include "library_ops.h"
#include "trust.h"

#include <assert.h>
#include <stdlib.h>

struct handshake {
    /* The owner's at all times */
    struct span inbox;
    size_t fed_size;
    size_t cid_size;
    bool has_job;

    /* The job's while there is one */
    const struct dtls_context *context;
    struct span work;
    struct span early; /* protected records that came before their keys */
    struct engine engine;
    enum handshake_state state;
    struct handshake_failure failure;
    struct flight flight;
    struct session *session;
    struct record_key from_library;
    struct record_key to_library;
    bool engine_is_done; /* and the key exchange is not */
    struct pin secret;
    struct key_exchange *exchange; /* from when the keys exist, if both ends have it */
};

struct handshake *handshake_new(const struct handshake_setup *setup)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    if (!handshake)
        return NULL;
    handshake->context = handshake->engine.context = setup->context;
    handshake->cid_size = setup->cid.size;
    handshake->secret = setup->secret;
    handshake->engine.extensions = (struct extensions){
        .outermost = setup->outermost,
        .own_cid = setup->cid,
        .layer_count = setup->layer_count,
        .offers_key_exchange = setup->outermost && setup->context->options.trust == TRUST_LAYER,
        .clear_instance = setup->clear_instance,
        .features.instance = setup->instance,
        .features.first_ids = setup->first_ids,
        .features.former_node = setup->former_node};
    flight_skip_to(&handshake->flight, setup->first_sequence);
    handshake->engine.pinned = setup->expected != NULL;
    if (setup->expected)
        handshake->engine.expected = *setup->expected;
    handshake->engine.next = setup->next;
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (!handshake)
        return;
    engine_stop(&handshake->engine);
    flight_clear(&handshake->flight);
    session_free(handshake->session);
    record_key_wipe(&handshake->from_library);
    record_key_wipe(&handshake->to_library);
    if (handshake->exchange)
        key_exchange_clear(handshake->exchange);
    free(handshake->exchange);
    explicit_bzero(&handshake->secret, sizeof handshake->secret);
    free(handshake->inbox.data);
    free(handshake->work.data);
    free(handshake->early.data);
    free(handshake);
}

static bool is_server(const struct handshake *handshake)
{
    return handshake->context->options.server;
}

static bool is_over(const struct handshake *handshake)
{
    return handshake->state == HANDSHAKE_DONE || handshake->state == HANDSHAKE_FAILED;
}

static void fail_with(struct handshake *handshake, struct handshake_failure failure)
{
    handshake->state = HANDSHAKE_FAILED;
    handshake->failure = failure;
}

static void give_up(struct handshake *handshake, enum handshake_fault fault, const char *reason)
{
    fail_with(handshake, failure_of(fault, "%s", reason));
}

static void refuse_peer(struct handshake *handshake, const struct refusal *refusal)
{
    fail_with(handshake, refusal->failure);
    handshake_refuse(handshake, refusal->alert);
}

static bool start_exchange(struct handshake *handshake, const struct key_source *source)
{
    if (!extensions_have_key_exchange(&handshake->engine.extensions))
        return true;
    handshake->exchange = calloc(1, sizeof *handshake->exchange);
    return handshake->exchange && key_schedule_start(&handshake->exchange->schedule, source);
}

/* Whether the keys exist, after deriving them if the library has got far enough. */
static bool have_keys(struct handshake *handshake)
{
    struct key_source source;
    if (!handshake->session && handshake->context->ops->key_source(&handshake->engine, &source)) {
        const struct cid none = {0};
        enum sender self = is_server(handshake) ? SENT_BY_SERVER : SENT_BY_CLIENT;
        enum sender peer = is_server(handshake) ? SENT_BY_CLIENT : SENT_BY_SERVER;
        keylog_write(&handshake->context->options,
                     extensions_have_key_exchange(&handshake->engine.extensions)
                         ? KEYLOG_HANDSHAKE_LABEL
                         : KEYLOG_TRAFFIC_LABEL,
                     &source);
        if (record_key_init(&handshake->from_library, &source, self, &none) &&
            record_key_init(&handshake->to_library, &source, peer, &none) &&
            start_exchange(handshake, &source))
            handshake->session = session_new(&source, self, &handshake->engine.extensions);
        if (!handshake->session)
            fail_with(handshake,
                      failure_of(FAULT_OTHER, "out of memory, or %s cannot set up %s",
                                 library_title(source.suite->library), source.suite->cipher));
    }
    explicit_bzero(&source, sizeof source);
    return handshake->session != NULL;
}

/* Makes what the library has written the new flight. */
static bool collect_output(struct handshake *handshake)
{
    struct span rest = handshake->engine.output;
    handshake->engine.output.size = 0;
    flight_clear(&handshake->flight);
    for (struct record record; rest.size > 0;) {
        if (!record_read(&rest, 0, &record))
            return false;
        /* No policy has seen the flight of a step that failed, and it may hold our certificate. */
        if (handshake->state == HANDSHAKE_FAILED && record.header.type != CONTENT_ALERT)
            continue;
        struct plaintext plaintext = {record.header.type, record.body};
        if (record.header.epoch == 1 &&
            !(have_keys(handshake) &&
              record_key_decrypt(&handshake->from_library, &record, &plaintext)))
            return false;
        if (!flight_add(&handshake->flight, &record.header, span_bytes(plaintext.content)))
            return false;
    }
    return true;
}

static void finish(struct handshake *handshake)
{
    struct session *session = handshake->session;
    struct agreement agreement = handshake->context->ops->agreement(&handshake->engine);
    handshake->state = HANDSHAKE_DONE;
    session->peer = handshake->engine.peer;
    session->chain = handshake->engine.chain;
    handshake->engine.chain = NULL;
    session->group = agreement.group ? agreement.group->name : NULL;
    session->features.fragment_max = agreement.fragment_max;
}

static bool take_traffic_keys(struct handshake *handshake)
{
    const struct key_exchange *exchange = handshake->exchange;
    handshake->session->post_quantum = exchange->protection;
    if (!is_server(handshake))
        flight_clear(&handshake->flight); /* it has been answered */
    keylog_write(&handshake->context->options, KEYLOG_TRAFFIC_LABEL, &exchange->traffic);
    if (session_take_traffic_keys(handshake->session, &exchange->traffic)) {
        handshake->session->cid_secret.prefix = exchange->prefix;
        return true;
    }
    flight_clear(&handshake->flight);
    give_up(handshake, FAULT_OTHER, "out of memory");
    return false;
}

/* Once the peer's Finished and its whole message are here, in whichever order. */
static void finish_exchange(struct handshake *handshake)
{
    struct key_exchange *exchange = handshake->exchange;
    if (!handshake->engine_is_done || !exchange_parts_are_whole(&exchange->received))
        return;
    struct refusal refusal;
    bool valid =
        is_server(handshake)
            ? key_exchange_take_offer(exchange, handshake->context, &handshake->engine,
                                      &handshake->session->features, &refusal)
            : key_exchange_take_answer(exchange, handshake->context, &handshake->secret, &refusal);
    if (!valid)
        refuse_peer(handshake, &refusal);
    else if (is_server(handshake) || take_traffic_keys(handshake))
        finish(handshake);
}

/* A server that lacks the key exchange would get the client's certificate in clear. */
static const char *version_violation(const struct handshake *handshake)
{
    const struct extensions *extensions = &handshake->engine.extensions;
    const struct dtls_options *options = &handshake->context->options;
    if (options->server || !extensions->offers_key_exchange ||
        extensions_have_key_exchange(extensions))
        return NULL;
    if (options->post_quantum == POST_QUANTUM_REQUIRED)
        return "'post-quantum' is required here, but the server has an older dtlsvpn; upgrade it";
    if (options->refuses_old_server || pin_is_set(&handshake->secret))
        return "the server answers as an older dtlsvpn than the one that made this profile; "
               "upgrade it, unless someone on the way is tampering";
    /* Those would take the ids in our hello for real ones. */
    return extensions->features.tunnel_version >= TUNNEL_VERSION_PATHS
               ? "the server has an unreleased version of the protocol; upgrade it"
               : NULL;
}

/* Why our policy refuses the flight that the library has just accepted and answered, or NULL. */
static const char *policy_violation(const struct handshake *handshake)
{
    const struct dtls_context *context = handshake->context;
    const struct engine *engine = &handshake->engine;
    if (context->options.trust != TRUST_LAYER || engine->output.size == 0)
        return NULL;
    struct agreement agreement = context->ops->agreement(engine);
    if (!agreement.has_suite)
        return NULL;
    if (!agreement.extended_master_secret)
        return "the peer lacks the extended master secret (RFC 7627)";
    if (context->suite && context->suite->mode == MODE_CBC && !agreement.encrypt_then_mac)
        return "the peer lacks encrypt-then-MAC (RFC 7366)";
    if (context->group && agreement.group != context->group)
        return "the peer has another group for the key exchange; both ends need the same";
    return version_violation(handshake);
}

/* A client sends its offer right behind its Finished, as RFC 7918 allows. */
static void take_output(struct handshake *handshake, enum engine_result result)
{
    bool awaits_answer = result == ENGINE_DONE && handshake->exchange && !is_server(handshake);
    if (!awaits_answer &&
        (!collect_output(handshake) || (result == ENGINE_DONE && !handshake->session))) {
        flight_clear(&handshake->flight);
        give_up(handshake, FAULT_OTHER, "out of memory");
    } else if (result == ENGINE_DONE && handshake->exchange) {
        handshake->engine_is_done = true;
        finish_exchange(handshake);
    } else if (result == ENGINE_DONE) {
        finish(handshake);
    } else if (result == ENGINE_WAITING) {
        handshake->state = HANDSHAKE_ADVANCED;
        struct refusal refusal;
        if (handshake->exchange && !is_server(handshake) &&
            !key_exchange_offer(handshake->exchange, handshake->context,
                                &handshake->session->features, &handshake->secret,
                                &handshake->flight, &refusal))
            refuse_peer(handshake, &refusal);
    }
}

static void step(struct handshake *handshake, struct bytes record)
{
    if (handshake->engine_is_done)
        return;
    const struct library_ops *ops = handshake->context->ops;
    enum engine_result result = ops->step(&handshake->engine, record);
    const char *problem = result == ENGINE_WAITING ? policy_violation(handshake) : NULL;
    struct span unsent = handshake->engine.output;
    struct record first;
    if (problem && record_read(&unsent, 0, &first)) {
        /* The alert takes the flight's place, and a number that the cookie has not had. */
        flight_skip_to(&handshake->flight, first.header.sequence);
        give_up(handshake, FAULT_OTHER, problem);
        handshake_refuse(handshake, ALERT_HANDSHAKE_FAILURE);
        return;
    }
    if (result == ENGINE_FAILED)
        fail_with(handshake, ops->explain(&handshake->engine, record, handshake->session != NULL));
    if (result != ENGINE_WAITING || handshake->engine.output.size > 0)
        take_output(handshake, result);
}

static void step_exchange(struct handshake *handshake, const struct plaintext *plaintext)
{
    struct bytes content = span_bytes(plaintext->content);
    if (plaintext->type == CONTENT_ALERT && content.size == ALERT_SIZE) {
        flight_clear(&handshake->flight);
        fail_with(handshake, failure_of_alert(&handshake->engine, content.data[1]));
    } else if (plaintext->type == CONTENT_DATA &&
               exchange_parts_receive(&handshake->exchange->received, content)) {
        finish_exchange(handshake);
    }
}

/* Only Finished and alerts go to the library. The only data before the end is the key exchange. */
static void step_protected(struct handshake *handshake, const struct record *record)
{
    struct record_key *key = &handshake->to_library;
    struct plaintext plaintext;
    uint8_t encrypted[FLIGHT_DATAGRAM_NARROW];
    if (!record_key_decrypt(&handshake->session->receiving, record, &plaintext)) {
        /* Inside another layer this is no stranger's forgery, so the two ends' keys differ. */
        if (!handshake->engine.extensions.outermost) {
            give_up(handshake, FAULT_WRONG_KEY, "secret");
            handshake_refuse(handshake, ALERT_BAD_RECORD_MAC); /* RFC 6347, 4.1.2.1 */
        }
        return;
    }
    if (handshake->exchange && plaintext.type != CONTENT_HANDSHAKE) {
        if (replay_window_accept(&handshake->session->replay, record->header.sequence))
            step_exchange(handshake, &plaintext);
        return;
    }
    if ((plaintext.type != CONTENT_HANDSHAKE && plaintext.type != CONTENT_ALERT) ||
        plaintext.content.size + record_key_overhead(key) > sizeof encrypted ||
        !replay_window_accept(&handshake->session->replay, record->header.sequence))
        return;
    memcpy(encrypted + record_key_headroom(key), plaintext.content.data, plaintext.content.size);
    size_t size = record_key_encrypt(key, plaintext.type, record->header.sequence, encrypted,
                                     plaintext.content.size);
    step(handshake, (struct bytes){encrypted, size});
}

static bool append(struct span *queue, const struct record *record)
{
    uint8_t *grown = realloc(queue->data, queue->size + record->whole.size);
    if (!grown)
        return false;
    memcpy(grown + queue->size, record->whole.data, record->whole.size);
    *queue = (struct span){grown, queue->size + record->whole.size};
    return true;
}

static struct span take(struct span *queue)
{
    struct span taken = *queue;
    *queue = (struct span){0};
    return taken;
}

/* Runs through a queue of records, and frees it. */
static void step_all(struct handshake *handshake, struct span queue)
{
    struct span rest = queue;
    struct record record;
    while (!is_over(handshake) && record_read(&rest, handshake->cid_size, &record)) {
        if (record.header.epoch == 0)
            step(handshake, span_bytes(record.whole));
        else if (have_keys(handshake))
            step_protected(handshake, &record);
        else if (!append(&handshake->early, &record))
            give_up(handshake, FAULT_OTHER, "out of memory");
    }
    free(queue.data);
}

/* RFC 6347, 4.2.1: the cookie has had the numbers below the ClientHello's. Neither GnuTLS nor
 * OpenSSL 3.5 sees to that. */
static bool skip_cookie(struct handshake *handshake)
{
    struct span rest = handshake->work;
    struct record hello;
    if (!record_read(&rest, handshake->cid_size, &hello))
        return false;
    flight_skip_to(&handshake->flight, hello.header.sequence);
    return handshake->context->ops->skip_cookie(&handshake->engine, &hello);
}

static void start(struct handshake *handshake)
{
    if (!engine_start(&handshake->engine))
        give_up(handshake, FAULT_OTHER, "out of memory");
    else if (is_server(handshake) && handshake->engine.extensions.outermost &&
             !skip_cookie(handshake))
        give_up(handshake, FAULT_OTHER, "its ClientHello is malformed");
    else
        step(handshake, (struct bytes){0}); /* libssl takes the hello's second copy as a repeat */
}

void handshake_run_job(struct handshake *handshake)
{
    assert(handshake->has_job);
    if (!handshake->engine.state)
        start(handshake);
    step_all(handshake, take(&handshake->work));
    if (handshake->early.size > 0 && !is_over(handshake) && have_keys(handshake))
        step_all(handshake, take(&handshake->early));
    if (is_over(handshake))
        engine_stop(&handshake->engine);
}

bool handshake_feed(struct handshake *handshake, const struct record *record)
{
    /* The total is capped, because the library too keeps what comes out of order. */
    if (record->whole.size > HANDSHAKE_INPUT_MAX - handshake->fed_size ||
        !append(&handshake->inbox, record))
        return false;
    handshake->fed_size += record->whole.size;
    return true;
}

bool handshake_has_job(const struct handshake *handshake)
{
    return handshake->has_job;
}

bool handshake_begin_job(struct handshake *handshake)
{
    if (handshake->has_job || is_over(handshake))
        return false;
    bool speaks_first = !is_server(handshake) && !handshake->engine.state;
    if (!speaks_first && handshake->inbox.size == 0)
        return false;
    handshake->work = take(&handshake->inbox);
    handshake->state = HANDSHAKE_WAITING;
    handshake->has_job = true;
    return true;
}

enum handshake_state handshake_end_job(struct handshake *handshake)
{
    assert(handshake->has_job);
    handshake->has_job = false;
    return handshake->state;
}

void handshake_send_flight(struct handshake *handshake, const struct flight_sink *sink)
{
    assert(!handshake->has_job);
    flight_send(&handshake->flight, handshake->session, sink);
}

const struct pin *handshake_peer(const struct handshake *handshake)
{
    return &handshake->session->peer;
}

const struct pin *handshake_peer_subject(const struct handshake *handshake)
{
    return is_server(handshake) && handshake->session->chain ? &handshake->engine.peer_subject
                                                             : NULL;
}

void handshake_know_by_subject(struct handshake *handshake)
{
    handshake->session->peer = handshake->engine.peer_subject;
}

const char *handshake_peer_label(const struct handshake *handshake)
{
    return handshake->engine.peer_label;
}

bool handshake_used_next_psk(const struct handshake *handshake)
{
    return handshake->engine.used_next_psk;
}

bool handshake_answer(struct handshake *handshake, const struct pin *secret,
                      struct cid_prefix prefix)
{
    assert(!handshake->has_job && is_server(handshake));
    if (handshake->exchange)
        handshake->exchange->prefix = prefix;
    const struct dtls_context *context = handshake->context;
    struct refusal refusal;
    bool valid = handshake->exchange ? key_exchange_answer(handshake->exchange, context, secret,
                                                           &handshake->flight, &refusal)
                                     : context->options.post_quantum != POST_QUANTUM_REQUIRED ||
                                           refuse(&refusal, ALERT_INSUFFICIENT_SECURITY,
                                                  failure_of_missing_kem(true));
    if (!valid)
        refuse_peer(handshake, &refusal);
    return valid && (!handshake->exchange || take_traffic_keys(handshake));
}

struct session *handshake_accept(struct handshake *handshake)
{
    assert(!handshake->has_job && handshake->session);
    struct session *session = handshake->session;
    trust_learn_cas(handshake->context, session->chain);
    session->last_flight = handshake->flight;
    handshake->flight = (struct flight){0};
    handshake->session = NULL;
    return session;
}

void handshake_refuse(struct handshake *handshake, enum alert alert)
{
    /* The client has changed its cipher spec by now, but the server's change is still unsent. One
     * of our own clients takes an encrypted alert even so. */
    bool encrypted = handshake->session && (!is_server(handshake) || handshake->engine_is_done);
    const uint8_t content[ALERT_SIZE] = {ALERT_FATAL, (uint8_t)alert};
    struct record_header header = {.type = CONTENT_ALERT,
                                   .version = RECORD_VERSION,
                                   .epoch = encrypted ? EPOCH_HANDSHAKE : EPOCH_CLEAR};
    flight_clear(&handshake->flight);
    if (!flight_add(&handshake->flight, &header, (struct bytes){content, sizeof content}))
        give_up(handshake, FAULT_OTHER, "out of memory");
}

const struct handshake_failure *handshake_failure(const struct handshake *handshake)
{
    return &handshake->failure;
}
