/* Sums up each connection, and the capture. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *path_direction_json(const struct path_direction *path_direction)
{
    return json_pack("{so so so}", "records", count_json(path_direction->records), "first_data",
                     timeline_instant(path_direction->first_data_at), "mtu",
                     path_direction->mtu > 0 ? count_json(path_direction->mtu) : json_null());
}

static json_t *traced_paths_json(const struct conversation *conversation)
{
    json_t *array = json_array();
    for (const struct traced_path *traced_path = conversation->traced_paths; traced_path;
         traced_path = traced_path->next) {
        json_t *fields = handovers_path_fields(traced_path->number, &traced_path->ends);
        json_object_update_new(
            fields,
            json_pack("{sb so so so so}", "handshake", traced_path->handshake, "challenged",
                      timeline_instant(traced_path->challenged_at), "verified",
                      timeline_instant(traced_path->verified_at), "up",
                      path_direction_json(&traced_path->path_directions[SENT_BY_CLIENT]), "down",
                      path_direction_json(&traced_path->path_directions[SENT_BY_SERVER])));
        json_array_append_new(array, fields);
    }
    return array;
}

static json_t *direction_stats_json(const struct direction_stats *direction_stats)
{
    return json_pack(
        "{so so so so so so so so sf}", "records", count_json(direction_stats->records), "bytes",
        count_json(direction_stats->bytes), "largest", count_json(direction_stats->largest),
        "packets", count_json(direction_stats->packets), "settings",
        count_json(direction_stats->settings), "sealed", count_json(direction_stats->sealed),
        "pieces", count_json(direction_stats->fragments), "moves",
        count_json(direction_stats->moves), "longest_gap_ms",
        milliseconds(direction_stats->longest_gap));
}

static json_t *conversation_json(const struct conversation *conversation)
{
    return json_pack(
        "{so so so so so sb so so so so so so so so so so}", "first",
        timeline_instant(conversation->began_at), "last", timeline_instant(conversation->heard_at),
        "hellos", count_json(conversation->hellos), "handshakes",
        count_json(conversation->handshakes), "renewals", count_json(conversation->rekeys),
        "closed", conversation->closed, "layers", count_json(conversation->layers), "layers_opened",
        count_json(conversation->layers_opened), "opened", count_json(conversation->opened),
        "repeats", count_json(conversation->repeats), "forged", count_json(conversation->forged),
        "fragmented", count_json(conversation->fragmented), "may_fragment",
        count_json(conversation->may_fragment), "up",
        direction_stats_json(&conversation->directions[SENT_BY_CLIENT]), "down",
        direction_stats_json(&conversation->directions[SENT_BY_SERVER]), "paths",
        traced_paths_json(conversation));
}

static void describe_direction_stats(struct tracer *tracer, const struct conversation *conversation,
                                     enum sender sender)
{
    const struct direction_stats *direction_stats = &conversation->directions[sender];
    char moves[80] = "no move";
    if (direction_stats->moves > 0)
        snprintf(moves, sizeof moves, "%" PRIu64 " move%s, longest gap %.1f ms",
                 direction_stats->moves, plural(direction_stats->moves),
                 milliseconds(direction_stats->longest_gap));
    if (direction_stats->records > 0)
        timeline_add(&tracer->timeline, tracer->now,
                     "  %s: %" PRIu64 " record%s, %" PRIu64 " bytes, largest packet %zu; %s",
                     sender_name(sender), direction_stats->records,
                     plural(direction_stats->records), direction_stats->bytes,
                     direction_stats->largest, moves);
    if (direction_stats->packets + direction_stats->settings > 0)
        timeline_add(&tracer->timeline, tracer->now,
                     "    inside: %" PRIu64 " packet%s, %" PRIu64 " settings message%s",
                     direction_stats->packets, plural(direction_stats->packets),
                     direction_stats->settings, plural(direction_stats->settings));
}

static void describe_traced_path(struct tracer *tracer, const struct traced_path *traced_path)
{
    const struct path_direction *up = &traced_path->path_directions[SENT_BY_CLIENT];
    const struct path_direction *down = &traced_path->path_directions[SENT_BY_SERVER];
    char up_mtu[32] = "";
    char down_mtu[32] = "";
    if (up->mtu > 0)
        snprintf(up_mtu, sizeof up_mtu, " (MTU %zu)", up->mtu);
    if (down->mtu > 0)
        snprintf(down_mtu, sizeof down_mtu, " (MTU %zu)", down->mtu);
    timeline_add(&tracer->timeline, tracer->now,
                 "  path %" PRIu64 ": %s to %s, %" PRIu64 " up%s, %" PRIu64 " down%s%s",
                 traced_path->number, endpoint_text(&traced_path->ends.client).text,
                 endpoint_text(&traced_path->ends.server).text, up->records, up_mtu, down->records,
                 down_mtu, traced_path->verified_at > 0 ? ", verified" : "");
}

/* A line for something that is usually absent. */
static void mention(struct tracer *tracer, const char *what, uint64_t count)
{
    if (count > 0)
        timeline_add(&tracer->timeline, tracer->now, "  %s: %" PRIu64, what, count);
}

void summary_of_conversation(struct tracer *tracer, const struct conversation *conversation)
{
    timeline_tell(&tracer->timeline, heading_now(tracer, conversation, "summary"),
                  conversation_json(conversation),
                  "summary: %.3f s, %" PRIu64 " handshake%s, %" PRIu64 " path%s%s",
                  (double)(conversation->heard_at - conversation->began_at) / (double)SECOND,
                  conversation->handshakes, plural(conversation->handshakes),
                  conversation->traced_path_count, plural(conversation->traced_path_count),
                  conversation->closed ? ", closed" : "");
    if (conversation->layers > 1)
        timeline_add(&tracer->timeline, tracer->now, "  layers: %zu, of which the keys open %zu",
                     conversation->layers, conversation->layers_opened);
    describe_direction_stats(tracer, conversation, SENT_BY_CLIENT);
    describe_direction_stats(tracer, conversation, SENT_BY_SERVER);
    for (const struct traced_path *traced_path = conversation->traced_paths; traced_path;
         traced_path = traced_path->next)
        describe_traced_path(tracer, traced_path);
    mention(tracer, "handshakes that renewed the keys", conversation->rekeys);
    mention(tracer, "handshakes not completed", conversation->hellos - conversation->handshakes);
    mention(tracer, "pieces of records too big for their path",
            conversation->directions[SENT_BY_CLIENT].fragments +
                conversation->directions[SENT_BY_SERVER].fragments);
    mention(tracer, "records of an inner layer that stays closed",
            conversation->directions[SENT_BY_CLIENT].sealed +
                conversation->directions[SENT_BY_SERVER].sealed);
    mention(tracer, "records seen again", conversation->repeats);
    mention(tracer, "records forged or damaged", conversation->forged);
    mention(tracer, "datagrams in IP fragments", conversation->fragmented);
    mention(tracer, "IPv4 packets without don't-fragment", conversation->may_fragment);
}

void summary_of_capture(struct tracer *tracer)
{
    const struct totals *totals = &tracer->totals;
    uint64_t conversations = tracer->conversations.count;
    timeline_tell(
        &tracer->timeline, heading_now(tracer, NULL, "capture"),
        json_pack("{so so so so so so so so so}", "frames", count_json(totals->frames), "datagrams",
                  count_json(totals->datagrams), "connections", count_json(conversations),
                  "unreadable", count_json(totals->unreadable), "cut", count_json(totals->cut),
                  "fragmented", count_json(totals->fragmented), "later_fragments",
                  count_json(totals->later_fragments), "may_fragment",
                  count_json(totals->may_fragment), "forgotten", count_json(totals->forgotten)),
        "capture: %" PRIu64 " frame%s, %" PRIu64 " on UDP port %u, %" PRIu64 " connection%s",
        totals->frames, plural(totals->frames), totals->datagrams, tracer->options.port,
        conversations, plural(conversations));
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
