/* Looks each name up over sockets from the supervisor, and retries with back-off. A name keeps its
 * last addresses while look-ups fail. */
#include "endpoint_resolver.h"

#include "daemon/ipc_lookup.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/resolver.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/udp.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RETRY_FIRST               (500 * MILLISECOND)
#define RETRY_MAX_WITHOUT_ADDRESS (3 * SECOND)
#define RETRY_MAX                 (5 * MINUTE)
#define HURRIED_WAIT              (750 * MILLISECOND)

struct host_name {
    struct endpoint_resolver *resolver;
    const char *host;
    bool literal;
    bool requested; /* and the supervisor has yet to answer */
    struct lookup *lookup;
    struct lookup_route routes[NAME_SERVERS_MAX]; /* of its sockets */
    struct lookup_news news;                      /* its latest */
    usec_t started_at;
    ev_timer retry;
    unsigned failures;
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    size_t count;
};

struct endpoint_resolver {
    struct runtime *runtime;
    struct quota_meter *quotas;
    struct random_source random;
    struct config_host hosts[HOSTS_MAX];
    struct host_name names[HOSTS_MAX];
    size_t count;
    size_t address_count;
    uint32_t generation;           /* of the hosts */
    struct lookup_sockets sockets; /* collected for the next look-up */
    struct quota_text spent;       /* the quota that has cost it a socket; empty for none */
    char problem[HOST_NAME_LENGTH_MAX + 128];
};

/* Each host's first address comes before any second one, so that the limit on addresses leaves out
 * no host. */
static void send_addresses(struct endpoint_resolver *resolver)
{
    uint8_t memory[SERVER_ADDRESSES_MAX * (2 + sizeof(struct ip_address))];
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint reported[SERVER_ADDRESSES_MAX];
    uint16_t tcp_ports[SERVER_ADDRESSES_MAX];
    size_t count = 0;
    for (size_t round = 0; round < SERVER_ADDRESSES_MAX; round++) {
        for (size_t i = 0; i < resolver->count && count < SERVER_ADDRESSES_MAX; i++) {
            if (round >= resolver->names[i].count)
                continue;
            reported[count] = (struct endpoint){resolver->names[i].addresses[round],
                                                resolver->hosts[i].ports[TRANSPORT_UDP]};
            tcp_ports[count] = resolver->hosts[i].ports[TRANSPORT_TCP];
            size_t first = 0;
            while (!endpoint_equal(&reported[first], &reported[count]) ||
                   tcp_ports[first] != tcp_ports[count])
                first++;
            if (first < count)
                continue;
            write_number(&writer, i, 1);
            write_ip(&writer, &reported[count++].ip);
        }
    }
    resolver->address_count = count;
    if (count > 0)
        runtime_send(resolver->runtime, TO_SUPERVISOR_SERVERS, writer_bytes(&writer));
}

static void schedule_retry(struct host_name *name, const char *problem)
{
    struct endpoint_resolver *resolver = name->resolver;
    snprintf(resolver->problem, sizeof resolver->problem, "cannot look up %s: %s; still trying",
             name->host, problem);
    if (name->failures == 0)
        log_at(LOG_WARNING, "%s", resolver->problem);
    usec_t pause = backoff(RETRY_FIRST, name->failures++,
                           resolver->address_count == 0 ? RETRY_MAX_WITHOUT_ADDRESS : RETRY_MAX);
    if (name->count > 0) /* the client asks for a refresh whenever no path works */
        return;
    ev_timer_set(&name->retry, (double)pause / (double)SECOND, 0);
    ev_timer_start(resolver->runtime->loop, &name->retry);
}

static void set_addresses(struct host_name *name, const struct ip_address *addresses, size_t count)
{
    name->failures = 0;
    name->count = count;
    memcpy(name->addresses, addresses, count * sizeof *addresses);
    for (size_t i = 0; name->resolver->runtime->verbose && i < count; i++)
        log_at(LOG_DEBUG, "%s is at %s", name->host, ip_text(&addresses[i]).text);
    send_addresses(name->resolver);
}

static void meter_lookup(const struct host_name *name, const struct lookup_traffic *traffic)
{
    struct quota_meter *quotas = name->resolver->quotas;
    for (size_t i = 0; i < NAME_SERVERS_MAX; i++) {
        const struct lookup_route *route = &name->routes[i];
        if (route->link[0] != '\0')
            quota_meter_add(quotas, quota_meter_match(quotas, route->link),
                            traffic[i].bytes +
                                traffic[i].datagrams * udp_header_size(route->ip_version));
    }
}

static void on_lookup_result(void *context, const struct lookup_news *result)
{
    struct host_name *name = context;
    if (result->last) {
        name->lookup = NULL;
        meter_lookup(name, result->traffic);
    }
    /* Until all name servers have had their say, a quick lie must not replace a true address. */
    name->news = *result;
    for (size_t i = 0; !result->last && i < name->count; i++)
        ip_list_add(name->news.addresses, &name->news.count, SERVER_ADDRESSES_MAX,
                    &name->addresses[i]);
    if (result->count == 0)
        schedule_retry(name, result->problem);
    else
        set_addresses(name, name->news.addresses, name->news.count);
}

static void look_up(struct host_name *name)
{
    struct endpoint_resolver *resolver = name->resolver;
    if (name->literal || name->requested || name->lookup)
        return;
    ev_timer_stop(resolver->runtime->loop, &name->retry);
    name->requested = true;
    uint8_t index = (uint8_t)(name - resolver->names);
    runtime_send(resolver->runtime, TO_SUPERVISOR_LOOKUP, (struct bytes){&index, sizeof index});
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    look_up(timer->data);
}

static void take_socket(struct host_name *name, const struct lookup_route *route, int fd)
{
    struct endpoint_resolver *resolver = name->resolver;
    const struct quota *spent =
        route->link[0] != '\0' ? quota_meter_find_spent(resolver->quotas, route->link) : NULL;
    if (spent) {
        resolver->spent = quota_text(spent);
        close(fd);
        return;
    }
    name->routes[resolver->sockets.count] = *route;
    resolver->sockets.items[resolver->sockets.count++] = fd;
}

static void start_lookup(struct host_name *name, const struct search_names *names)
{
    struct endpoint_resolver *resolver = name->resolver;
    if (resolver->sockets.count == 0 && resolver->spent.text[0] != '\0') {
        char problem[sizeof resolver->spent + 16];
        snprintf(problem, sizeof problem, "%s is spent", resolver->spent.text);
        schedule_retry(name, problem);
        return;
    }
    name->news.count = 0;
    name->started_at = clock_now();
    name->lookup = lookup_start(resolver->runtime->loop, names, &resolver->sockets,
                                resolver->random, on_lookup_result, name);
    if (!name->lookup)
        schedule_retry(name, "out of memory");
}

void endpoint_resolver_receive(struct endpoint_resolver *resolver,
                               const struct channel_message *message)
{
    const struct ipc_lookup *sources = (const struct ipc_lookup *)message->body;
    if (sources->generation != resolver->generation) {
        if (message->fd >= 0)
            close(message->fd);
        return;
    }
    struct host_name *name = &resolver->names[sources->endpoint];
    if (message->fd >= 0) {
        take_socket(name, &sources->route, message->fd);
        return;
    }
    name->requested = false;
    if (sources->address_count > 0)
        set_addresses(name, sources->addresses, sources->address_count);
    else
        start_lookup(name, &sources->names);
    resolver->sockets.count = 0;
    resolver->spent.text[0] = '\0';
}

void endpoint_resolver_refresh(struct endpoint_resolver *resolver)
{
    for (size_t i = 0; i < resolver->count; i++)
        look_up(&resolver->names[i]);
}

void endpoint_resolver_hurry(struct endpoint_resolver *resolver)
{
    for (struct host_name *name = resolver->names; name < resolver->names + resolver->count;
         name++) {
        if (name->lookup && name->news.count > 0 &&
            clock_now() >= name->started_at + HURRIED_WAIT) {
            lookup_cancel(name->lookup);
            name->lookup = NULL;
            meter_lookup(name, name->news.traffic);
        }
        look_up(name);
    }
}

bool endpoint_resolver_is_literal(const struct endpoint_resolver *resolver,
                                  const struct ip_address *ip)
{
    for (size_t i = 0; i < resolver->count; i++)
        if (resolver->names[i].literal && ip_equal(&resolver->names[i].addresses[0], ip))
            return true;
    return false;
}

bool endpoint_resolver_has(const struct endpoint_resolver *resolver, const char *host,
                           const struct ip_address *ip)
{
    for (const struct host_name *name = resolver->names; name < resolver->names + resolver->count;
         name++)
        for (size_t i = 0; i < name->count; i++)
            if (strcmp(name->host, host) == 0 && ip_equal(&name->addresses[i], ip))
                return true;
    return false;
}

const char *endpoint_resolver_problem(const struct endpoint_resolver *resolver)
{
    return resolver->address_count == 0 && resolver->problem[0] != '\0' ? resolver->problem : NULL;
}

static void cancel_all(struct endpoint_resolver *resolver)
{
    for (size_t i = 0; i < resolver->count; i++) {
        lookup_cancel(resolver->names[i].lookup);
        ev_timer_stop(resolver->runtime->loop, &resolver->names[i].retry);
    }
    while (resolver->sockets.count > 0)
        close(resolver->sockets.items[--resolver->sockets.count]);
}

/* A host that stays keeps its addresses, and so its sockets. */
static void take_addresses(struct host_name *name, const struct endpoint_resolver *old)
{
    name->literal = ip_parse(name->host, &name->addresses[0]);
    name->count = name->literal ? 1 : 0;
    for (size_t i = 0; name->count == 0 && i < old->count; i++) {
        if (strcmp(old->hosts[i].name, name->host) != 0)
            continue;
        name->count = old->names[i].count;
        memcpy(name->addresses, old->names[i].addresses, sizeof name->addresses);
    }
}

void endpoint_resolver_set_hosts(struct endpoint_resolver *resolver,
                                 const struct config_host *hosts, size_t count)
{
    cancel_all(resolver);
    const struct endpoint_resolver old = *resolver;
    resolver->generation++;
    resolver->count = count;
    memcpy(resolver->hosts, hosts, count * sizeof *hosts);
    for (size_t i = 0; i < count; i++) {
        struct host_name *name = &resolver->names[i];
        *name = (struct host_name){.resolver = resolver, .host = resolver->hosts[i].name};
        take_addresses(name, &old);
        ev_init(&name->retry, on_retry);
        name->retry.data = name;
    }
    send_addresses(resolver);
    endpoint_resolver_refresh(resolver);
}

struct endpoint_resolver *endpoint_resolver_new(struct runtime *runtime, struct quota_meter *quotas,
                                                struct random_source random)
{
    struct endpoint_resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    resolver->runtime = runtime;
    resolver->quotas = quotas;
    resolver->random = random;
    return resolver;
}

void endpoint_resolver_stop(struct endpoint_resolver *resolver)
{
    if (resolver)
        cancel_all(resolver);
    free(resolver);
}
