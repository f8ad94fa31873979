/* Reports new paths, and each end's moves from one to another. */
#include "tracer_state.h"

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/dtls/exchange_parts.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

enum {
    HEARTBEAT_SIZE = HEARTBEAT_OVERHEAD + HEARTBEAT_PAYLOAD_SIZE,
    PROBE_PACKET_MIN = 576 - SUITE_BLOCK_SIZE, /* CBC rounds a probe down */
    OFFER_RECORD_SIZE = 2 + EXCHANGE_PART_SIZE,
    RATE_REPORT_SIZE = 1 + FIELD_OVERHEAD + 7,
    BARE_CAPACITY_PROBE_SIZE = CAPACITY_PROBE_OVERHEAD - FIELD_OVERHEAD,
    PADDED_CAPACITY_PROBE_SIZE = CAPACITY_PROBE_OVERHEAD + CAPACITY_PROBE_PADDING,
    BURST_RECORDS = 3, /* a queue may well bunch two probes */
};

/* An MTU search repeats a size only after a timeout, which is longer than this. */
#define BURST_SPACING (25 * MILLISECOND)
/* How long records under older keys may still be on their way. */
#define REORDERING_TIME_MAX (2 * SECOND)

json_t *handovers_path_fields(uint64_t number, const struct ends *ends)
{
    return json_pack("{sI ss ss}", "path", (json_int_t)number, "client",
                     endpoint_text(&ends->client).text, "server",
                     endpoint_text(&ends->server).text);
}

bool handovers_find_path(struct tracer *tracer, struct seen_record *seen)
{
    struct conversation *conversation = seen->generation->conversation;
    const struct ends *ends = &seen->ends;
    struct traced_path *known = conversation_path(conversation, ends);
    struct traced_path *path =
        known ? known : conversation_add_path(&tracer->conversations, conversation, ends);
    seen->path = path;
    if (!path)
        return false;
    path->heard_at = later(path->heard_at, tracer->now);
    seen->generation->heard_at = tracer->now;
    conversation_heard(&tracer->conversations, conversation, tracer->now);
    if (!known)
        timeline_event(&tracer->timeline, heading_now(tracer, conversation, "path"),
                       handovers_path_fields(path->number, ends),
                       "path %" PRIu64 " appears: %s to %s", path->number,
                       endpoint_text(&ends->client).text, endpoint_text(&ends->server).text);
    return true;
}

static enum evidence guess_large(const struct seen_record *seen, usec_t now)
{
    struct path_traffic *direction = &seen->path->directions[seen->sender];
    if (!seen->fresh)
        return EVIDENCE_WEAK;
    bool burst =
        direction->large_size == seen_size(seen) && now - direction->large_at < BURST_SPACING;
    direction->burst = burst ? direction->burst + 1 : 1;
    direction->large_size = seen_size(seen);
    direction->large_at = now;
    return direction->burst >= BURST_RECORDS ? EVIDENCE_STRONG : EVIDENCE_WEAK;
}

static bool may_hold(const struct seen_record *seen, size_t content_size)
{
    return generation_may_hold(seen->generation, &seen->captured, content_size);
}

static bool may_travel_on_standby(const struct seen_record *seen)
{
    static const size_t sizes[] = {HEARTBEAT_SIZE,
                                   FINISHED_SIZE,
                                   ROUTABILITY_SIZE,
                                   ALERT_SIZE,
                                   RATE_REPORT_SIZE,
                                   BARE_CAPACITY_PROBE_SIZE,
                                   PADDED_CAPACITY_PROBE_SIZE};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (may_hold(seen, sizes[i]))
            return true;
    return false;
}

enum evidence handovers_guess_evidence(const struct seen_record *seen, usec_t now)
{
    const struct record_header *header = &seen->captured.record.header;
    if (header->type != CONTENT_CID)
        return header->type == CONTENT_DATA ? EVIDENCE_STRONG : EVIDENCE_NONE;

    if (generation_may_be_exchange_record(seen->generation, &seen->captured) &&
        !seen->generation->finished && may_hold(seen, OFFER_RECORD_SIZE))
        return EVIDENCE_NONE;

    bool heartbeat = may_hold(seen, HEARTBEAT_SIZE);
    struct path_traffic *opposite = &seen->path->directions[sender_opposite(seen->sender)];
    if (heartbeat && opposite->run_since == opposite->large_at)
        opposite->run_since = 0; /* one large record and an answer: that was a probe */
    if (header->sequence == 0 || may_travel_on_standby(seen))
        return EVIDENCE_NONE;
    return seen_size(seen) < PROBE_PACKET_MIN ? EVIDENCE_STRONG : guess_large(seen, now);
}

/* Numbers of different spaces say nothing about their order. So a record on a path that its sender
 * has left counts as an old one, until the client announces its return there. */
static bool is_older(const struct direction_stats *stats, const struct seen_record *seen,
                     enum evidence evidence)
{
    uint64_t serial = seen->generation->serial;
    if (seen->space->id == stats->space)
        return seen->captured.record.header.sequence < stats->sequence;
    if (serial != stats->serial && serial > 0 && stats->serial > 0)
        return serial < stats->serial;
    const struct traced_path *path = seen->path;
    return path->directions[seen->sender].left && evidence != EVIDENCE_SWITCH &&
           path != stats->path && path != path->conversation->directions[SENT_BY_CLIENT].path;
}

/* Whether its sender has since sent data that was captured earlier, on a faster path. */
static bool is_overtaken(const struct direction_stats *stats, const struct seen_record *seen,
                         enum evidence evidence, usec_t now)
{
    return is_older(stats, seen, evidence) && now - stats->used_at < REORDERING_TIME_MAX;
}

static void report_move(struct tracer *tracer, const struct seen_record *seen, usec_t gap)
{
    const struct traced_path *to = seen->path;
    const struct traced_path *from = to->conversation->directions[seen->sender].path;
    const char *sender = sender_name(seen->sender);
    bool follows =
        seen->sender == SENT_BY_SERVER && to == to->conversation->directions[SENT_BY_CLIENT].path;
    bool same_client = endpoint_equal(&from->ends.client, &to->ends.client);
    timeline_event(
        &tracer->timeline, heading_now(tracer, to->conversation, "move"),
        json_pack("{ss so so sf sb}", "sender", sender, "from",
                  handovers_path_fields(from->number, &from->ends), "to",
                  handovers_path_fields(to->number, &to->ends), "gap_ms", milliseconds(gap), "keys",
                  seen->generation->decrypted[SECRET_TRAFFIC]),
        "%s %s from path %" PRIu64 " to path %" PRIu64 " (%s) after a gap of %.1f ms", sender,
        follows ? "follows" : "moves", from->number, to->number,
        endpoint_text(same_client ? &to->ends.server : &to->ends.client).text, milliseconds(gap));
}

/* A repeat is no proof of a move: it may be a record sent again after one, but also the capture's
 * second look at a packet, past a NAT. Like weak evidence, it only dates a move that is proved. */
void handovers_update(struct tracer *tracer, const struct seen_record *seen, enum evidence evidence)
{
    if (evidence == EVIDENCE_NONE)
        return;
    struct traced_path *path = seen->path;
    struct direction_stats *stats = &path->conversation->directions[seen->sender];
    struct path_traffic *direction = &path->directions[seen->sender];
    bool newest = seen->fresh && !is_overtaken(stats, seen, evidence, tracer->now);

    if (path != stats->path) {
        if (direction->run_since <= stats->used_at)
            direction->run_since = tracer->now;
        if (evidence == EVIDENCE_WEAK || !newest)
            return;
        if (stats->path)
            stats->path->directions[seen->sender].left = true;
        if (stats->path && !direction->undated && !path->conversation->bonded) {
            usec_t gap = direction->run_since - stats->used_at;
            report_move(tracer, seen, gap);
            stats->moves++;
            stats->longest_gap = later(stats->longest_gap, gap);
        }
        direction->undated = false;
        stats->path = path;
        path->conversation->data_since = path->conversation->data_since ?: tracer->now;
    }
    if (newest) {
        stats->used_at = tracer->now;
        stats->serial = seen->generation->serial;
        stats->space = seen->space->id;
        stats->sequence = seen->captured.record.header.sequence;
    }
}
