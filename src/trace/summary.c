/* Sums up each connection, and the capture. */
#include "tracer_state.h"

#include "dtlsvpn/base/log.h"

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *path_direction_json(const struct path_traffic *direction)
{
    return json_pack("{so so so so so}", "records", count_json(direction->records), "retransmitted",
                     count_json(direction->retransmitted), "copies", count_json(direction->copies),
                     "first_data", timeline_instant(direction->first_data_at), "mtu",
                     direction->mtu > 0 ? count_json(direction->mtu) : json_null());
}

static json_t *paths_json(const struct conversation *conversation)
{
    json_t *array = json_array();
    for (const struct traced_path *path = conversation->paths; path; path = path->next) {
        json_t *fields = handovers_path_fields(path->number, &path->ends);
        json_object_update_new(
            fields, json_pack("{sb so so so so}", "handshake", path->handshake, "challenged",
                              timeline_instant(path->challenged_at), "verified",
                              timeline_instant(path->verified_at), "up",
                              path_direction_json(&path->directions[SENT_BY_CLIENT]), "down",
                              path_direction_json(&path->directions[SENT_BY_SERVER])));
        json_array_append_new(array, fields);
    }
    return array;
}

static json_t *direction_json(const struct direction_stats *stats)
{
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"records", stats->records},
        {"bytes", stats->bytes},
        {"largest", stats->largest},
        {"missing", stats->missing},
        {"reordered", stats->reordered},
        {"packets", stats->packets},
        {"retransmitted", stats->retransmitted},
        {"copies", stats->copies},
        {"acks", stats->acks},
        {"rate_reports", stats->rate_reports},
        {"capacity_probes", stats->capacity_probes},
        {"settings", stats->settings},
        {"sealed", stats->not_decrypted},
        {"pieces", stats->fragments},
        {"moves", stats->moves},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_set_new(object, counts[i].name, count_json(counts[i].value));
    json_object_set_new(object, "longest_gap_ms", json_real(milliseconds(stats->longest_gap)));
    return object;
}

typedef void space_visitor(void *context, const struct traced_space *space, enum sender sender);

/* Those that were heard, under the oldest keys first. */
static void visit_spaces(const struct conversation *conversation, space_visitor *visit,
                         void *context)
{
    const struct generation *newest = conversation->generations;
    for (const struct generation *each = newest ? newest->prev : NULL; each;
         each = each == newest ? NULL : each->prev)
        for (enum sender sender = SENT_BY_CLIENT; sender <= SENT_BY_SERVER; sender++)
            for (const struct traced_space *space = each->streams[sender].spaces; space;
                 space = space->next)
                if (space->numbers)
                    visit(context, space, sender);
}

static void append_space(void *array, const struct traced_space *space, enum sender sender)
{
    const struct record_numbers *numbers = space->numbers;
    json_array_append_new(
        array,
        json_pack("{ss ss so so so so so so so}", "sender", sender_name(sender), "cid",
                  cid_text(space_cid(space)).text, "index",
                  space->generation->serial > 0 ? count_json(space->index) : json_null(), "path",
                  count_json(space->path), "lowest", count_json(numbers->lowest), "highest",
                  count_json(numbers->window.end - 1), "records", count_json(numbers->count),
                  "missing", count_json(record_numbers_missing(numbers)), "reordered",
                  count_json(space->reordered)));
}

static json_t *conversation_json(const struct conversation *conversation)
{
    json_t *spaces = json_array();
    visit_spaces(conversation, append_space, spaces);
    return json_pack(
        "{so so so so so sb so so so so so so so so so so so}", "first",
        timeline_instant(conversation->began_at), "last", timeline_instant(conversation->heard_at),
        "hellos", count_json(conversation->hellos), "handshakes",
        count_json(conversation->handshakes), "renewals", count_json(conversation->rekeys),
        "closed", conversation->closed, "layers", count_json(conversation->layers), "layers_opened",
        count_json(conversation->layers_decrypted), "opened", count_json(conversation->decrypted),
        "repeats", count_json(conversation->repeats), "forged", count_json(conversation->forged),
        "fragmented", count_json(conversation->fragmented), "may_fragment",
        count_json(conversation->may_fragment), "up",
        direction_json(&conversation->directions[SENT_BY_CLIENT]), "down",
        direction_json(&conversation->directions[SENT_BY_SERVER]), "paths",
        paths_json(conversation), "spaces", spaces);
}

static void describe_direction(struct tracer *tracer, const struct conversation *conversation,
                               enum sender sender)
{
    const struct direction_stats *stats = &conversation->directions[sender];
    char moves[80] = "no move";
    if (conversation->bonded)
        snprintf(moves, sizeof moves, "bonded");
    else if (stats->moves > 0)
        snprintf(moves, sizeof moves, "%" PRIu64 " move%s, longest gap %.1f ms", stats->moves,
                 plural(stats->moves), milliseconds(stats->longest_gap));
    if (stats->records > 0)
        timeline_detail(&tracer->timeline, tracer->now,
                        "  %s: %" PRIu64 " record%s, %" PRIu64 " bytes, largest packet %zu; %s",
                        sender_name(sender), stats->records, plural(stats->records), stats->bytes,
                        stats->largest, moves);
    if (stats->packets + stats->settings > 0)
        timeline_detail(&tracer->timeline, tracer->now,
                        "    inside: %" PRIu64 " packet%s, %" PRIu64 " settings message%s",
                        stats->packets, plural(stats->packets), stats->settings,
                        plural(stats->settings));
    if (stats->retransmitted + stats->acks + stats->rate_reports + stats->capacity_probes > 0)
        timeline_detail(&tracer->timeline, tracer->now,
                        "    also: %" PRIu64 " retransmission%s, %" PRIu64 " ack%s, %" PRIu64
                        " rate report%s, %" PRIu64 " capacity %s%s",
                        stats->retransmitted, plural(stats->retransmitted), stats->acks,
                        plural(stats->acks), stats->rate_reports, plural(stats->rate_reports),
                        stats->capacity_probes, sender == SENT_BY_CLIENT ? "probe" : "answer",
                        plural(stats->capacity_probes));
    if (stats->copies > 0)
        timeline_detail(&tracer->timeline, tracer->now, "    copies on further paths: %" PRIu64,
                        stats->copies);
}

static void describe_gaps(void *context, const struct traced_space *space, enum sender sender)
{
    struct tracer *tracer = context;
    uint64_t missing = record_numbers_missing(space->numbers);
    if (missing + space->reordered > 0)
        timeline_detail(&tracer->timeline, tracer->now,
                        "  %s's records from path %" PRIu64 "%s%s: %" PRIu64 " seen, %" PRIu64
                        " missing, %" PRIu64 " reordered",
                        sender_name(sender), space->path, space->cid_size > 0 ? ", CID " : "",
                        cid_text(space_cid(space)).text, space->numbers->count, missing,
                        space->reordered);
}

static void describe_path(struct tracer *tracer, const struct traced_path *path)
{
    const struct path_traffic *up = &path->directions[SENT_BY_CLIENT];
    const struct path_traffic *down = &path->directions[SENT_BY_SERVER];
    char up_mtu[32] = "";
    char down_mtu[32] = "";
    if (up->mtu > 0)
        snprintf(up_mtu, sizeof up_mtu, " (MTU %zu)", up->mtu);
    if (down->mtu > 0)
        snprintf(down_mtu, sizeof down_mtu, " (MTU %zu)", down->mtu);
    timeline_detail(&tracer->timeline, tracer->now,
                    "  path %" PRIu64 ": %s to %s, %" PRIu64 " up%s, %" PRIu64 " down%s%s",
                    path->number, endpoint_text(&path->ends.client).text,
                    endpoint_text(&path->ends.server).text, up->records, up_mtu, down->records,
                    down_mtu, path->verified_at > 0 ? ", verified" : "");
}

/* A line for something that is usually absent. */
static void print_if_nonzero(struct tracer *tracer, const char *what, uint64_t count)
{
    if (count > 0)
        timeline_detail(&tracer->timeline, tracer->now, "  %s: %" PRIu64, what, count);
}

void summary_of_conversation(struct tracer *tracer, const struct conversation *conversation)
{
    timeline_event(&tracer->timeline, heading_now(tracer, conversation, "summary"),
                   conversation_json(conversation),
                   "summary: %.3f s, %" PRIu64 " handshake%s, %" PRIu64 " path%s%s",
                   (double)(conversation->heard_at - conversation->began_at) / (double)SECOND,
                   conversation->handshakes, plural(conversation->handshakes),
                   conversation->path_count, plural(conversation->path_count),
                   conversation->closed ? ", closed" : "");
    if (conversation->layers > 1)
        timeline_detail(&tracer->timeline, tracer->now, "  layers: %zu, of which the keys open %zu",
                        conversation->layers, conversation->layers_decrypted);
    describe_direction(tracer, conversation, SENT_BY_CLIENT);
    describe_direction(tracer, conversation, SENT_BY_SERVER);
    for (const struct traced_path *path = conversation->paths; path; path = path->next)
        describe_path(tracer, path);
    visit_spaces(conversation, describe_gaps, tracer);
    print_if_nonzero(tracer, "handshakes that renewed the keys", conversation->rekeys);
    print_if_nonzero(tracer, "handshakes not completed",
                     conversation->hellos - conversation->handshakes);
    print_if_nonzero(tracer, "pieces of records too big for their path",
                     conversation->directions[SENT_BY_CLIENT].fragments +
                         conversation->directions[SENT_BY_SERVER].fragments);
    print_if_nonzero(tracer, "records of an inner layer that stays closed",
                     conversation->directions[SENT_BY_CLIENT].not_decrypted +
                         conversation->directions[SENT_BY_SERVER].not_decrypted);
    print_if_nonzero(tracer, "records seen again", conversation->repeats);
    print_if_nonzero(tracer, "records forged or damaged", conversation->forged);
    print_if_nonzero(tracer, "datagrams in IP fragments", conversation->fragmented);
    print_if_nonzero(tracer, "IPv4 packets without don't-fragment", conversation->may_fragment);
}

void summary_of_capture(struct tracer *tracer)
{
    const struct totals *totals = &tracer->totals;
    uint64_t conversations = tracer->conversations.count;
    timeline_event(
        &tracer->timeline, heading_now(tracer, NULL, "capture"),
        json_pack("{so so so so so so so so so}", "frames", count_json(totals->frames), "datagrams",
                  count_json(totals->datagrams), "connections", count_json(conversations),
                  "unreadable", count_json(totals->unreadable), "cut", count_json(totals->cut),
                  "fragmented", count_json(totals->fragmented), "later_fragments",
                  count_json(totals->later_fragments), "may_fragment",
                  count_json(totals->may_fragment), "forgotten", count_json(totals->evicted)),
        "capture: %" PRIu64 " frame%s, %" PRIu64 " on UDP port %u, %" PRIu64 " connection%s",
        totals->frames, plural(totals->frames), totals->datagrams, tracer->options.port,
        conversations, plural(conversations));
    print_if_nonzero(tracer, "datagrams that are not DTLS 1.2", totals->unreadable);
    print_if_nonzero(tracer, "datagrams cut by the snap length", totals->cut);
    print_if_nonzero(tracer, "datagrams in IP fragments", totals->fragmented);
    print_if_nonzero(tracer, "later IP fragments, on any UDP port", totals->later_fragments);
    print_if_nonzero(tracer, "IPv4 packets without don't-fragment", totals->may_fragment);
    print_if_nonzero(tracer, "connections ended early for lack of room", totals->evicted);
    if (totals->frames > 0 && totals->datagrams == 0)
        log_line(
            "nothing went to or from UDP port %u; if the server uses another port, give --port",
            tracer->options.port);
}
