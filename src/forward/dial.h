/* Connects to a forward's target. Names are looked up in the tunnel, and `localhost` there is the
 * server. */
#pragma once

#include "forward.h"

struct dial;

/* `fd` is the callback's to close. If it is -1, `cause` is an errno, and has been logged. */
typedef void dial_callback(void *context, int fd, int cause);

/* `callback` is called once, from the loop, and the dial is gone by then. NULL without memory. */
MUST_CHECK struct dial *dial_start(struct forward *forward, enum forward_protocol protocol,
                                   const struct host_port *target, dial_callback *callback,
                                   void *context);

/* Accepts NULL. */
void dial_cancel(struct dial *dial);
