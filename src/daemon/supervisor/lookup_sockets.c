/* Opens a socket to each name server on each link that leads to it. The answers are for the worker
 * to read. The hosts file and the lists of servers are read in a child, since any may be huge or
 * hang. */
#include "lookup_sockets.h"

#include "query_sockets.h"

#include "daemon/ipc_lookup.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/link_servers.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/process/child.h"

#include <arpa/nameser.h>
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_TIMEOUT_SECONDS = 5 };

/* What the child has read. */
struct sources {
    struct ipc_lookup message;
    struct name_servers servers;
    bool ask_gateways;
};

struct name {
    struct lookups *lookups;
    char host[HOST_NAME_LENGTH_MAX + 1]; /* as the worker has it */
    const struct settings *in_force;
    struct child reader;
    struct query_sockets sockets;
    size_t socket_count; /* of the latest look-up */
};

struct lookups {
    struct ev_loop *loop;
    struct worker_process *worker;
    const struct uplink_policy *policy;
    bool verbose;
    struct name names[HOSTS_MAX];
    size_t count;
};

/* An uplink of index 0 leaves the choice to the kernel. */
static void open_socket(struct lookups *lookups, const struct ipc_lookup *message,
                        const struct uplink *uplink)
{
    assert(message->endpoint < lookups->count);
    struct name *name = &lookups->names[message->endpoint];
    if (name->socket_count == NAME_SERVERS_MAX)
        return;
    int fd = query_sockets_open(&name->sockets, uplink, lookups->policy->mark, &uplink->remote.ip);
    if (fd < 0)
        return;
    name->socket_count++;
    if (lookups->verbose) {
        struct endpoint local = local_endpoint(fd);
        log_at(LOG_DEBUG, "asking %s for %s from %s", ip_text(&uplink->remote.ip).text, name->host,
               ip_text(&local.ip).text);
    }
    struct ipc_lookup routed = *message;
    memcpy(routed.route.link, uplink->name, sizeof routed.route.link);
    routed.route.ip_version = uplink->remote.ip.version;
    worker_process_send(lookups->worker, TO_WORKER_LOOKUP, &routed, sizeof routed, fd);
    close(fd);
}

bool lookups_find_routes(const struct uplink_policy *policy, const struct ip_address *server,
                         struct uplink_list *list)
{
    struct endpoint remote = {*server, NS_DEFAULTPORT};
    struct error ignored;
    if (ip_scope(server) == SCOPE_HOST || !uplinks_find(policy, &remote, 1, list, &ignored) ||
        list->count == 0)
        return false;
    bool on_link = false;
    for (size_t i = 0; i < list->count; i++)
        on_link |= list->items[i].is_neighbour && ip_scope(server) != SCOPE_GLOBAL &&
                   ip_equal(&list->items[i].remote.ip, server);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].carrier && (!on_link || list->items[i].is_neighbour))
            list->items[kept++] = list->items[i];
    list->count = kept;
    return true;
}

static void open_sockets(struct lookups *lookups, const struct ipc_lookup *message,
                         const struct ip_address *server)
{
    struct uplink_list list;
    if (!lookups_find_routes(lookups->policy, server, &list)) {
        open_socket(lookups, message, &(struct uplink){.remote = {*server, NS_DEFAULTPORT}});
        return;
    }
    for (size_t i = 0; i < list.count; i++)
        open_socket(lookups, message, &list.items[i]);
}

/* Most gateways can answer. */
static void ask_gateways(struct lookups *lookups, const struct ipc_lookup *message,
                         const struct name_servers *asked)
{
    struct uplink_list list;
    uplinks_find_default(lookups->policy, &list);
    for (struct uplink *uplink = list.items; uplink < list.items + list.count; uplink++) {
        uplink->remote.ip = uplink->gateway;
        bool is_new = uplink->gateway.version != 0;
        for (size_t i = 0; i < asked->count; i++)
            is_new &= !ip_equal(&asked->items[i], &uplink->gateway);
        if (uplink->carrier && is_new)
            open_socket(lookups, message, uplink);
    }
}

/* Whether it can answer while the tunnel is down. */
static bool is_outside(const struct ip_address *server, const struct settings *in_force)
{
    return ip_scope(server) != SCOPE_HOST &&
           !prefixes_contain(in_force->dns, in_force->dns_count, server);
}

/* A stub can only ask through the tunnel. If no resolv.conf names the servers behind it, those of
 * its own configuration and of the links' leases are tried, and the gateways. */
static void find_servers_past_stub(const struct settings *in_force, struct sources *sources)
{
    struct name_servers *servers = &sources->servers, others = {.count = 0};
    name_sources_uplink_servers(in_force->dns, in_force->dns_count, servers);
    for (size_t i = 0; i < servers->count; i++)
        if (is_outside(&servers->items[i], in_force))
            return;
    sources->ask_gateways = true;
    name_sources_read_dnsmasq(&others);
    link_servers_read_all(&others);
    for (size_t i = 0; i < others.count; i++)
        if (is_outside(&others.items[i], in_force))
            ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &others.items[i]);
}

static int read_sources(void *context, void *result)
{
    const struct name *name = context;
    struct sources *sources = result;
    sources->message.address_count =
        name_sources_read_hosts(name->host, sources->message.addresses);
    if (sources->message.address_count > 0)
        return EXIT_SUCCESS;
    name_sources_search(name->host, &sources->message.names);
    if (name->in_force)
        find_servers_past_stub(name->in_force, sources);
    else
        name_sources_host_servers(&sources->servers);
    return EXIT_SUCCESS;
}

static void on_sources(void *context)
{
    struct name *name = context;
    struct lookups *lookups = name->lookups;
    struct sources sources = {.message.names.count = 1, .ask_gateways = true};
    memcpy(sources.message.names.items[0], name->host, sizeof name->host);
    if (name->reader.status == 0)
        sources = *(const struct sources *)name->reader.result;
    else if (name->reader.timed_out)
        log_at(LOG_WARNING,
               "/etc/hosts or a resolv.conf was not read after %d s; asking the gateways for %s",
               READ_TIMEOUT_SECONDS, name->host);
    child_release(&name->reader);

    struct ipc_lookup *message = &sources.message;
    message->endpoint = (uint8_t)(name - lookups->names);
    if (message->address_count == 0) {
        for (size_t i = 0; i < sources.servers.count; i++)
            open_sockets(lookups, message, &sources.servers.items[i]);
        if (sources.ask_gateways)
            ask_gateways(lookups, message, &sources.servers);
    }
    worker_process_send(lookups->worker, TO_WORKER_LOOKUP, message, sizeof *message, -1);
}

bool lookups_take_request(struct lookups *lookups, struct bytes request,
                          const struct settings *in_force)
{
    if (request.size != 1 || request.data[0] >= lookups->count)
        return false;
    struct name *name = &lookups->names[request.data[0]];
    if (name->reader.pid != 0) /* the worker asks for one at a time */
        return false;
    struct ev_loop *loop = lookups->loop;
    query_sockets_clear(&name->sockets);
    name->socket_count = 0;
    name->in_force = in_force;
    struct child_job job = {.name = "dtlsvpn-lookup",
                            .run = read_sources,
                            .done = on_sources,
                            .context = name,
                            .result_size = sizeof(struct sources),
                            .timeout = READ_TIMEOUT_SECONDS * SECOND};
    struct error error;
    if (!child_start(&name->reader, loop, &job, &error)) {
        error_report(&error);
        on_sources(name);
    }
    return true;
}

struct lookups *lookups_start(struct worker_process *worker, const struct config *config,
                              const struct uplink_policy *policy, bool verbose)
{
    struct lookups *lookups = calloc(1, sizeof *lookups);
    if (!lookups)
        return NULL;
    lookups->loop = worker->loop;
    lookups->worker = worker;
    lookups->policy = policy;
    lookups->verbose = verbose;
    struct config_host hosts[HOSTS_MAX];
    lookups->count = config_list_hosts(config, hosts);
    for (size_t i = 0; i < lookups->count; i++) {
        struct name *name = &lookups->names[i];
        name->lookups = lookups;
        memcpy(name->host, hosts[i].name, sizeof name->host);
        query_sockets_init(&name->sockets, lookups->loop, verbose);
    }
    return lookups;
}

void lookups_stop(struct lookups *lookups)
{
    for (size_t i = 0; lookups && i < lookups->count; i++) {
        child_release(&lookups->names[i].reader);
        query_sockets_clear(&lookups->names[i].sockets);
    }
    free(lookups);
}
