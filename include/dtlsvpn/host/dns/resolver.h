/* Asks name servers for a host's addresses without blocking, on a libev loop. It opens no file and
 * no socket, so it runs in a sandbox. */
#pragma once

#include "dtlsvpn/base/random.h"
#include "dtlsvpn/host/dns/name_sources.h"

struct ev_loop;
struct lookup;

/* Non-blocking UDP sockets, each connected to a name server. */
struct lookup_sockets {
    int items[NAME_SERVERS_MAX];
    size_t count;
};

/* What one socket has sent and received. */
struct lookup_traffic {
    size_t datagrams;
    size_t bytes; /* of their payloads */
};

struct lookup_news {
    struct ip_address addresses[SERVER_ADDRESSES_MAX]; /* all so far, in the order to try them */
    size_t count;
    const char *problem;                             /* why there is none */
    bool last;                                       /* the lookup is gone */
    struct lookup_traffic traffic[NAME_SERVERS_MAX]; /* so far, in the order of the sockets */
};

typedef void lookup_callback(void *context, const struct lookup_news *news);

/* Asks all the servers at once and gathers their answers, so that a captive portal's false answer
 * on one link cannot hide the true one on another. Takes over the sockets, and caches nothing.
 * `callback` is called from the loop and never from this call: as addresses come, and within some
 * seconds for the last time. Returns NULL without memory. */
MUST_CHECK struct lookup *lookup_start(struct ev_loop *loop, const struct search_names *names,
                                       const struct lookup_sockets *sockets,
                                       struct random_source random, lookup_callback *callback,
                                       void *context);

/* The same, but asks for no IPv4 addresses. */
MUST_CHECK struct lookup *lookup_start_ipv6(struct ev_loop *loop, const struct search_names *names,
                                            const struct lookup_sockets *sockets,
                                            struct random_source random, lookup_callback *callback,
                                            void *context);

/* Ends a lookup that has not given its last news; it gives no more. Not for use in the callback.
 * Accepts NULL. */
void lookup_cancel(struct lookup *lookup);
