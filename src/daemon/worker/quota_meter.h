/* Counts a client's outer bytes against its quotas, and says when one is spent. */
#pragma once

#include "runtime.h"

#include "daemon/ipc_quota.h"

#include "dtlsvpn/tunnel/status.h"

/* A bit for each quota. It is valid until the next `on_change`. */
typedef uint32_t quota_set;

struct quota_meter_callbacks {
    void (*notify)(void *context, const struct event *event);
    /* The quotas are new, or one has become spent or available. */
    void (*on_change)(void *context);
    void *context;
};

struct quota_meter;

/* It has no quotas yet. NULL without memory. */
MUST_CHECK struct quota_meter *quota_meter_new(struct runtime *runtime,
                                               struct quota_meter_callbacks callbacks);
/* Reports the last bytes to the supervisor. Accepts NULL. */
void quota_meter_free(struct quota_meter *meter);

/* Takes a TO_WORKER_QUOTAS. */
void quota_meter_set(struct quota_meter *meter, const struct ipc_quota *quotas, size_t count);

/* The quotas that a link's bytes count against. */
quota_set quota_meter_match(const struct quota_meter *meter, const char *link);

/* Never calls back: what follows from the bytes happens before the event loop next waits. */
void quota_meter_add(struct quota_meter *meter, quota_set quotas, uint64_t bytes);

/* A spent quota that covers the link, or NULL. */
const struct quota *quota_meter_find_spent(const struct quota_meter *meter, const char *link);

/* Looks at the calendar and the counts now, which it also does by itself. May call back. */
void quota_meter_review(struct quota_meter *meter);

/* False if `index` is beyond the last quota. */
MUST_CHECK bool quota_meter_describe(const struct quota_meter *meter, size_t index,
                                     struct quota_view *view);
