/* Which of a server's clients have learned its rotation: an empty file for each, in the state
 * folder. One that is lost only makes `dtlsvpn rotate --finish` wait until that client says so
 * again. */
#pragma once

#include "dtlsvpn/config/config.h"

/* A receipt counts only for the keys that the client had when it gave it. */
bool receipts_have(const struct config *server, const struct config_client *client);
/* A client that has expired cannot learn anything, so nobody waits for it. */
bool receipts_wait_for(const struct config *server, const struct config_client *client);
MUST_CHECK bool receipts_set(const struct config *server, const struct config_client *client,
                             bool learned, struct error *error);

/* After the rotation with that id is over. */
void receipts_clear(uint32_t id);
