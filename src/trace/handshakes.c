/* Reports how connections begin, rekey and end. */
#include "exchange.h"
#include "tracer_state.h"

#include "dtlsvpn/dtls/alert.h"

#include <openssl/ssl.h>

struct suite_text {
    char text[48];
};

static bool hides_instance(const struct read_hello *read)
{
    return read->extensions.features.tunnel_version >= TUNNEL_VERSION_KEY_EXCHANGE;
}

/* The real one, or 0. */
static uint64_t instance_of(const struct seen_record *seen, const struct read_hello *read)
{
    return hides_instance(read) ? seen->hindsight.instance : read->extensions.features.instance;
}

/* NULL unless a connection that has not closed was the last on these addresses. */
static struct conversation *conversation_on(const struct tracer *tracer, const struct ends *ends)
{
    const struct traced_path *path = index_get(tracer->conversations.by_ends, ends, sizeof *ends);
    return path && !path->conversation->closed ? path->conversation : NULL;
}

/* For a hello whose instance is unknown or new, on the addresses of `previous`. */
static bool continues(const struct conversation *previous, const struct seen_record *seen,
                      const struct read_hello *read)
{
    uint64_t instance = instance_of(seen, read);
    if (!read->hello.complete || (instance != 0 && !previous->hello_seen))
        return true;
    bool is_in_doubt = instance == 0 || instance == read->extensions.features.instance ||
                       !previous->instance_is_real;
    bool has_only_failed =
        previous->hello_seen && previous->handshakes == 0 && previous->data_since == 0;
    return hides_instance(read) && is_in_doubt &&
           (seen->hindsight.old_keys_go_on || has_only_failed);
}

/* The instance ties a client's handshakes together. Where the capture does not show it, this time
 * or before, the path may. */
static struct conversation *conversation_for_hello(struct tracer *tracer,
                                                   const struct seen_record *seen,
                                                   const struct read_hello *read)
{
    struct conversations *conversations = &tracer->conversations;
    uint64_t real = instance_of(seen, read);
    uint64_t instance = real ?: read->extensions.features.instance;
    struct conversation *conversation =
        index_get(conversations->by_instance, &instance, sizeof instance);
    if (conversation)
        return conversation;

    conversation = conversation_on(tracer, &seen->ends);
    if (!conversation || !continues(conversation, seen, read))
        conversation = conversation_add(conversations, tracer->now);
    if (!conversation || !read->hello.complete)
        return conversation;
    conversation->hello_seen = true;
    if (real != 0 || !conversation->instance_is_real)
        conversation_set_instance(conversations, conversation, instance);
    conversation->instance_is_real |= real != 0;
    return conversation;
}

/* A client that has lost its connection may number its packets anew, under the same instance. One
 * that has sent packets since its hello has not lost it. */
static void expect_ids(const struct generation *generation, const struct packet_ids *first)
{
    const struct direction_stats *directions = generation->conversation->directions;
    const uint32_t ids[] = {
        [SENT_BY_CLIENT] = first->to_server, [SENT_BY_SERVER] = first->to_client};
    if (directions[SENT_BY_CLIENT].numbered_at > generation->began_at)
        return;
    for (size_t i = 0; i < SENDERS; i++)
        if (directions[i].history)
            packet_history_expect(directions[i].history, ids[i]);
}

static struct generation *begin(struct tracer *tracer, const struct seen_record *seen,
                                const struct read_hello *read)
{
    struct conversations *conversations = &tracer->conversations;
    struct conversation *conversation = conversation_for_hello(tracer, seen, read);
    struct generation *generation =
        conversation ? conversation_add_generation(conversations, conversation,
                                                   ++conversation->hellos, tracer->now)
                     : NULL;
    if (!generation)
        return NULL;
    conversation->began_at = earlier(conversation->began_at, tracer->now);
    generation->rekey = conversation->data_since != 0 && conversation->data_since <= tracer->now;
    const struct features *features = &read->extensions.features;
    if (features->tunnel_version >= TUNNEL_VERSION_PATHS && !hides_instance(read))
        expect_ids(generation, &features->first_ids);
    hellos_take_client(conversations, generation, read);
    return generation;
}

/* `may_renew` is the number of another connection, or 0. */
static void report_hello(struct tracer *tracer, const struct seen_record *seen, uint64_t may_renew)
{
    const struct traced_path *path = seen->path;
    json_t *fields = handovers_path_fields(path->number, &path->ends);
    json_object_set_new(fields, "may_renew",
                        may_renew > 0 ? json_integer((json_int_t)may_renew) : json_null());
    timeline_event(&tracer->timeline, heading_now(tracer, path->conversation, "hello"), fields,
                   "client begins %s on path %" PRIu64,
                   seen->generation->rekey ? "another handshake" : "a handshake", path->number);
    if (may_renew > 0)
        timeline_detail(&tracer->timeline, tracer->now,
                        "  #%" PRIu64 " had these addresses; only its offer, which needs the key "
                        "log, tells whether this is a renewal",
                        may_renew);
}

/* A hello comes again with the cookie, and after a loss: its random stays the same. */
static void take_client_hello(struct tracer *tracer, struct seen_record *seen,
                              const struct read_hello *read)
{
    const struct conversation *previous = conversation_on(tracer, &seen->ends);
    struct generation *known =
        index_get(tracer->conversations.by_random, read->hello.random.data, HELLO_RANDOM_SIZE);
    seen->generation = known ? known : begin(tracer, seen, read);
    if (!seen->generation || !handovers_find_path(tracer, seen))
        return;
    seen->path->generation = seen->generation->serial;
    bool is_in_doubt = previous && previous != seen->path->conversation && hides_instance(read) &&
                       instance_of(seen, read) == 0;
    if (!known)
        report_hello(tracer, seen, is_in_doubt ? previous->number : 0);
}

/* `content` is empty for one that cannot be decrypted. */
static void report_alert(struct tracer *tracer, const struct seen_record *seen,
                         const struct generation *generation, struct bytes content,
                         bool established)
{
    const char *sender = sender_name(seen->sender);
    const char *name = content.size > 0 ? SSL_alert_desc_string_long(content.data[1]) : NULL;
    json_t *fields = handovers_path_fields(seen->path->number, &seen->ends);
    size_t layer = generation->layer + 1;
    json_object_update_new(fields, json_pack("{ss so ss? si}", "sender", sender, "code",
                                             name ? json_integer(content.data[1]) : json_null(),
                                             "alert", name, "layer", (int)layer));
    char where[32] = "";
    if (layer > 1)
        snprintf(where, sizeof where, " at layer %zu", layer);
    char why[96] = "an encrypted alert";
    if (name)
        snprintf(why, sizeof why, "%s (alert %u)", name, content.data[1]);
    timeline_event(&tracer->timeline,
                   heading_now(tracer, generation->conversation, established ? "close" : "alert"),
                   fields, "%s %s%s: %s", sender,
                   established ? "closes the connection" : "ends the handshake", where, why);
}

static void take_refusal(struct tracer *tracer, const struct seen_record *seen,
                         struct generation *generation, struct bytes content)
{
    if (!generation->refused)
        report_alert(tracer, seen, generation, content, false);
    generation->finished = generation->refused = true;
}

/* A client that refuses the answer ends a handshake that the server has finished. */
static void take_alert(struct tracer *tracer, const struct seen_record *seen,
                       struct generation *generation, struct bytes content)
{
    if (content.size != ALERT_SIZE ||
        (content.data[0] == ALERT_WARNING && content.data[1] != ALERT_CLOSE_NOTIFY))
        return;
    if (!generation->finished || generation_is_exchange_record(generation, &seen->captured)) {
        take_refusal(tracer, seen, generation, content);
        return;
    }
    struct conversation *conversation = generation->conversation;
    if (generation->serial >= conversation->directions[seen->sender].serial) {
        conversation->closed = true; /* the client's next handshake begins another conversation */
        index_remove(&tracer->conversations.by_instance, &conversation->by_instance);
    }
    report_alert(tracer, seen, generation, content, true);
}

/* Unencrypted records other than the ClientHello are matched to a handshake by their addresses. */
void handshakes_take(struct tracer *tracer, struct seen_record *seen)
{
    const struct captured_record *captured = &seen->captured;
    struct read_hello read;
    bool is_hello = hellos_read(captured, seen->sender, &read);
    if (is_hello && seen->sender == SENT_BY_CLIENT) {
        take_client_hello(tracer, seen, &read);
        return;
    }

    const struct traced_path *path =
        index_get(tracer->conversations.by_ends, &seen->ends, sizeof seen->ends);
    seen->generation = path ? conversation_generation(path->conversation, path->generation) : NULL;
    if (!seen->generation || !handovers_find_path(tracer, seen) || seen->generation->finished)
        return;
    if (is_hello)
        hellos_take_server(&tracer->conversations, seen->generation, &read);
    else if (captured->record.header.type == CONTENT_ALERT && captured_is_whole(captured))
        take_alert(tracer, seen, seen->generation, span_bytes(captured->record.body));
}

/* A layer has one handshake inside it, so nothing need be looked up. */
void handshakes_take_inner(struct tracer *tracer, const struct seen_record *seen,
                           struct generation *outer, const struct captured_record *captured)
{
    const struct record *record = &captured->record;
    struct generation *inner = outer->inner;
    struct hello hello;
    if (!inner) {
        if (outer->layer + 1 < LAYERS_MAX && hello_read(record, HANDSHAKE_CLIENT_HELLO, &hello) &&
            conversation_add_layer(&tracer->conversations, outer, tracer->now))
            memcpy(outer->inner->source.client_random, hello.random.data, HELLO_RANDOM_SIZE);
    } else if (hello_read(record, HANDSHAKE_SERVER_HELLO, &hello)) {
        hellos_take_suite(inner, &hello);
    } else if (record->header.type == CONTENT_ALERT && !inner->finished) {
        take_alert(tracer, seen, inner, span_bytes(record->body));
    }
}

static struct cid_text stream_cid_text(const struct record_stream *stream)
{
    if (!stream->cid_known)
        return (struct cid_text){"unknown"};
    return stream->cid.size > 0 ? cid_text(cid_bytes(&stream->cid)) : (struct cid_text){"none"};
}

static json_t *cid_json(const struct record_stream *stream)
{
    return stream->cid_known ? json_string(cid_text(cid_bytes(&stream->cid)).text) : json_null();
}

static struct suite_text suite_text(const struct generation *generation)
{
    struct suite_text out = {"suite unknown"};
    if (generation->source.suite)
        snprintf(out.text, sizeof out.text, "%s", generation->source.suite->name);
    else if (generation->suite_code != 0)
        snprintf(out.text, sizeof out.text, "0x%04x", generation->suite_code);
    return out;
}

/* The JSON fields of a finished handshake of any layer: the path, duration_ms, suite and keys. */
static json_t *finish_fields(const struct seen_record *seen, const struct generation *generation,
                             double duration)
{
    struct suite_text suite = suite_text(generation);
    json_t *fields = handovers_path_fields(seen->path->number, &seen->ends);
    json_object_update_new(fields, json_pack("{sf ss? sb}", "duration_ms", duration, "suite",
                                             generation->suite_code != 0 ? suite.text : NULL,
                                             "keys", generation_has_keys(generation)));
    return fields;
}

static const char *missing_keys_note(const struct tracer *tracer,
                                     const struct generation *generation)
{
    return tracer->options.keylog && !generation_has_keys(generation) ? "; no keys for it" : "";
}

static void describe_layers(struct tracer *tracer, const struct generation *generation)
{
    unsigned server = generation->features.layer_count;
    unsigned client = generation->client_layers;
    if (server > 0 && client > 0 && server != client)
        timeline_detail(&tracer->timeline, tracer->now,
                        "  the server has %u layer%s, the client %u", server, plural(server),
                        client);
    else if (server > 1)
        timeline_detail(&tracer->timeline, tracer->now, "  this is the outermost of %u layers",
                        server);
}

static const char *protection_name(const struct generation *generation)
{
    if (!generation->post_quantum_known)
        return NULL;
    return post_quantum_name(generation->post_quantum) ?: "none";
}

static void complete_outermost(struct tracer *tracer, const struct seen_record *seen)
{
    struct generation *generation = seen->generation;
    struct conversation *conversation = generation->conversation;
    generation->finished = seen->path->handshake = true;
    conversation->handshakes++;
    conversation->rekeys += generation->rekey;
    generation_find_traffic_secret(generation, tracer->options.keylog);
    conversations_extend_pool(&tracer->conversations, generation, 0);

    const struct record_stream *up = &generation->streams[SENT_BY_CLIENT];
    const struct record_stream *down = &generation->streams[SENT_BY_SERVER];
    const struct features *features = &generation->features;
    double duration = milliseconds(tracer->now - generation->began_at);

    json_t *fields = finish_fields(seen, generation, duration);
    json_object_update_new(
        fields, json_pack("{so so sb sb si si si ss?}", "server_cid", cid_json(up), "client_cid",
                          cid_json(down), "heartbeat", features->heartbeat, "routability",
                          features->routability, "tunnel_version", features->tunnel_version,
                          "server_layers", features->layer_count, "client_layers",
                          generation->client_layers, "post_quantum", protection_name(generation)));
    const char *version = generation->is_dtls_1_0 ? "DTLS 1.0" : "DTLS 1.2";
    json_object_set_new(fields, "version",
                        generation->answered ? json_string(version) : json_null());
    timeline_event(&tracer->timeline,
                   heading_now(tracer, conversation, generation->rekey ? "renewal" : "handshake"),
                   fields, "%s in %.1f ms: %s%s",
                   generation->rekey ? "keys renewed" : "handshake done", duration,
                   generation->is_dtls_1_0 ? "DTLS 1.0, which dtlsvpn does not speak, with " : "",
                   suite_text(generation).text);
    timeline_detail(&tracer->timeline, tracer->now, "  CID of the server %s, of the client %s%s",
                    stream_cid_text(up).text, stream_cid_text(down).text,
                    missing_keys_note(tracer, generation));
    if (generation->post_quantum_known)
        timeline_detail(&tracer->timeline, tracer->now, "  post-quantum protection: %s",
                        protection_name(generation));
    describe_layers(tracer, generation);
}

static void complete_inner(struct tracer *tracer, const struct seen_record *seen,
                           struct generation *inner)
{
    inner->finished = true;
    double duration = milliseconds(tracer->now - inner->began_at);
    json_t *fields = finish_fields(seen, inner, duration);
    json_object_set_new(fields, "layer", json_integer((json_int_t)inner->layer + 1));
    timeline_event(&tracer->timeline, heading_now(tracer, inner->conversation, "layer"), fields,
                   "layer %zu done in %.1f ms: %s%s", inner->layer + 1, duration,
                   suite_text(inner).text, missing_keys_note(tracer, inner));
}

/* The handshake may have been released before its offer came. */
static void take_offer(struct tracer *tracer, struct generation *generation,
                       const struct plaintext *plaintext)
{
    struct features offer;
    if (generation->finished || !exchange_read_offer(plaintext, &offer))
        return;
    conversation_set_instance(&tracer->conversations, generation->conversation, offer.instance);
    generation->conversation->instance_is_real = true;
    expect_ids(generation, &offer.first_ids);
}

static void take_exchange(struct tracer *tracer, const struct seen_record *seen,
                          const struct plaintext *plaintext)
{
    struct generation *generation = seen->generation;
    if (seen->sender == SENT_BY_CLIENT) {
        take_offer(tracer, generation, plaintext);
    } else if (!generation->finished &&
               exchange_read_answer(plaintext, &generation->post_quantum)) {
        generation->post_quantum_known = true;
        complete_outermost(tracer, seen);
    }
}

/* In a key exchange, nothing else is as short as an alert. Under an unknown suite, a Finished may
 * look so. */
static bool is_encrypted_refusal(const struct seen_record *seen, const struct generation *layer)
{
    return layer->layer == 0 && generation_may_be_exchange_record(layer, &seen->captured) &&
           (generation_has_exchange(layer) || !layer->finished) &&
           generation_may_hold(layer, &seen->captured, ALERT_SIZE) &&
           !generation_may_hold(layer, &seen->captured, FINISHED_SIZE);
}

void handshakes_take_protected(struct tracer *tracer, const struct seen_record *seen,
                               struct generation *layer, const struct plaintext *plaintext)
{
    bool completes = !layer->finished && seen->sender == SENT_BY_SERVER;
    if (plaintext && plaintext->type == CONTENT_ALERT)
        take_alert(tracer, seen, layer, span_bytes(plaintext->content));
    else if (!plaintext && is_encrypted_refusal(seen, layer))
        take_refusal(tracer, seen, layer, (struct bytes){0});
    else if (plaintext && generation_is_exchange_record(layer, &seen->captured))
        take_exchange(tracer, seen, plaintext);
    else if (completes && layer->layer == 0)
        complete_outermost(tracer, seen);
    else if (completes)
        complete_inner(tracer, seen, layer);
}
