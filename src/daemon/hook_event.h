/* What the carrier tells the supervisor about a peer, for the hooks. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/config/config.h"
#include "dtlsvpn/tunnel/view.h"

enum { NOTICE_REASON_MAX = 160, NOTICE_SIZE_MAX = 512 };

struct notice_path {
    char link[LINK_NAME_SIZE]; /* empty on a server */
    struct endpoint local;     /* of version 0 if there is no path */
    struct endpoint remote;
};

/* Its texts hold only letters, digits, spaces and `_-.,:@`, whatever was sent. */
struct notice {
    enum hook hook;
    char peer[PEER_NAME_MAX + 1];
    char reason[NOTICE_REASON_MAX + 1];
    enum cause cause;
    struct notice_path path;
    struct notice_path from;
};

/* False if no hook runs for such an event. */
MUST_CHECK bool notice_write(struct writer *writer, const struct event *event);
MUST_CHECK bool notice_read(struct bytes encoded, struct notice *notice);
