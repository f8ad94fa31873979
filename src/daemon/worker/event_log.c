/* The log line for each kind of event. */
#include "event_log.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/clock.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const ev_tstamp review_seconds = 5;

struct path_text {
    char text[LINK_NAME_SIZE + 2 * sizeof(struct address_text) + 16];
};

static struct path_text path_text(const struct path_view *path)
{
    struct path_text out = {"no path"};
    if (!path)
        return out;
    const struct flow *flow = &path->flow;
    bool is_tcp = flow->transport == TRANSPORT_TCP;
    if (!path->link[0])
        snprintf(out.text, sizeof out.text, "%s%s", endpoint_text(&flow->remote).text,
                 is_tcp ? " (TCP)" : "");
    else if (flow->local.port == 0) /* it has never connected */
        snprintf(out.text, sizeof out.text, "%s (TCP to %s)", path->link,
                 endpoint_text(&flow->remote).text);
    else
        snprintf(out.text, sizeof out.text, "%s (%s%s to %s)", path->link, is_tcp ? "TCP, " : "",
                 endpoint_text(&flow->local).text, endpoint_text(&flow->remote).text);
    return out;
}

static const char *cause_text(enum cause cause)
{
    static const char *const texts[] = {
        [CAUSE_NONE] = "",
        [CAUSE_NO_ANSWER] = "no answer",
        [CAUSE_NO_CARRIER] = "no carrier",
        [CAUSE_LINK_GONE] = "link gone",
        [CAUSE_TCP_CLOSED] = "the TCP connection has ended",
        [CAUSE_NEW_ADDRESS] = "new address",
        [CAUSE_LOSS] = "heavy loss",
        [CAUSE_TOO_SLOW] = "the link has become too slow",
        [CAUSE_BETTER_PATH] = "better path",
        [CAUSE_CLIENT_CHOICE] = "the client's choice",
    };
    assert(cause < COUNT_OF(texts) && texts[cause]);
    return texts[cause];
}

static void write_failed_handshake(const struct event *event)
{
    if (!event->peer)
        log_line("handshake with %s failed: %s", path_text(event->path).text, event->reason);
    else if (event->path->link[0])
        log_at(LOG_WARNING, "%s: handshake over %s failed: %s", event->peer, event->path->link,
               event->reason);
    else
        log_at(LOG_WARNING, "%s: handshake with %s failed: %s", event->peer,
               path_text(event->path).text, event->reason);
}

static void write_connection(const struct event *event)
{
    char node[sizeof " to node 255"] = "";
    if (event->node != 0)
        snprintf(node, sizeof node, " to node %u", event->node);
    log_line("%s: connected%s over %s%s%s", event->peer, node, path_text(event->path).text,
             event->post_quantum != POST_QUANTUM_NONE ? ", post-quantum by " : "",
             post_quantum_name(event->post_quantum) ?: "");
}

static void write_change(const struct event *event)
{
    log_line("%s: %s%s%s", event->peer, event_name(event->kind) + strlen("client_"),
             event->reason ? ": " : "", event->reason ?: "");
}

/* Only a client can know how long a failure took to notice. */
static void write_handover(const struct event *event)
{
    assert(event->path);
    char detection[48] = "";
    if (event->path->link[0])
        snprintf(detection, sizeof detection, "detected in %.1f ms, ",
                 milliseconds(event->detection));
    char detail[64] = "";
    if (event->reason)
        snprintf(detail, sizeof detail, " (%s)", event->reason);
    log_line("%s: handover from %s to %s: %s%s; %sverified in %.1f ms", event->peer,
             path_text(event->from).text, path_text(event->path).text, cause_text(event->cause),
             detail, detection, milliseconds(event->verification));
}

static void write_quota(const struct event *event)
{
    const struct quota_view *quota = event->quota;
    log_line("%s: %" PRIu64 " of %" PRIu64 " bytes are used%s%s", event->reason, quota->used_bytes,
             quota->limit_bytes, event->kind == EVENT_QUOTA_SPENT ? "; to lift it, " : "",
             event->kind == EVENT_QUOTA_SPENT ? quota->remedy : "");
}

static void write_line(const struct event *event)
{
    const char *peer = event->peer;
    struct path_text path = path_text(event->path);
    switch (event->kind) {
    case EVENT_CONNECTED:
        write_connection(event);
        break;
    case EVENT_DISCONNECTED:
        log_line("%s: disconnected: %s", peer, event->reason);
        break;
    case EVENT_STALLED:
        log_at(LOG_WARNING, "%s: stalled: no path answers", peer);
        break;
    case EVENT_RESUMED:
        log_line("%s: resumed over %s", peer, path.text);
        break;
    case EVENT_HANDOVER:
        write_handover(event);
        break;
    case EVENT_KEYS_RENEWED:
        log_line("%s: keys renewed", peer);
        break;
    case EVENT_ROTATION:
        log_line("%s: %s", peer, event->reason);
        break;
    case EVENT_HANDSHAKE_FAILED:
        write_failed_handshake(event);
        break;
    case EVENT_HANDSHAKES_SUPPRESSED:
        log_line("%s%s%" PRIu64 " more handshake%s failed", peer ?: "", peer ? ": " : "",
                 event->count, event->count == 1 ? " has" : "s have");
        break;
    case EVENT_PATH_UP:
        log_line("%s: %s is ready", peer, path.text);
        break;
    case EVENT_PATH_DOWN:
        log_line("%s: %s is down: %s", peer, path.text, event->reason);
        break;
    case EVENT_OFFLOAD_OFF:
        log_line("%s: offloaded sends vanish on %s; turning UDP segmentation off for that path",
                 peer, path.text);
        break;
    case EVENT_ACCESS_DENIED:
        log_line("%s: refused %s, which the 'allow' in its client file does not cover", peer,
                 event->reason);
        break;
    case EVENT_PATH_KEEPALIVE:
        log_line("%s: %s gets a keep-alive every %g s%s%s", peer, path.text,
                 (double)event->path->keepalive / (double)SECOND, event->reason ? ": " : "",
                 event->reason ?: "");
        break;
    case EVENT_PATH_MTU:
        log_line("%s: the MTU of %s is %u", peer, path.text, event->path->mtu);
        break;
    case EVENT_QUOTA_WARNING:
    case EVENT_QUOTA_SPENT:
    case EVENT_QUOTA_AVAILABLE:
        write_quota(event);
        break;
    case EVENT_CLIENT_ADDED:
    case EVENT_CLIENT_REPLACED:
    case EVENT_CLIENT_CHANGED:
    case EVENT_CLIENT_EXPIRED:
    case EVENT_CLIENT_REVOKED:
        write_change(event);
        break;
    case EVENT_RELOADED:
    case EVENT_RELOAD_FAILED:
        break; /* the supervisor logs these */
    }
}

void event_log_write(struct event_log *event_log, const struct event *event)
{
    if (event_log->is_server && event->kind == EVENT_HANDSHAKE_FAILED) {
        if (!ev_is_active(&event_log->review))
            ev_timer_again(event_log->loop, &event_log->review);
        if (!refusal_limit_admit(&event_log->limit, event->peer, clock_now()))
            return;
    } else if (event->kind >= EVENT_CLIENT_ADDED && event->kind <= EVENT_CLIENT_REVOKED) {
        refusal_limit_reset(&event_log->limit, event->peer);
    }
    write_line(event);
    subscribers_publish(event_log->subscribers, event);
}

static void on_suppressed(void *event_log, const char *peer, uint64_t count)
{
    event_log_write(
        event_log,
        &(struct event){.kind = EVENT_HANDSHAKES_SUPPRESSED, .peer = peer, .count = count});
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct refusal_limit *limit = timer->data;
    refusal_limit_advance(limit, clock_now());
    if (!limit->buckets)
        ev_timer_stop(loop, timer);
}

void event_log_start(struct event_log *event_log, struct ev_loop *loop,
                     struct subscribers *subscribers, bool is_server)
{
    *event_log =
        (struct event_log){loop, subscribers, is_server,
                           .limit = {.on_suppressed = on_suppressed, .context = event_log}};
    ev_timer_init(&event_log->review, on_review, 0, review_seconds);
    event_log->review.data = &event_log->limit;
}

void event_log_stop(struct event_log *event_log)
{
    refusal_limit_advance(&event_log->limit, NEVER);
    if (event_log->loop)
        ev_timer_stop(event_log->loop, &event_log->review);
}
