/* Opens a socket to each name server on each link that leads to it. The answers are for the worker
 * to read. The hosts file and the lists of servers are read in a child, since any may be huge or
 * hang. */
#include "lookup_sockets.h"

#include "daemon/ipc_lookup.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/return_route.h"
#include "dtlsvpn/host/process/child.h"

#include <arpa/nameser.h>
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

/* How long the return routes stay: longer than a look-up takes. */
static const ev_tstamp return_route_seconds = 10;

enum { READ_TIMEOUT_SECONDS = 5 };

/* What it takes to remove the return route of a socket to a name server. */
struct query_socket {
    struct uplink uplink;
    uint16_t port;
};

/* What the child has read. */
struct sources {
    struct ipc_lookup message;
    struct name_servers servers;
};

struct name {
    struct lookups *lookups;
    char host[HOST_NAME_LENGTH_MAX + 1]; /* as the worker has it */
    const struct settings *in_force;
    struct child reader;
    struct query_socket sockets[NAME_SERVERS_MAX];
    size_t socket_count;
    ev_timer expiry;
};

struct lookups {
    struct ev_loop *loop;
    struct worker_process *worker;
    const struct uplink_policy *policy;
    bool verbose;
    struct name names[HOSTS_MAX];
    size_t count;
};

static void remove_return_routes(struct ev_loop *loop, struct name *name)
{
    ev_timer_stop(loop, &name->expiry);
    for (size_t i = 0; i < name->socket_count; i++)
        if (name->sockets[i].uplink.index != 0)
            return_route_remove(&name->sockets[i].uplink, name->sockets[i].port);
    name->socket_count = 0;
}

static void on_expiry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    remove_return_routes(loop, timer->data);
}

/* An uplink of index 0 leaves the choice to the kernel. */
static void open_socket(struct lookups *lookups, const struct ipc_lookup *message,
                        const struct uplink *uplink)
{
    assert(message->endpoint < lookups->count);
    struct name *name = &lookups->names[message->endpoint];
    struct endpoint local;
    struct error error;
    int fd;
    if (name->socket_count == NAME_SERVERS_MAX ||
        !udp_connect_marked(uplink->index, lookups->policy->mark, &uplink->remote, &fd, &local,
                            &error))
        return;
    name->sockets[name->socket_count++] = (struct query_socket){*uplink, local.port};
    bool verbose = lookups->verbose;
    if (uplink->index != 0 && !return_route_set(uplink, local.port, &error) && verbose)
        error_report(&error);
    if (verbose)
        log_line("asking %s for %s from %s", ip_text(&uplink->remote.ip).text, name->host,
                 ip_text(&local.ip).text);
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
        on_link |= list->items[i].gateway.version == 0 && ip_scope(server) != SCOPE_GLOBAL &&
                   ip_equal(&list->items[i].remote.ip, server);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].carrier && (!on_link || list->items[i].gateway.version == 0))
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

/* A stub whose servers are unknown can only ask through the tunnel. Most gateways can answer. */
static void ask_gateways(struct lookups *lookups, const struct ipc_lookup *message)
{
    struct uplink_list list;
    uplinks_find_default(lookups->policy, &list);
    for (struct uplink *uplink = list.items; uplink < list.items + list.count; uplink++) {
        uplink->remote.ip = uplink->gateway;
        if (uplink->carrier && uplink->gateway.version != 0)
            open_socket(lookups, message, uplink);
    }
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
        name_sources_uplink_servers(name->in_force->dns, name->in_force->dns_count,
                                    &sources->servers);
    else
        name_sources_host_servers(&sources->servers);
    return EXIT_SUCCESS;
}

/* Whether any server can answer while the tunnel is down. */
static bool has_outside_server(const struct name_servers *servers, const struct settings *in_force)
{
    bool any = false;
    for (const struct ip_address *ip = servers->items; ip < servers->items + servers->count; ip++)
        any |= !in_force || (ip_scope(ip) != SCOPE_HOST &&
                             !prefixes_contain(in_force->dns, in_force->dns_count, ip));
    return any;
}

static void on_sources(void *context)
{
    struct name *name = context;
    struct lookups *lookups = name->lookups;
    struct sources sources = {.message.names.count = 1};
    memcpy(sources.message.names.items[0], name->host, sizeof name->host);
    if (name->reader.status == 0)
        sources = *(const struct sources *)name->reader.result;
    else if (name->reader.timed_out)
        log_line("/etc/hosts or a resolv.conf was not read after %d s; asking the gateways for %s",
                 READ_TIMEOUT_SECONDS, name->host);
    child_release(&name->reader);

    struct ipc_lookup *message = &sources.message;
    message->endpoint = (uint8_t)(name - lookups->names);
    if (message->address_count == 0) {
        for (size_t i = 0; i < sources.servers.count; i++)
            open_sockets(lookups, message, &sources.servers.items[i]);
        if (!has_outside_server(&sources.servers, name->in_force))
            ask_gateways(lookups, message);
        ev_timer_set(&name->expiry, return_route_seconds, 0);
        ev_timer_start(lookups->loop, &name->expiry);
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
    remove_return_routes(loop, name);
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
        ev_init(&name->expiry, on_expiry);
        name->expiry.data = name;
    }
    return lookups;
}

void lookups_stop(struct lookups *lookups)
{
    for (size_t i = 0; lookups && i < lookups->count; i++) {
        child_release(&lookups->names[i].reader);
        remove_return_routes(lookups->loop, &lookups->names[i]);
    }
    free(lookups);
}
