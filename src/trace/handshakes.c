/* Reports how connections begin, rekey and end. */
#include "tracer_state.h"

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/dtls/hello.h"

#include <openssl/ssl.h>

/* With less of its random in the capture, one hello cannot be told from another. */
enum { RANDOM_SEEN_MIN = 12 };

struct suite_text {
    char text[48];
};

/* Marks as incomplete a hello whose extensions are cut off or invalid. */
static bool read_hello(const struct captured_record *captured, enum handshake_type type,
                       struct hello *hello, struct extensions *extensions)
{
    *extensions = (struct extensions){.outermost = true};
    if (!hello_read(&captured->record, type, hello) ||
        hello->random.data + RANDOM_SEEN_MIN > captured->record.body.data + captured->body_captured)
        return false;
    hello->complete = hello->complete && captured_is_whole(captured) &&
                      hello_read_extensions(hello, type, extensions);
    return true;
}

/* The instance ties a client's handshakes together. Where the capture has missed it, this time or
 * before, the path does. */
static struct conversation *conversation_for_hello(struct tracer *tracer, const struct ends *ends,
                                                   const struct hello *hello, uint64_t instance)
{
    struct conversations *conversations = &tracer->conversations;
    struct conversation *conversation =
        index_get(conversations->by_instance, &instance, sizeof instance);
    if (conversation)
        return conversation;

    const struct traced_path *path = index_get(conversations->by_ends, ends, sizeof *ends);
    bool continues = path && !path->conversation->closed &&
                     (!hello->complete || (instance != 0 && !path->conversation->hello_seen));
    conversation = continues ? path->conversation : conversation_add(conversations, tracer->now);
    if (!conversation || !hello->complete)
        return conversation;
    conversation->hello_seen = true;
    conversation->instance = instance;
    if (instance != 0)
        index_put(&conversations->by_instance, &conversation->by_instance, conversation,
                  &conversation->instance, sizeof instance);
    return conversation;
}

/* A client that has lost its connection may number its packets anew, under the same instance. */
static void expect_ids(struct conversation *conversation, const struct packet_ids *first)
{
    const uint32_t ids[] = {
        [SENT_BY_CLIENT] = first->to_server, [SENT_BY_SERVER] = first->to_client};
    for (size_t i = 0; i < SENDERS; i++)
        if (conversation->directions[i].history)
            packet_history_expect(conversation->directions[i].history, ids[i]);
}

static struct generation *begin(struct tracer *tracer, const struct ends *ends,
                                const struct hello *hello, const struct extensions *offer)
{
    struct conversations *conversations = &tracer->conversations;
    struct conversation *conversation =
        conversation_for_hello(tracer, ends, hello, offer->features.instance);
    struct generation *generation =
        conversation ? conversation_add_generation(conversations, conversation,
                                                   ++conversation->hellos, tracer->now)
                     : NULL;
    if (!generation)
        return NULL;
    generation->rekey = conversation->directions[SENT_BY_CLIENT].path ||
                        conversation->directions[SENT_BY_SERVER].path;
    if (offer->features.tunnel_version >= TUNNEL_VERSION_PATHS)
        expect_ids(conversation, &offer->features.first_ids);
    generation->client_layers = offer->features.layer_count;
    memcpy(generation->source.client_random, hello->random.data, HELLO_RANDOM_SIZE);
    index_put(&conversations->by_random, &generation->by_random, generation,
              generation->source.client_random, HELLO_RANDOM_SIZE);
    if (hello->complete)
        conversations_set_cid(conversations, generation, SENT_BY_SERVER,
                              cid_bytes(&offer->peer_cid));
    return generation;
}

/* A hello comes again with the cookie, and after a loss: its random stays the same. */
static void take_client_hello(struct tracer *tracer, struct seen_record *seen,
                              const struct hello *hello, const struct extensions *offer)
{
    struct generation *known =
        index_get(tracer->conversations.by_random, hello->random.data, HELLO_RANDOM_SIZE);
    seen->generation = known ? known : begin(tracer, &seen->ends, hello, offer);
    if (!seen->generation || !handovers_find_path(tracer, seen))
        return;
    struct traced_path *path = seen->path;
    path->generation = seen->generation->serial;
    if (!known)
        timeline_event(&tracer->timeline, heading_now(tracer, path->conversation, "hello"),
                       handovers_path_fields(path->number, &path->ends),
                       "client begins %s on path %" PRIu64,
                       seen->generation->rekey ? "another handshake" : "a handshake", path->number);
}

/* Only the first ServerHello counts. */
static bool take_suite(struct generation *generation, const struct hello *hello)
{
    if (generation->answered)
        return false;
    generation->answered = true;
    generation->suite_code = hello->suite;
    generation->is_dtls_1_0 = hello->version == RECORD_VERSION_1_0;
    generation->source.suite = generation->is_dtls_1_0 ? NULL : suite_find(hello->suite);
    memcpy(generation->source.server_random, hello->random.data, HELLO_RANDOM_SIZE);
    return true;
}

static void take_server_hello(struct tracer *tracer, struct generation *generation,
                              const struct hello *hello, const struct extensions *answer)
{
    if (!take_suite(generation, hello) || !hello->complete)
        return;
    generation->features = answer->features;
    generation->conversation->layers = MAX(answer->features.layer_count, (size_t)1);
    conversations_set_cid(&tracer->conversations, generation, SENT_BY_CLIENT,
                          cid_bytes(&answer->peer_cid));
    if (!answer->features.cid)
        conversations_set_cid(&tracer->conversations, generation, SENT_BY_SERVER,
                              (struct bytes){0});
}

static void take_alert(struct tracer *tracer, const struct seen_record *seen,
                       struct generation *generation, struct bytes content)
{
    if (content.size != ALERT_SIZE)
        return;
    uint8_t code = content.data[1];
    if (content.data[0] == ALERT_WARNING && code != ALERT_CLOSE_NOTIFY)
        return;

    struct conversation *conversation = generation->conversation;
    bool established = generation->finished;
    generation->finished = true;
    if (established && generation->serial >= conversation->directions[seen->sender].serial) {
        conversation->closed = true; /* the client's next handshake begins another conversation */
        index_remove(&tracer->conversations.by_instance, &conversation->by_instance);
    }

    const char *sender = sender_name(seen->sender);
    const char *name = SSL_alert_desc_string_long(code);
    json_t *fields = handovers_path_fields(seen->path->number, &seen->ends);
    size_t layer = generation->layer + 1;
    json_object_update_new(fields, json_pack("{ss si ss si}", "sender", sender, "code", code,
                                             "alert", name, "layer", (int)layer));
    char where[32] = "";
    if (layer > 1)
        snprintf(where, sizeof where, " at layer %zu", layer);
    timeline_event(&tracer->timeline,
                   heading_now(tracer, conversation, established ? "close" : "alert"), fields,
                   "%s %s%s: %s (alert %u)", sender,
                   established ? "closes the connection" : "ends the handshake", where, name, code);
}

/* Unencrypted records other than the ClientHello are matched to a handshake by their addresses. */
void handshakes_take(struct tracer *tracer, struct seen_record *seen)
{
    const struct captured_record *captured = &seen->captured;
    bool from_client = seen->sender == SENT_BY_CLIENT;
    struct hello hello;
    struct extensions extensions;
    bool is_hello =
        read_hello(captured, from_client ? HANDSHAKE_CLIENT_HELLO : HANDSHAKE_SERVER_HELLO, &hello,
                   &extensions);
    if (is_hello && from_client) {
        take_client_hello(tracer, seen, &hello, &extensions);
        return;
    }

    const struct traced_path *path =
        index_get(tracer->conversations.by_ends, &seen->ends, sizeof seen->ends);
    seen->generation = path ? conversation_generation(path->conversation, path->generation) : NULL;
    if (!seen->generation || !handovers_find_path(tracer, seen) || seen->generation->finished)
        return;
    if (is_hello)
        take_server_hello(tracer, seen->generation, &hello, &extensions);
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
        take_suite(inner, &hello);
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
                                             "keys", generation->decrypted));
    return fields;
}

static const char *missing_keys_note(const struct tracer *tracer,
                                     const struct generation *generation)
{
    return tracer->options.keylog && !generation->decrypted ? "; no keys for it" : "";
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

static void complete_outermost(struct tracer *tracer, const struct seen_record *seen)
{
    struct generation *generation = seen->generation;
    struct conversation *conversation = generation->conversation;
    generation->finished = seen->path->handshake = true;
    conversation->handshakes++;
    conversation->rekeys += generation->rekey;

    const struct record_stream *up = &generation->streams[SENT_BY_CLIENT];
    const struct record_stream *down = &generation->streams[SENT_BY_SERVER];
    const struct features *features = &generation->features;
    double duration = milliseconds(tracer->now - generation->began_at);

    json_t *fields = finish_fields(seen, generation, duration);
    json_object_update_new(
        fields, json_pack("{so so sb sb si si si}", "server_cid", cid_json(up), "client_cid",
                          cid_json(down), "heartbeat", features->heartbeat, "routability",
                          features->routability, "tunnel_version", features->tunnel_version,
                          "server_layers", features->layer_count, "client_layers",
                          generation->client_layers));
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

void handshakes_take_protected(struct tracer *tracer, const struct seen_record *seen,
                               struct generation *layer, const struct plaintext *plaintext)
{
    bool completes = !layer->finished && seen->sender == SENT_BY_SERVER;
    if (plaintext && plaintext->type == CONTENT_ALERT)
        take_alert(tracer, seen, layer, span_bytes(plaintext->content));
    else if (completes && layer->layer == 0)
        complete_outermost(tracer, seen);
    else if (completes)
        complete_inner(tracer, seen, layer);
}
