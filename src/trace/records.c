/* Finds the connection of each record, decrypts it if it can, and dispatches it. */
#include "tracer_state.h"

#include "dtlsvpn/dtls/session.h"

/* Only the further paths of a connection number their records outside the first slice. */
static struct conversation *add_conversation_under_way(struct tracer *tracer,
                                                       const struct seen_record *seen)
{
    struct conversation *conversation = conversation_add(&tracer->conversations, tracer->now);
    bool further = seen->captured.record.header.sequence >> SLICE_BITS != 0;
    if (conversation)
        timeline_event(&tracer->timeline, heading_now(tracer, conversation, "under-way"),
                       json_pack("{sb}", "further_path", further), "%s",
                       further ? "a further path of some connection: it has CIDs of its own, and "
                                 "only the keys and the handshake tell whose"
                               : "a connection is under way; the capture lacks its handshake");
    return conversation;
}

/* A record with an unknown CID, or none, belongs to the connection that last used its path. All
 * CIDs that no handshake explains share one generation, so that they push out no others. */
static struct traced_space *space_by_path(struct tracer *tracer, const struct seen_record *seen)
{
    struct conversations *conversations = &tracer->conversations;
    enum sender sender = seen->sender;
    struct bytes cid = seen->captured.record.header.cid;
    const struct traced_path *path =
        index_get(conversations->by_ends, &seen->ends, sizeof seen->ends);
    struct conversation *conversation =
        path ? path->conversation : add_conversation_under_way(tracer, seen);
    if (!conversation)
        return NULL;

    struct generation *generation =
        path ? conversation_generation(conversation, path->generation) : NULL;
    if (!generation)
        generation = conversation->generations;
    if (generation && generation->serial > 0 && !generation->streams[sender].cid_known)
        conversations_set_cid(conversations, generation, sender, cid);
    struct traced_space *space =
        generation ? stream_space(&generation->streams[sender], cid) : NULL;
    if (space)
        return space;

    generation = conversation_generation(conversation, 0);
    if (!generation)
        generation = conversation_add_generation(conversations, conversation, 0, tracer->now);
    if (!generation)
        return NULL;
    space = stream_space(&generation->streams[sender], cid);
    return space ? space : conversations_add_unknown_cid(conversations, generation, sender, cid);
}

/* Inner handshakes are data too. But a client may run them on several paths, and has not moved. */
static enum evidence take_data(struct tracer *tracer, const struct seen_record *seen,
                               struct span content)
{
    enum evidence evidence = seen->fresh ? layers_take_data(tracer, seen, content) : EVIDENCE_WEAK;
    if (evidence == EVIDENCE_NONE || generation_in_inner_handshakes(seen->generation))
        return EVIDENCE_NONE;
    struct path_traffic *direction = &seen->path->directions[seen->sender];
    if (direction->first_data_at == 0)
        direction->first_data_at = tracer->now;
    return evidence;
}

static enum evidence take_control(struct tracer *tracer, const struct seen_record *seen,
                                  const struct plaintext *plaintext)
{
    struct bytes content = span_bytes(plaintext->content);
    if (!seen->fresh)
        return EVIDENCE_NONE;
    if (plaintext->type == CONTENT_HEARTBEAT)
        return round_trips_take_heartbeat(tracer, seen, content);
    if (plaintext->type == CONTENT_ROUTABILITY)
        round_trips_take_routability(tracer, seen, content);
    return EVIDENCE_NONE;
}

static void count_record(const struct seen_record *seen, bool decrypted)
{
    struct conversation *conversation = seen->generation->conversation;
    struct direction_stats *stats = &conversation->directions[seen->sender];
    seen->path->directions[seen->sender].records++;
    if (!seen->fresh) {
        conversation->repeats++;
        return;
    }
    conversation->decrypted += decrypted;
    bool overtaken = seen->captured.record.header.sequence + 1 < seen->space->numbers->window.end;
    seen->space->reordered += overtaken;
    stats->reordered += overtaken;
    stats->records++;
    stats->bytes += seen->captured.record.whole.size;
    stats->largest = MAX(stats->largest, seen_size(seen));
}

static void take_protected(struct tracer *tracer, struct seen_record *seen)
{
    seen->space = conversations_find_cid(&tracer->conversations, seen->sender,
                                         seen->captured.record.header.cid)
                      ?: space_by_path(tracer, seen);
    if (!seen->space)
        return;
    struct generation *generation = seen->generation = seen->space->generation;

    struct plaintext plaintext;
    enum decrypt_result result =
        layers_decrypt(tracer, generation, seen->sender, &seen->captured, &plaintext);
    if (result == RECORD_FORGED || !handovers_find_path(tracer, seen))
        return;

    bool decrypted = result == RECORD_DECRYPTED;
    if (decrypted)
        conversations_extend_pool(&tracer->conversations, generation, seen->space->index);
    seen->fresh =
        layers_count_number(tracer, seen, seen->space, seen->captured.record.header.sequence);
    count_record(seen, decrypted);
    if (seen->fresh) {
        generation_count_turn(generation, seen->sender);
        handshakes_take_protected(tracer, seen, generation, decrypted ? &plaintext : NULL);
    }

    if (seen->hindsight.was_held || generation_is_exchange_record(generation, &seen->captured))
        return;
    if (decrypted && plaintext.type == CONTENT_DATA)
        handovers_update(tracer, seen, take_data(tracer, seen, plaintext.content));
    else if (decrypted)
        handovers_update(tracer, seen, take_control(tracer, seen, &plaintext));
    else if (!generation_in_inner_handshakes(generation))
        handovers_update(tracer, seen, handovers_guess_evidence(seen, tracer->now));
}

void records_take(struct tracer *tracer, struct seen_record *seen)
{
    if (seen->captured.record.header.epoch == EPOCH_CLEAR)
        handshakes_take(tracer, seen);
    else
        take_protected(tracer, seen);
}

void records_count_ip_packet(struct tracer *tracer, const struct seen_record *seen)
{
    const struct ip_packet *packet = &seen->packet;
    struct traced_path *path = seen->path;
    bool reported = path ? path->fragmented : tracer->totals.fragmented > 0;
    tracer->totals.fragmented += packet->fragmented;
    tracer->totals.may_fragment += packet->may_fragment;
    if (path) {
        path->fragmented |= packet->fragmented;
        path->conversation->fragmented += packet->fragmented;
        path->conversation->may_fragment += packet->may_fragment;
    }
    if (!packet->fragmented || reported)
        return;

    const struct endpoint *ends[] = {
        [SENT_BY_CLIENT] = &seen->ends.client, [SENT_BY_SERVER] = &seen->ends.server};
    json_t *fields =
        json_pack("{ss ss ss sI}", "sender", sender_name(seen->sender), "client",
                  endpoint_text(&seen->ends.client).text, "server",
                  endpoint_text(&seen->ends.server).text, "size", (json_int_t)packet->size);
    timeline_event(&tracer->timeline,
                   heading_now(tracer, path ? path->conversation : NULL, "fragment"), fields,
                   "IP fragments: a packet of %zu bytes from %s to %s was cut up", packet->size,
                   endpoint_text(ends[seen->sender]).text,
                   endpoint_text(ends[sender_opposite(seen->sender)]).text);
}
