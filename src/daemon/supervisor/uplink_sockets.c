/* Keeps one socket open for each uplink and server address, and offers them to the worker. */
#include "uplink_sockets.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/netlink/return_route.h"
#include "dtlsvpn/host/process/urgent.h"

#include <stdio.h>
#include <stdlib.h>

/* Long enough for one change's announcements to have come, and no longer. */
static const ev_tstamp settle_seconds = 0.002;
static const ev_tstamp retry_seconds = 1;

struct link {
    struct uplink uplink;
    struct endpoint local;
    uint16_t id;
};

struct link_list {
    struct link items[PATHS_MAX];
    size_t count;
};

struct links {
    struct supervisor *supervisor;
    uint32_t mark;
    void (*changed)(void *context);
    void *context;
    struct uplink_monitor *monitor;
    ev_io announcements;
    ev_timer review;
    struct config_endpoint endpoints[ENDPOINTS_MAX]; /* as the worker has them */
    size_t endpoint_count;
    struct endpoint servers[SERVER_ADDRESSES_MAX];
    size_t server_count;
    struct link_list open;
    uint16_t last_id;
    bool want_fresh;
    unsigned failures; /* reviews in a row */
    struct offer offered[PATHS_MAX];
    size_t offered_count; /* SIZE_MAX before the first offer */
};

static struct link_patterns patterns_of(const struct pattern_list *list)
{
    return (struct link_patterns){list->items, list->count};
}

struct uplink_policy links_policy(const struct supervisor *supervisor, uint32_t mark)
{
    const struct config *config = supervisor->config;
    return (struct uplink_policy){.prefer = patterns_of(&config->prefer),
                                  .exclude = patterns_of(&config->exclude),
                                  .metered = patterns_of(&config->metered),
                                  .unmetered = patterns_of(&config->unmetered),
                                  .tunnel_index = supervisor->tun.index,
                                  .mark = mark};
}

static bool is_same_socket(const struct uplink *a, const struct uplink *b)
{
    return a->index == b->index && ip_equal(&a->local, &b->local) &&
           endpoint_equal(&a->remote, &b->remote);
}

static const struct link *find_id(const struct link_list *list, uint16_t id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].id == id)
            return &list->items[i];
    return NULL;
}

static bool keep_or_open(struct links *links, const struct uplink *uplink, struct link *link,
                         struct error *error)
{
    for (size_t i = 0; i < links->open.count && !links->want_fresh; i++) {
        if (is_same_socket(&links->open.items[i].uplink, uplink)) {
            *link = links->open.items[i];
            if (!ip_equal(&link->uplink.gateway, &uplink->gateway))
                return_route_remove(&link->uplink, link->local.port);
            link->uplink = *uplink;
            return true;
        }
    }
    int fd;
    if (!udp_connect_marked(uplink->index, links->mark, &uplink->remote, &fd, &link->local, error))
        return false;
    do
        links->last_id++;
    while (links->last_id == 0 || find_id(&links->open, links->last_id));
    link->uplink = *uplink;
    link->id = links->last_id;
    supervisor_hand_over(links->supervisor, ORDER_SOCKET, link->id, fd);
    if (links->supervisor->invocation->verbose)
        log_line("opened a socket on %s from %s to %s", uplink->name,
                 endpoint_text(&link->local).text, endpoint_text(&uplink->remote).text);
    return true;
}

static void offer(struct links *links)
{
    struct offer offers[PATHS_MAX];
    memset(offers, 0, sizeof offers); /* padding too, for the comparison */
    for (size_t i = 0; i < links->open.count; i++) {
        const struct link *link = &links->open.items[i];
        snprintf(offers[i].link, sizeof offers[i].link, "%s", link->uplink.name);
        offers[i].flow = (struct flow){link->local, link->uplink.remote, .socket = link->id};
        offers[i].rank = link->uplink.rank;
        offers[i].link_mtu = link->uplink.mtu;
        offers[i].carrier = link->uplink.carrier;
        offers[i].metered = link->uplink.metered;
    }
    if (links->open.count == links->offered_count &&
        memcmp((uint8_t *)offers, (uint8_t *)links->offered, sizeof offers) == 0)
        return;
    memcpy(links->offered, offers, sizeof offers);
    links->offered_count = links->open.count;
    supervisor_order(links->supervisor, ORDER_PATHS, offers, links->open.count * sizeof *offers,
                     -1);
}

static void replace_list(struct links *links, const struct link_list *fresh)
{
    struct link_list old = links->open;
    links->open = *fresh;
    for (size_t i = 0; i < old.count; i++)
        if (!find_id(fresh, old.items[i].id))
            return_route_remove(&old.items[i].uplink, old.items[i].local.port);
}

/* Does what it can. Returns false if something failed. */
static bool review(struct links *links, struct error *error)
{
    struct uplink_policy policy = links_policy(links->supervisor, links->mark);
    struct uplink_list found;
    if (!uplinks_find(&policy, links->servers, links->server_count, &found, error))
        return false;

    bool clean = true;
    struct link_list fresh = {.count = 0};
    for (size_t i = 0; i < found.count; i++) {
        struct link *link = &fresh.items[fresh.count];
        if (!keep_or_open(links, &found.items[i], link, error)) {
            clean = false;
            continue;
        }
        fresh.count++;
        if (link->uplink.carrier)
            clean &= return_route_set(&link->uplink, link->local.port, error);
    }
    links->want_fresh = false;
    replace_list(links, &fresh);
    offer(links);
    return clean;
}

static void review_after(struct links *links, ev_tstamp seconds)
{
    struct ev_loop *loop = links->supervisor->loop;
    if (ev_is_active(&links->review) && ev_timer_remaining(loop, &links->review) <= seconds)
        return;
    ev_timer_stop(loop, &links->review);
    ev_timer_set(&links->review, seconds, 0);
    ev_timer_start(loop, &links->review);
}

/* A link that changes under our hands causes a passing failure, so only the second is news. */
static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct links *links = timer->data;
    struct error error;
    if (review(links, &error))
        links->failures = 0;
    else if (++links->failures == 1)
        review_after(links, retry_seconds);
    else if (links->failures == 2)
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct links *links = watcher->data;
    uplink_monitor_drain(links->monitor);
    links->changed(links->context);
    links_review(links, false);
}

void links_review(struct links *links, bool fresh)
{
    links->want_fresh |= fresh;
    if (links->server_count > 0)
        review_after(links, settle_seconds);
}

bool links_set_servers(struct links *links, struct bytes request)
{
    struct reader reader = reader_of(request);
    size_t count = 0;
    for (; reader.left > 0 && count < SERVER_ADDRESSES_MAX; count++) {
        uint8_t index = read_u8(&reader);
        struct ip_address ip = read_ip(&reader);
        struct ip_address literal;
        if (index >= links->endpoint_count ||
            (ip_parse(links->endpoints[index].host, &literal) && !ip_equal(&literal, &ip)))
            return false;
        links->servers[count] = (struct endpoint){ip, links->endpoints[index].port};
    }
    links->server_count = count;
    links_review(links, false);
    return reader_done(&reader);
}

size_t links_list_vital(const struct links *links, struct ip_address list[LINKS_VITAL_MAX])
{
    size_t count = 0;
    for (size_t i = 0; i < links->server_count; i++)
        list[count++] = links->servers[i].ip;
    for (size_t i = 0; i < links->open.count; i++)
        list[count++] = links->open.items[i].uplink.gateway;
    return count;
}

struct links *links_start(struct supervisor *supervisor, uint32_t mark,
                          void (*changed)(void *context), void *context, struct error *error)
{
    struct links *links = calloc(1, sizeof *links);
    if (!links) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    links->monitor = uplink_monitor_new(error);
    if (!links->monitor) {
        free(links);
        return NULL;
    }
    links->supervisor = supervisor;
    links->mark = mark;
    links->changed = changed;
    links->context = context;
    links->offered_count = SIZE_MAX;
    links->endpoint_count = supervisor->config->endpoint_count;
    memcpy(links->endpoints, supervisor->config->endpoints, sizeof links->endpoints);
    return_route_sweep();
    ev_io_init(&links->announcements, on_announcement, uplink_monitor_fd(links->monitor), EV_READ);
    ev_init(&links->review, on_review);
    links->announcements.data = links->review.data = links;
    ev_io_start(supervisor->loop, &links->announcements);
    urgent_add(&links->announcements);
    urgent_add(&links->review);
    log_line("connecting %s to %s", supervisor->tun.name, links->endpoints[0].host);
    return links;
}

void links_stop(struct links *links)
{
    if (!links)
        return;
    replace_list(links, &(struct link_list){.count = 0});
    ev_timer_stop(links->supervisor->loop, &links->review);
    ev_io_stop(links->supervisor->loop, &links->announcements);
    urgent_remove(&links->announcements);
    urgent_remove(&links->review);
    uplink_monitor_free(links->monitor);
    free(links);
}
