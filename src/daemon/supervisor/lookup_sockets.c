/* Opens a socket to each name server on each link that leads to it. The answers are for the worker
 * to read. The hosts file and the lists of servers are read in a child, since any may be huge or
 * hang. */
#include "lookup_sockets.h"

#include "query_sockets.h"

#include "daemon/ipc_lookup.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/dns/lookup_routes.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/process/child.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_TIMEOUT_SECONDS = 5 };

/* What the child has read. */
struct sources {
    struct ipc_lookup message;
    struct lookup_servers servers;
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
    uint32_t generation; /* of the names */
};

struct asking {
    struct lookups *lookups;
    const struct ipc_lookup *message;
};

static void open_socket(void *context, const struct uplink *uplink)
{
    struct lookups *lookups = ((const struct asking *)context)->lookups;
    const struct ipc_lookup *message = ((const struct asking *)context)->message;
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

static int read_sources(void *context, void *result)
{
    const struct name *name = context;
    struct sources *sources = result;
    sources->message.address_count =
        name_sources_read_hosts(name->host, sources->message.addresses);
    if (sources->message.address_count > 0)
        return EXIT_SUCCESS;
    name_sources_search(name->host, &sources->message.names);
    const struct settings *in_force = name->in_force;
    lookup_servers_read(in_force ? &(struct prefix_span){in_force->dns, in_force->dns_count} : NULL,
                        &sources->servers);
    return EXIT_SUCCESS;
}

static void on_sources(void *context)
{
    struct name *name = context;
    struct lookups *lookups = name->lookups;
    struct sources sources = {.message.names.count = 1, .servers.ask_gateways = true};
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
    message->generation = lookups->generation;
    if (message->address_count == 0)
        lookup_routes_visit(lookups->policy, &sources.servers, open_socket,
                            &(struct asking){lookups, message});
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

struct lookups *lookups_start(struct worker_process *worker, const struct uplink_policy *policy,
                              bool verbose)
{
    struct lookups *lookups = calloc(1, sizeof *lookups);
    if (!lookups)
        return NULL;
    lookups->loop = worker->loop;
    lookups->worker = worker;
    lookups->policy = policy;
    lookups->verbose = verbose;
    return lookups;
}

static void cancel_all(struct lookups *lookups)
{
    for (size_t i = 0; i < lookups->count; i++) {
        child_release(&lookups->names[i].reader);
        query_sockets_clear(&lookups->names[i].sockets);
    }
}

void lookups_set_hosts(struct lookups *lookups, const struct config_host *hosts, size_t count)
{
    cancel_all(lookups);
    lookups->generation++;
    lookups->count = count;
    for (size_t i = 0; i < count; i++) {
        struct name *name = &lookups->names[i];
        name->lookups = lookups;
        memcpy(name->host, hosts[i].name, sizeof name->host);
        query_sockets_init(&name->sockets, lookups->loop, lookups->verbose);
    }
}

void lookups_stop(struct lookups *lookups)
{
    if (lookups)
        cancel_all(lookups);
    free(lookups);
}
