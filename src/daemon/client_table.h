/* Carries a server's list of clients from the supervisor to the worker. It is too large for one
 * message, so it goes in a file in memory. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/tunnel/server.h"

/* `now` says which clients have expired. Returns the file, or -1 and sets errno. */
MUST_CHECK int client_table_pack(const struct config *config, time_t now);

/* Replaces the server's clients with those in the file. */
MUST_CHECK bool client_table_apply(int fd, struct server *server);
