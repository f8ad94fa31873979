/* What the worker tells the supervisor about a peer, for the hooks. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/config/config.h"
#include "dtlsvpn/tunnel/status.h"

enum { HOOK_EVENT_REASON_MAX = 160, HOOK_EVENT_SIZE_MAX = 512 };

struct hook_event_path {
    char link[LINK_NAME_SIZE]; /* empty on a server */
    struct endpoint local;     /* of version 0 if there is no path */
    struct endpoint remote;
};

/* Its texts hold only letters, digits, spaces and `_-.,:@`, whatever was sent. */
struct hook_event {
    enum hook hook;
    char peer[PEER_NAME_MAX + 1];
    char reason[HOOK_EVENT_REASON_MAX + 1];
    enum cause cause;
    struct hook_event_path path;
    struct hook_event_path from;
};

/* False if no hook runs for such an event. */
MUST_CHECK bool hook_event_write(struct writer *writer, const struct event *event);
MUST_CHECK bool hook_event_read(struct bytes encoded, struct hook_event *decoded);
