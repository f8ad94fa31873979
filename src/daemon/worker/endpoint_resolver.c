/* Turns the profile's endpoints into addresses, and tells the supervisor when they change. A name
 * keeps its last addresses while look-ups fail. */
#include "worker.h"

#include "daemon/ipc_lookup.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/resolver.h"

#include <stdio.h>
#include <stdlib.h>

#define RETRY_FIRST          (500 * MILLISECOND)
#define RETRY_MOST_WITH_NONE (3 * SECOND)
#define RETRY_MOST           (5 * MINUTE)

struct name {
    struct endpoint_resolver *endpoint_resolver;
    const char *host;
    bool literal;
    bool requested; /* and the supervisor has yet to answer */
    struct lookup *lookup;
    ev_timer retry;
    unsigned failures;
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    size_t count;
};

struct endpoint_resolver {
    struct worker *worker;
    struct config_endpoint endpoints[ENDPOINTS_MAX];
    struct name names[ENDPOINTS_MAX];
    size_t count;
    size_t address_count;
    struct lookup_sockets sockets; /* for the look-up that is being handed over */
    char problem[HOST_NAME_LENGTH_MAX + 128];
};

/* Each endpoint's first address comes before any second one, so that none is crowded out. */
static void tell_supervisor(struct endpoint_resolver *endpoint_resolver)
{
    uint8_t memory[SERVER_ADDRESSES_MAX * (2 + sizeof(struct ip_address))];
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint reported[SERVER_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t round = 0; round < SERVER_ADDRESSES_MAX; round++) {
        for (size_t i = 0; i < endpoint_resolver->count && count < SERVER_ADDRESSES_MAX; i++) {
            if (round >= endpoint_resolver->names[i].count)
                continue;
            reported[count] = (struct endpoint){endpoint_resolver->names[i].addresses[round],
                                                endpoint_resolver->endpoints[i].port};
            size_t first = 0;
            while (!endpoint_equal(&reported[first], &reported[count]))
                first++;
            if (first < count)
                continue;
            write_number(&writer, i, 1);
            write_ip(&writer, &reported[count++].ip);
        }
    }
    endpoint_resolver->address_count = count;
    if (count > 0)
        worker_request(endpoint_resolver->worker, REQUEST_SERVERS, writer_bytes(&writer));
}

static void plan_retry(struct name *name, const char *problem)
{
    struct endpoint_resolver *endpoint_resolver = name->endpoint_resolver;
    snprintf(endpoint_resolver->problem, sizeof endpoint_resolver->problem,
             "cannot look up %s: %s; still trying", name->host, problem);
    if (name->failures == 0)
        log_line("%s", endpoint_resolver->problem);
    usec_t pause =
        backoff(RETRY_FIRST, name->failures++,
                endpoint_resolver->address_count == 0 ? RETRY_MOST_WITH_NONE : RETRY_MOST);
    if (name->count > 0) /* the client asks again for as long as it is stuck */
        return;
    ev_timer_set(&name->retry, (double)pause / (double)SECOND, 0);
    ev_timer_start(endpoint_resolver->worker->loop, &name->retry);
}

static void take_addresses(struct name *name, const struct ip_address *addresses, size_t count)
{
    name->failures = 0;
    name->count = count;
    memcpy(name->addresses, addresses, count * sizeof *addresses);
    for (size_t i = 0; name->endpoint_resolver->worker->verbose && i < count; i++)
        log_line("%s is at %s", name->host, ip_text(&addresses[i]).text);
    tell_supervisor(name->endpoint_resolver);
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
    struct endpoint_resolver *endpoint_resolver = name->endpoint_resolver;
    if (name->literal || name->requested || name->lookup)
        return;
    ev_timer_stop(endpoint_resolver->worker->loop, &name->retry);
    name->requested = true;
    uint8_t index = (uint8_t)(name - endpoint_resolver->names);
    worker_request(endpoint_resolver->worker, REQUEST_LOOKUP, (struct bytes){&index, sizeof index});
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    look_up(timer->data);
}

void endpoint_resolver_obey(struct endpoint_resolver *endpoint_resolver,
                            const struct channel_message *order)
{
    if (order->fd >= 0) {
        endpoint_resolver->sockets.items[endpoint_resolver->sockets.count++] = order->fd;
        return;
    }
    const struct lookup_order *means = (const struct lookup_order *)order->body;
    struct name *name = &endpoint_resolver->names[means->endpoint];
    name->requested = false;
    if (means->address_count > 0) {
        take_addresses(name, means->addresses, means->address_count);
        return;
    }
    name->lookup =
        lookup_start(endpoint_resolver->worker->loop, &means->names, &endpoint_resolver->sockets,
                     endpoint_resolver->worker->io.random, on_news, name);
    endpoint_resolver->sockets.count = 0;
    if (!name->lookup)
        plan_retry(name, "out of memory");
}

void endpoint_resolver_refresh(struct endpoint_resolver *endpoint_resolver)
{
    for (size_t i = 0; i < endpoint_resolver->count; i++)
        look_up(&endpoint_resolver->names[i]);
}

const char *endpoint_resolver_problem(const struct endpoint_resolver *endpoint_resolver)
{
    return endpoint_resolver->address_count == 0 && endpoint_resolver->problem[0] != '\0'
               ? endpoint_resolver->problem
               : NULL;
}

struct endpoint_resolver *endpoint_resolver_start(struct worker *worker,
                                                  const struct start_order *order)
{
    struct endpoint_resolver *endpoint_resolver = calloc(1, sizeof *endpoint_resolver);
    if (!endpoint_resolver)
        return NULL;
    endpoint_resolver->worker = worker;
    endpoint_resolver->count = order->endpoint_count;
    memcpy(endpoint_resolver->endpoints, order->endpoints, sizeof endpoint_resolver->endpoints);
    for (size_t i = 0; i < endpoint_resolver->count; i++) {
        struct name *name = &endpoint_resolver->names[i];
        name->endpoint_resolver = endpoint_resolver;
        name->host = endpoint_resolver->endpoints[i].host;
        name->literal = ip_parse(name->host, &name->addresses[0]);
        name->count = name->literal ? 1 : 0;
        ev_init(&name->retry, on_retry);
        name->retry.data = name;
    }
    tell_supervisor(endpoint_resolver);
    endpoint_resolver_refresh(endpoint_resolver);
    return endpoint_resolver;
}

void endpoint_resolver_stop(struct endpoint_resolver *endpoint_resolver)
{
    for (size_t i = 0; endpoint_resolver && i < endpoint_resolver->count; i++) {
        lookup_cancel(endpoint_resolver->names[i].lookup);
        ev_timer_stop(endpoint_resolver->worker->loop, &endpoint_resolver->names[i].retry);
    }
    free(endpoint_resolver);
}
