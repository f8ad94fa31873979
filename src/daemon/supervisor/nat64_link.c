/* A router's prefix lasts for its lifetime. A name server's lasts until an answer brings others, so
 * that a name server's failure does not end a tunnel that works. */
#include "nat64_link.h"

/* RFC 4861, section 10. */
#define SOLICITATION_INTERVAL (4 * SECOND)
enum { SOLICITATIONS_MAX = 3 };

/* The first pause is short, because a host learns its route just before its name servers. Each
 * further one is four times as long. */
#define QUERY_PAUSE_FIRST (250 * MILLISECOND)
#define QUERY_PAUSE_MAX   HOUR
#define RETRY_PAUSE       SECOND

/* A host's temporary addresses differ only after that. */
enum { SUBNET_LENGTH = 64 };

static void start_queries(struct nat64_link *link, usec_t now)
{
    link->queries = 0;
    link->query_at = now;
}

static void start_discovery(struct nat64_link *link, usec_t now)
{
    link->solicitations = 0;
    link->solicit_at = now;
    start_queries(link, now);
}

void nat64_link_init(struct nat64_link *link, const struct uplink *uplink, uint32_t network,
                     usec_t now)
{
    *link = (struct nat64_link){*uplink, network, .count = 0};
    start_discovery(link, now);
}

static void doubt_prefixes(struct nat64_link *link, usec_t now)
{
    for (size_t i = 0; i < link->count; i++)
        link->prefixes[i].expires_at = earlier(link->prefixes[i].expires_at, now + NAT64_GRACE);
}

bool nat64_link_follow(struct nat64_link *link, const struct uplink *uplink, usec_t now)
{
    if (!prefix_contains(&(struct prefix){link->uplink.local, SUBNET_LENGTH}, &uplink->local))
        return false;
    if (uplink->carrier && (uplink->carrier_changes != link->uplink.carrier_changes ||
                            !ip_equal(&uplink->gateway, &link->uplink.gateway))) {
        doubt_prefixes(link, now);
        start_discovery(link, now);
    }
    link->uplink = *uplink;
    return true;
}

static void set_expiry(struct nat64_link *link, const struct prefix *prefix, usec_t expires_at)
{
    size_t at = 0;
    while (at < link->count && !prefix_equal(&link->prefixes[at].prefix, prefix))
        at++;
    if (at == NAT64_PREFIXES_MAX)
        return;
    link->prefixes[at] = (struct nat64_prefix){*prefix, expires_at};
    link->count += at == link->count;
}

/* Returns whether the last one has gone. */
static bool drop_expired(struct nat64_link *link, usec_t now)
{
    size_t before = link->count;
    link->count = 0;
    for (size_t i = 0; i < before; i++)
        if (link->prefixes[i].expires_at > now)
            link->prefixes[link->count++] = link->prefixes[i];
    return before > 0 && link->count == 0;
}

static bool has_advertised_prefix(const struct nat64_link *link)
{
    return link->count > 0 && link->source == NAT64_FROM_ROUTER;
}

static void take_advertised(struct nat64_link *link, const struct nat64_report *report, usec_t now)
{
    bool had_one = has_advertised_prefix(link);
    link->solicit_at = NEVER;
    for (size_t i = 0; i < report->count; i++) {
        usec_t lifetime = report->items[i].lifetime_seconds * SECOND;
        if (lifetime > 0 && link->source != NAT64_FROM_ROUTER) {
            link->source = NAT64_FROM_ROUTER;
            link->count = 0;
        }
        if (link->source == NAT64_FROM_ROUTER)
            set_expiry(link, &report->items[i].prefix, now + lifetime);
        drop_expired(link, now);
    }
    if (had_one && link->count == 0)
        start_queries(link, now);
}

/* The prefixes that it leaves out may yet come from a slower server. */
static void take_resolved(struct nat64_link *link, const struct nat64_report *report, usec_t now)
{
    if (report->count == 0 || has_advertised_prefix(link))
        return;
    link->source = NAT64_FROM_DNS;
    doubt_prefixes(link, now);
    for (size_t i = 0; i < report->count; i++)
        set_expiry(link, &report->items[i].prefix, NEVER);
    link->query_at = now + QUERY_PAUSE_MAX;
}

void nat64_link_take_report(struct nat64_link *link, const struct nat64_report *report, usec_t now)
{
    if (report->source == NAT64_FROM_DNS)
        take_resolved(link, report, now);
    else if (report->valid)
        take_advertised(link, report, now);
}

void nat64_link_retry(struct nat64_link *link)
{
    link->query_at = earlier(link->query_at, link->queried_at + RETRY_PAUSE);
}

struct nat64_step nat64_link_advance(struct nat64_link *link, usec_t now)
{
    if (drop_expired(link, now))
        start_discovery(link, now);
    struct nat64_step step = {.deadline = NEVER};
    for (size_t i = 0; i < link->count; i++)
        step.deadline = earlier(step.deadline, link->prefixes[i].expires_at);
    if (!link->uplink.carrier)
        return step;

    step.solicit = now >= link->solicit_at;
    if (step.solicit)
        link->solicit_at =
            ++link->solicitations < SOLICITATIONS_MAX ? now + SOLICITATION_INTERVAL : NEVER;
    step.deadline = earlier(step.deadline, link->solicit_at);
    if (has_advertised_prefix(link))
        return step;

    step.query = now >= link->query_at;
    if (step.query) {
        link->queried_at = now;
        link->query_at = now + backoff(QUERY_PAUSE_FIRST, 2 * link->queries++, QUERY_PAUSE_MAX);
    }
    step.deadline = earlier(step.deadline, link->query_at);
    return step;
}
