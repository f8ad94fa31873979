/* Pairs heartbeats, MTU probes and path challenges with their answers. Each is told once, at the
 * time when it was asked. */
#include "tracer_state.h"

#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/path/routability.h"

#include <stdlib.h>
#include <utlist.h>

#define PATIENCE (3 * SECOND)

enum {
    ECHO_MAX = 32,       /* of a payload, this much tells it from others */
    PROBE_PADDING = 256, /* a foreign heartbeat with more padding than this is taken for a probe */
};

enum question_kind { QUESTION_HEARTBEAT, QUESTION_PROBE, QUESTION_CHALLENGE };

/* What an answer has in common with its question. No padding: it is a key. */
struct topic {
    uint64_t story;
    uint32_t asker;
    uint32_t content_type;
    uint8_t echo[ECHO_MAX];
};

struct question {
    struct topic topic;
    struct entry entry;
    enum question_kind kind;
    usec_t asked_at;
    uint64_t path;
    struct ends ends;
    size_t size;
    struct question *prev, *next;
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

static struct topic topic_of(const struct sighting *sighting, enum sender asker,
                             enum content_type type, struct bytes echo)
{
    struct topic topic = {sighting->generation->story->number, asker, type, {0}};
    memcpy(topic.echo, echo.data, MIN(echo.size, sizeof topic.echo));
    return topic;
}

static void tell(struct tracer *tracer, const struct question *question,
                 const struct outcome *outcome)
{
    static const char *const events[] = {"heartbeat", "mtu-probe", "verification"};
    char what[48] = "heartbeat";
    if (question->kind == QUESTION_PROBE)
        snprintf(what, sizeof what, "MTU probe of %zu bytes", question->size);
    else if (question->kind == QUESTION_CHALLENGE)
        snprintf(what, sizeof what, "address challenge");
    double rtt = milliseconds(tracer->now - question->asked_at);
    char when[48] = "";
    if (outcome->answered)
        snprintf(when, sizeof when, " in %.2f ms", rtt);

    const char *asker = sender_name(question->topic.asker);
    json_t *fields = moves_path_fields(question->path, &question->ends);
    json_object_update_new(fields,
                           json_pack("{ss sI ss so}", "sender", asker, "size",
                                     (json_int_t)question->size, "outcome", outcome->name, "rtt_ms",
                                     outcome->answered ? json_real(rtt) : json_null()));
    timeline_tell(
        &tracer->timeline,
        (struct heading){question->asked_at, question->topic.story, events[question->kind]}, fields,
        "  path %" PRIu64 ": %s's %s: %s%s", question->path, asker, what, outcome->phrase, when);
}

static void settle(struct tracer *tracer, struct question *question, const struct outcome *outcome)
{
    tell(tracer, question, outcome);
    index_remove(&tracer->by_question, &question->entry);
    DL_DELETE(tracer->questions, question);
    tracer->question_count--;
    free(question);
}

static void ask(struct tracer *tracer, const struct sighting *sighting, enum question_kind kind,
                struct topic topic)
{
    if (tracer->question_count == QUESTIONS_MAX)
        settle(tracer, tracer->questions, &unanswered);
    struct question *question = malloc(sizeof *question);
    if (!question)
        return;
    *question = (struct question){.topic = topic,
                                  .kind = kind,
                                  .asked_at = tracer->now,
                                  .path = sighting->trail->number,
                                  .ends = sighting->ends,
                                  .size = sighting_size(sighting)};
    DL_APPEND(tracer->questions, question);
    tracer->question_count++;
    index_put(&tracer->by_question, &question->entry, question, &question->topic, sizeof topic);
}

/* An answer speaks for the path of its question, wherever it travels itself. */
static void answer(struct tracer *tracer, const struct sighting *sighting, struct topic topic,
                   const struct outcome *outcome)
{
    struct question *question = index_get(tracer->by_question, &topic, sizeof topic);
    if (!question)
        return;
    struct trail *trail = story_trail(sighting->generation->story, &question->ends);
    if (trail && question->kind == QUESTION_PROBE)
        trail->lanes[topic.asker].mtu = MAX(trail->lanes[topic.asker].mtu, question->size);
    if (trail && question->kind == QUESTION_CHALLENGE && topic.asker == SENT_BY_SERVER &&
        trail->verified_at == 0)
        trail->verified_at = tracer->now;
    settle(tracer, question, outcome);
}

enum evidence questions_take_heartbeat(struct tracer *tracer, const struct sighting *sighting,
                                       struct bytes content)
{
    struct heartbeat heartbeat;
    if (!heartbeat_read(content, &heartbeat))
        return EVIDENCE_NONE;
    bool request = heartbeat.type == HEARTBEAT_REQUEST;
    enum sender asker = request ? sighting->sender : sender_opposite(sighting->sender);
    struct topic topic = topic_of(sighting, asker, CONTENT_HEARTBEAT, heartbeat.payload);
    if (!request) {
        answer(tracer, sighting, topic, &answered);
        return EVIDENCE_NONE;
    }

    struct note note;
    bool ours =
        sighting->generation->features.tunnel_version > 0 && note_read(heartbeat.payload, &note);
    bool probe = ours ? note.probe_size > 0 : content.size - heartbeat.payload.size > PROBE_PADDING;
    ask(tracer, sighting, probe ? QUESTION_PROBE : QUESTION_HEARTBEAT, topic);
    /* Only our client asks on standby paths, and it says when it does. */
    return ours && asker == SENT_BY_CLIENT && !note.active ? EVIDENCE_NONE : EVIDENCE_STRONG;
}

void questions_take_routability(struct tracer *tracer, const struct sighting *sighting,
                                struct bytes content)
{
    struct routability message;
    if (!routability_read(content, &message))
        return;
    bool challenge = message.type == PATH_CHALLENGE;
    enum sender asker = challenge ? sighting->sender : sender_opposite(sighting->sender);
    struct bytes cookie = {(const uint8_t *)&message.cookie, sizeof message.cookie};
    struct topic topic = topic_of(sighting, asker, CONTENT_ROUTABILITY, cookie);
    if (!challenge) {
        answer(tracer, sighting, topic, message.type == PATH_DROP ? &standby : &answered);
        return;
    }
    ask(tracer, sighting, QUESTION_CHALLENGE, topic);
    if (asker == SENT_BY_SERVER && sighting->trail->challenged_at == 0)
        sighting->trail->challenged_at = tracer->now;
}

usec_t questions_advance(struct tracer *tracer, usec_t now)
{
    while (tracer->questions && tracer->questions->asked_at + PATIENCE <= now)
        settle(tracer, tracer->questions, &unanswered);
    return tracer->questions ? tracer->questions->asked_at : NEVER;
}

void questions_finish(struct tracer *tracer)
{
    while (tracer->questions)
        settle(tracer, tracer->questions, &left_open);
}
