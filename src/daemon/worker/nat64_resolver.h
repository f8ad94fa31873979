/* Reads NAT64 prefixes out of what the supervisor hands over: router advertisements, and sockets to
 * a link's name servers. */
#pragma once

#include "quota_meter.h"
#include "runtime.h"

#include "daemon/ipc_nat64.h"

#include "dtlsvpn/base/random.h"

/* Its queries count against the quotas. NULL without memory. */
MUST_CHECK struct nat64_resolver *nat64_resolver_new(struct runtime *runtime,
                                                     struct quota_meter *quotas,
                                                     struct random_source random);

/* Accepts NULL. */
void nat64_resolver_free(struct nat64_resolver *resolver);

/* Takes a TO_WORKER_NAT64, and its descriptor. */
void nat64_resolver_receive(struct nat64_resolver *resolver, const struct channel_message *message);

/* The prefixes that the supervisor uses. NULL for a `resolver` that is NULL. */
const struct nat64_views *nat64_resolver_views(const struct nat64_resolver *resolver);
