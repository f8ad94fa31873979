/* Connects to a forward's target. Names are looked up in the tunnel, and `localhost` there is the
 * server. */
#pragma once

#include "forward.h"

struct dial;

/* `fd` is the callback's to close. If it is -1, `cause` is an errno, and has been logged. */
typedef void dial_callback(void *context, int fd, int cause);

struct dial_request {
    struct forward *forward;
    enum forward_protocol protocol;
    struct host_port target;
    dial_callback *callback; /* called once, from the loop; the dial is gone by then */
    void *context;
    int caller; /* for SCTP, the socket that it is to be joined with */
};

/* NULL without memory. */
MUST_CHECK struct dial *dial_start(const struct dial_request *request);

/* Accepts NULL. */
void dial_cancel(struct dial *dial);
