/* A leaky bucket for each name. Only a caller with a client's key has a name, which bounds them. */
#include "refusal_limit.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/limits.h"

#include <stdio.h>
#include <stdlib.h>

struct rate {
    unsigned burst;
    usec_t interval;
};

static const struct rate for_strangers = {10, 5 * SECOND}, for_a_client = {3, 60 * SECOND};

struct refusal_bucket {
    char name[PEER_NAME_MAX + 1]; /* empty for strangers */
    const struct rate *rate;
    usec_t empty_at;     /* each report moves this later */
    uint64_t suppressed; /* since the last report */
    UT_hash_handle hh;
};

static struct refusal_bucket *bucket_of(struct refusal_limit *limit, const char *name)
{
    struct refusal_bucket *bucket;
    HASH_FIND_STR(limit->buckets, name, bucket);
    if (bucket || !(bucket = calloc(1, sizeof *bucket)))
        return bucket;
    snprintf(bucket->name, sizeof bucket->name, "%s", name);
    bucket->rate = name[0] != '\0' ? &for_a_client : &for_strangers;
    HASH_ADD_STR(limit->buckets, name, bucket);
    if (bucket->hh.tbl)
        return bucket;
    free(bucket);
    return NULL;
}

static bool has_room(const struct refusal_bucket *bucket, usec_t now)
{
    return bucket->empty_at <= now ||
           bucket->empty_at - now <= (bucket->rate->burst - 1) * bucket->rate->interval;
}

static void report_suppressed(const struct refusal_limit *limit, struct refusal_bucket *bucket)
{
    if (bucket->suppressed > 0)
        limit->on_suppressed(limit->context, bucket->name[0] != '\0' ? bucket->name : NULL,
                             bucket->suppressed);
    bucket->suppressed = 0;
}

bool refusal_limit_admit(struct refusal_limit *limit, const char *peer, usec_t now)
{
    struct refusal_bucket *bucket = bucket_of(limit, peer ?: "");
    if (!bucket)
        return false;
    if (!has_room(bucket, now)) {
        bucket->suppressed++;
        return false;
    }
    bucket->empty_at = later(bucket->empty_at, now) + bucket->rate->interval;
    report_suppressed(limit, bucket);
    return true;
}

void refusal_limit_reset(struct refusal_limit *limit, const char *peer)
{
    struct refusal_bucket *bucket;
    HASH_FIND_STR(limit->buckets, peer, bucket);
    if (bucket)
        bucket->empty_at = 0;
}

void refusal_limit_advance(struct refusal_limit *limit, usec_t now)
{
    for (struct refusal_bucket *bucket = limit->buckets, *next; bucket; bucket = next) {
        next = bucket->hh.next;
        if (has_room(bucket, now))
            report_suppressed(limit, bucket);
        if (bucket->empty_at <= now) {
            /* NOLINTNEXTLINE(clang-analyzer-*): it does not know that the head has no `prev` */
            HASH_DEL(limit->buckets, bucket);
            free(bucket);
        }
    }
}
