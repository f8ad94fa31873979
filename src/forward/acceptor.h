/* Accepts a forward's TCP connections or SCTP associations, and joins each to its target. */
#pragma once

#include "forward.h"

/* Takes over a listening socket for good, unless it fails for lack of memory. */
MUST_CHECK bool acceptor_start(struct forward *forward, int fd);
