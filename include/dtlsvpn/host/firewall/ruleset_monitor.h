/* Lists and watches the part of the host's firewall that others have made. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <jansson.h>

/* Like nftables_list(), for the tables that filter arriving or forwarded packets, except ours. */
MUST_CHECK json_t *ruleset_list_filters(struct error *error);

/* A non-blocking socket that is readable after a change to nftables, or -1. */
MUST_CHECK int ruleset_watch(void);
/* Reads what has come. False if no table, chain or rule has changed. */
bool ruleset_has_changed(int watch);
