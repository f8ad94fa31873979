/* Pairs heartbeats, probes and path challenges with their responses. Each pair is reported
 * once, at the time of its request. */
#include "tracer_state.h"

#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

#define TIMEOUT (3 * SECOND)

enum {
    ECHO_MAX = 32,       /* of a payload, this much tells it from others */
    PROBE_PADDING = 256, /* a foreign heartbeat with more padding than this is taken for a probe */
};

enum request_kind { REQUEST_HEARTBEAT, REQUEST_PROBE, REQUEST_CHALLENGE, REQUEST_NAT_PROBE };

/* What a response has in common with its request. No padding: it is a key. */
struct match_key {
    uint64_t conversation;
    uint32_t requester;
    uint32_t content_type;
    uint8_t echo[ECHO_MAX];
};

struct pending_request {
    struct match_key key;
    struct index_entry entry;
    enum request_kind kind;
    usec_t sent_at;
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

static struct match_key match_key_of(const struct seen_record *seen, enum sender requester,
                                     enum content_type type, struct bytes echo)
{
    struct match_key key = {seen->generation->conversation->number, requester, type, {0}};
    memcpy(key.echo, echo.data, MIN(echo.size, sizeof key.echo));
    return key;
}

static void report(struct tracer *tracer, const struct pending_request *request,
                   const struct outcome *outcome)
{
    static const char *const events[] = {"heartbeat", "mtu-probe", "verification", "nat-probe"};
    char what[48] = "heartbeat";
    if (request->kind == REQUEST_PROBE)
        snprintf(what, sizeof what, "MTU probe of %zu bytes", request->size);
    else if (request->kind == REQUEST_CHALLENGE)
        snprintf(what, sizeof what, "address challenge");
    else if (request->kind == REQUEST_NAT_PROBE)
        snprintf(what, sizeof what, "NAT probe");
    double rtt = milliseconds(tracer->now - request->sent_at);
    char when[48] = "";
    if (outcome->answered)
        snprintf(when, sizeof when, " in %.2f ms", rtt);

    const char *requester = sender_name(request->key.requester);
    json_t *fields = handovers_path_fields(request->path, &request->ends);
    json_object_update_new(fields,
                           json_pack("{ss sI ss so}", "sender", requester, "size",
                                     (json_int_t)request->size, "outcome", outcome->name, "rtt_ms",
                                     outcome->answered ? json_real(rtt) : json_null()));
    timeline_event(
        &tracer->timeline,
        (struct heading){request->sent_at, request->key.conversation, events[request->kind]},
        fields, "  path %" PRIu64 ": %s's %s: %s%s", request->path, requester, what,
        outcome->phrase, when);
}

static void close_request(struct tracer *tracer, struct pending_request *request,
                          const struct outcome *outcome)
{
    assert(tracer->request_count > 0);
    report(tracer, request, outcome);
    index_remove(&tracer->by_request, &request->entry);
    DL_DELETE(tracer->requests, request);
    tracer->request_count--;
    free(request);
}

static void add_request(struct tracer *tracer, const struct seen_record *seen,
                        enum request_kind kind, struct match_key key)
{
    if (tracer->request_count == REQUESTS_MAX)
        close_request(tracer, tracer->requests, &unanswered);
    struct pending_request *request = malloc(sizeof *request);
    if (!request)
        return;
    *request = (struct pending_request){.key = key,
                                        .kind = kind,
                                        .sent_at = tracer->now,
                                        .path = seen->path->number,
                                        .ends = seen->ends,
                                        .size = seen_size(seen)};
    DL_APPEND(tracer->requests, request);
    tracer->request_count++;
    index_put(&tracer->by_request, &request->entry, request, &request->key, sizeof key);
}

/* A response counts for the path of its request, whichever path it takes itself. */
static void take_response(struct tracer *tracer, const struct seen_record *seen,
                          struct match_key key, const struct outcome *outcome)
{
    struct pending_request *request = index_get(tracer->by_request, &key, sizeof key);
    if (!request)
        return;
    struct traced_path *path = conversation_path(seen->generation->conversation, &request->ends);
    if (path && request->kind == REQUEST_PROBE)
        path->directions[key.requester].mtu =
            MAX(path->directions[key.requester].mtu, request->size);
    if (path && request->kind == REQUEST_CHALLENGE && key.requester == SENT_BY_SERVER &&
        path->verified_at == 0)
        path->verified_at = tracer->now;
    close_request(tracer, request, outcome);
}

/* Our client also sends heartbeats on standby paths, and says which kind each is. */
static enum evidence take_clients_mark(struct conversation *conversation,
                                       const struct heartbeat_payload *fields)
{
    if (!fields->active)
        return EVIDENCE_NONE;
    if (conversation->announced && (int16_t)(fields->switches - conversation->switches) <= 0)
        return EVIDENCE_STRONG;
    conversation->announced = true;
    conversation->switches = fields->switches;
    return EVIDENCE_SWITCH;
}

enum evidence round_trips_take_heartbeat(struct tracer *tracer, const struct seen_record *seen,
                                         struct bytes content)
{
    struct heartbeat heartbeat;
    if (!heartbeat_read(content, &heartbeat))
        return EVIDENCE_NONE;
    bool request = heartbeat.type == HEARTBEAT_REQUEST;
    enum sender requester = request ? seen->sender : sender_opposite(seen->sender);
    struct match_key key = match_key_of(seen, requester, CONTENT_HEARTBEAT, heartbeat.payload);
    if (!request) {
        take_response(tracer, seen, key, &answered);
        return EVIDENCE_NONE;
    }

    struct heartbeat_payload fields;
    bool ours = seen->generation->features.tunnel_version > 0 &&
                heartbeat_payload_read(heartbeat.payload, &fields);
    bool probe =
        ours ? fields.probe_size > 0 : content.size - heartbeat.payload.size > PROBE_PADDING;
    bool nat_probe = ours && requester == SENT_BY_SERVER && fields.nat_silence > 0;
    add_request(tracer, seen,
                probe       ? REQUEST_PROBE
                : nat_probe ? REQUEST_NAT_PROBE
                            : REQUEST_HEARTBEAT,
                key);
    if (!ours || requester != SENT_BY_CLIENT)
        return EVIDENCE_STRONG;
    seen->path->id = fields.path;
    return take_clients_mark(seen->generation->conversation, &fields);
}

void round_trips_take_routability(struct tracer *tracer, const struct seen_record *seen,
                                  struct bytes content)
{
    struct routability message;
    if (!routability_read(content, &message))
        return;
    bool challenge = message.type == PATH_CHALLENGE;
    enum sender requester = challenge ? seen->sender : sender_opposite(seen->sender);
    struct bytes cookie = {(const uint8_t *)&message.cookie, sizeof message.cookie};
    struct match_key key = match_key_of(seen, requester, CONTENT_ROUTABILITY, cookie);
    if (!challenge) {
        take_response(tracer, seen, key, message.type == PATH_DROP ? &standby : &answered);
        return;
    }
    add_request(tracer, seen, REQUEST_CHALLENGE, key);
    if (requester == SENT_BY_SERVER && seen->path->challenged_at == 0)
        seen->path->challenged_at = tracer->now;
}

usec_t round_trips_advance(struct tracer *tracer, usec_t now)
{
    while (tracer->requests && tracer->requests->sent_at + TIMEOUT <= now)
        close_request(tracer, tracer->requests, &unanswered);
    return tracer->requests ? tracer->requests->sent_at : NEVER;
}

void round_trips_finish(struct tracer *tracer)
{
    while (tracer->requests)
        close_request(tracer, tracer->requests, &left_open);
}
