/* Serves one SOCKS client: its request, and then its TCP connection or its datagrams. */
#pragma once

#include "forward.h"

/* Takes over an accepted socket, unless it fails for lack of memory. */
MUST_CHECK bool socks_session_start(struct forward *forward, int fd);
