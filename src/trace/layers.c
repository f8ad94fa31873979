/* Reassembles fragments, decrypts the inner layers, and counts what is inside. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/multipath/packet_number.h"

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
    if (result == RECORD_DECRYPTED && !generation_is_exchange_record(layer, captured))
        conversation->layers_decrypted = MAX(conversation->layers_decrypted, layer->layer + 1);
    return result;
}

bool layers_count_number(struct tracer *tracer, const struct seen_record *seen,
                         struct traced_space *space, uint64_t sequence)
{
    struct record_numbers *numbers = conversations_numbers(&tracer->conversations, space);
    if (!numbers)
        return false;
    if (numbers->count == 0)
        space->path = seen->path->number;
    uint64_t missing = record_numbers_missing(numbers);
    bool fresh = record_numbers_add(numbers, sequence);
    if (space->generation->layer == 0)
        seen_stats(seen)->missing += record_numbers_missing(numbers) - missing;
    return fresh;
}

static bool holds(const struct layer_payload *payload, enum data_kind kind)
{
    return payload->content.size > 0 && payload->content.data[0] >> 4 == kind;
}

/* Takes a record that was inside another. If it is new and holds data, that becomes the payload,
 * which is empty otherwise. */
static void decrypt_inner(struct tracer *tracer, const struct seen_record *seen,
                          struct traced_space *space, const struct captured_record *captured,
                          struct layer_payload *payload)
{
    struct generation *layer = space->generation;
    const struct record_header *header = &captured->record.header;
    struct plaintext plaintext;
    enum decrypt_result result = layers_decrypt(tracer, layer, seen->sender, captured, &plaintext);
    *payload = (struct layer_payload){.layer = layer};
    if (result == RECORD_FORGED || !layers_count_number(tracer, seen, space, header->sequence))
        return;

    bool decrypted = result == RECORD_DECRYPTED;
    handshakes_take_protected(tracer, seen, layer, decrypted ? &plaintext : NULL);
    if (decrypted && plaintext.type == CONTENT_DATA)
        payload->content = plaintext.content;
    else if (!decrypted && header->type == CONTENT_DATA)
        seen_stats(seen)->not_decrypted++;
}

/* Fragments make up a record of the outermost layer, possibly under older keys than theirs. */
static void reassemble(struct tracer *tracer, const struct seen_record *seen,
                       const struct fragment *fragment, struct layer_payload *payload)
{
    struct direction_stats *stats = seen_stats(seen);
    struct span whole =
        conversation_add_fragment(&tracer->conversations, stats, fragment, tracer->now);
    stats->fragments++;
    payload->content.size = 0;

    struct captured_record captured;
    if (!record_read(&whole, seen->captured.record.header.cid.size, &captured.record))
        return;
    captured.body_captured = captured.record.body.size;
    struct traced_space *space =
        conversations_find_cid(&tracer->conversations, seen->sender, captured.record.header.cid);
    if (space && space->generation->conversation == seen->generation->conversation)
        decrypt_inner(tracer, seen, space, &captured, payload);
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
        struct traced_space *space =
            outer->inner ? outer->inner->streams[seen->sender].spaces : NULL;
        if (space)
            decrypt_inner(tracer, seen, space, &captured, payload);
        else
            seen_stats(seen)->not_decrypted += data;
        return data;
    }
    return false;
}

static void count_numbered_packet(struct tracer *tracer, const struct seen_record *seen,
                                  struct bytes content)
{
    struct direction_stats *stats = seen_stats(seen);
    struct reader reader = reader_of(content);
    struct packet_number number = packet_number_read(&reader);
    if (reader.failed || reader.left == 0)
        return;
    struct packet_history *history = conversations_history(&tracer->conversations, stats);
    stats->numbered_at = tracer->now;
    bool may_be_copy = bonds_note_id(seen, number.id);
    if (!history || packet_history_add(history, number.id)) {
        stats->packets++;
    } else if (may_be_copy) {
        stats->copies++;
        seen->path->directions[seen->sender].copies++;
    } else {
        stats->retransmitted++;
        seen->path->directions[seen->sender].retransmitted++;
    }
}

static void count_innermost(struct tracer *tracer, const struct seen_record *seen,
                            const struct layer_payload *payload)
{
    struct direction_stats *stats = seen_stats(seen);
    struct bytes content = span_bytes(payload->content);
    struct message message;
    if (content.size > 0 && is_numbered_packet(content.data[0]))
        count_numbered_packet(tracer, seen, content);
    else if (holds(payload, DATA_IPV4) || holds(payload, DATA_IPV6))
        stats->packets++;
    else if (message_read(content, &message))
        stats->settings +=
            message.type == MESSAGE_SETTINGS_WANTED || message.type == MESSAGE_SETTINGS;
}

enum evidence layers_take_data(struct tracer *tracer, const struct seen_record *seen,
                               struct span content)
{
    struct layer_payload payload = {seen->generation, content};
    struct message message;
    if (message_read(span_bytes(content), &message) && message.type == MESSAGE_FRAGMENT)
        reassemble(tracer, seen, &message.fragment, &payload);
    if (message_read(span_bytes(payload.content), &message) && message.type >= MESSAGE_ACK)
        return path_messages_take(tracer, seen, &message);
    while (holds(&payload, DATA_INNER_LAYER))
        if (!take_inner_layer(tracer, seen, &payload))
            return EVIDENCE_NONE;
    if (payload.layer->layer + 1 >= seen->generation->features.layer_count)
        count_innermost(tracer, seen, &payload);
    return EVIDENCE_STRONG;
}
