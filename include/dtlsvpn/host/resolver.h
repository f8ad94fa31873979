/* Looks up a host's addresses without blocking, on a libev loop. */
#pragma once

#include "dtlsvpn/base/address.h"

struct ev_loop;
struct lookup;

/* Gives the addresses of both versions in the order to try them, or none and the reason. */
typedef void lookup_callback(void *context, const struct ip_address *addresses, size_t count,
                             const char *problem);

/* Reads the host's resolver settings afresh and caches nothing. `done` is called once, from the
 * loop and never from this call, within some seconds; after it the lookup is gone. Returns NULL
 * without memory. */
MUST_CHECK struct lookup *lookup_start(struct ev_loop *loop, const char *host,
                                       lookup_callback *done, void *context);

/* Ends a lookup whose callback has not been called; it never will be. Accepts NULL. */
void lookup_cancel(struct lookup *lookup);
