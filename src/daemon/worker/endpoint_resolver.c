/* Turns the profile's endpoints into addresses, and tells the supervisor when they change. A name
 * keeps its last addresses while look-ups fail. */
#include "carrier.h"

#include "../lookup_order.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/resolver.h"

#include <stdio.h>
#include <stdlib.h>

#define RETRY_FIRST          (500 * MILLISECOND)
#define RETRY_MOST_WITH_NONE (3 * SECOND)
#define RETRY_MOST           (5 * MINUTE)

struct name {
    struct finder *finder;
    const char *host;
    bool literal;
    bool requested; /* and the supervisor has yet to answer */
    struct lookup *lookup;
    ev_timer retry;
    unsigned failures;
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    size_t count;
};

struct finder {
    struct carrier *carrier;
    struct config_endpoint endpoints[ENDPOINTS_MAX];
    struct name names[ENDPOINTS_MAX];
    size_t count;
    size_t address_count;
    struct lookup_sockets sockets; /* for the look-up that is being handed over */
    char problem[HOST_NAME_LENGTH_MAX + 128];
};

/* Each endpoint's first address comes before any second one, so that none is crowded out. */
static void tell_supervisor(struct finder *finder)
{
    uint8_t memory[SERVER_ADDRESSES_MAX * (2 + sizeof(struct ip_address))];
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint told[SERVER_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t round = 0; round < SERVER_ADDRESSES_MAX; round++) {
        for (size_t i = 0; i < finder->count && count < SERVER_ADDRESSES_MAX; i++) {
            if (round >= finder->names[i].count)
                continue;
            told[count] =
                (struct endpoint){finder->names[i].addresses[round], finder->endpoints[i].port};
            size_t first = 0;
            while (!endpoint_equal(&told[first], &told[count]))
                first++;
            if (first < count)
                continue;
            write_number(&writer, i, 1);
            write_ip(&writer, &told[count++].ip);
        }
    }
    finder->address_count = count;
    if (count > 0)
        carrier_request(finder->carrier, REQUEST_SERVERS, writer_bytes(&writer));
}

static void plan_retry(struct name *name, const char *problem)
{
    struct finder *finder = name->finder;
    snprintf(finder->problem, sizeof finder->problem, "cannot look up %s: %s; still trying",
             name->host, problem);
    if (name->failures == 0)
        log_line("%s", finder->problem);
    usec_t pause = backoff(RETRY_FIRST, name->failures++,
                           finder->address_count == 0 ? RETRY_MOST_WITH_NONE : RETRY_MOST);
    if (name->count > 0) /* the client asks again for as long as it is stuck */
        return;
    ev_timer_set(&name->retry, (double)pause / (double)SECOND, 0);
    ev_timer_start(finder->carrier->loop, &name->retry);
}

static void take_addresses(struct name *name, const struct ip_address *addresses, size_t count)
{
    name->failures = 0;
    name->count = count;
    memcpy(name->addresses, addresses, count * sizeof *addresses);
    for (size_t i = 0; name->finder->carrier->verbose && i < count; i++)
        log_line("%s is at %s", name->host, ip_text(&addresses[i]).text);
    tell_supervisor(name->finder);
}

static void on_news(void *context, const struct lookup_news *news)
{
    struct name *name = context;
    if (news->last)
        name->lookup = NULL;
    if (news->count == 0)
        plan_retry(name, news->problem);
    else
        take_addresses(name, news->addresses, news->count);
}

static void look_up(struct name *name)
{
    struct finder *finder = name->finder;
    if (name->literal || name->requested || name->lookup)
        return;
    ev_timer_stop(finder->carrier->loop, &name->retry);
    name->requested = true;
    uint8_t index = (uint8_t)(name - finder->names);
    carrier_request(finder->carrier, REQUEST_LOOKUP, (struct bytes){&index, sizeof index});
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    look_up(timer->data);
}

void finder_obey(struct finder *finder, const struct channel_message *order)
{
    if (order->fd >= 0) {
        finder->sockets.items[finder->sockets.count++] = order->fd;
        return;
    }
    const struct lookup_order *means = (const struct lookup_order *)order->body;
    struct name *name = &finder->names[means->endpoint];
    name->requested = false;
    if (means->address_count > 0) {
        take_addresses(name, means->addresses, means->address_count);
        return;
    }
    name->lookup = lookup_start(finder->carrier->loop, &means->names, &finder->sockets,
                                finder->carrier->host.random, on_news, name);
    finder->sockets.count = 0;
    if (!name->lookup)
        plan_retry(name, "out of memory");
}

void finder_refresh(struct finder *finder)
{
    for (size_t i = 0; i < finder->count; i++)
        look_up(&finder->names[i]);
}

const char *finder_problem(const struct finder *finder)
{
    return finder->address_count == 0 && finder->problem[0] != '\0' ? finder->problem : NULL;
}

struct finder *finder_start(struct carrier *carrier, const struct start_order *order)
{
    struct finder *finder = calloc(1, sizeof *finder);
    if (!finder)
        return NULL;
    finder->carrier = carrier;
    finder->count = order->endpoint_count;
    memcpy(finder->endpoints, order->endpoints, sizeof finder->endpoints);
    for (size_t i = 0; i < finder->count; i++) {
        struct name *name = &finder->names[i];
        name->finder = finder;
        name->host = finder->endpoints[i].host;
        name->literal = ip_parse(name->host, &name->addresses[0]);
        name->count = name->literal ? 1 : 0;
        ev_init(&name->retry, on_retry);
        name->retry.data = name;
    }
    tell_supervisor(finder);
    finder_refresh(finder);
    return finder;
}

void finder_stop(struct finder *finder)
{
    for (size_t i = 0; finder && i < finder->count; i++) {
        lookup_cancel(finder->names[i].lookup);
        ev_timer_stop(finder->carrier->loop, &finder->names[i].retry);
    }
    free(finder);
}
