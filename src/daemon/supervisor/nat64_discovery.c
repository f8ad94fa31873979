/* Solicits routers and opens sockets to name servers, when nat64_link.c says so. The worker reads
 * the answers. It gets each advertisement as bytes, because with the raw socket it could forge any
 * packet on any link. */
#include "nat64_discovery.h"

#include "advertisement_cache.h"
#include "nat64_link.h"
#include "query_sockets.h"
#include "timer.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/nat64.h"
#include "dtlsvpn/host/dns/lookup_routes.h"
#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/io/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* After the sockets have been seen to, so that no handover waits for this. */
static const ev_tstamp settle_seconds = 0.02;
static const ev_tstamp retry_seconds = 1;

#define READ_TIMEOUT (5 * SECOND)
/* Or a neighbour's flood of advertisements would become one of log lines and sockets. */
#define RELAY_PAUSE (250 * MILLISECOND)

struct link {
    struct nat64_link state;
    bool query_due; /* as soon as the lists of name servers are read */
    usec_t next_relay_at;
};

struct nat64_discovery {
    struct ev_loop *loop;
    struct nat64_discovery_options options;
    struct link links[NAT64_LINKS_MAX];
    size_t count;
    uint32_t last_network;
    bool stuck; /* has had no path that works */
    ev_timer review;
    ev_timer deadline;
    struct child reader;
    struct query_sockets sockets;
    struct nat64_views views; /* as the log and the worker have them */

    ev_io routers;     /* not active without the socket */
    int routers_errno; /* why there is none, until that is logged */
    struct advertisement_cache advertisements;
    bool relaying; /* the worker has yet to answer one, so a flood cannot fill the channel */
};

static void send_to_worker(const struct nat64_discovery *discovery, const struct ipc_nat64 *message,
                           int fd)
{
    worker_process_send(discovery->options.worker, TO_WORKER_NAT64, message, sizeof *message, fd);
}

/* Name servers */

static bool open_socket(struct nat64_discovery *discovery, const struct uplink *uplink,
                        const struct ip_address *server)
{
    int fd =
        query_sockets_open(&discovery->sockets, uplink, discovery->options.policy->mark, server);
    if (fd < 0)
        return false;
    if (discovery->options.verbose)
        log_at(LOG_DEBUG, "asking %s for " NAT64_WELL_KNOWN_NAME " on %s", ip_text(server).text,
               uplink->name);
    send_to_worker(discovery, &(struct ipc_nat64){.kind = IPC_NAT64_SOCKET}, fd);
    close(fd);
    return true;
}

static bool serves_link(const struct nat64_discovery *discovery, const struct ip_address *server,
                        unsigned link_index)
{
    const struct settings *settings = discovery->options.settings;
    struct uplink_list list;
    if (server->version != 6 || prefixes_contain(settings->dns, settings->dns_count, server) ||
        !lookup_routes_find(discovery->options.policy, server, &list))
        return false;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].index == link_index)
            return true;
    return false;
}

/* The gateway is asked too, since the host may have been set to use other servers than the
 * network's own, and those know nothing of its NAT64. */
static void query(struct nat64_discovery *discovery, const struct nat64_link *link,
                  const struct name_servers *servers)
{
    const struct uplink *uplink = &link->uplink;
    size_t opened =
        uplink->gateway.version == 6 && open_socket(discovery, uplink, &uplink->gateway);
    for (size_t i = 0; i < servers->count && opened < NAME_SERVERS_MAX; i++)
        if (!ip_equal(&servers->items[i], &uplink->gateway) &&
            serves_link(discovery, &servers->items[i], uplink->index))
            opened += open_socket(discovery, uplink, &servers->items[i]);
    struct ipc_nat64 message = {.kind = IPC_NAT64_QUERY, .network = link->network};
    memcpy(message.link, uplink->name, sizeof message.link);
    if (opened > 0)
        send_to_worker(discovery, &message, -1);
}

static void send_due_queries(struct nat64_discovery *discovery, const struct name_servers *servers)
{
    for (struct link *link = discovery->links; link < discovery->links + discovery->count; link++) {
        if (link->query_due)
            query(discovery, &link->state, servers);
        link->query_due = false;
    }
}

static int read_servers(void *context, void *result)
{
    const struct settings *settings = ((struct nat64_discovery *)context)->options.settings;
    name_sources_uplink_servers(settings->dns, settings->dns_count, result);
    return EXIT_SUCCESS;
}

static void on_servers(void *context)
{
    struct nat64_discovery *discovery = context;
    struct name_servers servers = {.count = 0};
    if (discovery->reader.status == 0)
        servers = *(const struct name_servers *)discovery->reader.result;
    child_release(&discovery->reader);
    send_due_queries(discovery, &servers);
}

static void query_soon(struct nat64_discovery *discovery, struct link *link)
{
    link->query_due = true;
    struct child_job job = {.name = "dtlsvpn-lookup",
                            .run = read_servers,
                            .done = on_servers,
                            .context = discovery,
                            .result_size = sizeof(struct name_servers),
                            .timeout = READ_TIMEOUT};
    struct error ignored;
    if (discovery->reader.pid == 0 &&
        !child_start(&discovery->reader, discovery->loop, &job, &ignored))
        send_due_queries(discovery, &(struct name_servers){.count = 0});
}

/* Routers */

static void solicit(struct nat64_discovery *discovery, const struct uplink *uplink)
{
    if (ev_is_active(&discovery->routers))
        router_discovery_solicit(discovery->routers.fd, uplink->index);
    else if (discovery->routers_errno != 0)
        log_line("warning: cannot read router advertisements, which takes CAP_NET_RAW: %s; only a "
                 "DNS64 can tell of a NAT64 on %s",
                 strerror(discovery->routers_errno), uplink->name);
    discovery->routers_errno = 0;
}

static void relay_advertisement(struct nat64_discovery *discovery, usec_t now)
{
    for (size_t i = 0; i < discovery->count && !discovery->relaying; i++) {
        struct link *link = &discovery->links[i];
        if (now < link->next_relay_at)
            continue;
        const struct router_advertisement *due =
            advertisement_cache_take(&discovery->advertisements, link->state.uplink.index, now);
        if (!due)
            continue;
        discovery->relaying = true;
        link->next_relay_at = now + RELAY_PAUSE;
        struct ipc_nat64 message = {IPC_NAT64_ADVERTISEMENT, link->state.network,
                                    .advertisement = *due};
        send_to_worker(discovery, &message, -1);
    }
}

static void on_advertisement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct nat64_discovery *discovery = watcher->data;
    struct router_advertisement advertisement;
    if (!router_discovery_receive(watcher->fd, &advertisement) || advertisement.link_index == 0)
        return;
    usec_t now = clock_now();
    advertisement_cache_add(&discovery->advertisements, &advertisement, now);
    relay_advertisement(discovery, now);
}

/* The result */

static bool has_view(const struct nat64_views *views, const struct nat64_view *view)
{
    for (size_t i = 0; i < views->count; i++)
        if (strcmp(views->items[i].link, view->link) == 0 &&
            prefix_equal(&views->items[i].prefix, &view->prefix))
            return true;
    return false;
}

static void log_changes(const struct nat64_views *old, const struct nat64_views *fresh)
{
    for (const struct nat64_view *view = old->items; view < old->items + old->count; view++)
        if (view->prefix.ip.version != 0 && !has_view(fresh, view))
            log_line("%s no longer uses the NAT64 prefix %s", view->link,
                     prefix_text(&view->prefix).text);
    for (const struct nat64_view *view = fresh->items; view < fresh->items + fresh->count; view++) {
        if (has_view(old, view))
            continue;
        if (view->prefix.ip.version == 0)
            log_line("%s has no IPv4 route to the server; looking for a NAT64", view->link);
        else
            log_line("%s has the NAT64 prefix %s, from %s", view->link,
                     prefix_text(&view->prefix).text,
                     view->source == NAT64_FROM_DNS ? "a name server" : "a router");
    }
}

static void publish(struct nat64_discovery *discovery)
{
    struct ipc_nat64 message;
    memset(&message, 0, sizeof message); /* padding too, for the comparison */
    message.kind = IPC_NAT64_STATUS;
    struct nat64_table *table = discovery->options.table;
    table->count = 0;
    for (size_t i = 0; i < discovery->count; i++) {
        const struct nat64_link *link = &discovery->links[i].state;
        for (size_t j = 0; j < MAX(link->count, 1); j++) {
            struct nat64_view *view = &message.views.items[message.views.count++];
            memcpy(view->link, link->uplink.name, sizeof view->link);
            if (link->count == 0)
                break;
            view->prefix = link->prefixes[j].prefix;
            view->source = link->source;
            table->items[table->count++] = (struct nat64_route){link->uplink.index, view->prefix};
        }
    }
    if (memcmp((uint8_t *)&message.views, (uint8_t *)&discovery->views, sizeof message.views) == 0)
        return;
    log_changes(&discovery->views, &message.views);
    memcpy(&discovery->views, &message.views, sizeof message.views);
    send_to_worker(discovery, &message, -1);
    uplink_sockets_review(discovery->options.sockets, false);
}

static void advance(struct nat64_discovery *discovery, usec_t now)
{
    usec_t deadline = NEVER;
    for (struct link *link = discovery->links; link < discovery->links + discovery->count; link++) {
        struct nat64_step step = nat64_link_advance(&link->state, now);
        if (step.solicit)
            solicit(discovery, &link->state.uplink);
        if (step.query)
            query_soon(discovery, link);
        deadline = earlier(deadline, step.deadline);
        if (link->next_relay_at > now)
            deadline = earlier(deadline, link->next_relay_at);
    }
    relay_advertisement(discovery, now);
    publish(discovery);
    ev_timer_stop(discovery->loop, &discovery->deadline);
    if (deadline != NEVER)
        timer_schedule(discovery->loop, &discovery->deadline,
                       (double)(deadline - now) / (double)SECOND);
}

static void on_deadline(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    advance(timer->data, clock_now());
}

/* The links */

static struct link follow_link(struct nat64_discovery *discovery, const struct uplink *uplink,
                               usec_t now)
{
    for (struct link *link = discovery->links; link < discovery->links + discovery->count; link++)
        if (link->state.uplink.index == uplink->index &&
            nat64_link_follow(&link->state, uplink, now))
            return *link;
    struct link fresh = {.query_due = false};
    nat64_link_init(&fresh.state, uplink, ++discovery->last_network, now);
    advertisement_cache_rewind(&discovery->advertisements, uplink->index, &uplink->gateway);
    return fresh;
}

static bool find_links(const struct nat64_discovery *discovery, struct uplink_list *list)
{
    /* If the server's name stays unknown, the name servers may be the ones that have only IPv4. */
    static const struct ip_address any_ipv4 = {{198, 51, 100, 1}, 4};
    struct ip_address remotes[UPLINK_ADDRESSES_MAX];
    size_t count = uplink_sockets_list_addresses(discovery->options.sockets, remotes);
    if (count == 0 && discovery->stuck)
        remotes[count++] = any_ipv4;
    struct error ignored; /* the search for paths logs the same failure */
    return uplinks_find_ipv6_only(discovery->options.policy, remotes, count, list, &ignored);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct nat64_discovery *discovery = timer->data;
    struct uplink_list list;
    if (!find_links(discovery, &list)) {
        timer_schedule(loop, timer, retry_seconds);
        return;
    }
    usec_t now = clock_now();
    struct link links[NAT64_LINKS_MAX];
    size_t count = MIN(list.count, NAT64_LINKS_MAX);
    for (size_t i = 0; i < count; i++)
        links[i] = follow_link(discovery, &list.items[i], now);
    memcpy(discovery->links, links, count * sizeof *links);
    discovery->count = count;
    advance(discovery, now);
}

void nat64_discovery_review(struct nat64_discovery *discovery)
{
    timer_schedule(discovery->loop, &discovery->review, settle_seconds);
}

void nat64_discovery_retry(struct nat64_discovery *discovery)
{
    discovery->stuck = true;
    for (size_t i = 0; i < discovery->count; i++)
        nat64_link_retry(&discovery->links[i].state);
    nat64_discovery_review(discovery);
}

/* A report about a network that the link has left meanwhile is no fault of the worker's. */
bool nat64_discovery_take_report(struct nat64_discovery *discovery, struct bytes body)
{
    struct nat64_report report;
    if (!nat64_report_read(body, &report) || report.network == 0 ||
        report.network > discovery->last_network)
        return false;
    if (report.source == NAT64_FROM_ROUTER) {
        if (!discovery->relaying)
            return false;
        discovery->relaying = false;
    }
    usec_t now = clock_now();
    for (size_t i = 0; i < discovery->count; i++)
        if (discovery->links[i].state.network == report.network)
            nat64_link_take_report(&discovery->links[i].state, &report, now);
    advance(discovery, now);
    return true;
}

struct nat64_discovery *nat64_discovery_start(const struct nat64_discovery_options *options)
{
    struct nat64_discovery *discovery = calloc(1, sizeof *discovery);
    if (!discovery)
        return NULL;
    discovery->loop = options->worker->loop;
    discovery->options = *options;
    query_sockets_init(&discovery->sockets, discovery->loop, options->verbose);
    ev_init(&discovery->review, on_review);
    ev_init(&discovery->deadline, on_deadline);
    ev_io_init(&discovery->routers, on_advertisement, router_discovery_open(), EV_READ);
    discovery->review.data = discovery->deadline.data = discovery->routers.data = discovery;
    if (discovery->routers.fd >= 0)
        ev_io_start(discovery->loop, &discovery->routers);
    else
        discovery->routers_errno = errno;
    return discovery;
}

void nat64_discovery_stop(struct nat64_discovery *discovery)
{
    if (!discovery)
        return;
    child_release(&discovery->reader);
    query_sockets_clear(&discovery->sockets);
    ev_timer_stop(discovery->loop, &discovery->review);
    ev_timer_stop(discovery->loop, &discovery->deadline);
    if (ev_is_active(&discovery->routers)) {
        ev_io_stop(discovery->loop, &discovery->routers);
        close(discovery->routers.fd);
    }
    free(discovery);
}
