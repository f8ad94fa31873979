/* Finds the connection of each protected record, opens it if it can, and sorts its content. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/tunnel/message.h"

static struct story *join(struct tracer *tracer)
{
    struct story *story = story_add(&tracer->stories, tracer->now);
    if (story)
        timeline_tell(&tracer->timeline, heading_now(tracer, story, "under-way"), json_object(),
                      "a connection is under way; the capture lacks its handshake");
    return story;
}

/* A record with an unknown CID, or none, belongs to the connection that last used its path. All
 * keys whose handshake was missed share one generation, so that they push out no others. */
static struct generation *place_by_path(struct tracer *tracer, const struct sighting *sighting)
{
    struct stories *stories = &tracer->stories;
    struct bytes cid = sighting->glimpse.record.header.cid;
    const struct trail *trail = index_get(stories->by_ends, &sighting->ends, sizeof sighting->ends);
    struct story *story = trail ? trail->story : join(tracer);
    if (!story)
        return NULL;

    struct generation *generation = trail ? story_generation(story, trail->generation) : NULL;
    if (!generation)
        generation = story->generations;
    if (generation && generation->strands[sighting->sender].cid_known) {
        if (cid_is(&generation->strands[sighting->sender].cid, cid))
            return generation;
        generation = story_generation(story, 0);
    }
    if (!generation)
        generation = story_add_generation(stories, story, 0, tracer->now);
    if (generation)
        stories_set_cid(stories, generation, sighting->sender, cid);
    return generation;
}

/* Content of the kind DATA_INNER_LAYER holds the next layer's records, and counts as a packet. */
static void count_data(struct course *course, struct bytes content)
{
    struct message message;
    if (content.size > 0 && content.data[0] >> 4 != DATA_MESSAGE)
        course->packets++;
    else if (message_read(content, &message) && message.type == MESSAGE_PIECE)
        course->pieces++;
}

static enum evidence take_content(struct tracer *tracer, const struct sighting *sighting,
                                  const struct plaintext *plaintext)
{
    struct story *story = sighting->generation->story;
    struct bytes content = span_bytes(plaintext->content);
    if (plaintext->type == CONTENT_DATA) {
        struct lane *lane = &sighting->trail->lanes[sighting->sender];
        if (lane->first_data_at == 0)
            lane->first_data_at = tracer->now;
        if (sighting->fresh)
            count_data(&story->courses[sighting->sender], content);
        return EVIDENCE_STRONG;
    }
    if (!sighting->fresh)
        return EVIDENCE_NONE;
    if (plaintext->type == CONTENT_HEARTBEAT)
        return questions_take_heartbeat(tracer, sighting, content);
    if (plaintext->type == CONTENT_ROUTABILITY)
        questions_take_routability(tracer, sighting, content);
    else if (plaintext->type == CONTENT_ALERT)
        handshakes_alert(tracer, sighting, content);
    return EVIDENCE_NONE;
}

static void count_record(const struct sighting *sighting, bool opened)
{
    struct story *story = sighting->generation->story;
    struct course *course = &story->courses[sighting->sender];
    sighting->trail->lanes[sighting->sender].records++;
    if (!sighting->fresh) {
        story->repeats++;
        return;
    }
    story->opened += opened;
    course->records++;
    course->bytes += sighting->glimpse.record.whole.size;
    course->largest = MAX(course->largest, sighting_size(sighting));
}

void records_take(struct tracer *tracer, struct sighting *sighting)
{
    if (!sighting->generation)
        sighting->generation = place_by_path(tracer, sighting);
    struct generation *generation = sighting->generation;
    if (!generation)
        return;

    struct plaintext plaintext;
    enum opening_result result = generation_open(
        generation, sighting->sender, tracer->options.keylog, &sighting->glimpse, &plaintext);
    if (result == RECORD_WRONG_KEY && !tracer->warned_of_key)
        log_line("warning: the key log's secret for connection #%" PRIu64
                 " does not open its records; is it this capture's?",
                 generation->story->number);
    tracer->warned_of_key |= result == RECORD_WRONG_KEY;
    generation->story->forged += result == RECORD_FORGED;
    if (result == RECORD_FORGED || !moves_locate(tracer, sighting))
        return;

    bool opened = result == RECORD_OPENED;
    sighting->fresh = strand_accept(&generation->strands[sighting->sender],
                                    sighting->glimpse.record.header.sequence);
    count_record(sighting, opened);
    bool refusal = opened && plaintext.type == CONTENT_ALERT;
    if (!generation->over && sighting->sender == SENT_BY_SERVER && !refusal)
        handshakes_complete(tracer, sighting);
    moves_weigh(tracer, sighting,
                opened ? take_content(tracer, sighting, &plaintext)
                       : moves_guess(sighting, tracer->now));
}
