/* Finds the connection of each protected record, opens it if it can, and sorts its content. */
#include "tracer_state.h"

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

/* Inner handshakes are data too. But a client may run them on several paths, and has not moved. */
static enum evidence take_data(struct tracer *tracer, const struct sighting *sighting,
                               struct span content)
{
    if ((sighting->fresh && !layers_take_data(tracer, sighting, content)) ||
        generation_is_nesting(sighting->generation))
        return EVIDENCE_NONE;
    struct lane *lane = &sighting->trail->lanes[sighting->sender];
    if (lane->first_data_at == 0)
        lane->first_data_at = tracer->now;
    return EVIDENCE_STRONG;
}

static enum evidence take_control(struct tracer *tracer, const struct sighting *sighting,
                                  const struct plaintext *plaintext)
{
    struct bytes content = span_bytes(plaintext->content);
    if (!sighting->fresh)
        return EVIDENCE_NONE;
    if (plaintext->type == CONTENT_HEARTBEAT)
        return questions_take_heartbeat(tracer, sighting, content);
    if (plaintext->type == CONTENT_ROUTABILITY)
        questions_take_routability(tracer, sighting, content);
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
    enum opening_result result =
        layers_open(tracer, generation, sighting->sender, &sighting->glimpse, &plaintext);
    if (result == RECORD_FORGED || !moves_locate(tracer, sighting))
        return;

    bool opened = result == RECORD_OPENED;
    sighting->fresh = strand_accept(&generation->strands[sighting->sender],
                                    sighting->glimpse.record.header.sequence);
    count_record(sighting, opened);
    if (sighting->fresh) {
        generation_count_turn(generation, sighting->sender);
        handshakes_take_protected(tracer, sighting, generation, opened ? &plaintext : NULL);
    }

    if (opened && plaintext.type == CONTENT_DATA)
        moves_weigh(tracer, sighting, take_data(tracer, sighting, plaintext.content));
    else if (opened)
        moves_weigh(tracer, sighting, take_control(tracer, sighting, &plaintext));
    else if (!generation_is_nesting(generation))
        moves_weigh(tracer, sighting, moves_guess(sighting, tracer->now));
}
