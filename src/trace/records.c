/* Finds the connection of each protected record, opens it if it can, and sorts its content. */
#include "tracer_state.h"

static struct conversation *join(struct tracer *tracer)
{
    struct conversation *conversation = conversation_add(&tracer->conversations, tracer->now);
    if (conversation)
        timeline_tell(&tracer->timeline, heading_now(tracer, conversation, "under-way"),
                      json_object(), "a connection is under way; the capture lacks its handshake");
    return conversation;
}

/* A record with an unknown CID, or none, belongs to the connection that last used its path. All
 * keys whose handshake was missed share one generation, so that they push out no others. */
static struct generation *place_by_path(struct tracer *tracer, const struct seen_record *seen)
{
    struct conversations *conversations = &tracer->conversations;
    struct bytes cid = seen->captured.record.header.cid;
    const struct traced_path *traced_path =
        index_get(conversations->by_ends, &seen->ends, sizeof seen->ends);
    struct conversation *conversation = traced_path ? traced_path->conversation : join(tracer);
    if (!conversation)
        return NULL;

    struct generation *generation =
        traced_path ? conversation_generation(conversation, traced_path->generation) : NULL;
    if (!generation)
        generation = conversation->generations;
    if (generation && generation->streams[seen->sender].cid_known) {
        if (cid_is(&generation->streams[seen->sender].cid, cid))
            return generation;
        generation = conversation_generation(conversation, 0);
    }
    if (!generation)
        generation = conversation_add_generation(conversations, conversation, 0, tracer->now);
    if (generation)
        conversations_set_cid(conversations, generation, seen->sender, cid);
    return generation;
}

/* Inner handshakes are data too. But a client may run them on several paths, and has not moved. */
static enum evidence take_data(struct tracer *tracer, const struct seen_record *seen,
                               struct span content)
{
    if ((seen->fresh && !layers_take_data(tracer, seen, content)) ||
        generation_is_nesting(seen->generation))
        return EVIDENCE_NONE;
    struct path_direction *path_direction = &seen->traced_path->path_directions[seen->sender];
    if (path_direction->first_data_at == 0)
        path_direction->first_data_at = tracer->now;
    return EVIDENCE_STRONG;
}

static enum evidence take_control(struct tracer *tracer, const struct seen_record *seen,
                                  const struct plaintext *plaintext)
{
    struct bytes content = span_bytes(plaintext->content);
    if (!seen->fresh)
        return EVIDENCE_NONE;
    if (plaintext->type == CONTENT_HEARTBEAT)
        return request_pairs_take_heartbeat(tracer, seen, content);
    if (plaintext->type == CONTENT_ROUTABILITY)
        request_pairs_take_routability(tracer, seen, content);
    return EVIDENCE_NONE;
}

static void count_record(const struct seen_record *seen, bool opened)
{
    struct conversation *conversation = seen->generation->conversation;
    struct direction_stats *direction_stats = &conversation->directions[seen->sender];
    seen->traced_path->path_directions[seen->sender].records++;
    if (!seen->fresh) {
        conversation->repeats++;
        return;
    }
    conversation->opened += opened;
    direction_stats->records++;
    direction_stats->bytes += seen->captured.record.whole.size;
    direction_stats->largest = MAX(direction_stats->largest, seen_size(seen));
}

void records_take(struct tracer *tracer, struct seen_record *seen)
{
    if (!seen->generation)
        seen->generation = place_by_path(tracer, seen);
    struct generation *generation = seen->generation;
    if (!generation)
        return;

    struct plaintext plaintext;
    enum decrypt_result result =
        layers_open(tracer, generation, seen->sender, &seen->captured, &plaintext);
    if (result == RECORD_FORGED || !handovers_locate(tracer, seen))
        return;

    bool opened = result == RECORD_OPENED;
    seen->fresh =
        stream_accept(&generation->streams[seen->sender], seen->captured.record.header.sequence);
    count_record(seen, opened);
    if (seen->fresh) {
        generation_count_turn(generation, seen->sender);
        handshakes_take_protected(tracer, seen, generation, opened ? &plaintext : NULL);
    }

    if (opened && plaintext.type == CONTENT_DATA)
        handovers_weigh(tracer, seen, take_data(tracer, seen, plaintext.content));
    else if (opened)
        handovers_weigh(tracer, seen, take_control(tracer, seen, &plaintext));
    else if (!generation_is_nesting(generation))
        handovers_weigh(tracer, seen, handovers_guess(seen, tracer->now));
}
