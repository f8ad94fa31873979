/* Tells of new paths, and of each end's moves from one to another. */
#include "tracer_state.h"

#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

enum {
    HEARTBEAT_SIZE = HEARTBEAT_OVERHEAD + NOTE_SIZE,
    FINISHED_SIZE = 12 + 12,                   /* the handshake header and the verify data */
    PROBE_PACKET_MIN = 576 - SUITE_BLOCK_SIZE, /* CBC rounds a probe down */
    BURST_RECORDS = 3,                         /* a queue may well bunch two probes */
};

/* An MTU search repeats a size only after a timeout, which is longer than this. */
#define BURST_SPACING (25 * MILLISECOND)
/* How long records under older keys may still be on their way. */
#define STRAGGLER_TIME (2 * SECOND)

json_t *moves_path_fields(uint64_t number, const struct ends *ends)
{
    return json_pack("{sI ss ss}", "path", (json_int_t)number, "client",
                     endpoint_text(&ends->client).text, "server",
                     endpoint_text(&ends->server).text);
}

bool moves_locate(struct tracer *tracer, struct sighting *sighting)
{
    struct story *story = sighting->generation->story;
    const struct ends *ends = &sighting->ends;
    struct trail *known = story_trail(story, ends);
    struct trail *trail = known ? known : story_add_trail(&tracer->stories, story, ends);
    sighting->trail = trail;
    if (!trail)
        return false;
    trail->heard_at = sighting->generation->heard_at = tracer->now;
    story_heard(&tracer->stories, story, tracer->now);
    if (!known)
        timeline_tell(&tracer->timeline, heading_now(tracer, story, "path"),
                      moves_path_fields(trail->number, ends), "path %" PRIu64 " appears: %s to %s",
                      trail->number, endpoint_text(&ends->client).text,
                      endpoint_text(&ends->server).text);
    return true;
}

static enum evidence guess_large(const struct sighting *sighting, usec_t now)
{
    struct lane *lane = &sighting->trail->lanes[sighting->sender];
    if (!sighting->fresh)
        return EVIDENCE_WEAK;
    bool burst =
        lane->large_size == sighting_size(sighting) && now - lane->large_at < BURST_SPACING;
    lane->burst = burst ? lane->burst + 1 : 1;
    lane->large_size = sighting_size(sighting);
    lane->large_at = now;
    return lane->burst >= BURST_RECORDS ? EVIDENCE_STRONG : EVIDENCE_WEAK;
}

static bool may_hold(const struct sighting *sighting, size_t content_size)
{
    return generation_may_hold(sighting->generation, &sighting->glimpse, content_size);
}

enum evidence moves_guess(const struct sighting *sighting, usec_t now)
{
    const struct record_header *header = &sighting->glimpse.record.header;
    if (header->type != CONTENT_CID)
        return header->type == CONTENT_DATA ? EVIDENCE_STRONG : EVIDENCE_NONE;

    bool heartbeat = may_hold(sighting, HEARTBEAT_SIZE);
    struct lane *opposite = &sighting->trail->lanes[sender_opposite(sighting->sender)];
    if (heartbeat && opposite->run_since == opposite->large_at)
        opposite->run_since = 0; /* one large record and an answer: that was a probe */
    if (header->sequence == 0 || heartbeat || may_hold(sighting, FINISHED_SIZE) ||
        may_hold(sighting, ROUTABILITY_SIZE) || may_hold(sighting, ALERT_SIZE))
        return EVIDENCE_NONE;
    return sighting_size(sighting) < PROBE_PACKET_MIN ? EVIDENCE_STRONG
                                                      : guess_large(sighting, now);
}

/* Whether its sender has since sent data that was captured earlier, on a faster path. */
static bool is_overtaken(const struct course *course, const struct sighting *sighting, usec_t now)
{
    uint64_t serial = sighting->generation->serial;
    bool older = serial == course->serial
                     ? sighting->glimpse.record.header.sequence < course->sequence
                     : serial < course->serial;
    return older && now - course->used_at < STRAGGLER_TIME;
}

static void tell_move(struct tracer *tracer, const struct sighting *sighting, usec_t gap)
{
    const struct trail *to = sighting->trail;
    const struct trail *from = to->story->courses[sighting->sender].trail;
    const char *sender = sender_name(sighting->sender);
    bool follows =
        sighting->sender == SENT_BY_SERVER && to == to->story->courses[SENT_BY_CLIENT].trail;
    bool same_client = endpoint_equal(&from->ends.client, &to->ends.client);
    timeline_tell(&tracer->timeline, heading_now(tracer, to->story, "move"),
                  json_pack("{ss so so sf sb}", "sender", sender, "from",
                            moves_path_fields(from->number, &from->ends), "to",
                            moves_path_fields(to->number, &to->ends), "gap_ms", milliseconds(gap),
                            "keys", sighting->generation->opened),
                  "%s %s from path %" PRIu64 " to path %" PRIu64 " (%s) after a gap of %.1f ms",
                  sender, follows ? "follows" : "moves", from->number, to->number,
                  endpoint_text(same_client ? &to->ends.server : &to->ends.client).text,
                  milliseconds(gap));
}

/* A repeat is no proof of a move: it may be a record sent again after one, but also the capture's
 * second look at a packet, past a NAT. Like weak evidence, it only dates a move that is proved. */
void moves_weigh(struct tracer *tracer, const struct sighting *sighting, enum evidence evidence)
{
    if (evidence == EVIDENCE_NONE)
        return;
    struct trail *trail = sighting->trail;
    struct course *course = &trail->story->courses[sighting->sender];
    struct lane *lane = &trail->lanes[sighting->sender];
    bool newest = sighting->fresh && !is_overtaken(course, sighting, tracer->now);

    if (trail != course->trail) {
        if (lane->run_since <= course->used_at)
            lane->run_since = tracer->now;
        if (evidence == EVIDENCE_WEAK || !newest)
            return;
        if (course->trail) {
            usec_t gap = lane->run_since - course->used_at;
            tell_move(tracer, sighting, gap);
            course->moves++;
            course->longest_gap = later(course->longest_gap, gap);
        }
        course->trail = trail;
    }
    if (newest) {
        course->used_at = tracer->now;
        course->serial = sighting->generation->serial;
        course->sequence = sighting->glimpse.record.header.sequence;
    }
}
