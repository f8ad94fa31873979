/* Turns the hosts in a client's profile into addresses, and sends them to the supervisor. */
#pragma once

#include "quota_meter.h"
#include "runtime.h"

#include "dtlsvpn/base/random.h"

/* Its look-ups count against the quotas. NULL without memory. */
MUST_CHECK struct endpoint_resolver *endpoint_resolver_new(struct runtime *runtime,
                                                           struct quota_meter *quotas,
                                                           struct random_source random);

/* Looks them up. The supervisor must have the same list by the time that it hears of that. */
void endpoint_resolver_set_hosts(struct endpoint_resolver *resolver,
                                 const struct config_host *hosts, size_t count);

/* Accepts NULL. */
void endpoint_resolver_stop(struct endpoint_resolver *resolver);

/* Takes a TO_WORKER_LOOKUP, and its descriptor. */
void endpoint_resolver_receive(struct endpoint_resolver *resolver,
                               const struct channel_message *message);

/* Looks every name up again. */
void endpoint_resolver_refresh(struct endpoint_resolver *resolver);

/* The same while a name server may stop lying at any moment: it waits only briefly for the
 * others. */
void endpoint_resolver_hurry(struct endpoint_resolver *resolver);

/* Whether the profile has this address itself, and not a name for it. */
bool endpoint_resolver_is_literal(const struct endpoint_resolver *resolver,
                                  const struct ip_address *ip);

/* Whether that host has that address. */
bool endpoint_resolver_has(const struct endpoint_resolver *resolver, const char *host,
                           const struct ip_address *ip);

/* Why no address is known, or NULL. */
const char *endpoint_resolver_problem(const struct endpoint_resolver *resolver);
