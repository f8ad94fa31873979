/* Tells of new paths, and of each end's moves from one to another. */
#include "tracer_state.h"

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

enum {
    HEARTBEAT_SIZE = HEARTBEAT_OVERHEAD + HEARTBEAT_PAYLOAD_SIZE,
    FINISHED_SIZE = 12 + 12,                   /* the handshake header and the verify data */
    PROBE_PACKET_MIN = 576 - SUITE_BLOCK_SIZE, /* CBC rounds a probe down */
    BURST_RECORDS = 3,                         /* a queue may well bunch two probes */
};

/* An MTU search repeats a size only after a timeout, which is longer than this. */
#define BURST_SPACING (25 * MILLISECOND)
/* How long records under older keys may still be on their way. */
#define STRAGGLER_TIME (2 * SECOND)

json_t *handovers_path_fields(uint64_t number, const struct ends *ends)
{
    return json_pack("{sI ss ss}", "path", (json_int_t)number, "client",
                     endpoint_text(&ends->client).text, "server",
                     endpoint_text(&ends->server).text);
}

bool handovers_locate(struct tracer *tracer, struct seen_record *seen)
{
    struct conversation *conversation = seen->generation->conversation;
    const struct ends *ends = &seen->ends;
    struct traced_path *known = conversation_traced_path(conversation, ends);
    struct traced_path *traced_path =
        known ? known : conversation_add_traced_path(&tracer->conversations, conversation, ends);
    seen->traced_path = traced_path;
    if (!traced_path)
        return false;
    traced_path->heard_at = seen->generation->heard_at = tracer->now;
    conversation_heard(&tracer->conversations, conversation, tracer->now);
    if (!known)
        timeline_tell(&tracer->timeline, heading_now(tracer, conversation, "path"),
                      handovers_path_fields(traced_path->number, ends),
                      "path %" PRIu64 " appears: %s to %s", traced_path->number,
                      endpoint_text(&ends->client).text, endpoint_text(&ends->server).text);
    return true;
}

static enum evidence guess_large(const struct seen_record *seen, usec_t now)
{
    struct path_direction *path_direction = &seen->traced_path->path_directions[seen->sender];
    if (!seen->fresh)
        return EVIDENCE_WEAK;
    bool burst = path_direction->large_size == seen_size(seen) &&
                 now - path_direction->large_at < BURST_SPACING;
    path_direction->burst = burst ? path_direction->burst + 1 : 1;
    path_direction->large_size = seen_size(seen);
    path_direction->large_at = now;
    return path_direction->burst >= BURST_RECORDS ? EVIDENCE_STRONG : EVIDENCE_WEAK;
}

static bool may_hold(const struct seen_record *seen, size_t content_size)
{
    return generation_may_hold(seen->generation, &seen->captured, content_size);
}

enum evidence handovers_guess(const struct seen_record *seen, usec_t now)
{
    const struct record_header *header = &seen->captured.record.header;
    if (header->type != CONTENT_CID)
        return header->type == CONTENT_DATA ? EVIDENCE_STRONG : EVIDENCE_NONE;

    bool heartbeat = may_hold(seen, HEARTBEAT_SIZE);
    struct path_direction *opposite =
        &seen->traced_path->path_directions[sender_opposite(seen->sender)];
    if (heartbeat && opposite->run_since == opposite->large_at)
        opposite->run_since = 0; /* one large record and an answer: that was a probe */
    if (header->sequence == 0 || heartbeat || may_hold(seen, FINISHED_SIZE) ||
        may_hold(seen, ROUTABILITY_SIZE) || may_hold(seen, ALERT_SIZE))
        return EVIDENCE_NONE;
    return seen_size(seen) < PROBE_PACKET_MIN ? EVIDENCE_STRONG : guess_large(seen, now);
}

/* Whether its sender has since sent data that was captured earlier, on a faster path. */
static bool is_overtaken(const struct direction_stats *direction_stats,
                         const struct seen_record *seen, usec_t now)
{
    uint64_t serial = seen->generation->serial;
    bool older = serial == direction_stats->serial
                     ? seen->captured.record.header.sequence < direction_stats->sequence
                     : serial < direction_stats->serial;
    return older && now - direction_stats->used_at < STRAGGLER_TIME;
}

static void tell_move(struct tracer *tracer, const struct seen_record *seen, usec_t gap)
{
    const struct traced_path *to = seen->traced_path;
    const struct traced_path *from = to->conversation->directions[seen->sender].traced_path;
    const char *sender = sender_name(seen->sender);
    bool follows = seen->sender == SENT_BY_SERVER &&
                   to == to->conversation->directions[SENT_BY_CLIENT].traced_path;
    bool same_client = endpoint_equal(&from->ends.client, &to->ends.client);
    timeline_tell(&tracer->timeline, heading_now(tracer, to->conversation, "move"),
                  json_pack("{ss so so sf sb}", "sender", sender, "from",
                            handovers_path_fields(from->number, &from->ends), "to",
                            handovers_path_fields(to->number, &to->ends), "gap_ms",
                            milliseconds(gap), "keys", seen->generation->opened),
                  "%s %s from path %" PRIu64 " to path %" PRIu64 " (%s) after a gap of %.1f ms",
                  sender, follows ? "follows" : "moves", from->number, to->number,
                  endpoint_text(same_client ? &to->ends.server : &to->ends.client).text,
                  milliseconds(gap));
}

/* A repeat is no proof of a move: it may be a record sent again after one, but also the capture's
 * second look at a packet, past a NAT. Like weak evidence, it only dates a move that is proved. */
void handovers_weigh(struct tracer *tracer, const struct seen_record *seen, enum evidence evidence)
{
    if (evidence == EVIDENCE_NONE)
        return;
    struct traced_path *traced_path = seen->traced_path;
    struct direction_stats *direction_stats = &traced_path->conversation->directions[seen->sender];
    struct path_direction *path_direction = &traced_path->path_directions[seen->sender];
    bool newest = seen->fresh && !is_overtaken(direction_stats, seen, tracer->now);

    if (traced_path != direction_stats->traced_path) {
        if (path_direction->run_since <= direction_stats->used_at)
            path_direction->run_since = tracer->now;
        if (evidence == EVIDENCE_WEAK || !newest)
            return;
        if (direction_stats->traced_path) {
            usec_t gap = path_direction->run_since - direction_stats->used_at;
            tell_move(tracer, seen, gap);
            direction_stats->moves++;
            direction_stats->longest_gap = later(direction_stats->longest_gap, gap);
        }
        direction_stats->traced_path = traced_path;
    }
    if (newest) {
        direction_stats->used_at = tracer->now;
        direction_stats->serial = seen->generation->serial;
        direction_stats->sequence = seen->captured.record.header.sequence;
    }
}
