/* Joins two SCTP associations. A message keeps its boundaries, its stream, its payload protocol
 * identifier and whether it is ordered. */
#pragma once

#include "forward.h"

/* For a one-to-one socket, before it listens or connects. */
MUST_CHECK bool sctp_relay_prepare(int fd);

/* Takes over the sockets, unless it fails for lack of memory. */
MUST_CHECK bool sctp_relay_start(struct forward *forward, const int fds[2]);

/* Has a socket that is yet to connect offer as many streams as the association of `caller` has. */
void sctp_relay_match_streams(int fd, int caller);
