/* Looks all hosts up at once in a child, since the files that it reads may hang. */
#include "doctor_lookup.h"

#include "cmd/dtlsvpn-ping/nat64_lookup.h"
#include "daemon/supervisor/query_sockets.h"

#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/dns/lookup_routes.h"
#include "dtlsvpn/host/dns/resolver.h"
#include "dtlsvpn/host/process/child.h"

#include <stdlib.h>

#define LOOKUP_TIMEOUT (15 * SECOND)

struct request {
    const struct doctor *doctor;
    const struct uplink_policy *policy;
    bool privileged;
    const struct doctor_hosts *hosts;
};

struct query {
    const struct request *request;
    struct doctor_host *host;
    struct query_sockets routes;
    struct lookup_sockets sockets;
    bool pending;
};

static void open_socket(void *context, const struct uplink *uplink)
{
    struct query *query = context;
    if (query->sockets.count == COUNT_OF(query->sockets.items))
        return;
    uint32_t mark = query->request->privileged ? query->request->policy->mark : 0;
    int fd = query_sockets_open(&query->routes, uplink, mark, &uplink->remote.ip);
    if (fd >= 0)
        query->sockets.items[query->sockets.count++] = fd;
}

static void on_news(void *context, const struct lookup_news *news)
{
    struct query *query = context;
    memcpy(query->host->addresses, news->addresses, sizeof news->addresses);
    query->host->count = news->count;
    if (news->problem)
        snprintf(query->host->problem, sizeof query->host->problem, "%s", news->problem);
    query->pending = !news->last;
}

static void read_servers(const struct doctor *doctor, struct lookup_servers *servers)
{
    const struct config *config = doctor->config;
    struct prefix items[DNS_SERVERS_MAX];
    struct prefix_span pushed = {items, 0};
    size_t i;
    const json_t *text;
    json_array_foreach (doctor_host(doctor, "dns"), i, text)
        if (pushed.count < COUNT_OF(items))
            pushed.count += prefix_parse(json_string_value(text) ?: "", &items[pushed.count]);
    bool in_tunnel =
        pushed.count > 0 || config->full_tunnel || config->kill_switch == KILL_SWITCH_ON;
    lookup_servers_read(in_tunnel ? &pushed : NULL, servers);
}

static void start_query(struct ev_loop *loop, struct query *query)
{
    struct doctor_host *host = query->host;
    query_sockets_init(&query->routes, loop, false);
    host->count = ip_parse(host->host.name, &host->addresses[0])
                      ? 1
                      : name_sources_read_hosts(host->host.name, host->addresses);
    if (host->count > 0)
        return;
    struct search_names names;
    struct lookup_servers servers = {.ask_gateways = false};
    name_sources_search(host->host.name, &names);
    read_servers(query->request->doctor, &servers);
    lookup_routes_visit(query->request->policy, &servers, open_socket, query);
    query->pending =
        lookup_start(loop, &names, &query->sockets, entropy_source(), on_news, query) != NULL;
}

/* A daemon may have a prefix from a router, and only it listens to those. */
static void find_nat64(const struct doctor *doctor, struct doctor_hosts *hosts)
{
    struct nat64_table *table = &hosts->nat64;
    size_t i;
    const json_t *each;
    json_array_foreach (json_object_get(doctor->status, "nat64"), i, each) {
        struct nat64_route route = {.index = if_nametoindex(doctor_text(each, "interface"))};
        if (table->count < COUNT_OF(table->items) &&
            prefix_parse(doctor_text(each, "prefix"), &route.prefix))
            table->items[table->count++] = route;
    }
    for (i = 0; !doctor->status && table->count == 0 && i < hosts->count; i++)
        if (hosts->items[i].count > 0)
            nat64_look_up(&hosts->items[i].addresses[0], NULL, table);
}

static int look_up_all(void *context, void *result)
{
    const struct request *request = context;
    struct doctor_hosts *hosts = result;
    struct query queries[HOSTS_MAX];
    size_t count = request->hosts->count;
    *hosts = *request->hosts;
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV);
    if (!loop)
        return EXIT_FAILURE;
    for (size_t i = 0; i < count; i++) {
        queries[i] = (struct query){request, &hosts->items[i], .pending = false};
        start_query(loop, &queries[i]);
    }
    for (size_t i = 0; i < count; i++) {
        while (queries[i].pending)
            ev_run(loop, EVRUN_ONCE);
        query_sockets_clear(&queries[i].routes);
    }
    find_nat64(request->doctor, hosts);
    ev_loop_destroy(loop);
    return EXIT_SUCCESS;
}

void doctor_look_up(const struct doctor *doctor, const struct uplink_policy *policy,
                    bool privileged, struct doctor_hosts *hosts)
{
    struct config_host listed[HOSTS_MAX];
    *hosts = (struct doctor_hosts){.count = config_list_hosts(doctor->config, listed)};
    for (size_t i = 0; i < hosts->count; i++)
        hosts->items[i] = (struct doctor_host){listed[i], .problem = "the look-up did not finish"};
    struct child child = {0};
    struct child_job job = {.name = "dtlsvpn-lookup",
                            .run = look_up_all,
                            .context = &(struct request){doctor, policy, privileged, hosts},
                            .result_size = sizeof *hosts,
                            .timeout = LOOKUP_TIMEOUT,
                            .outlives_parent = true}; /* to remove its return routes */
    struct error ignored;
    if (child_start(&child, NULL, &job, &ignored) && child_wait(&child, NEVER) &&
        ((const struct doctor_hosts *)child.result)->count > 0)
        memcpy(hosts, child.result, sizeof *hosts);
    child_release(&child);
}
