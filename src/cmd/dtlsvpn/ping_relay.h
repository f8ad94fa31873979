/* Passes on the program's ICMP echo requests, and the replies to them. */
#pragma once

#include "outside.h"

#include <ev.h>

struct ping_relay;

/* Needs privilege. Returns NULL with errno set. */
MUST_CHECK struct ping_relay *ping_relay_start(struct ev_loop *loop, const struct outside *outside);
/* Closes the sockets outside. The next request asks for new ones. */
void ping_relay_clear(struct ping_relay *relay);
/* Accepts NULL. */
void ping_relay_stop(struct ping_relay *relay);
