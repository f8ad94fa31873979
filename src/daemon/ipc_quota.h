/* The body of TO_WORKER_QUOTAS is an array of these, one for each quota of the profile. */
#pragma once

#include "usage.h"

/* After a usage file's name, that of the damaged file which it has replaced. */
#define USAGE_DAMAGED_SUFFIX ".damaged"

struct ipc_quota {
    uint32_t id; /* new whenever the supervisor has read the usage, or started it anew */
    struct quota quota;
    struct usage usage; /* for an id that the worker knows, its own count is newer */
    char file[256];     /* for messages */
    char problem[400];  /* with the link or with writing the file; empty for none */
};
