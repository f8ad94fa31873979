/* Changes to a server's clients folder. */
#pragma once

#include "new_client.h"

/* Writes a client's file and its profile. The server sees the change only once both are whole, and
 * a later call clears away what one that was killed has left. The caller holds files_lock(). */
MUST_CHECK bool client_files_write(const struct new_client *new_client, const struct config *server,
                                   struct error *error);

/* Adds a line to NAME.revoked. */
MUST_CHECK bool client_files_remember(const struct config *server,
                                      const struct config_former_key *former, struct error *error);

/* The time from which a certificate counts as issued after this moment. Certificates count in
 * seconds, so with a CA that is the next one. */
int64_t client_files_cutoff(bool certified);
/* Waits for that time, so that whatever the CA issues next is accepted. */
void client_files_await_cutoff(int64_t cutoff);
