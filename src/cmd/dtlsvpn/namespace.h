/* Moves this process into namespaces of its own. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/types.h>

/* A network that has only its loopback link, where members of `ping_group` may ping. Anyone but
 * root gets a user namespace too, in which they keep their IDs. The error says what the host must
 * allow.
 */
MUST_CHECK bool namespace_enter_network(gid_t ping_group, struct error *error);

/* After that: lets any process there listen on any port. Sets errno on failure. */
bool namespace_allow_all_ports(void);

/* After that too. The host's mounts still show here, and none of ours shows there. */
MUST_CHECK bool namespace_enter_mounts(struct error *error);
