/* Passes the tunnel's events to the log and to the subscribers, so that both get the same. */
#pragma once

#include "refusal_limit.h"
#include "subscribers.h"

/* Starts zeroed. */
struct event_log {
    struct ev_loop *loop;
    struct subscribers *subscribers;
    bool is_server;
    struct refusal_limit limit;
    ev_timer review;
};

void event_log_start(struct event_log *event_log, struct ev_loop *loop,
                     struct subscribers *subscribers, bool is_server);
void event_log_write(struct event_log *event_log, const struct event *event);
/* Reports what the rate limit has left out until now. Accepts one that was never started. */
void event_log_stop(struct event_log *event_log);
