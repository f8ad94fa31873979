/* All that a client's supervisor does to its host. */
#pragma once

#include "supervisor.h"

MUST_CHECK struct roaming *roaming_start(struct supervisor *supervisor, struct error *error);
/* False if it is not a request that the profile allows. */
MUST_CHECK bool roaming_grant(struct roaming *roaming, uint8_t request, struct bytes body);
/* The supervisor has a new config. */
void roaming_reload(struct roaming *roaming);
/* Leaves the host as it was, but for what still holds traffic back. Accepts NULL. */
void roaming_stop(struct roaming *roaming);
