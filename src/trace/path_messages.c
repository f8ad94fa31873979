/* Counts the messages by which the ends measure their paths, and reports all but the acks. */
#include "tracer_state.h"

#include <stdlib.h>

#define BYTES_PER_MBIT 125000.0

static void report_rate(struct tracer *tracer, const struct seen_record *seen,
                        const struct rate_report *report)
{
    const char *sender = sender_name(seen->sender);
    double mbit = report->rate / BYTES_PER_MBIT;
    json_t *fields = handovers_path_fields(seen->path->number, &seen->ends);
    json_object_update_new(fields, json_pack("{ss sf sf sb sb}", "sender", sender, "rate_mbit",
                                             mbit, "loss", report->loss, "full", report->saturated,
                                             "lossy", report->lossy));
    timeline_event(&tracer->timeline, heading_now(tracer, seen->path->conversation, "rate-report"),
                   fields, "  path %" PRIu64 ": %s's rate report: %.2f Mbit/s, %.1f%% lost%s%s",
                   seen->path->number, sender, mbit, 100 * report->loss,
                   report->saturated ? ", full" : "", report->lossy ? ", lossy" : "");
}

/* A train is reported once, by the first of its probes that the capture has. */
static void report_train(struct tracer *tracer, const struct seen_record *seen,
                         const struct capacity_probe *probe)
{
    bool down = probe->wanted > 0;
    struct path_traffic *measured = &seen->path->directions[down ? SENT_BY_SERVER : SENT_BY_CLIENT];
    if (measured->probed && abs((int16_t)(probe->serial - measured->train)) < CAPACITY_PROBE_TRAIN)
        return;
    measured->probed = true;
    measured->train = probe->serial;
    json_t *fields = handovers_path_fields(seen->path->number, &seen->ends);
    json_object_set_new(fields, "direction", json_string(down ? "down" : "up"));
    timeline_event(&tracer->timeline,
                   heading_now(tracer, seen->path->conversation, "capacity-probe"), fields,
                   "  path %" PRIu64 ": capacity probes measure the way to the %s",
                   seen->path->number, down ? "client" : "server");
}

/* Acks follow the data. Probes go to standbys, and a last report to a path that was just left. */
enum evidence path_messages_take(struct tracer *tracer, const struct seen_record *seen,
                                 const struct message *message)
{
    struct direction_stats *stats = seen_stats(seen);
    if (message->type == MESSAGE_ACK) {
        stats->acks++;
        return EVIDENCE_STRONG;
    }
    if (message->type == MESSAGE_RATE_REPORT) {
        stats->rate_reports++;
        report_rate(tracer, seen, &message->report);
    } else if (message->type == MESSAGE_BOND && seen->sender == SENT_BY_CLIENT) {
        bonds_take_list(tracer, seen, &message->bond);
    } else if (message->type == MESSAGE_CAPACITY_PROBE ||
               message->type == MESSAGE_CAPACITY_ANSWER) {
        stats->capacity_probes++;
        if (message->type == MESSAGE_CAPACITY_PROBE)
            report_train(tracer, seen, &message->probe);
    }
    return EVIDENCE_NONE;
}
