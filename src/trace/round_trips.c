/* Pairs heartbeats, MTU probes and path challenges with their answers. Each is told once, at the
 * time when it was asked. */
#include "tracer_state.h"

#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

#include <stdlib.h>
#include <utlist.h>

#define TIMEOUT (3 * SECOND)

enum {
    ECHO_MAX = 32,       /* of a payload, this much tells it from others */
    PROBE_PADDING = 256, /* a foreign heartbeat with more padding than this is taken for a probe */
};

enum request_kind { REQUEST_HEARTBEAT, REQUEST_PROBE, REQUEST_CHALLENGE };

/* What an answer has in common with its question. No padding: it is a key. */
struct topic {
    uint64_t conversation;
    uint32_t asker;
    uint32_t content_type;
    uint8_t echo[ECHO_MAX];
};

struct pending_request {
    struct topic topic;
    struct entry entry;
    enum request_kind kind;
    usec_t asked_at;
    uint64_t path;
    struct ends ends;
    size_t size;
    struct pending_request *prev, *next;
};

struct outcome {
    const char *name;
    const char *phrase;
    bool answered;
};

static const struct outcome answered = {"answered", "answered", true};
static const struct outcome standby = {"standby", "answered as a standby", true};
static const struct outcome unanswered = {"unanswered", "no answer", false};
static const struct outcome left_open = {"open", "no answer before the capture ends", false};

static struct topic topic_of(const struct seen_record *seen, enum sender asker,
                             enum content_type type, struct bytes echo)
{
    struct topic topic = {seen->generation->conversation->number, asker, type, {0}};
    memcpy(topic.echo, echo.data, MIN(echo.size, sizeof topic.echo));
    return topic;
}

static void tell(struct tracer *tracer, const struct pending_request *request,
                 const struct outcome *outcome)
{
    static const char *const events[] = {"heartbeat", "mtu-probe", "verification"};
    char what[48] = "heartbeat";
    if (request->kind == REQUEST_PROBE)
        snprintf(what, sizeof what, "MTU probe of %zu bytes", request->size);
    else if (request->kind == REQUEST_CHALLENGE)
        snprintf(what, sizeof what, "address challenge");
    double rtt = milliseconds(tracer->now - request->asked_at);
    char when[48] = "";
    if (outcome->answered)
        snprintf(when, sizeof when, " in %.2f ms", rtt);

    const char *asker = sender_name(request->topic.asker);
    json_t *fields = handovers_path_fields(request->path, &request->ends);
    json_object_update_new(fields,
                           json_pack("{ss sI ss so}", "sender", asker, "size",
                                     (json_int_t)request->size, "outcome", outcome->name, "rtt_ms",
                                     outcome->answered ? json_real(rtt) : json_null()));
    timeline_tell(
        &tracer->timeline,
        (struct heading){request->asked_at, request->topic.conversation, events[request->kind]},
        fields, "  path %" PRIu64 ": %s's %s: %s%s", request->path, asker, what, outcome->phrase,
        when);
}

static void settle(struct tracer *tracer, struct pending_request *request,
                   const struct outcome *outcome)
{
    tell(tracer, request, outcome);
    index_remove(&tracer->by_request, &request->entry);
    DL_DELETE(tracer->requests, request);
    tracer->request_count--;
    free(request);
}

static void ask(struct tracer *tracer, const struct seen_record *seen, enum request_kind kind,
                struct topic topic)
{
    if (tracer->request_count == REQUESTS_MAX)
        settle(tracer, tracer->requests, &unanswered);
    struct pending_request *request = malloc(sizeof *request);
    if (!request)
        return;
    *request = (struct pending_request){.topic = topic,
                                        .kind = kind,
                                        .asked_at = tracer->now,
                                        .path = seen->traced_path->number,
                                        .ends = seen->ends,
                                        .size = seen_size(seen)};
    DL_APPEND(tracer->requests, request);
    tracer->request_count++;
    index_put(&tracer->by_request, &request->entry, request, &request->topic, sizeof topic);
}

/* An answer speaks for the path of its question, wherever it travels itself. */
static void answer(struct tracer *tracer, const struct seen_record *seen, struct topic topic,
                   const struct outcome *outcome)
{
    struct pending_request *request = index_get(tracer->by_request, &topic, sizeof topic);
    if (!request)
        return;
    struct traced_path *traced_path =
        conversation_traced_path(seen->generation->conversation, &request->ends);
    if (traced_path && request->kind == REQUEST_PROBE)
        traced_path->path_directions[topic.asker].mtu =
            MAX(traced_path->path_directions[topic.asker].mtu, request->size);
    if (traced_path && request->kind == REQUEST_CHALLENGE && topic.asker == SENT_BY_SERVER &&
        traced_path->verified_at == 0)
        traced_path->verified_at = tracer->now;
    settle(tracer, request, outcome);
}

enum evidence request_pairs_take_heartbeat(struct tracer *tracer, const struct seen_record *seen,
                                           struct bytes content)
{
    struct heartbeat heartbeat;
    if (!heartbeat_read(content, &heartbeat))
        return EVIDENCE_NONE;
    bool request = heartbeat.type == HEARTBEAT_REQUEST;
    enum sender asker = request ? seen->sender : sender_opposite(seen->sender);
    struct topic topic = topic_of(seen, asker, CONTENT_HEARTBEAT, heartbeat.payload);
    if (!request) {
        answer(tracer, seen, topic, &answered);
        return EVIDENCE_NONE;
    }

    struct heartbeat_payload fields;
    bool ours = seen->generation->features.tunnel_version > 0 &&
                heartbeat_payload_read(heartbeat.payload, &fields);
    bool probe =
        ours ? fields.probe_size > 0 : content.size - heartbeat.payload.size > PROBE_PADDING;
    ask(tracer, seen, probe ? REQUEST_PROBE : REQUEST_HEARTBEAT, topic);
    /* Only our client asks on standby paths, and it says when it does. */
    return ours && asker == SENT_BY_CLIENT && !fields.active ? EVIDENCE_NONE : EVIDENCE_STRONG;
}

void request_pairs_take_routability(struct tracer *tracer, const struct seen_record *seen,
                                    struct bytes content)
{
    struct routability message;
    if (!routability_read(content, &message))
        return;
    bool challenge = message.type == PATH_CHALLENGE;
    enum sender asker = challenge ? seen->sender : sender_opposite(seen->sender);
    struct bytes cookie = {(const uint8_t *)&message.cookie, sizeof message.cookie};
    struct topic topic = topic_of(seen, asker, CONTENT_ROUTABILITY, cookie);
    if (!challenge) {
        answer(tracer, seen, topic, message.type == PATH_DROP ? &standby : &answered);
        return;
    }
    ask(tracer, seen, REQUEST_CHALLENGE, topic);
    if (asker == SENT_BY_SERVER && seen->traced_path->challenged_at == 0)
        seen->traced_path->challenged_at = tracer->now;
}

usec_t request_pairs_advance(struct tracer *tracer, usec_t now)
{
    while (tracer->requests && tracer->requests->asked_at + TIMEOUT <= now)
        settle(tracer, tracer->requests, &unanswered);
    return tracer->requests ? tracer->requests->asked_at : NEVER;
}

void request_pairs_finish(struct tracer *tracer)
{
    while (tracer->requests)
        settle(tracer, tracer->requests, &left_open);
}
