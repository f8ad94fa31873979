/* Carries a server's list of clients from the supervisor to the worker. It is too large for one
 * message, so it goes in a file in memory. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/last_seen.h"
#include "dtlsvpn/tunnel/server.h"

/* `now` says which clients have expired. Returns the file, or -1 and sets errno. */
MUST_CHECK int client_table_pack(const struct config *config, const struct last_seen_table *seen,
                                 time_t now);

/* Such a file, mapped. Starts zeroed. */
struct packed_clients {
    void *memory;
    size_t size;
};

/* The descriptor stays the caller's. */
MUST_CHECK bool client_table_map(int fd, struct packed_clients *packed);
/* Accepts a zeroed one. */
void client_table_unmap(struct packed_clients *packed);

/* `table` points into `packed`. Fails without memory. */
MUST_CHECK bool client_table_unpack(const struct packed_clients *packed,
                                    struct client_table *table);
/* Accepts a zeroed one. */
void client_table_release(struct client_table *table);

struct client_times {
    struct last_seen seen;
    int64_t expires; /* its access, in Unix time */
};

/* What the supervisor knew of a client when it packed the table; zeros for nothing. */
struct client_times client_table_times(const struct packed_clients *packed, const char *name);
