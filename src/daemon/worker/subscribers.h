/* The connections to the control socket that are being sent the status or the events. */
#pragma once

#include "status_json.h"

#include <ev.h>

/* Gives the present state, for status_json_next_part(). */
typedef struct status_source status_callback(void *context);

/* NULL without memory. */
MUST_CHECK struct subscribers *subscribers_new(struct ev_loop *loop, status_callback *get_status,
                                               void *context);
/* Accepts NULL. */
void subscribers_free(struct subscribers *subscribers);

/* These take over the descriptor. The first closes it after one status. */
void subscribers_add_for_status(struct subscribers *subscribers, int fd);
void subscribers_add_for_events(struct subscribers *subscribers, int fd);

void subscribers_publish(struct subscribers *subscribers, const struct event *event);
