/* Login pages (captive portals): says when a link seems to have one, and has the client try that
 * link often while `dtlsvpn portal` runs. It sends nothing to find out. */
#pragma once

#include "endpoint_resolver.h"

#include "daemon/ipc_portal.h"

#include "dtlsvpn/tunnel/client.h"

struct portal_view {
    const char *link;
    struct ip_address gateway;
    bool server_is_up; /* it answers on another link */
    char message[384];
};

struct portal_watch;

/* The client and the resolver must outlast it. `advance` runs the client. NULL without memory. */
MUST_CHECK struct portal_watch *portal_watch_new(struct runtime *runtime, struct client *client,
                                                 struct endpoint_resolver *resolver,
                                                 void (*advance)(void *context), void *context);
/* Accepts NULL. */
void portal_watch_free(struct portal_watch *watch);

/* These take the bodies of TO_WORKER_GATEWAYS and TO_WORKER_LOGINS. */
void portal_watch_set_gateways(struct portal_watch *watch, const struct ipc_gateway *gateways,
                               size_t count);
void portal_watch_set_logins(struct portal_watch *watch, const struct ipc_login *logins,
                             size_t count);

/* Looks at the client's paths, and logs each new suspicion. Call it after each event, and before a
 * status. Accepts NULL. */
void portal_watch_review(struct portal_watch *watch);
/* The event's reason, or one that does not blame the server for a login page. Accepts NULL. */
const char *portal_watch_reason(struct portal_watch *watch, const struct event *event);

/* Describes the links that seem to have one, best first. False if there are no more. */
bool portal_watch_describe(const struct portal_watch *watch, size_t index,
                           struct portal_view *view);
/* The first of their messages, unless some link has had an answer, which says more. Or NULL. */
const char *portal_watch_problem(const struct portal_watch *watch);
