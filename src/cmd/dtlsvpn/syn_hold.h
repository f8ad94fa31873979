/* Holds each SYN of the program's until the connection outside is made, or has failed. So connect()
 * tells the truth, and a program that has several addresses for a name goes on to the next. */
#pragma once

#include "outside.h"

#include <ev.h>

enum { SYN_HOLD_MAX = 128 }; /* beyond it one is dropped, and comes again */

/* A SYN returns to the namespace with one of these marks, for its firewall to act on. */
enum syn_verdict { SYN_CONNECTED = 1, SYN_REFUSED, SYN_UNREACHABLE };

struct syn_hold;

/* Needs privilege. Returns NULL with errno set. */
MUST_CHECK struct syn_hold *syn_hold_start(struct ev_loop *loop, struct outside *outside);
/* Gives up the socket outside for a connection that has been accepted, or returns -1. */
int syn_hold_take(struct syn_hold *hold, const struct endpoint *source,
                  const struct endpoint *destination);
/* Closes all the sockets outside that it has. */
void syn_hold_clear(struct syn_hold *hold);
/* Accepts NULL. */
void syn_hold_stop(struct syn_hold *hold);
