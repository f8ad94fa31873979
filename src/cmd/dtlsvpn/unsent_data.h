/* What the kernel has yet to deliver for this network namespace's programs, which have ended. */
#pragma once

#include <stddef.h>

struct unsent_data {
    unsigned long long bytes;
    size_t closing; /* TCP connections and SCTP associations whose peers do not know of the end */
};

struct unsent_data unsent_data_find(void);
