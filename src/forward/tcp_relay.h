/* Joins two TCP connections, with half-close and back-pressure. */
#pragma once

#include "forward.h"

/* Takes over the sockets, unless it fails for lack of memory. */
MUST_CHECK bool tcp_relay_start(struct forward *forward, const int fds[2]);
