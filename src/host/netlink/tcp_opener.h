/* Which end has opened a TCP connection. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <stdbool.h>

/* From the socket's struct tcp_info, and the bytes in its send queue. */
bool tcp_was_opened_here(struct bytes tcp_info, uint32_t queued);
