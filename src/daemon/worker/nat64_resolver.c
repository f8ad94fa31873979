/* Looks up the name of RFC 7050, and reports to the supervisor. Keeps no prefix of its own. */
#include "nat64_resolver.h"

#include "pref64.h"

#include "dtlsvpn/base/nat64.h"
#include "dtlsvpn/host/dns/resolver.h"

#include <stdlib.h>
#include <unistd.h>

/* A link's next query does not wait for a silent server to time out. */
enum { QUERIES_MAX = 4 * NAT64_LINKS_MAX };

struct query {
    struct nat64_resolver *resolver;
    struct lookup *lookup; /* NULL in a free slot */
    uint32_t network;
    char link[IFNAMSIZ];
};

struct nat64_resolver {
    struct runtime *runtime;
    struct quota_meter *quotas;
    struct random_source random;
    struct lookup_sockets sockets; /* collected for the next query */
    struct query queries[QUERIES_MAX];
    struct nat64_views views;
};

static void send_report(const struct nat64_resolver *resolver, const struct nat64_report *report)
{
    uint8_t memory[NAT64_REPORT_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    nat64_report_write(&writer, report);
    runtime_send(resolver->runtime, TO_SUPERVISOR_NAT64, writer_bytes(&writer));
}

static void meter_query(const struct query *query, const struct lookup_traffic *traffic)
{
    struct quota_meter *quotas = query->resolver->quotas;
    uint64_t bytes = 0;
    for (size_t i = 0; i < NAME_SERVERS_MAX; i++)
        bytes += traffic[i].bytes + traffic[i].datagrams * udp_header_size(6);
    quota_meter_add(quotas, quota_meter_match(quotas, query->link), bytes);
}

static void on_news(void *context, const struct lookup_news *news)
{
    struct query *query = context;
    if (news->last) {
        query->lookup = NULL;
        meter_query(query, news->traffic);
    }
    struct nat64_report report = {query->network, NAT64_FROM_DNS, .valid = true};
    for (size_t i = 0; i < news->count && report.count < NAT64_REPORT_PREFIXES_MAX; i++)
        report.count +=
            nat64_prefix_from_answer(&news->addresses[i], &report.items[report.count].prefix);
    if (report.count > 0)
        send_report(query->resolver, &report);
}

static void close_sockets(struct lookup_sockets *sockets)
{
    while (sockets->count > 0)
        close(sockets->items[--sockets->count]);
}

/* The supervisor asks again later, if this comes to nothing. */
static void start_query(struct nat64_resolver *resolver, const struct ipc_nat64 *body)
{
    static const struct search_names names = {{NAT64_WELL_KNOWN_NAME}, 1};
    struct query *query = resolver->queries;
    while (query < resolver->queries + QUERIES_MAX && query->lookup)
        query++;
    if (query == resolver->queries + QUERIES_MAX ||
        quota_meter_find_spent(resolver->quotas, body->link)) {
        close_sockets(&resolver->sockets);
        return;
    }
    *query = (struct query){resolver, .network = body->network};
    memcpy(query->link, body->link, sizeof query->link);
    query->lookup = lookup_start_ipv6(resolver->runtime->loop, &names, &resolver->sockets,
                                      resolver->random, on_news, query);
    resolver->sockets.count = 0;
}

static void read_advertisement(const struct nat64_resolver *resolver, const struct ipc_nat64 *body)
{
    struct nat64_report report = pref64_read(&body->advertisement);
    report.network = body->network;
    send_report(resolver, &report);
}

void nat64_resolver_receive(struct nat64_resolver *resolver, const struct channel_message *message)
{
    const struct ipc_nat64 *body = (const struct ipc_nat64 *)message->body;
    if (body->kind == IPC_NAT64_ADVERTISEMENT)
        read_advertisement(resolver, body);
    else if (body->kind == IPC_NAT64_QUERY)
        start_query(resolver, body);
    else if (body->kind == IPC_NAT64_STATUS)
        resolver->views = body->views;
    else if (message->fd >= 0)
        resolver->sockets.items[resolver->sockets.count++] = message->fd;
}

const struct nat64_views *nat64_resolver_views(const struct nat64_resolver *resolver)
{
    return resolver ? &resolver->views : NULL;
}

struct nat64_resolver *nat64_resolver_new(struct runtime *runtime, struct quota_meter *quotas,
                                          struct random_source random)
{
    struct nat64_resolver *resolver = malloc(sizeof *resolver);
    if (resolver)
        *resolver = (struct nat64_resolver){runtime, quotas, random, .sockets.count = 0};
    return resolver;
}

void nat64_resolver_free(struct nat64_resolver *resolver)
{
    if (!resolver)
        return;
    for (size_t i = 0; i < QUERIES_MAX; i++)
        lookup_cancel(resolver->queries[i].lookup);
    close_sockets(&resolver->sockets);
    free(resolver);
}
