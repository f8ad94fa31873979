/* Reassembles fragments, decrypts the inner layers, and counts what is inside. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/tunnel/message.h"

/* Application data, and the innermost of the layers that were around it. */
struct layer_payload {
    struct generation *layer;
    struct span content;
};

enum decrypt_result layers_decrypt(struct tracer *tracer, struct generation *layer,
                                   enum sender sender, const struct captured_record *captured,
                                   struct plaintext *plaintext)
{
    struct conversation *conversation = layer->conversation;
    enum decrypt_result result =
        generation_decrypt(layer, sender, tracer->options.keylog, captured, plaintext);
    if (result == RECORD_WRONG_KEY && !tracer->warned_of_key)
        log_line("warning: the key log's secret for layer %zu of connection #%" PRIu64
                 " does not decrypt its records; is the key log from the same run as the capture?",
                 layer->layer + 1, conversation->number);
    tracer->warned_of_key |= result == RECORD_WRONG_KEY;
    conversation->forged += result == RECORD_FORGED;
    if (result == RECORD_DECRYPTED)
        conversation->layers_decrypted = MAX(conversation->layers_decrypted, layer->layer + 1);
    return result;
}

static struct direction_stats *stats_of(const struct seen_record *seen)
{
    return &seen->generation->conversation->directions[seen->sender];
}

static bool holds(const struct layer_payload *payload, enum data_kind kind)
{
    return payload->content.size > 0 && payload->content.data[0] >> 4 == kind;
}

/* Takes a record that was inside another. If it is new and holds data, that becomes the payload,
 * which is empty otherwise. */
static void decrypt_inner(struct tracer *tracer, const struct seen_record *seen,
                          struct generation *layer, const struct captured_record *captured,
                          struct layer_payload *payload)
{
    const struct record_header *header = &captured->record.header;
    struct plaintext plaintext;
    enum decrypt_result result = layers_decrypt(tracer, layer, seen->sender, captured, &plaintext);
    *payload = (struct layer_payload){.layer = layer};
    if (result == RECORD_FORGED || !stream_accept(&layer->streams[seen->sender], header->sequence))
        return;

    bool decrypted = result == RECORD_DECRYPTED;
    handshakes_take_protected(tracer, seen, layer, decrypted ? &plaintext : NULL);
    if (decrypted && plaintext.type == CONTENT_DATA)
        payload->content = plaintext.content;
    else if (!decrypted && header->type == CONTENT_DATA)
        stats_of(seen)->not_decrypted++;
}

/* Fragments make up a record of the outermost layer, possibly under older keys than theirs. */
static void reassemble(struct tracer *tracer, const struct seen_record *seen,
                       const struct fragment *fragment, struct layer_payload *payload)
{
    struct direction_stats *stats = stats_of(seen);
    struct span whole =
        conversation_add_fragment(&tracer->conversations, stats, fragment, tracer->now);
    stats->fragments++;
    payload->content.size = 0;

    struct captured_record captured;
    if (!record_read(&whole, seen->captured.record.header.cid.size, &captured.record))
        return;
    captured.body_captured = captured.record.body.size;
    struct generation *generation =
        conversations_find_cid(&tracer->conversations, seen->sender, captured.record.header.cid);
    if (generation && generation->conversation == seen->generation->conversation)
        decrypt_inner(tracer, seen, generation, &captured, payload);
}

/* As for dtlsvpnd, a payload holds any unencrypted records and then at most one that is protected.
 * Returns whether that one is application data, which an inner layer's header does not hide. */
static bool take_inner_layer(struct tracer *tracer, const struct seen_record *seen,
                             struct layer_payload *payload)
{
    struct generation *outer = payload->layer;
    struct span rest = payload->content;
    payload->content.size = 0;
    for (struct captured_record captured; record_read(&rest, 0, &captured.record);) {
        captured.body_captured = captured.record.body.size;
        if (captured.record.header.epoch == 0) {
            handshakes_take_inner(tracer, seen, outer, &captured);
            continue;
        }
        bool data = captured.record.header.type == CONTENT_DATA;
        if (outer->inner)
            decrypt_inner(tracer, seen, outer->inner, &captured, payload);
        else
            stats_of(seen)->not_decrypted += data;
        return data;
    }
    return false;
}

static void count_innermost(struct direction_stats *stats, const struct layer_payload *payload)
{
    struct message message;
    if (holds(payload, DATA_IPV4) || holds(payload, DATA_IPV6))
        stats->packets++;
    else if (message_read(span_bytes(payload->content), &message))
        stats->settings +=
            message.type == MESSAGE_SETTINGS_WANTED || message.type == MESSAGE_SETTINGS;
}

bool layers_take_data(struct tracer *tracer, const struct seen_record *seen, struct span content)
{
    struct layer_payload payload = {seen->generation, content};
    struct message message;
    if (message_read(span_bytes(content), &message) && message.type == MESSAGE_FRAGMENT)
        reassemble(tracer, seen, &message.fragment, &payload);
    while (holds(&payload, DATA_INNER_LAYER))
        if (!take_inner_layer(tracer, seen, &payload))
            return false;
    if (payload.layer->layer + 1 >= seen->generation->features.layer_count)
        count_innermost(stats_of(seen), &payload);
    return true;
}
