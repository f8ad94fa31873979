/* A limit on the bytes that a client's links may carry. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { QUOTA_LINK_SIZE = 32 };

enum quota_period { QUOTA_TOTAL, QUOTA_DAY, QUOTA_MONTH };

/* No two of a profile have the same link and period. */
struct quota {
    char link[QUOTA_LINK_SIZE]; /* a name, or a pattern for links that share the quota */
    enum quota_period period;
    uint64_t limit_bytes;
};

/* "day", "month", or NULL. */
const char *quota_period_name(enum quota_period period);

/* Whether the two have the same link and period, and so the same usage. */
bool quota_is_same(const struct quota *a, const struct quota *b);

bool quota_covers(const struct quota *quota, const char *link);

/* For messages, as in "the monthly quota of wwan0". */
struct quota_text {
    char text[QUOTA_LINK_SIZE + 32];
};

struct quota_text quota_text(const struct quota *quota);
