/* A client's sockets, one for each way to the server. */
#pragma once

#include "supervisor.h"

MUST_CHECK struct links *links_start(struct supervisor *supervisor, struct error *error);
/* Takes a REQUEST_SERVERS. False if it is not one that the profile allows. */
MUST_CHECK bool links_set_servers(struct links *links, struct bytes request);
/* Looks at the host again soon; with `fresh`, replaces every socket. */
void links_review(struct links *links, bool fresh);
void links_stop(struct links *links);
