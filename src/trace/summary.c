/* Sums up each connection, and the capture. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *lane_json(const struct lane *lane)
{
    return json_pack("{so so so}", "records", count_json(lane->records), "first_data",
                     timeline_instant(lane->first_data_at), "mtu",
                     lane->mtu > 0 ? count_json(lane->mtu) : json_null());
}

static json_t *trails_json(const struct story *story)
{
    json_t *array = json_array();
    for (const struct trail *trail = story->trails; trail; trail = trail->next) {
        json_t *fields = moves_path_fields(trail->number, &trail->ends);
        json_object_update_new(fields,
                               json_pack("{sb so so so so}", "handshake", trail->handshake,
                                         "challenged", timeline_instant(trail->challenged_at),
                                         "verified", timeline_instant(trail->verified_at), "up",
                                         lane_json(&trail->lanes[SENT_BY_CLIENT]), "down",
                                         lane_json(&trail->lanes[SENT_BY_SERVER])));
        json_array_append_new(array, fields);
    }
    return array;
}

static json_t *course_json(const struct course *course)
{
    return json_pack("{so so so so so so so so sf}", "records", count_json(course->records),
                     "bytes", count_json(course->bytes), "largest", count_json(course->largest),
                     "packets", count_json(course->packets), "settings",
                     count_json(course->settings), "sealed", count_json(course->sealed), "pieces",
                     count_json(course->pieces), "moves", count_json(course->moves),
                     "longest_gap_ms", milliseconds(course->longest_gap));
}

static json_t *story_json(const struct story *story)
{
    return json_pack(
        "{so so so so so sb so so so so so so so so so so}", "first",
        timeline_instant(story->began_at), "last", timeline_instant(story->heard_at), "hellos",
        count_json(story->hellos), "handshakes", count_json(story->handshakes), "renewals",
        count_json(story->renewals), "closed", story->closed, "layers", count_json(story->layers),
        "layers_opened", count_json(story->layers_opened), "opened", count_json(story->opened),
        "repeats", count_json(story->repeats), "forged", count_json(story->forged), "fragmented",
        count_json(story->fragmented), "may_fragment", count_json(story->may_fragment), "up",
        course_json(&story->courses[SENT_BY_CLIENT]), "down",
        course_json(&story->courses[SENT_BY_SERVER]), "paths", trails_json(story));
}

static void describe_course(struct tracer *tracer, const struct story *story, enum sender sender)
{
    const struct course *course = &story->courses[sender];
    char moves[80] = "no move";
    if (course->moves > 0)
        snprintf(moves, sizeof moves, "%" PRIu64 " move%s, longest gap %.1f ms", course->moves,
                 plural(course->moves), milliseconds(course->longest_gap));
    if (course->records > 0)
        timeline_add(&tracer->timeline, tracer->now,
                     "  %s: %" PRIu64 " record%s, %" PRIu64 " bytes, largest packet %zu; %s",
                     sender_name(sender), course->records, plural(course->records), course->bytes,
                     course->largest, moves);
    if (course->packets + course->settings > 0)
        timeline_add(&tracer->timeline, tracer->now,
                     "    inside: %" PRIu64 " packet%s, %" PRIu64 " settings message%s",
                     course->packets, plural(course->packets), course->settings,
                     plural(course->settings));
}

static void describe_trail(struct tracer *tracer, const struct trail *trail)
{
    const struct lane *up = &trail->lanes[SENT_BY_CLIENT];
    const struct lane *down = &trail->lanes[SENT_BY_SERVER];
    char up_mtu[32] = "";
    char down_mtu[32] = "";
    if (up->mtu > 0)
        snprintf(up_mtu, sizeof up_mtu, " (MTU %zu)", up->mtu);
    if (down->mtu > 0)
        snprintf(down_mtu, sizeof down_mtu, " (MTU %zu)", down->mtu);
    timeline_add(&tracer->timeline, tracer->now,
                 "  path %" PRIu64 ": %s to %s, %" PRIu64 " up%s, %" PRIu64 " down%s%s",
                 trail->number, endpoint_text(&trail->ends.client).text,
                 endpoint_text(&trail->ends.server).text, up->records, up_mtu, down->records,
                 down_mtu, trail->verified_at > 0 ? ", verified" : "");
}

/* A line for something that is usually absent. */
static void mention(struct tracer *tracer, const char *what, uint64_t count)
{
    if (count > 0)
        timeline_add(&tracer->timeline, tracer->now, "  %s: %" PRIu64, what, count);
}

void summary_of_story(struct tracer *tracer, const struct story *story)
{
    timeline_tell(&tracer->timeline, heading_now(tracer, story, "summary"), story_json(story),
                  "summary: %.3f s, %" PRIu64 " handshake%s, %" PRIu64 " path%s%s",
                  (double)(story->heard_at - story->began_at) / (double)SECOND, story->handshakes,
                  plural(story->handshakes), story->trail_count, plural(story->trail_count),
                  story->closed ? ", closed" : "");
    if (story->layers > 1)
        timeline_add(&tracer->timeline, tracer->now, "  layers: %zu, of which the keys open %zu",
                     story->layers, story->layers_opened);
    describe_course(tracer, story, SENT_BY_CLIENT);
    describe_course(tracer, story, SENT_BY_SERVER);
    for (const struct trail *trail = story->trails; trail; trail = trail->next)
        describe_trail(tracer, trail);
    mention(tracer, "handshakes that renewed the keys", story->renewals);
    mention(tracer, "handshakes not completed", story->hellos - story->handshakes);
    mention(tracer, "pieces of records too big for their path",
            story->courses[SENT_BY_CLIENT].pieces + story->courses[SENT_BY_SERVER].pieces);
    mention(tracer, "records of an inner layer that stays closed",
            story->courses[SENT_BY_CLIENT].sealed + story->courses[SENT_BY_SERVER].sealed);
    mention(tracer, "records seen again", story->repeats);
    mention(tracer, "records forged or damaged", story->forged);
    mention(tracer, "datagrams in IP fragments", story->fragmented);
    mention(tracer, "IPv4 packets without don't-fragment", story->may_fragment);
}

void summary_of_capture(struct tracer *tracer)
{
    const struct totals *totals = &tracer->totals;
    uint64_t stories = tracer->stories.count;
    timeline_tell(
        &tracer->timeline, heading_now(tracer, NULL, "capture"),
        json_pack("{so so so so so so so so so}", "frames", count_json(totals->frames), "datagrams",
                  count_json(totals->datagrams), "connections", count_json(stories), "unreadable",
                  count_json(totals->unreadable), "cut", count_json(totals->cut), "fragmented",
                  count_json(totals->fragmented), "later_fragments",
                  count_json(totals->later_fragments), "may_fragment",
                  count_json(totals->may_fragment), "forgotten", count_json(totals->forgotten)),
        "capture: %" PRIu64 " frame%s, %" PRIu64 " on UDP port %u, %" PRIu64 " connection%s",
        totals->frames, plural(totals->frames), totals->datagrams, tracer->options.port, stories,
        plural(stories));
    mention(tracer, "datagrams that are not DTLS 1.2", totals->unreadable);
    mention(tracer, "datagrams cut by the snap length", totals->cut);
    mention(tracer, "datagrams in IP fragments", totals->fragmented);
    mention(tracer, "later IP fragments, on any UDP port", totals->later_fragments);
    mention(tracer, "IPv4 packets without don't-fragment", totals->may_fragment);
    mention(tracer, "connections ended early for lack of room", totals->forgotten);
    if (totals->frames > 0 && totals->datagrams == 0)
        log_line("nothing went to or from UDP port %u; if the server has another, give --port",
                 tracer->options.port);
}
